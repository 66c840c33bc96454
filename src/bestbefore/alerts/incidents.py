"""When a seed's trouble counts as begun, and as over. A change counts once it has lasted."""

from collections.abc import Mapping
from enum import IntEnum

from msgspec import Struct

from bestbefore.core.check import Check
from bestbefore.core.due import due_at
from bestbefore.core.seed import Seed
from bestbefore.core.verdict import Facts
from bestbefore.dates.moments import DAY, HOUR, MINUTE
from bestbefore.report import Report

_WAVE = 5  # seeds, from which failing together is taken for one outage
_FORESIGHT = 2 * HOUR
_LONGEST_RETRY_WAIT = 35 * MINUTE
_RELAPSE = 3 * HOUR
_FORGET_AFTER = DAY  # a seed that has left the file


class Level(IntEnum):
    WELL = 0
    DEGRADED = 1
    PAGED_CONTENT = 2
    CRITICAL = 3


class Told(Struct, gc=False):
    """What one target has heard of an incident, and in which messages."""

    level: Level
    at: int
    threads: list[str]


class Incident(Struct, rename="camel", omit_defaults=True):
    seen: int
    level: Level = Level.WELL
    began: int = 0
    ended: int = 0
    opened_at: int = 0
    worse_since: int | None = None
    better_since: int | None = None
    calm: int = 0  # how long it must be well before it closes, after a relapse
    early: bool = False  # opened with a wave, while it was failing but still within its budget
    told: dict[str, Told] = {}


