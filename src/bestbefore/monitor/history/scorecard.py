"""The scorecard: who was late, how often and for how long, in the time that sweeps observed."""

import re
from bisect import bisect_right
from calendar import monthrange
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from typing import NamedTuple, TypedDict

from msgspec import Struct

from bestbefore.dates.moments import DAY, MINUTE, iso, to_ms
from bestbefore.dates.words import listed
from bestbefore.errors import ConfigError
from bestbefore.model.budget import plain_length
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.logbook import LEDGER_LIMIT, read_logbook
from bestbefore.monitor.history.observer import Settled
from bestbefore.monitor.history.portals import PortalChange, PortalState
from bestbefore.monitor.history.timeline import first_wait, undo_wrong_clocks
from bestbefore.store.keys import own_key
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store
from bestbefore.verdict.check import SEVERITY
from bestbefore.verdict.records import HISTORY_LIMIT, NOT_OBSERVED

FRESH, PUBLISHER = "fresh", "publisher"
_UNKNOWN = "unknown"  # trouble that was recorded without a cause
GROUPINGS = ("seed", "publisher", "owner", "tag")
UNGROUPED = "(none)"
_READS_AT_ONCE = 8  # each seed costs a round trip to a remote store


# These are no classes, as `from` can name no attribute.
RowReply = TypedDict(
    "RowReply",
    {
        "name": str,
        "sources": int,
        "freshShare": float | None,
        "observedMin": int,
        "freshMin": int,
        "lateMin": int,
        "otherMin": int,
        "incidents": dict[str, int],
        "longestMin": int,
        "deadlinesMet": int,
        "deadlinesMissed": int,
        "brokenReleases": int,
        "brokenMin": int,
        "from": str,
        "cut": bool,
    },
)


class Spans:
    """Stretches of time, in order, that do not overlap."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self._spans = list(spans)
        self._starts = [start for start, _ in self._spans]
        self._totals = list(accumulate(end - start for start, end in self._spans))

    def __contains__(self, moment: int) -> bool:
        position = bisect_right(self._starts, moment) - 1
        return position >= 0 and moment <= self._spans[position][1]

    def between(self, start: int, end: int) -> int:
        """Return how many of their milliseconds lie between two moments."""
        return self._before(end) - self._before(start) if start < end else 0

    def cut(self, start: int, end: int) -> list[tuple[int, int]]:
        """Return what lies between two moments."""
        first, last = bisect_right(self._starts, start), bisect_right(self._starts, end)
        near = ((max(a, start), min(b, end)) for a, b in self._spans[max(first - 1, 0) : last])
        return [(a, b) for a, b in near if a <= b]

    def _before(self, moment: int) -> int:
        position = bisect_right(self._starts, moment) - 1
        if position < 0:
            return 0
        return self._totals[position] - max(self._spans[position][1] - moment, 0)


Share = tuple[Spans, int, int, int]
"""The time of some spans from a start to an end, and how many times it counts."""


def by_day(shares: Iterable[Share]) -> Counter[int]:
    """Return the milliseconds of these shares in each UTC day, by days since the epoch."""
    steps: defaultdict[Spans, Counter[int]] = defaultdict(Counter)
    for spans, start, end, weight in shares:
        if start < end:
            steps[spans][start] += weight
            steps[spans][end] -= weight
    days: Counter[int] = Counter()
    for spans, changes in steps.items():
        midnights = range((min(changes) // DAY + 1) * DAY, max(changes), DAY)
        weight = 0
        for start, end in pairwise(sorted({*changes, *midnights})):
            weight += changes[start]
            days[start // DAY] += weight * spans.between(start, end)
    return days


@dataclass
class Score:
    """Moments are epoch milliseconds. `start` is how far back its record reaches."""

    start: int
    is_cut: bool = False  # older entries were dropped, within the time asked for
    sources: int = 1  # seeds, or data sets
    shares: defaultdict[str, list[Share]] = field(default_factory=lambda: defaultdict(list))
    ms: Counter[str] = field(default_factory=Counter)  # as `shares`: by cause, or FRESH
    incidents: Counter[str] = field(default_factory=Counter)  # by cause
    longest_ms: int = 0
    longest_late_ms: int = 0  # counting only the publisher's time
    met: int = 0
    missed: int = 0
    broken: int = 0  # unbroken stretches with findings
    broken_ms: int = 0

    def add(self, state: str, spans: Spans, start: int, end: int, weight: int = 1) -> int:
        """Count the spans' time between two moments, and return its milliseconds."""
        if ms := spans.between(start, end):
            self.shares[state].append((spans, start, end, weight))
            self.ms[state] += ms * weight
        return ms


