"""What the sweeps keep from one to the next: one small document, which all instances share."""

from collections.abc import Iterable

from msgspec import Struct

from bestbefore.model.seed import Seed
from bestbefore.monitor.alerts.incidents import TrackedIncident
from bestbefore.monitor.alerts.messages import BrokenFile, Sent
from bestbefore.monitor.alerts.senders import Traits, successors
from bestbefore.runtime.logs import log
from bestbefore.store.keys import LOGBOOK_KEY
from bestbefore.store.store import Store

LEDGER_LIMIT = 10_000  # of due moments, or changes of a portal: over a year of hourly ones


class Standing(Struct, rename="camel", omit_defaults=True, gc=False):
    """A seed's status, and when sweeps first and last saw it, in Unix milliseconds."""

    status: str
    since: int
    seen: int
    cause: str | None = None
    escalated: bool = False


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
        self.targets = {
            name: old for name, old in self.targets.items() if name in awaited
        } | present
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
