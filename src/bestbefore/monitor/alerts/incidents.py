"""When a seed's trouble counts as begun, and as over. A change counts once it has lasted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from hashlib import blake2b

from msgspec import Struct

from bestbefore.dates.moments import DAY, HOUR, MINUTE
from bestbefore.model.alerting import Target
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report, severity_for_alerts
from bestbefore.verdict.judge import Facts
from bestbefore.verdict.mutes import unmuted_stale_parts

_DIGEST_BYTES = 6  # two of 100,000 names share one in about one seed of 50,000
_RELAPSE_MS = 3 * HOUR  # trouble that returns sooner than this is flapping
_FORGET_AFTER_MS = DAY  # for a seed that has left the file, and may yet be put back


class PartBatch(Struct, gc=False):
    """Parts that sweeps first and last saw stale at these moments, in Unix milliseconds.

    Batches are numbered as they appear, so one number says which parts a target has heard of.
    """

    number: int
    since: int
    seen: int
    digests: bytes

    def has_lasted(self, damping_ms: int) -> bool:
        return self.seen - self.since >= damping_ms

    def members(self) -> set[bytes]:
        starts = range(0, len(self.digests), _DIGEST_BYTES)
        return {self.digests[start : start + _DIGEST_BYTES] for start in starts}

    def holding(self, members: Iterable[bytes], seen: int) -> "PartBatch":
        """Return a batch with the same number and start, and these members."""
        return PartBatch(self.number, self.since, seen, b"".join(sorted(members)))


def part_digest(name: str) -> bytes:
    return blake2b(name.encode(), digest_size=_DIGEST_BYTES).digest()


def followed(
    batches: list[PartBatch], stale: set[bytes], muted: set[bytes], new: PartBatch
) -> list[PartBatch]:
    """Return the batches after a sweep, split into the parts that are stale and those that were.

    Stale parts that no batch has go into `new`, an empty batch of this moment. Muted parts are
    forgotten, so that they are news when their mutes end.
    """
    after, unknown = [], set(stale)
    for batch in batches:
        members = batch.members() - muted
        after += [
            batch.holding(members & stale, new.seen),
            batch.holding(members - stale, batch.seen),
        ]
        unknown -= members
    after.append(new.holding(unknown, new.seen))
    return [batch for batch in after if batch.digests]


def merged(batches: list[PartBatch], heard: Collection[int], damping_ms: int) -> list[PartBatch]:
    """Join the batches that have lasted, and that no rule and no target can tell apart any more.

    `heard` has the number of the last batch that each target has heard of.
    """
    young = []
    alike: dict[tuple[int, int], list[PartBatch]] = {}
    for batch in batches:
        if batch.has_lasted(damping_ms):
            hearers = sum(batch.number <= number for number in heard)
            alike.setdefault((batch.seen, hearers), []).append(batch)
        else:
            young.append(batch)
    joined = [
        PartBatch(
            max(batch.number for batch in group),
            max(batch.since for batch in group),
            seen,
            b"".join(batch.digests for batch in group),
        )
        for (seen, _), group in alike.items()
    ]
    return joined + young


class Level(IntEnum):
    """How bad a seed's trouble is. `PAGED_CONTENT` is stale content that is set to page."""

    WELL = 0
    DEGRADED = 1
    PAGED_CONTENT = 2
    CRITICAL = 3


class Notified(Struct, gc=False):
    """What one target has heard of an incident, and under which keys."""

    level: Level
    at: int
    threads: list[str]
    last_batch: int  # of stale parts


class Standstill(Struct, array_like=True, gc=False):
    """Content that is stale by a clock that only the store can keep: silence, or a deadline."""

    level: Level
    newest: int  # the date of its newest item, in Unix milliseconds; 0 if it has none


class TrackedIncident(Struct, rename="camel", omit_defaults=True):
    """One seed's trouble, as stored between sweeps. Moments are in Unix milliseconds."""

    seen: int  # by the last sweep that had the seed in its file
    level: Level = Level.WELL
    began: int = 0
    ended: int = 0  # when the level last fell
    opened_at: int = 0  # when the level last rose
    worse_since: int | None = None
    better_since: int | None = None
    recovery_delay_ms: int = 0  # how long it must stay well
    notified: dict[str, Notified] = {}  # by target id
    batches: list[PartBatch] = []  # the stale parts, and those that may yet relapse
    last_batch: int = 0  # the number of the newest
    upstream_seen: int = 0  # by the last sweep that put its trouble down to an input
    standstill: Standstill | None = None
    lost_its_clocks: bool = False  # the store was wiped in a standstill, and so they start afresh

    def hand_over(self, successors: Mapping[str, str]) -> None:
        """Let the successors of targets that are gone close what was opened on those."""
        for gone in self.notified.keys() & successors.keys():
            told = self.notified.pop(gone)
            if (own := self.notified.setdefault(successors[gone], told)) is not told:
                own.threads = [*told.threads, *own.threads]

    def pull_back_to(self, now: int) -> None:
        """Move any moment in the future to `now`, so that a wrong clock holds no alert back."""
        self.upstream_seen = min(self.upstream_seen, now)
        for moment in ("seen", "began", "ended", "opened_at", "worse_since", "better_since"):
            if (getattr(self, moment) or 0) > now:
                setattr(self, moment, now)
        for notified in self.notified.values():
            notified.at = min(notified.at, now)
        for batch in self.batches:
            batch.since, batch.seen = min(batch.since, now), min(batch.seen, now)


