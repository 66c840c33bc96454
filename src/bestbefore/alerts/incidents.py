"""When a seed's trouble counts as begun, and as over. A change counts once it has lasted."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from msgspec import Struct, field

from bestbefore.core.due import due_at
from bestbefore.core.seed import Seed
from bestbefore.core.verdict import Facts
from bestbefore.dates.moments import DAY, HOUR, MINUTE
from bestbefore.report import Report

_WAVE_SEEDS = 5  # this many failing together are taken for one outage
_FORESIGHT_MS = 2 * HOUR  # the default run budget, so a wave takes in every hourly seed
_LONGEST_RETRY_WAIT_MS = 35 * MINUTE  # a failing seed is tried at least every 30 minutes
_RELAPSE_MS = 3 * HOUR  # trouble that returns sooner than this is flapping
_FORGET_AFTER_MS = DAY  # for a seed that has left the file; its closing message is long out


class Level(IntEnum):
    """How bad a seed's trouble is. `PAGED_CONTENT` is stale content that is set to page."""

    WELL = 0
    DEGRADED = 1
    PAGED_CONTENT = 2
    CRITICAL = 3


class Notified(Struct, gc=False):
    """What one target has heard of an incident, and in which messages."""

    level: Level
    at: int
    threads: list[str]


class Incident(Struct, rename="camel", omit_defaults=True):
    """One seed's trouble, as stored between sweeps. Moments are in Unix milliseconds."""

    seen: int  # by the last sweep that had the seed in its file
    level: Level = Level.WELL
    began: int = 0
    ended: int = 0  # when the level last fell
    opened_at: int = 0  # when the level last rose; the seeds of a wave share it
    worse_since: int | None = None
    better_since: int | None = None
    recovery_delay_ms: int = field(default=0, name="calm")  # how long it must stay well
    opened_early: bool = field(default=False, name="early")  # with a wave, still within budget
    notified: dict[str, Notified] = field(default_factory=dict, name="told")  # by target id

    def pull_back_to(self, now: int) -> None:
        """Move any moment in the future to `now`, so that a wrong clock holds no alert back."""
        for moment in ("seen", "began", "ended", "opened_at", "worse_since", "better_since"):
            if (getattr(self, moment) or 0) > now:
                setattr(self, moment, now)
        for notified in self.notified.values():
            notified.at = min(notified.at, now)


