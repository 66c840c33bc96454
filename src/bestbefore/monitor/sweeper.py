"""A sweep: judge every seed, keep what that shows, and alert. One instance takes each turn."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

import httpx2
import msgspec

from bestbefore.config import Config
from bestbefore.config.includes import InForce
from bestbefore.config.live import LiveConfig
from bestbefore.dates.moments import HOUR, MINUTE, SECOND
from bestbefore.errors import BestBeforeError, ReadOnlyStore, StoreError
from bestbefore.fetch.transfer import USER_AGENT
from bestbefore.monitor.alerts import muting, outbox
from bestbefore.monitor.alerts.incidents import IncidentTracker
from bestbefore.monitor.alerts.messages import Message, MessageComposer, Storms, file_messages
from bestbefore.monitor.alerts.outbox import Deliverer, Outage
from bestbefore.monitor.alerts.senders import Sender, senders_of, traits_of
from bestbefore.monitor.history.logbook import Backup, Logbook
from bestbefore.monitor.history.observer import Observer
from bestbefore.monitor.history.watching import Calendars, arrival_writes
from bestbefore.monitor.report import Report, read_data_sets, report_on
from bestbefore.runtime.logs import conceal, describe, log
from bestbefore.runtime.network import explaining_setup, tls_context
from bestbefore.runtime.retry import retry_after
from bestbefore.runtime.side_files import SideFile
from bestbefore.runtime.threads import Overdue, daemons, run_blocking, within
from bestbefore.store import open_store
from bestbefore.store.added import read_added
from bestbefore.store.keys import ADDED_KEY, LOGBOOK_KEY, OUTBOX_KEY, SWEEP_LOCK, new_lease
from bestbefore.store.protocol import Put
from bestbefore.store.store import Store, decoded

_SELECTS_NOTHING = "It matches no seed. Check its `seeds`, `tags` and `owners`."
_LEASE_MS = 30 * SECOND  # so a killed instance costs three sweeps at most
_CALENDARS = "Fetching the calendars"
_OUTAGE_ALERT = "The alert for the store"
_READ_ONLY = "it can only be read, so there is no history, and a restart repeats alerts"
PING_DEADLINE_SECONDS: float = 10
_BETWEEN_PINGS_MS = MINUTE  # Healthchecks.io takes five a minute, and instances add up
_LONGEST_PAUSE_MS = HOUR  # so that a wrong Retry-After does not end the pings


class ServerState(LiveConfig):
    """A live configuration with its senders, and so in need of the alerts' secrets."""

    address: str | None = None  # for links; a server without a `public_url` puts its own
    on_sweep: tuple[Callable[[Config, Report | None], None], ...] = ()  # None if it has failed

    def _adopt(self, config: Config) -> None:
        senders, heartbeat = senders_of(config), config.url("heartbeat")
        self.address = config.url("public_url") or self.address
        self.config, self.senders, self.heartbeat = config, senders, heartbeat

    def _in_force(self) -> InForce:
        return InForce(self.config.sections, Sender)

    def _warnings(self) -> dict[str, str]:
        seeds = self.config.seeds
        return super()._warnings() | {
            f"The selection of {sender.name}": _SELECTS_NOTHING
            for sender in self.senders.values()
            if seeds and not any(map(sender.target.selection.covers, seeds))
        }