@dataclass
class IncidentTracker:
    """One sweep's changes to the incidents, which it makes in place.

    `published` names the seeds that are known to have had data, whatever the store says now.
    With `has_unread_files`, a seed that is missing may be in one of those, and has not left.
    """

    incidents: dict[str, TrackedIncident]
    seeds: Mapping[str, Seed]
    report: Report
    damping_ms: int
    published: Collection[str] = ()
    has_unread_files: bool = False

    def __post_init__(self) -> None:
        self._now = self.report.at
        self.offline = _we_are_offline(self.report)
        self.improving: set[str] = set()  # the seeds that look better than their incidents say
        self._stale_parts: dict[str, dict[bytes, str]] = {}  # by seed, the unmuted ones by digest

    def update(self) -> None:
        """Note each seed's level, and raise or lower the incidents whose change has lasted."""
        for incident in self.incidents.values():
            incident.pull_back_to(self._now)
            if self.has_unread_files:
                incident.seen = self._now
        for name, check in self.report.checks.items():
            if check.severity == "ok" and name not in self.incidents:
                continue
            incident = self.incidents.setdefault(name, TrackedIncident(self._now))
            incident.seen = self._now
            if check.cause == "upstream":
                incident.upstream_seen = self._now
            self._follow(name, incident)
            self._follow_parts(name, incident)

    def forget(self) -> None:
        """Drop the incidents that nothing needs. Call it after their messages are written."""
        for name, incident in list(self.incidents.items()):
            in_use = incident.level or incident.worse_since or incident.notified
            over = not in_use and self._now - incident.ended > _RELAPSE_MS
            if over or self._now - incident.seen > _FORGET_AFTER_MS:
                del self.incidents[name]

    def has_left(self, name: str) -> bool:
        """Return whether a seed has been out of the file for long enough to count."""
        return name not in self.seeds and self._now - self.incidents[name].seen >= self.damping_ms

    def level_now(self, name: str) -> Level:
        """Return the level of a seed that is in trouble, before any damping."""
        return self._level(name, self.incidents[name])

    def is_catching_up(self, name: str) -> bool:
        """Return whether a seed's content is stale, and its inputs have only just recovered.

        It has until its next publish has lasted, and at most its run budget.
        """
        check, meta = self.report.checks[name], self.report.facts[name].meta
        recovered = self.incidents[name].upstream_seen
        if not recovered or check.status != "STALE_CONTENT":
            return False
        published = (meta and meta.fetched_at) or 0
        if published > recovered and self._now - published >= self.damping_ms:
            return False
        return self._now - recovered < check.max_stale_min * MINUTE

    def lasting_parts(self, name: str, after_batch: int) -> list[str]:
        """Return the unmuted parts of later batches that have been stale long enough to count."""
        digests: set[bytes] = set()
        for batch in self.incidents[name].batches:
            if batch.number > after_batch and batch.has_lasted(self.damping_ms):
                digests |= batch.members()
        if not digests:
            return []
        return [part for digest, part in self._stale_parts[name].items() if digest in digests]

    def _follow(self, name: str, incident: TrackedIncident) -> None:
        """Bring an incident's level up to date."""
        level = self._level(name, incident)
        if self._stands_still_unseen(name, incident, level):
            assert incident.standstill
            level = incident.standstill.level
            self.improving.add(name)  # its check has nothing to tell
        worse, better = level > incident.level, level < incident.level
        may_lack_an_input = self.has_unread_files and incident.upstream_seen
        recovering = better and self._last_run_was_good(name) and not may_lack_an_input
        incident.worse_since = (incident.worse_since or self._now) if worse else None
        incident.better_since = (incident.better_since or self._now) if recovering else None
        if incident.worse_since:
            if self._now - incident.worse_since >= self._opening_delay_ms(name):
                self._raise(incident, level, incident.worse_since)
        elif incident.better_since:
            delay_ms = max(incident.recovery_delay_ms, self.damping_ms)
            if self._now - incident.better_since >= delay_ms:
                incident.level, incident.ended = level, incident.better_since
                incident.better_since = None
        if level < incident.level:
            self.improving.add(name)

    def _stands_still_unseen(self, name: str, incident: TrackedIncident, level: Level) -> bool:
        """Return whether a seed looks well only since a wipe. Note or end its standstill."""
        seed, check = self.seeds[name], self.report.checks[name]
        record = self.report.facts[name].record
        if record is None or seed.watched or not (seed.max_silence or seed.deadline):
            return False
        newest = record.last.newest_item_at or 0
        if check.status == "STALE_CONTENT" and level:
            incident.standstill = Standstill(level, newest)
        elif check.severity == "ok" and incident.standstill:
            has_moved = record.advance_seen or newest > incident.standstill.newest
            if incident.lost_its_clocks and not has_moved:
                return True
            incident.standstill, incident.lost_its_clocks = None, False
        return False

    def _follow_parts(self, name: str, incident: TrackedIncident) -> None:
        """Note the stale parts. One that has counted is remembered for the time of a relapse."""
        check = self.report.checks[name]
        stale = self._stale_parts[name] = {part_digest(p): p for p in unmuted_stale_parts(check)}
        if not (stale or incident.batches):
            return
        muted = {part_digest(part) for part in check.muted_parts or ()}
        new = PartBatch(incident.last_batch + 1, self._now, self._now, b"")
        batches = [
            batch
            for batch in followed(incident.batches, set(stale), muted, new)
            if batch.seen == self._now
            or (batch.has_lasted(self.damping_ms) and self._now - batch.seen < _RELAPSE_MS)
        ]
        incident.last_batch = max([incident.last_batch, *(batch.number for batch in batches)])
        heard = [told.last_batch for told in incident.notified.values()]
        incident.batches = merged(batches, heard, self.damping_ms)

    def _level(self, name: str, incident: TrackedIncident) -> Level:
        """Return the level that the seed is at in this report, before any damping."""
        check = self.report.checks[name]
        doubtful = self.offline and check.cause == "publisher" and not self.seeds[name].watched
        severity = severity_for_alerts(self.report, name)
        if doubtful and check.is_escalated and severity == "critical":
            return incident.level  # for all we know, it has posted
        if severity == "critical":
            return Level.CRITICAL
        if check.status == "REDIS_PARTIAL":  # not being able to look is no recovery
            return max(incident.level, Level.DEGRADED)
        if severity == "ok":
            return Level.WELL
        if doubtful:
            return min(incident.level, Level.PAGED_CONTENT)
        paged = self.seeds[name].page_on_stale_content and self.report.content_is_stale(name)
        return Level.PAGED_CONTENT if paged else Level.DEGRADED

    def _raise(self, incident: TrackedIncident, level: Level, since: int) -> None:
        """Put an incident at a higher level. A relapse must stay well twice as long as before."""
        if incident.level == Level.WELL:
            well_for_ms = since - incident.ended
            incident.began = since
            incident.recovery_delay_ms = 2 * well_for_ms if well_for_ms < _RELAPSE_MS else 0
        incident.level, incident.opened_at, incident.worse_since = level, self._now, None

    def _opening_delay_ms(self, name: str) -> int:
        """Return how long trouble must last to count. A new seed gets its run budget for a first
        publish, unless it was the store that refused one.
        """
        check, facts = self.report.checks[name], self.report.facts[name]
        failure = facts.record.last.failure if facts.record else None
        refused_by_store = failure is not None and failure.kind == "store"
        had_data = facts.meta or name in self.published or self.seeds[name].was in self.published
        is_new = check.status == "EMPTY" and not had_data and not refused_by_store
        run_budget_min = self.report.readings(name)[0].budget_min if is_new else None
        return max(self.damping_ms, (run_budget_min or 0) * MINUTE)

    def _last_run_was_good(self, name: str) -> bool:
        record = self.report.facts[name].record
        return record is None or self.seeds[name].watched or not record.failures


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


def affected_by_root(report: Report) -> dict[str, list[str]]:
    """Return, for each root cause, the seeds that derive from it."""
    affected = defaultdict(list)
    for name, check in report.checks.items():
        for root in check.stale_inputs or ():
            affected[root].append(name)
    return dict(affected)


def is_told_by_root(name: str, target: Target, tracker: IncidentTracker) -> bool:
    """Return whether a seed needs no alert of its own on a target, as its input's speaks for it."""
    check, incident = tracker.report.checks[name], tracker.incidents[name]
    if check.severity == "critical":  # its own job, or its own budget with `escalate`
        return bool(incident.upstream_seen) and incident.level < Level.CRITICAL  # yet to last
    if check.cause != "upstream":
        is_recent = tracker.report.at - incident.upstream_seen < tracker.damping_ms
        return is_recent or tracker.is_catching_up(name)
    return any(
        target.selection.covers(tracker.seeds[root])
        and (not target.only_critical or tracker.level_now(root) >= Level.PAGED_CONTENT)
        for root in check.stale_inputs or ()
    )
