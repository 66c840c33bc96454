"""The overview's data: one report, sorted and indexed, so that any selection is quick."""

import heapq
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from msgspec import Struct

from bestbefore.config import Config
from bestbefore.dates.moments import MINUTE
from bestbefore.engine.due import next_run_at
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report, report_on
from bestbefore.monitor.sweeper import ServerState
from bestbefore.verdict.check import RANK, Cause, Check, Severity
from bestbefore.verdict.clocks.reading import Readings
from bestbefore.web import views

T = TypeVar("T")
_SOONEST_SHOWN = 5  # deadlines, and runs

Due = tuple[int, str]  # epoch milliseconds, and the seed's name
_MOST_SEEDS_JUDGED_ANEW = 1000  # for each page, which then takes a tenth of a second
_OLDEST_BOARD_MS = 5 * MINUTE  # several sweeps of the largest fleet


@dataclass(frozen=True)
class Filters:
    """The overview's query, a field for each parameter. An empty one selects everything."""

    q: str = ""
    show: str = ""
    owner: str = ""
    tag: str = ""
    publisher: str = ""
    cause: str = ""
    input: str = ""
    due: str = ""
    order: str = ""

    @classmethod
    def asked(cls, query: Mapping[str, str]) -> "Filters":
        """Return what a query asks for. Names keep their case; our own words lose it."""
        given = {field.name: query.get(field.name, "").strip() for field in fields(cls)}
        for name in ("show", "cause", "due", "order"):
            given[name] = given[name].lower()
        return cls(**given)

    def given(self) -> dict[str, str]:
        """Return the parameters that are not empty."""
        return {name: value for name, value in asdict(self).items() if value}

    def link(self, **changes: object) -> str:
        """Return the address of this selection, with some parameters changed."""
        query = self.given() | changes
        return f"?{urlencode({name: value for name, value in query.items() if value})}"


class SearchIndex:
    """The text of these seeds, in their order, as it is searched."""

    def __init__(self, seeds: Iterable[Seed], report: Report) -> None:
        self._labels: list[str] = []
        self._prose: list[str] = []
        for seed in seeds:
            check, readings = report.checks[seed.name], report.readings(seed.name)
            self._labels.append(views.searchable(_labels(seed, check, readings)))
            self._prose.append(views.searchable(_prose(seed, check, readings)))

    def find(self, search: str, rows: Sequence[T]) -> list[T]:
        """Return the rows, given one for each seed, with each word in their labels or the whole
        phrase in their prose. Word by word, `stale job` would find any stale seed's reason.
        """
        words = views.searchable(search).split() or [""]
        phrase, (longest, *others) = " ".join(words), sorted(set(words), key=len, reverse=True)
        return [
            row
            for row, labels, prose in zip(rows, self._labels, self._prose, strict=True)
            if (longest in labels and (not others or all(word in labels for word in others)))
            or phrase in prose
        ]


def _labels(seed: Seed, check: Check, readings: Readings) -> str:
    labels = [seed.name, *seed.tags, *(check.parts or seed.parts), check.status, check.severity]
    labels.append(views.status_words(check, readings))
    if seed.owner:
        labels.append(f"owner: {seed.owner}")
    if check.cause:
        labels.append(f"cause: {check.cause} {views.cause_words(check.status, check.cause)}")
    if check.muted:
        labels.append("muted")
    return " ".join(labels)


def _prose(seed: Seed, check: Check, readings: Readings) -> str:
    """Return a line for each text of a seed, so that no phrase runs from one into the next."""
    texts = [check.reason, seed.description, check.muted.note if check.muted else None]
    texts += [f"Warning: {warning}" for warning in check.warnings or ()]
    lines = [" ".join(text.split()) for text in texts if text]
    gauges = views.content_gauges(check, readings)
    for reading in [*readings[:1], *gauges]:
        lines.append(f"{reading.kind.gauge_label}: {reading.kind.gauge_words(reading)[0]}")
    if not gauges:
        lines.append(views.why_no_content_gauge(readings))
    return "\n".join(lines)


class SeedRow(Struct, gc=False):
    """A seed, with what the overview filters and counts by at hand."""

    seed: Seed
    check: Check
    owner: str | None
    tags: Sequence[str]
    severity: Severity
    cause: Cause | None
    deadline: Due | None  # the next, if one is to come
    run: Due | None


class DueNext(NamedTuple):
    soonest: list[Due]
    total: int


class Excerpt(NamedTuple):
    """What the overview shows for one selection."""

    rows: Sequence[SeedRow]
    counts: Counter[Severity]  # of the seeds that pass every filter but `show`
    due: dict[str, DueNext]  # under "deadline" and "run"


