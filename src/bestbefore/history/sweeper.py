"""A sweep: judge every seed, keep what that shows, and alert. One instance takes each turn."""

import httpx2
import msgspec

from bestbefore.alerts import outbox
from bestbefore.alerts.incidents import Tracker
from bestbefore.alerts.messages import Composer, Message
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
from bestbefore.stores.protocol import Lease, Put
from bestbefore.stores.store import Store, decoded


class Sweeper:
    """With `allow_memory_fallback`, its state is kept in memory if the store is read-only."""

    def __init__(
        self, server: ServerState, patience: int, *, allow_memory_fallback: bool = False
    ) -> None:
        self._server = server
        self._allow_memory_fallback = allow_memory_fallback
        self._own_store: Store | None = None
        self.postman = outbox.Postman()
        self.observer = Observer(patience)
        self._outage_file = server.config.folder / f".{server.config.path.stem}-outage.json"
        self._outage = Outage.recalled(self._outage_file)

    def sweep(self) -> None:
        """Raises StoreError, after it has dealt with the outage."""
        server, config = self._server, self._server.config
        try:
            completed = self._take_turn(config, self._own_store or config.store)
        except StoreError as error:
            if isinstance(error, ReadOnlyStore) and self._allow_memory_fallback:
                self._own_store = open_store("sqlite:///:memory:")
                trouble = (
                    "it can only be read, so there is no history, and a restart repeats alerts"
                )
                server.note("The store", trouble)
                return
            if server.senders:
                self._outage.goes_on(
                    describe(error), server.senders, config.damping.ms, server.now()
                )
                self._outage.remember(self._outage_file)
            raise
        if self._outage.began:
            self._outage.is_over(server.senders, config.damping.ms, server.now())
            self._outage.remember(self._outage_file)
        if completed and server.heartbeat and config.seeds:
            server.note("The heartbeat", _ping(server.heartbeat))

    def _take_turn(self, config: Config, state: Store) -> bool:
        lease, senders = self._lease(), self._server.senders
        if (found := state.acquire(lease, [LOGBOOK_KEY, OUTBOX_KEY])) is None:
            return False
        try:
            book = decoded(found[0], Logbook, LOGBOOK_KEY) or Logbook()
            report = config.report(at=self._server.clock())
            if report.blind:
                raise StoreError(f"no seed could be assessed. {report.worst_first()[0][1].reason}")
            writes = self.observer.observe(config, report, book, state)
            messages = [*outbox.messages_in(found[1]), *self._alerts(config, report, book)]
            messages = outbox.trimmed(messages, senders, report.at)
        except BaseException:
            release(lease, state)
            raise
        writes += [Put(LOGBOOK_KEY, msgspec.json.encode(book)), outbox.put(messages)]
        if not state.commit(lease, writes):
            return False
        self.observer.stored(config)
        if any(message.not_before <= report.at for message in messages):
            self.postman.deliver(state, self._lease(), senders, report.at)
        return True

    def _alerts(self, config: Config, report: Report, book: Logbook) -> list[Message]:
        if not config.targets:
            return []
        tracker = Tracker(book.incidents, config.by_name, report, config.damping.ms)
        tracker.update()
        address = self._server.address
        composer = Composer(book.incidents, config.by_name, report, address, tracker.offline)
        return [message for target in config.targets for message in composer.messages(target)]

    def _lease(self) -> Lease:
        return new_lease(SWEEP_LOCK, self._server.now(), 30 * SECOND)


def _ping(url: str) -> str | None:
    """What went wrong, or None."""
    conceal(url, "HEARTBEAT_URL")
    try:
        reply = httpx2.get(url, headers={"User-Agent": USER_AGENT}, follow_redirects=True)
    except (httpx2.HTTPError, httpx2.InvalidURL, OverflowError) as error:
        return f"its ping failed: {describe(error)}"
    return None if reply.is_success else f"its ping got HTTP {reply.status_code}"
