"""A sweep: judge every seed, keep what that shows, and alert. One instance takes each turn."""

import httpx2
import msgspec

from bestbefore.alerts import outbox
from bestbefore.alerts.incidents import IncidentTracker
from bestbefore.alerts.messages import Message, MessageComposer
from bestbefore.alerts.outage import Outage
from bestbefore.dates.moments import SECOND
from bestbefore.errors import ReadOnlyStore, StoreError
from bestbefore.history.logbook import Logbook
from bestbefore.history.observer import Observer
from bestbefore.http.transfer import USER_AGENT
from bestbefore.loading import Config
from bestbefore.report import Report
from bestbefore.runtime.logs import conceal, describe
from bestbefore.server_state import ServerState
from bestbefore.stores import open_store
from bestbefore.stores.keys import LOGBOOK_KEY, OUTBOX_KEY, SWEEP_LOCK
from bestbefore.stores.leases import new_lease, release
from bestbefore.stores.protocol import Put
from bestbefore.stores.store import Store, decoded

_LEASE_MS = 30 * SECOND  # so a killed instance costs three sweeps at most
_READ_ONLY = "it can only be read, so there is no history, and a restart repeats alerts"


class Sweeper:
    """Sweeps at most `max_gap_ms` apart count as having watched the time between. With
    `allow_memory_fallback`, the state is kept in memory if the store is read-only.
    """

    def __init__(
        self, server: ServerState, max_gap_ms: int, *, allow_memory_fallback: bool = False
    ) -> None:
        self._server = server
        self._allow_memory_fallback = allow_memory_fallback
        self._memory_store: Store | None = None
        self.deliverer = outbox.Deliverer()
        self.observer = Observer(max_gap_ms)
        self._outage_file = server.config.folder / f".{server.config.path.stem}-outage.json"
        self._outage = Outage.load(self._outage_file)

    def sweep(self) -> None:
        """Sweep once, then ping the heartbeat. Raises StoreError, after alerting for the outage."""
        server, config = self._server, self._server.config
        damping_ms = config.damping.ms
        try:
            completed = self._take_turn(config, self._memory_store or config.store)
        except StoreError as error:
            if isinstance(error, ReadOnlyStore) and self._allow_memory_fallback:
                self._memory_store = open_store("sqlite:///:memory:")
                server.note("The store", _READ_ONLY)
                return
            if server.senders:
                self._outage.note_down(describe(error), server.senders, damping_ms, server.now())
                self._outage.save(self._outage_file)
            raise
        if self._outage.began:
            self._outage.note_up(server.senders, damping_ms, server.now())
            self._outage.save(self._outage_file)
        if completed and server.heartbeat and config.seeds:
            server.note("The heartbeat", _ping(server.heartbeat))

    def _take_turn(self, config: Config, state: Store) -> bool:
        """Return whether this instance made the sweep; False if another has the lease."""
        lease, senders = new_lease(SWEEP_LOCK, self._server.now(), _LEASE_MS), self._server.senders
        if (found := state.acquire(lease, [LOGBOOK_KEY, OUTBOX_KEY])) is None:
            return False
        try:
            book = decoded(found[0], Logbook, LOGBOOK_KEY) or Logbook()
            report = config.report(at=self._server.clock())
            if report.blind:
                raise StoreError(f"no seed could be assessed. {report.worst_first()[0][1].reason}")
            writes = self.observer.observe(config, report, book, state)
            messages = [*outbox.messages_in(found[1]), *self._alerts(config, report, book)]
            messages = outbox.tidied(messages, senders, report.at)
        except BaseException:
            release(lease, state)
            raise
        writes += [Put(LOGBOOK_KEY, msgspec.json.encode(book)), outbox.put(messages)]
        if not state.commit(lease, writes):
            return False
        self.observer.note_stored(config)
        if any(message.not_before <= report.at for message in messages):
            lease = new_lease(SWEEP_LOCK, self._server.now(), _LEASE_MS)
            self.deliverer.deliver(state, lease, senders, report.at)
        return True

    def _alerts(self, config: Config, report: Report, book: Logbook) -> list[Message]:
        """Bring the logbook's incidents up to date, and return the messages that follow."""
        if not config.targets:
            return []
        tracker = IncidentTracker(book.incidents, config.by_name, report, config.damping.ms)
        tracker.update()
        address = self._server.address
        composer = MessageComposer(book.incidents, config.by_name, report, address, tracker.offline)
        return [message for target in config.targets for message in composer.messages(target)]


def _ping(url: str) -> str | None:
    """Request the heartbeat's URL. Return what went wrong, for people, or None."""
    conceal(url, "HEARTBEAT_URL")
    try:
        reply = httpx2.get(url, headers={"User-Agent": USER_AGENT}, follow_redirects=True)
    except (httpx2.HTTPError, httpx2.InvalidURL, OverflowError) as error:
        return f"its ping failed: {describe(error)}"
    return None if reply.is_success else f"its ping got HTTP {reply.status_code}"