class Period(NamedTuple):
    """The time asked for, what sweeps observed of it, and the present."""

    start: int
    end: int
    observed: Spans
    now: int


class _Change(Struct, rename="camel", gc=False):
    """A stored `Change`, without the reason, which is most of its size."""

    at: int
    status: str
    cause: str | None = None
    before_first_run: bool = False
    is_broken: bool = False


def score_seed(seed: Seed, store: Store, period: Period) -> Score:
    """Return a seed's score. An incident counts once for each cause that it had."""
    changes = store.entries(own_key(seed, "changes"), _Change, HISTORY_LIMIT)
    first = undo_wrong_clocks(changes, period.now)
    score = Score(max(first, period.start), len(changes) >= HISTORY_LIMIT and first > period.start)
    is_running = bool(changes) and changes[-1].cause is None
    changes = changes[first_wait(seed, changes, period.now, is_running) :]
    causes: dict[str, int] = {}  # of the incident under way, with their milliseconds
    incident_ms, was_broken = 0, False
    ends = [*(change.at for change in changes[1:]), period.now]
    for change, end in zip(changes, ends, strict=False):
        if end < period.start or change.at > period.end:
            continue
        score.broken += change.is_broken and not was_broken
        if was_broken := change.is_broken:
            score.broken_ms += period.observed.between(change.at, end)
        if change.status == NOT_OBSERVED or SEVERITY.get(change.status) == "ok":
            causes, incident_ms = {}, 0
            if change.status != NOT_OBSERVED:
                score.add(FRESH, period.observed, change.at, end)
            continue
        cause = change.cause or _UNKNOWN
        ms = score.add(cause, period.observed, change.at, end)
        if ms or change.at >= period.start:
            if cause not in causes:
                score.incidents[cause] += 1
            causes[cause] = causes.get(cause, 0) + ms
            incident_ms += ms
            score.longest_ms = max(score.longest_ms, incident_ms)
            score.longest_late_ms = max(score.longest_late_ms, causes.get(PUBLISHER, 0))
    if seed.deadline:
        settled = store.entries(own_key(seed, "deadlines"), Settled, LEDGER_LIMIT)
        score.is_cut |= len(settled) >= LEDGER_LIMIT and settled[0].at > period.start
        outcomes = [moment.met for moment in settled if moment.at in period.observed]
        score.met, score.missed = outcomes.count(True), outcomes.count(False)
    return score


def score_portal(seed: Seed, whole: Score, store: Store, period: Period) -> dict[str, Score]:
    """Return a score for each publisher of a portal, in which every judged data set counts.

    `whole` is the portal's score as a seed. Its own faults are those of all its data sets.
    """
    if (portal := store.record(own_key(seed, "roll"), PortalState)) is None:
        return {}
    changes = store.entries(own_key(seed, "turns"), PortalChange, LEDGER_LIMIT)
    began = changes[0].at if len(changes) >= LEDGER_LIMIT else portal.began
    start = max(began, whole.start)
    is_cut = whole.is_cut or (len(changes) >= LEDGER_LIMIT and began > period.start)
    stretches: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for state, shares in whole.shares.items():
        for spans, first, last, _ in shares:
            stretches[FRESH if state == PUBLISHER else state] += spans.cut(max(first, start), last)
    times = {state: Spans(sorted(found)) for state, found in stretches.items()}
    judged = times.get(FRESH, Spans([]))
    scores: defaultdict[str, Score] = defaultdict(lambda: Score(start, is_cut, sources=0))

    def add_data_sets(publisher: str, size: int, first: int, last: int) -> None:
        if size and last >= start:
            scores[publisher].sources = max(scores[publisher].sources, size)
            for state, spans in times.items():
                scores[publisher].add(state, spans, first, last, size)

    sizes = {publisher: (size, period.now) for publisher, size in portal.sizes.items()}
    overdue_spans = [(span, period.now) for span in portal.overdue.values()]
    for change in reversed(changes):
        overdue_spans += [(span, change.at) for span in change.ended]
        for publisher, former in change.sizes.items():
            size, until = sizes.get(publisher, (0, period.now))
            add_data_sets(publisher, size, change.at, until)
            sizes[publisher] = former, min(change.at, until)
    for publisher, (size, until) in sizes.items():
        add_data_sets(publisher, size, start, until)
    late_ms: Counter[tuple[str, int]] = Counter()  # by publisher and incident
    for span, until in overdue_spans:
        if judged.between(span.since, until):
            score = scores[span.publisher]
            score.add(FRESH, judged, span.since, until, -1)
            ms = score.add(PUBLISHER, judged, span.since, until)
            late_ms[span.publisher, span.incident] += ms
    for (publisher, _), ms in late_ms.items():
        score = scores[publisher]
        score.incidents[PUBLISHER] += 1
        score.longest_ms = score.longest_late_ms = max(score.longest_ms, ms)
    return scores