class Sweeper:
    """Sweeps at most `max_gap_ms` apart count as having watched the time between.

    One that `is_lasting` makes many sweeps, and so can keep in memory what cannot be saved.
    """

    def __init__(self, server: ServerState, max_gap_ms: int, *, is_lasting: bool = False) -> None:
        self._server = server
        self._is_lasting = is_lasting
        self._memory_store: Store | None = None
        self._deliverer = Deliverer(server.now, server.note)
        self._heartbeat = Heartbeat()
        self._sending: dict[str, Future[None]] = {}  # by subject; one at a time for each
        self.observer = Observer(max_gap_ms)
        self._backup = Backup()
        self._calendars = Calendars()
        self._outage_file = SideFile(server.config.path, "outage")
        self._outage = Outage.load(self._outage_file, server.senders)
        self._troubled_targets: set[str] = set()

    def sweep(self) -> None:
        """Sweep once, and wait for its calendars to come and its alerts and its heartbeat to be
        sent. Raises StoreError, after alerting for the outage.
        """
        with daemons.in_use():
            try:
                self._sweep(waits_for_calendars=True)
            finally:
                wait(self._sending.values())
                sent, self._sending = self._sending, {}
        for future in sent.values():
            future.result()

    def sweep_without_waiting(self) -> Report | None:
        """Sweep once, and leave other threads to send what is due. Raises StoreError.

        Returns the sweep's report; None if the turn was another instance's.
        """
        return self._sweep(waits_for_calendars=False)

    def _sweep(self, waits_for_calendars: bool) -> Report | None:
        server, config = self._server, self._server.config
        state = self._memory_store or config.store
        try:
            if fetches := self._calendars.fetches(config, server.now()):
                self._start(_CALENDARS, fetches)
                if waits_for_calendars:
                    wait([self._sending[_CALENDARS]])
            with self._deliverer.outbox_lock:
                turn = self._take_turn(config, state)
            config = server.config
        except StoreError as error:
            if isinstance(error, ReadOnlyStore) and self._is_lasting:
                self._memory_store = open_store("sqlite:///:memory:")
                server.note("The store", _READ_ONLY)
                return None
            if server.senders:
                self._start(_OUTAGE_ALERT, partial(self._tell_of_outage, describe(error)))
            raise
        if self._outage.began:
            self._start(_OUTAGE_ALERT, partial(self._tell_of_outage, None))
        if turn is None:
            return None
        report, waiting = turn
        for target, sender in server.senders.items():
            queue = [message for message in waiting if message.target == target]
            subject = f"The outbox of {sender.name}"
            if outbox.next_to_send(queue, (), server.now()):
                self._start(subject, partial(self._deliverer.deliver, state, sender))
            elif not queue:
                server.note(subject, None)
        is_watching = config.seeds and not config.unread
        if server.heartbeat and is_watching and self._heartbeat.is_due(server.now()):
            self._start("Pinging the heartbeat", partial(self._ping, server.heartbeat))
        return report

    def finish(self, seconds: float) -> None:
        """Begin no more sends, and wait for those under way, which a restart would repeat."""
        self._deliverer.is_stopping = True
        wait(list(self._sending.values()), seconds)

    def _start(self, subject: str, work: Callable[[], None]) -> None:
        """Do the work in another thread, unless the last on this subject is still under way."""

        def noted() -> None:
            try:
                work()
            except Exception as error:
                if not isinstance(error, BestBeforeError):
                    log.exception("%s met a bug", subject)
                self._server.note(subject, describe(error))
                raise
            self._server.note(subject, None)

        if subject not in self._sending or self._sending[subject].done():
            self._sending[subject] = daemons.submit(noted)

    def _tell_of_outage(self, error: str | None) -> None:
        """Alert for a store that is down with this error or, given None, back."""
        server, damping_ms = self._server, self._server.config.damping.ms
        outage, file = self._outage, self._outage_file
        if error is None:
            outage.note_up(server.senders, damping_ms, server.now(), self._troubled_targets)
        else:
            if not (outage.began or self._is_lasting):  # waiting for `damping` needs a memory
                outage.began = server.now()
                outage.is_unsaved = not outage.save(file)
            outage.note_down(error, server.senders, damping_ms, server.now())
        outage.save(file)

    def _ping(self, url: str) -> None:
        self._server.note("The heartbeat", self._heartbeat.ping(url, self._server.now()))

    def _take_turn(self, config: Config, state: Store) -> tuple[Report, list[Message]] | None:
        """Return the sweep's report and the messages that wait; None if another has the lease."""
        lease, senders = new_lease(SWEEP_LOCK, self._server.now(), _LEASE_MS), self._server.senders
        if (found := state.acquire(lease, [LOGBOOK_KEY, OUTBOX_KEY, ADDED_KEY])) is None:
            return None
        with state.released_on_error(lease):
            added = found[2] if state is config.store else read_added(config.store)
            self._server.take_added(config, added)
            latest = self._server.config
            if added != config.added_as_stored and latest.store is config.store:
                config = latest
            book, waiting = decoded(found[0], Logbook, LOGBOOK_KEY), outbox.messages_in(found[1])
            if book is None:  # the store is new, or was wiped
                backup = self._backup.read(config)
                book, waiting = backup.logbook(), waiting or backup.undelivered
                if backup.mutes and found[0] is None and state is config.store:
                    muting.restore(state, backup.mutes, self._server.now())
            book.follow_renames(config.seeds)
            if not config.unread:  # whose targets are not gone
                outbox.readdress(waiting, book.follow_targets(traits_of(senders)))
            if calendars := self._calendars.writes(config, state):
                state.renew(lease, calendars)  # for the report; a lost lease fails the commit too
            report = report_on(config, at=self._server.clock())
            report.raise_if_blind()
            writes = self.observer.observe(config, report, book, state)
            writes += arrival_writes(config, report)
            messages = [*waiting, *self._alerts(config, report, book)]
            messages = outbox.tidied(messages, senders, report.at)
        writes += [Put(LOGBOOK_KEY, msgspec.json.encode(book)), outbox.put(messages)]
        if not state.commit(lease, writes):
            return None
        self.observer.note_stored(config)
        self._backup.save(config, report, book, messages)
        return report, messages

    def _alerts(self, config: Config, report: Report, book: Logbook) -> list[Message]:
        """Bring the logbook's incidents up to date, and return the messages that follow."""
        if not config.targets:
            return []
        published, damping_ms = set(self._backup.read(config).published), config.damping.ms
        tracker = IncidentTracker(
            book.incidents, config.by_name, report, damping_ms, published, bool(config.unread)
        )
        tracker.update()
        storms = Storms(book.sent, report.at)
        data_sets = partial(read_data_sets, store=config.store)
        composer = MessageComposer(tracker, storms, self._server.address, data_sets)
        messages = [message for target in config.targets for message in composer.messages(target)]
        tracker.forget()
        messages += file_messages(book.broken_files, config, self._server.address or "", report.at)
        self._troubled_targets = book.targets_with_trouble()
        for message in messages:
            is_troubled = message.target in self._troubled_targets
            message.leaves_others_open = message.kind == "success" and is_troubled
        return messages