class Tracker:
    """One sweep's changes to the incidents."""

    def __init__(
        self,
        incidents: dict[str, Incident],
        seeds: Mapping[str, Seed],
        report: Report,
        damping: int,
    ) -> None:
        self._incidents = incidents
        self._seeds = seeds
        self._report = report
        self._damping = damping
        self._now = report.at
        self.offline = _we_are_offline(report)

    def update(self) -> None:
        rising, falling = {}, {}
        for name, check in self._report.checks.items():
            if check.severity == "ok" and name not in self._incidents:
                continue
            incident = self._incidents.setdefault(name, Incident(self._now))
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
        for name, incident in list(self._incidents.items()):
            busy = incident.level or incident.worse_since or incident.told
            over = not busy and self._now - incident.ended > _RELAPSE
            if over or self._now - incident.seen > _FORGET_AFTER:
                del self._incidents[name]

    def _level(self, name: str, incident: Incident) -> Level:
        check = self._report.checks[name]
        incident.early = incident.early and check.severity != "critical" and self._is_failing(name)
        if check.severity == "critical" or incident.early:
            return Level.CRITICAL
        if check.status == "REDIS_PARTIAL":  # not being able to look is no recovery
            return max(incident.level, Level.DEGRADED)
        if check.severity == "ok":
            return Level.WELL
        if self.offline and check.cause == "publisher" and not self._seeds[name].watched:
            # For all we know, it has posted.
            return min(incident.level, Level.PAGED_CONTENT)
        paged = self._seeds[name].page_on_stale_content and _content_is_stale(check)
        return Level.PAGED_CONTENT if paged else Level.DEGRADED

    def _open(self, rising: dict[str, Level]) -> None:
        due = {n: (self._incidents[n].worse_since or 0) + self._grace(n) for n in rising}
        ripe = self._together(due)
        critical = [name for name in ripe if rising[name] == Level.CRITICAL]
        doomed = (
            [n for n in self._report.checks if n not in ripe and self._is_doomed(n)]
            if critical
            else []
        )
        for name in ripe:
            self._raise(self._incidents[name], rising[name])
        for name in doomed if len(critical) + len(doomed) >= _WAVE else ():
            incident = self._incidents.setdefault(name, Incident(self._now))
            if incident.level < Level.CRITICAL:
                self._raise(incident, Level.CRITICAL)
                incident.early = True

    def _raise(self, incident: Incident, level: Level) -> None:
        since = incident.worse_since or self._now
        if not incident.level:
            well_for = since - incident.ended
            incident.began, incident.calm = since, 2 * well_for if well_for < _RELAPSE else 0
        incident.level, incident.opened_at, incident.worse_since = level, self._now, None

    def _close(self, falling: dict[str, Level]) -> None:
        waves: dict[int, list[str]] = {}
        for name, incident in self._incidents.items():
            if name in self._seeds:
                waves.setdefault(incident.opened_at, []).append(name)
        due = {}
        for wave in waves.values():
            back = {
                name: self._incidents[name].better_since or 0 for name in wave if name in falling
            }
            first, last = min(back.values(), default=0), max(back.values(), default=0)
            # Those that failed together recover together, once each has had its next try.
            untried = any(name not in back and self._failed_before(name, first) for name in wave)
            ready = min(first + _LONGEST_RETRY_WAIT, self._now + DAY if untried else last)
            for name, since in back.items():
                calm = since + max(self._incidents[name].calm, self._damping)
                due[name] = max(calm, ready + self._damping)
        for name in self._together(due):
            incident = self._incidents[name]
            incident.level, incident.ended = falling[name], incident.better_since or self._now
            incident.better_since = None

    def _together(self, due: dict[str, int]) -> set[str]:
        """Those that are due; but they wait a little for any that soon will be."""
        ripe = {name for name, at in due.items() if at <= self._now}
        following = any(self._now < at <= self._now + self._damping for at in due.values())
        waited = self._now - min(due.values(), default=self._now)
        return set() if following and waited < 2 * self._damping else ripe

    def _grace(self, name: str) -> int:
        check = self._report.checks[name]
        is_new = check.status == "EMPTY" and self._report.facts[name].meta is None
        return max(self._damping, check.max_stale_min * MINUTE if is_new else 0)

    def _is_failing(self, name: str) -> bool:
        seed, record = self._seeds[name], self._report.facts[name].record
        if seed.watched or record is None:
            return False
        return bool(record.failures) or due_at(seed, record, self._now) < self._now - 2 * MINUTE

    def _failed_before(self, name: str, moment: int) -> bool:
        record = self._report.facts[name].record
        return record is not None and record.last.at < moment and self._is_failing(name)

    def _is_doomed(self, name: str) -> bool:
        check = self._report.checks[name]
        if check.seed_age_min is None:
            return False
        left = (check.max_stale_min - check.seed_age_min) * MINUTE
        return left < _FORESIGHT and self._is_failing(name)


def _content_is_stale(check: Check) -> bool:
    """Also where `COVERAGE_PARTIAL` outranks it."""
    clocks = [
        (check.content_age_min, check.max_content_age_min),
        (check.silence_min, check.max_silence_min),
        *((p.content_age_min, p.max_content_age_min) for p in (check.parts or {}).values()),
    ]
    return check.status == "STALE_CONTENT" or any(b and a and a > b for a, b in clocks)


def _we_are_offline(report: Report) -> bool:
    """The latest tries, at more than one host, all got no answer at all."""
    cut_off: dict[str, int] = {}
    reached = 0
    for facts in report.facts.values():
        if facts.record and not facts.reported and (at := facts.record.last.at) > report.at - HOUR:
            hosts = _unanswered(facts)
            cut_off |= {host: max(at, cut_off.get(host, 0)) for host in hosts}
            reached = reached if hosts else max(reached, at)
    return len(cut_off) > 1 and reached < sorted(cut_off.values())[-2] - MINUTE


def _unanswered(facts: Facts) -> list[str]:
    """The hosts of its last run, if none of them answered."""
    assert facts.record
    failing, parts = facts.record.failing, facts.meta.parts if facts.meta else None
    failures = [facts.record.last.failure]
    if parts and len(failing) == len(parts):
        failures = [part.failure for part in failing.values()]
    hosts = [f.host for f in failures if f and f.host and f.kind == "unreachable"]
    return hosts if len(hosts) == len(failures) else []