class DayReply(TypedDict):
    day: str
    freshShare: float


ScorecardReply = TypedDict(
    "ScorecardReply",
    {
        "from": str,
        "until": str,
        "by": str,
        "warnings": list[str],
        "rows": list[RowReply],
        "days": list[DayReply],
    },
)


@dataclass(frozen=True)
class ScoreRow:
    """The scores of one group. Of a publisher, only its own faults count."""

    name: str
    scores: list[Score]
    is_publisher: bool
    seeds: dict[str, bool] = field(default_factory=dict)  # whether only some data sets count

    def to_dict(self) -> RowReply:
        ms: Counter[str] = Counter()
        incidents: Counter[str] = Counter()
        for score in self.scores:
            ms.update(score.ms)
            incidents.update(score.incidents)
        longest_ms = max(
            (s.longest_late_ms if self.is_publisher else s.longest_ms for s in self.scores),
            default=0,
        )
        return {
            "name": self.name,
            "sources": sum(score.sources for score in self.scores),
            "freshShare": self._fresh_share(ms),
            "observedMin": ms.total() // MINUTE,
            "freshMin": ms[FRESH] // MINUTE,
            "lateMin": ms[PUBLISHER] // MINUTE,
            "otherMin": (ms.total() - ms[FRESH] - ms[PUBLISHER]) // MINUTE,
            "incidents": dict(incidents.most_common()),
            "longestMin": longest_ms // MINUTE,
            "deadlinesMet": sum(score.met for score in self.scores),
            "deadlinesMissed": sum(score.missed for score in self.scores),
            "brokenReleases": sum(score.broken for score in self.scores),
            "brokenMin": sum(score.broken_ms for score in self.scores) // MINUTE,
            "from": iso(min(score.start for score in self.scores)),
            "cut": any(score.is_cut for score in self.scores),
        }

    def days(self) -> list[DayReply]:
        """Return `{day, freshShare}` for each UTC day that has time that counts, oldest first."""
        days: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for state in {state for score in self.scores for state in score.shares}:
            shares = (share for score in self.scores for share in score.shares.get(state, []))
            for day, ms in by_day(shares).items():
                days[day][state] = ms
        found = {iso(day * DAY)[:10]: self._fresh_share(days[day]) for day in sorted(days)}
        return [{"day": day, "freshShare": s} for day, s in found.items() if s is not None]

    def _fresh_share(self, ms: Counter[str]) -> float | None:
        """Return it from 0 to 1; None if no time counts."""
        counted_ms = ms[FRESH] + ms[PUBLISHER] if self.is_publisher else ms.total()
        return ms[FRESH] / counted_ms if counted_ms else None


@dataclass(frozen=True)
class Scorecard:
    """`start` and `end` are epoch milliseconds. `total` counts every seed once."""

    start: int
    end: int
    by: str
    rows: list[ScoreRow]
    total: ScoreRow
    warnings: list[str]

    @property
    def adds_up(self) -> bool:
        """Whether some row has the times of several seeds or data sets."""
        return any(sum(score.sources for score in row.scores) > 1 for row in self.rows)

    def entries(self) -> list[RowReply]:
        """Return the rows as plain values, worst first; those with no time that counts, last."""

        def order(row: RowReply) -> tuple[bool, float, int, str]:
            share = row["freshShare"]
            return share is None, share or 0, -row["deadlinesMissed"], row["name"].lower()

        return sorted((row.to_dict() for row in self.rows), key=order)

    def to_dict(self) -> ScorecardReply:
        return {
            "from": iso(self.start),
            "until": iso(self.end),
            "by": self.by,
            "warnings": self.warnings,
            "rows": self.entries(),
            "days": self.total.days(),
        }