class Board:
    """The seeds of a report: those in trouble first, and then by best-before date."""

    def __init__(self, report: Report) -> None:
        self.report = report
        # Rows that are made in their order lie so in memory, which halves the time of a pass.
        in_order = sorted(report.checks.items(), key=_overdue_first)
        self.rows = [_row(report.seeds[name], report) for name, _ in in_order]
        self.owners = _choices(row.owner for row in self.rows)
        self.tags = _choices(tag for row in self.rows for tag in row.tags)
        self.causes = _choices(row.cause for row in self.rows)
        self.is_blind = report.blind
        not_ok = [row for row in self.rows if row.severity != "ok"]
        self.troubled, self.overall = views.trouble_among(row.check for row in not_ok)
        self.first_runs = len(not_ok) - self.troubled
        self.dependents = _dependents_by_root(not_ok)

    @cached_property
    def _index(self) -> SearchIndex:
        return SearchIndex((row.seed for row in self.rows), self.report)

    @cached_property
    def _everything(self) -> Excerpt:
        return self._listing(Filters())

    def prepare(self) -> None:
        """Do now what the first page and the first search would otherwise wait for."""
        _ = self._index, self._everything

    def listing(self, selection: Filters) -> Excerpt:
        """Return the rows of a selection, in its order, with their counts and what is due."""
        return self._listing(selection) if selection.given() else self._everything

    def _listing(self, selection: Filters) -> Excerpt:
        found = self._found(selection)
        rows = [row for row in found if row.severity == selection.show] if selection.show else found
        due = {
            "deadline": _due_next([row.deadline for row in rows if row.deadline]),
            "run": _due_next([row.run for row in rows if row.run]),
        }
        if selection.due in due:
            found = [row for row in found if getattr(row, selection.due)]
            rows = [row for row in rows if getattr(row, selection.due)]
            rows.sort(key=lambda row: getattr(row, selection.due))
        elif selection.order == "severity":
            rows = sorted(rows, key=lambda row: -RANK[row.severity])
        # What was asked for is not hidden, and nor is a seed that is worse off than its root.
        if self.dependents and not (selection.q or selection.input or selection.due):
            folded = {
                name
                for root in rows
                for name in self.dependents.get(root.seed.name, ())
                if RANK[self.report.checks[name].severity] <= RANK[root.severity]
            }
            rows = [row for row in rows if row.seed.name not in folded]
        return Excerpt(rows, Counter([row.severity for row in found]), due)

    def _found(self, selection: Filters) -> list[SeedRow]:
        """Return the rows that pass the search and each filter, but for `show` and `due`."""
        rows = self._index.find(selection.q, self.rows) if selection.q else self.rows
        if selection.cause:
            rows = [row for row in rows if row.cause == selection.cause]
        if selection.owner:
            owners = _spellings(selection.owner, self.owners)
            rows = [row for row in rows if row.owner in owners]
        if selection.tag:
            tags = _spellings(selection.tag, self.tags)
            rows = [row for row in rows if not tags.isdisjoint(row.tags)]
        if publisher := selection.publisher.casefold():
            rows = [r for r in rows if (r.seed.publisher_name or "").casefold() == publisher]
        if selection.input:
            rows = [row for row in rows if selection.input in (row.check.stale_inputs or ())]
        return rows


def _row(seed: Seed, report: Report) -> SeedRow:
    check = report.checks[seed.name]
    deadline = (check.due_at, seed.name) if check.due_at and check.due_at >= report.at else None
    run_at = next_run_at(seed, report.facts[seed.name].record, report.at)
    run = (run_at, seed.name) if run_at else None
    return SeedRow(seed, check, seed.owner, seed.tags, check.severity, check.cause, deadline, run)


def _overdue_first(entry: tuple[str, Check]) -> tuple[bool, bool, str, str]:
    """Return a seed's sort key. A critical seed with no best-before date has nothing good to serve,
    and comes before the rest.
    """
    name, check = entry
    comes_last = check.best_before is None and check.severity != "critical"
    return check.severity == "ok", comes_last, check.best_before or "", name.lower()


def _choices(values: Iterable[str | None]) -> list[str]:
    """Return each value once, in alphabetical order."""
    return sorted({value for value in values if value}, key=lambda one: (one.casefold(), one))


def _spellings(asked: str, choices: Iterable[str]) -> set[str]:
    """Return the choices that differ from the one asked for in letter case at most."""
    return {choice for choice in choices if choice.casefold() == asked.casefold()}


def _due_next(moments: list[Due]) -> DueNext:
    return DueNext(heapq.nsmallest(_SOONEST_SHOWN, moments), len(moments))


def _dependents_by_root(troubled: Sequence[SeedRow]) -> dict[str, list[str]]:
    """Return the seeds whose only fault is an input, under each of their roots, worst first."""
    dependents = defaultdict(list)
    for row in sorted(troubled, key=lambda row: -RANK[row.severity]):
        for root in row.check.stale_inputs or () if row.cause == "upstream" else ():
            dependents[root].append(row.seed.name)
    return dict(dependents)


def is_shown_as_swept(config: Config) -> bool:
    """Return whether the overview shows the last sweep, and not the present moment."""
    return len(config.seeds) > _MOST_SEEDS_JUDGED_ANEW


class Boards:
    """Keeps the latest board of a large fleet."""

    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._latest: tuple[Config, Board] | None = None
        self._making = threading.Lock()  # so that many readers wait for one board
        server.on_sweep += (self.note_sweep,)

    def current(self, config: Config) -> Board:
        """Return the board to show; a new one unless a recent one is kept. Raises StoreError."""
        if not is_shown_as_swept(config):
            return Board(report_on(config, at=self._server.clock()))
        if board := self._kept(config):
            return board
        with self._making:
            if (board := self._kept(config)) is None:
                board = Board(report_on(config, at=self._server.clock()))
                if not board.is_blind:
                    self._latest = config, board
            return board

    def note_sweep(self, config: Config, report: Report | None) -> None:
        """Make the board of a sweep's report, if the fleet is large, and show it from then on.

        After a sweep that failed, the next page asks the store.
        """
        if report is None or not is_shown_as_swept(config):
            self._latest = None
            return
        board = Board(report)
        board.prepare()
        with self._making:
            kept = self._kept(self._server.config)
            if kept and kept.report.at > report.at:  # a page did not wait for this sweep
                kept.prepare()
            else:
                self._latest = config, board

    def _kept(self, config: Config) -> Board | None:
        made_for, board = self._latest or (None, None)
        if board is None or made_for is not config:
            return None
        return board if 0 <= self._server.now() - board.report.at <= _OLDEST_BOARD_MS else None
