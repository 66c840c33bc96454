"""The scorecard: who was late, how often and for how long, in the time that sweeps observed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypedDict

from bestbefore.dates.moments import DAY, MINUTE, iso
from bestbefore.dates.words import listed
from bestbefore.errors import ConfigError
from bestbefore.model.budget import Budget
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.logbook import read_logbook
from bestbefore.monitor.history.scores import (
    FRESH,
    PUBLISHER,
    Period,
    Score,
    Spans,
    by_day,
    score_portal,
    score_seed,
)
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store
from bestbefore.verdict.records import HISTORY_LIMIT

GROUPINGS = ("seed", "publisher", "owner", "tag")
_NO_GROUP = "(none)"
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
        "from": str,
        "cut": bool,
    },
)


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
    """Return the scorecard for a length of time up to `now`, or raise ConfigError."""
    if by not in GROUPINGS:
        raise ConfigError(f"by must be one of {', '.join(GROUPINGS)}, and is {by[:80]!r}")
    start = max(now - _length_ms(since), 0)
    observed = read_logbook(store).observed
    period = Period(start, now, Spans(Spans(observed).cut(start, now)))
    with ThreadPoolExecutor(1 if store.backend.is_local else _READS_AT_ONCE) as pool:
        stored = as_stored(seeds, store)
        wholes = list(pool.map(lambda seed: score_seed(seed, store, period), stored))
    first_observed = observed[0][0] if observed else now
    groups: defaultdict[str, list[Score]] = defaultdict(list)
    by_seed: dict[str, list[Score]] = {}
    for seed, stored_seed, whole in zip(seeds, stored, wholes, strict=True):
        whole.start = max(whole.start, first_observed)
        whole.is_cut |= len(observed) >= HISTORY_LIMIT and first_observed > start
        scores = {}
        if by == "publisher" and seed.declares_budgets:
            scores = score_portal(stored_seed, whole, store, period)
        for publisher, score in scores.items():
            groups[publisher or _groups_of(seed, by)[0]].append(score)
        if not scores:
            for name in _groups_of(seed, by):
                groups[name].append(whole)
        by_seed[seed.name] = list(scores.values()) or [whole]
    rows = [ScoreRow(name, scores, by == "publisher") for name, scores in groups.items()]
    total = ScoreRow("all", [s for scores in by_seed.values() for s in scores], by == "publisher")
    return Scorecard(start, now, by, rows, total, _warnings(by_seed, observed, period))


def _length_ms(since: str) -> int:
    try:
        length = Budget.parse(since)
    except ConfigError as error:
        raise ConfigError(f"since: {error}") from None
    if length.business_days:
        raise ConfigError('since takes no business days; write it like "30d" or "1y"')
    return length.ms


def _groups_of(seed: Seed, by: str) -> list[str]:
    """Return the rows that a seed counts in. One without a known publisher stands for itself."""
    if by == "tag":
        return sorted(set(seed.tags)) or [_NO_GROUP]
    if by == "owner":
        return [seed.owner or _NO_GROUP]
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
        warnings.append(
            f"The history of {listed(cut)} is shorter: its oldest entries were dropped."
        )
    if new := [name for name, score in short.items() if not score.is_cut]:
        warnings.append(f"The history of {listed(new)} is shorter: its record began later.")
    return warnings