def read_scorecard(seeds: Sequence[Seed], store: Store, now: int, since: str, by: str) -> Scorecard:
    """Return the scorecard for a length of time up to `now`, or a month. Raises ConfigError."""
    if by not in GROUPINGS:
        raise ConfigError(f"by must be one of {', '.join(GROUPINGS)}, and is {by[:80]!r}")
    start, end = _ends_of(since, now)
    observed = read_logbook(store).observed
    period = Period(start, end, Spans(Spans(observed).cut(start, end)), now)
    with ThreadPoolExecutor(1 if store.backend.is_local else _READS_AT_ONCE) as pool:
        stored = as_stored(seeds, store)
        wholes = list(pool.map(lambda seed: score_seed(seed, store, period), stored))
    first_observed = observed[0][0] if observed else now
    rows: dict[str, ScoreRow] = {}
    by_seed: dict[str, list[Score]] = {}
    for seed, stored_seed, whole in zip(seeds, stored, wholes, strict=True):
        whole.start = max(whole.start, first_observed)
        whole.is_cut |= len(observed) >= HISTORY_LIMIT and first_observed > start
        scores = {}
        if by == "publisher" and seed.declares_budgets:
            scores = score_portal(stored_seed, whole, store, period)
        groups = _groups_of(seed, by)
        named = [(publisher or groups[0], score) for publisher, score in scores.items()]
        for name, score in named or [(name, whole) for name in groups]:
            key = name if by == "seed" else name.casefold()
            row = rows.setdefault(key, ScoreRow(name, [], by == "publisher"))
            row.scores.append(score)
            row.seeds[seed.name] = bool(scores)
        by_seed[seed.name] = list(scores.values()) or [whole]
    total = ScoreRow("all", [s for scores in by_seed.values() for s in scores], by == "publisher")
    warnings = _warnings(by_seed, observed, period)
    return Scorecard(start, end, by, list(rows.values()), total, warnings)


def _ends_of(since: str, now: int) -> tuple[int, int]:
    """Return the start and the end of `30d`, or of the UTC month `2026-11`, up to `now`."""
    if found := re.fullmatch(r"\s*(2\d{3})-(0?[1-9]|1[0-2])\s*", since):
        year, month = map(int, found.groups())
        start = to_ms(datetime(year, month, 1, tzinfo=UTC))
        if start > now:
            raise ConfigError(f"since: {since.strip()} has not begun")
        return start, min(start + monthrange(year, month)[1] * DAY, now)
    try:
        return max(now - plain_length(since).ms, 0), now
    except ConfigError as error:
        raise ConfigError(f'since: {error}; or a month, such as "{iso(now)[:7]}"') from None


def _groups_of(seed: Seed, by: str) -> list[str]:
    """Return the rows that a seed counts in. One without a known publisher stands for itself."""
    if by == "tag":
        return sorted({tag.casefold(): tag for tag in seed.tags}.values()) or [UNGROUPED]
    if by == "owner":
        return [seed.owner or UNGROUPED]
    if by == "publisher":
        return [seed.publisher_name or seed.name]
    return [seed.name]


def _warnings(
    by_seed: dict[str, list[Score]], observed: list[tuple[int, int]], period: Period
) -> list[str]:
    """Return a sentence for each way in which the record falls short of the period."""
    if not period.observed.between(period.start, period.end):
        return ["No time was observed. That takes `serve`, or `run --due` every few minutes."]
    warnings = []
    first = max(observed[0][0], period.start)
    if first > period.start:
        why = "sweeps began then"
        if len(observed) >= HISTORY_LIMIT:
            why = f"only the last {HISTORY_LIMIT:,} unbroken series of sweeps are kept"
        warnings.append(f"The history reaches back only to {iso(first)}: {why}.")
    firsts = {name: scores[0] for name, scores in by_seed.items()}  # a portal's all reach as far
    all_cut = len(observed) >= HISTORY_LIMIT and first > period.start
    short = {n: s for n, s in firsts.items() if s.start > first or (s.is_cut and not all_cut)}
    if cut := [name for name, score in short.items() if score.is_cut]:
        why = "its oldest entries were dropped"
        warnings.append(f"The history of {listed(cut)} is shorter: {why}.")
    if new := [name for name, score in short.items() if not score.is_cut]:
        warnings.append(f"The history of {listed(new)} is shorter: its record began later.")
    return warnings
