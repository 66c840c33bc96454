"""What sweeps keep from one to the next: a document in the store, and a backup for its loss."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from bestbefore.config import Config
from bestbefore.model.alerting import Mute
from bestbefore.model.seed import Seed
from bestbefore.monitor.alerts.incidents import TrackedIncident
from bestbefore.monitor.alerts.messages import BrokenFile, Message, Sent
from bestbefore.monitor.alerts.senders import Traits, successors
from bestbefore.monitor.report import Report
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import digest
from bestbefore.runtime.side_files import SideFile
from bestbefore.store.keys import LOGBOOK_KEY
from bestbefore.store.store import Store, decoded

LEDGER_LIMIT = 10_000  # of due moments, or changes of a portal: over a year of hourly ones


class Standing(Struct, rename="camel", omit_defaults=True, gc=False):
    """A seed's status, and when sweeps first and last saw it, in Unix milliseconds."""

    status: str
    since: int
    seen: int
    cause: str | None = None
    escalated: bool = False
    is_broken: bool = False


class Awaited(Struct, array_like=True, gc=False):
    """A seed's pending due moment at the last sweep, and the last one that is on its record."""

    due: int | None = None
    is_late: bool = False
    settled: int = 0


class Logbook(Struct, rename="camel", omit_defaults=True):
    observed: list[tuple[int, int]] = []  # the spans in which sweeps followed each other closely
    standings: dict[str, Standing] = {}  # of the seeds that are not OK
    incidents: dict[str, TrackedIncident] = {}
    sent: Sent = {}
    awaited: dict[str, Awaited] = {}  # of the seeds with a deadline
    portals: dict[str, int] = {}  # a digest of the publish and the overdue data sets last recorded
    targets: dict[str, Traits] = {}  # by id: those in the files, and those gone with incidents open
    abandoned: list[str] = []  # the ids of the latter
    broken_files: dict[str, BrokenFile] = {}

    def follow_targets(self, present: dict[str, Traits]) -> dict[str, str]:
        """Hand what is open on each target that is gone to its successor, and return those."""
        found = successors(self.targets, present)
        for incident in self.incidents.values() if found else ():
            incident.hand_over(found)
        for file in self.broken_files.values():
            file.told = {found.get(target, target): key for target, key in file.told.items()}
        gone = self.targets.keys() - present.keys() - found.keys()
        awaited = gone & self.targets_with_trouble() if gone else set()
        for name in awaited - set(self.abandoned):
            log.warning(
                "a target (%s) is gone with incidents open; close them there",
                self.targets[name].plugin,
            )
        self.abandoned = sorted(awaited)
        self.targets = {name: self.targets[name] for name in self.abandoned} | present
        return found

    def targets_with_trouble(self) -> set[str]:
        """Return the ids of the targets on which an incident is open."""
        told = [one.notified for one in self.incidents.values()]
        return set().union(*told, *(file.told for file in self.broken_files.values()))

    def follow_renames(self, seeds: Iterable[Seed]) -> None:
        """Put the standing and the incident of each renamed seed under its new name."""
        for seed in seeds:
            if seed.was in self.standings:
                self.standings.setdefault(seed.name, self.standings.pop(seed.was))
            if seed.was in self.awaited:
                self.awaited.setdefault(seed.name, self.awaited.pop(seed.was))
            own = self.incidents.get(seed.name)
            if seed.was in self.incidents and not (own and own.notified):
                self.incidents[seed.name] = self.incidents.pop(seed.was)


def read_logbook(store: Store) -> Logbook:
    """Return the stored logbook, or an empty one."""
    return store.record(LOGBOOK_KEY, Logbook) or Logbook()


class BackupContent(Struct, omit_defaults=True):
    """`incidents`, `targets` and `files` are the logbook's."""

    published: list[str] = []  # the seeds that have had data, and so are not new
    incidents: dict[str, TrackedIncident] = {}
    targets: dict[str, Traits] = {}
    files: dict[str, BrokenFile] = {}
    mutes: dict[str, Mute] = {}
    undelivered: list[Message] = []  # those that wait for a target that is failing

    def logbook(self) -> Logbook:
        """Return the logbook with which a wiped store begins."""
        for incident in self.incidents.values():
            incident.lost_its_clocks = incident.standstill is not None
        return Logbook(incidents=self.incidents, targets=self.targets, broken_files=self.files)


class Backup:
    """Each store has its own, so that a trial with `--store` closes nobody's incidents."""

    def __init__(self) -> None:
        self._files: dict[str, SideFile] = {}

    def read(self, config: Config) -> BackupContent:
        """Return what the last sweep with this configuration knew."""
        file = self._file_of(config)
        return decoded(file.read(), BackupContent, str(file)) or BackupContent()

    def save(self, config: Config, report: Report, book: Logbook, waiting: list[Message]) -> None:
        """Keep what a sweep has just stored. Without targets there is nothing to keep."""
        if not config.targets:
            return
        before = self.read(config)
        names = set(before.published)
        published = [
            seed.name
            for seed in config.seeds
            if seed.name in names or seed.was in names or report.facts[seed.name].has_data
        ]
        failing = {message.target for message in waiting if message.tries}
        known = BackupContent(
            sorted(names.union(published)) if config.unread else published,
            book.incidents,
            book.targets,
            book.broken_files,
            report.mutes,
            [message for message in waiting if message.target in failing],
        )
        if known != before:
            self._file_of(config).write(msgspec.json.encode(known))

    def _file_of(self, config: Config) -> SideFile:
        name = f"known-{digest(str(config.store))[:8]}"
        return self._files.setdefault(name, SideFile(config.path, name))
