"""The score of one seed, or of each publisher of a portal, from what sweeps have recorded."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from bestbefore.core.check import SEVERITY
from bestbefore.core.records import HISTORY_LIMIT, NOT_OBSERVED
from bestbefore.core.seed import Seed
from bestbefore.history.deadlines import Settled
from bestbefore.history.incidents import first_wait, undo_wrong_clocks
from bestbefore.history.logbook import LEDGER_LIMIT
from bestbefore.history.portals import PortalChange, read_portal_state
from bestbefore.history.spans import Share, Spans
from bestbefore.stores.keys import own_key
from bestbefore.stores.store import Store

FRESH, PUBLISHER = "fresh", "publisher"
_UNKNOWN = "unknown"  # trouble that was recorded without a cause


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

    def add(self, state: str, spans: Spans, start: int, end: int, weight: int = 1) -> int:
        """Count the spans' time between two moments, and return its milliseconds."""
        if ms := spans.between(start, end):
            self.shares[state].append((spans, start, end, weight))
            self.ms[state] += ms * weight
        return ms


class Period(NamedTuple):
    """The time asked for, and what sweeps observed of it."""

    start: int
    end: int
    observed: Spans


class _Change(Struct, rename="camel", gc=False):
    """A stored `Change`, without the reason, which is most of its size."""

    at: int
    status: str
    cause: str | None = None
    before_first_run: bool = False


def score_seed(seed: Seed, store: Store, period: Period) -> Score:
    """Return a seed's score. An incident counts once for each cause that it had."""
    changes = store.entries(own_key(seed, "changes"), _Change, HISTORY_LIMIT)
    first = undo_wrong_clocks(changes, period.end)
    score = Score(max(first, period.start), len(changes) >= HISTORY_LIMIT and first > period.start)
    is_running = bool(changes) and changes[-1].cause is None
    changes = changes[first_wait(seed, changes, period.end, is_running) :]
    causes: dict[str, int] = {}  # of the incident under way, with their milliseconds
    incident_ms = 0
    ends = [*(change.at for change in changes[1:]), period.end]
    for change, end in zip(changes, ends, strict=False):
        if end < period.start:
            continue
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
    if (portal := read_portal_state(seed, store)) is None:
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

    sizes = {publisher: (size, period.end) for publisher, size in portal.sizes.items()}
    overdue_spans = [(span, period.end) for span in portal.overdue.values()]
    for change in reversed(changes):
        overdue_spans += [(span, change.at) for span in change.ended]
        for publisher, former in change.sizes.items():
            size, until = sizes.get(publisher, (0, period.end))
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
