"""A sweep: judge every seed, keep what that shows, and alert. One instance takes each turn."""

import httpx2
import msgspec

from bestbefore.config import Config
from bestbefore.core.errors import ReadOnlyStore, StoreError
from bestbefore.core.moments import SECOND
from bestbefore.logs import conceal, describe
from bestbefore.report import Report
from bestbefore.runner.lease import new_lease, release
from bestbefore.runner.transfer import USER_AGENT
from bestbefore.service import logbook
from bestbefore.service.alerts import outbox
from bestbefore.service.alerts.incidents import Tracker
from bestbefore.service.alerts.messages import Composer, Message
from bestbefore.service.alerts.outage import Outage
from bestbefore.service.live import Live
from bestbefore.service.logbook import Logbook
from bestbefore.service.observer import Observer
from bestbefore.stores import open_store
from bestbefore.stores.protocol import Lease, Put
from bestbefore.stores.store import Store, decoded


class Sweeper:
    """With `may_improvise`, it keeps its state in memory if the store only lets us watch."""

    def __init__(self, live: Live, patience: int, *, may_improvise: bool = False) -> None:
        self._live = live
        self._may_improvise = may_improvise
        self._own_store: Store | None = None
        self.postman = outbox.Postman()
        self.observer = Observer(patience)
        self._outage_file = live.config.folder / f".{live.config.path.stem}-outage.json"
        self._outage = Outage.recalled(self._outage_file)

    def sweep(self) -> None:
        """Raises StoreError, after it has dealt with the outage."""
        live, config = self._live, self._live.config
        try:
            completed = self._take_turn(config, self._own_store or config.store)
        except StoreError as error:
            if isinstance(error, ReadOnlyStore) and self._may_improvise:
                self._own_store = open_store("sqlite:///:memory:")
                trouble = (
                    "it can only be read, so there is no history, and a restart repeats alerts"
                )
                live.note("The store", trouble)
                return
            if live.senders:
                self._outage.goes_on(describe(error), live.senders, config.damping.ms, live.now())
                self._outage.remember(self._outage_file)
            raise
        if self._outage.began:
            self._outage.is_over(live.senders, config.damping.ms, live.now())
            self._outage.remember(self._outage_file)
        if completed and live.heartbeat and config.seeds:
            live.note("The heartbeat", _ping(live.heartbeat))

    def _take_turn(self, config: Config, state: Store) -> bool:
        lease, senders = self._lease(), self._live.senders
        if (found := state.acquire(lease, [logbook.KEY, outbox.KEY])) is None:
            return False
        try:
            book = decoded(found[0], Logbook, logbook.KEY) or Logbook()
            report = config.report(at=self._live.clock())
            if report.blind:
                raise StoreError(f"no seed could be assessed. {report.worst_first()[0][1].reason}")
            writes = self.observer.observe(config, report, book, state)
            messages = [*outbox.messages_in(found[1]), *self._alerts(config, report, book)]
            messages = outbox.trimmed(messages, senders, report.at)
        except BaseException:
            release(lease, state)
            raise
        writes += [Put(logbook.KEY, msgspec.json.encode(book)), outbox.put(messages)]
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
        address = self._live.address
        composer = Composer(book.incidents, config.by_name, report, address, tracker.offline)
        return [message for target in config.targets for message in composer.messages(target)]

    def _lease(self) -> Lease:
        return new_lease("bestbefore:sweep", self._live.now(), 30 * SECOND)


def _ping(url: str) -> str | None:
    """What went wrong, or None."""
    conceal(url, "HEARTBEAT_URL")
    try:
        reply = httpx2.get(url, headers={"User-Agent": USER_AGENT}, follow_redirects=True)
    except (httpx2.HTTPError, httpx2.InvalidURL, OverflowError) as error:
        return f"its ping failed: {describe(error)}"
    return None if reply.is_success else f"its ping got HTTP {reply.status_code}"