class Heartbeat:
    """Spaces the pings of one process. Moments are in Unix milliseconds."""

    def __init__(self) -> None:
        self._pinged_at = 0
        self._pause_ms = 0

    def is_due(self, now: int) -> bool:
        """Return whether the pause is over, or the clock has gone back."""
        return not 0 <= now - self._pinged_at < self._pause_ms

    def ping(self, url: str, now: int) -> str | None:
        """Request the URL. Return what went wrong, for people, or None."""
        conceal(url, "HEARTBEAT_URL")
        self._pinged_at, self._pause_ms = now, _BETWEEN_PINGS_MS
        try:
            reply = run_blocking(within(PING_DEADLINE_SECONDS, _head_of_reply(url)))
        except Overdue:
            return f"its ping got no answer in {PING_DEADLINE_SECONDS} s"
        except Exception as error:
            return f"its ping failed: {describe(error)}"
        asked_ms = retry_after(reply.headers.get("retry-after"), now / SECOND) * SECOND
        self._pause_ms = max(_BETWEEN_PINGS_MS, round(min(asked_ms, _LONGEST_PAUSE_MS)))
        return None if reply.is_success else f"its ping got HTTP {reply.status_code}"


async def _head_of_reply(url: str) -> httpx2.Response:
    """Return the response to a GET, without reading its body."""
    with explaining_setup():
        client = httpx2.AsyncClient(follow_redirects=True, timeout=None, verify=tls_context())
    async with client, client.stream("GET", url, headers={"User-Agent": USER_AGENT}) as reply:
        return reply