@dataclass
class IncidentTracker:
    """One sweep's changes to the incidents, which it makes in place."""

    incidents: dict[str, Incident]
    seeds: Mapping[str, Seed]
    report: Report
    damping_ms: int

    def __post_init__(self) -> None:
        self._now = self.report.at
        self.offline = _we_are_offline(self.report)

    def update(self) -> None:
        """Note each seed's level, then open, close and forget the incidents that are due."""
        for incident in self.incidents.values():
            incident.pull_back_to(self._now)
        rising, falling = {}, {}
        for name, check in self.report.checks.items():
            if check.severity == "ok" and name not in self.incidents:
                continue
            incident = self.incidents.setdefault(name, Incident(self._now))
            level = self._level(name, incident)
            incident.seen = self._now
            worse, better = level > incident.level, level < incident.level
            incident.worse_since = (incident.worse_since or self._now) if worse else None
            incident.better_since = (incident.better_since or self._now) if better else None
            if worse:
                rising[name] = level
            elif better:
                falling[name] = level
        self._open(rising)
        self._close(falling)
        for name, incident in list(self.incidents.items()):
            in_use = incident.level or incident.worse_since or incident.notified
            over = not in_use and self._now - incident.ended > _RELAPSE_MS
            if over or self._now - incident.seen > _FORGET_AFTER_MS:
                del self.incidents[name]

    def _level(self, name: str, incident: Incident) -> Level:
        """Return the level that the seed is at in this report, before any damping."""
        check = self.report.checks[name]
        incident.opened_early &= check.severity != "critical" and self._is_failing(name)
        if check.severity == "critical" or incident.opened_early:
            return Level.CRITICAL
        if check.status == "REDIS_PARTIAL":  # not being able to look is no recovery
            return max(incident.level, Level.DEGRADED)
        if check.severity == "ok":
            return Level.WELL
        if self.offline and check.cause == "publisher" and not self.seeds[name].watched:
            return min(incident.level, Level.PAGED_CONTENT)  # for all we know, it has posted
        paged = self.seeds[name].page_on_stale_content and self.report.content_is_stale(name)
        return Level.PAGED_CONTENT if paged else Level.DEGRADED

    def _open(self, rising: dict[str, Level]) -> None:
        """Raise the incidents whose worse level has lasted, and with them the rest of a wave."""
        due = {n: (self.incidents[n].worse_since or 0) + self._opening_delay_ms(n) for n in rising}
        ripe = self._due_together(due)
        for name in ripe:
            self._raise(self.incidents[name], rising[name])
        critical = [name for name in ripe if rising[name] == Level.CRITICAL]
        if not critical:
            return
        nearly = [n for n in self.report.checks if n not in ripe and self._is_nearly_critical(n)]
        if len(critical) + len(nearly) < _WAVE_SEEDS:
            return
        for name in nearly:
            incident = self.incidents.setdefault(name, Incident(self._now))
            if incident.level < Level.CRITICAL:
                self._raise(incident, Level.CRITICAL)
                incident.opened_early = True

    def _raise(self, incident: Incident, level: Level) -> None:
        """Put an incident at a higher level. A relapse must stay well twice as long as before."""
        since = incident.worse_since or self._now
        if incident.level == Level.WELL:
            well_for_ms = since - incident.ended
            incident.began = since
            incident.recovery_delay_ms = 2 * well_for_ms if well_for_ms < _RELAPSE_MS else 0
        incident.level, incident.opened_at, incident.worse_since = level, self._now, None

    def _close(self, falling: dict[str, Level]) -> None:
        """Lower the incidents whose better level has lasted."""
        waves: dict[int, list[str]] = {}
        for name, incident in self.incidents.items():
            if name in self.seeds:
                waves.setdefault(incident.opened_at, []).append(name)
        due = {}
        for wave in waves.values():
            back = {n: self.incidents[n].better_since or 0 for n in wave if n in falling}
            first, last = min(back.values(), default=0), max(back.values(), default=0)
            # Those that failed together recover together, once each has had its next try.
            untried = any(name not in back and self._failed_before(name, first) for name in wave)
            ready = min(first + _LONGEST_RETRY_WAIT_MS, self._now + DAY if untried else last)
            for name, since in back.items():
                delay_ms = max(self.incidents[name].recovery_delay_ms, self.damping_ms)
                due[name] = max(since + delay_ms, ready + self.damping_ms)
        for name in self._due_together(due):
            incident = self.incidents[name]
            incident.level, incident.ended = falling[name], incident.better_since or self._now
            incident.better_since = None

    def _due_together(self, due: dict[str, int]) -> set[str]:
        """Return the names whose moment has come, or none while another is about to join them.
        They wait for twice the damping at most.
        """
        ripe = {name for name, at in due.items() if at <= self._now}
        following = any(self._now < at <= self._now + self.damping_ms for at in due.values())
        waited = self._now - min(due.values(), default=self._now)
        return set() if following and waited < 2 * self.damping_ms else ripe

    def _opening_delay_ms(self, name: str) -> int:
        """Return how long trouble must last to count. A new seed gets its run budget for a first
        publish, unless it was the store that refused one.
        """
        check, facts = self.report.checks[name], self.report.facts[name]
        failure = facts.record.last.failure if facts.record else None
        refused_by_store = failure is not None and failure.kind == "store"
        is_new = check.status == "EMPTY" and facts.meta is None and not refused_by_store
        run_budget_min = self.report.readings(name)[0].budget_min if is_new else None
        return max(self.damping_ms, (run_budget_min or 0) * MINUTE)

    def _is_failing(self, name: str) -> bool:
        """Return whether our last run of the seed failed, or its next is two minutes overdue."""
        seed, record = self.seeds[name], self.report.facts[name].record
        if seed.watched or record is None:
            return False
        return bool(record.failures) or due_at(seed, record, self._now) < self._now - 2 * MINUTE

    def _failed_before(self, name: str, moment: int) -> bool:
        """Return whether the seed is failing and has not been tried since `moment`."""
        record = self.report.facts[name].record
        return record is not None and record.last.at < moment and self._is_failing(name)

    def _is_nearly_critical(self, name: str) -> bool:
        """Return whether the seed is failing and has little of its run budget left."""
        deadline = self.report.readings(name)[0].deadline if self._is_failing(name) else None
        return deadline is not None and deadline - self._now < _FORESIGHT_MS


def _we_are_offline(report: Report) -> bool:
    """Return whether the last hour's latest tries, at two hosts or more, all got no answer."""
    cut_off: dict[str, int] = {}
    reached = 0
    for facts in report.facts.values():
        at = facts.record.last.at if facts.record and not facts.reported else 0
        if report.at - HOUR < at <= report.at + MINUTE:  # a later one had a wrong clock
            hosts = _unanswered_hosts(facts)
            cut_off |= {host: max(at, cut_off.get(host, 0)) for host in hosts}
            reached = reached if hosts else max(reached, at)
    return len(cut_off) > 1 and reached < sorted(cut_off.values())[-2] - MINUTE


def _unanswered_hosts(facts: Facts) -> list[str]:
    """Return the ids of the hosts of a seed's last run if none answered, or else nothing."""
    assert facts.record
    failing, parts = facts.record.failing, facts.meta.parts if facts.meta else None
    failures = [facts.record.last.failure]
    if parts and len(failing) == len(parts):
        failures = [part.failure for part in failing.values()]
    hosts = [f.host for f in failures if f and f.host and f.kind == "unreachable"]
    return hosts if len(hosts) == len(failures) else []
