"""One report, sorted and indexed, from which the overview takes any selection quickly."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from bestbefore.core.check import RANK, Cause, Check, Severity
from bestbefore.core.due import next_run_at
from bestbefore.core.seed import Seed
from bestbefore.report import Report
from bestbefore.web.search import SearchIndex
from bestbefore.web.selection import Selection

_SOONEST_SHOWN = 5  # deadlines, and runs

Due = tuple[int, str]  # epoch milliseconds, and the seed's name


class Row(Struct, gc=False):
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


class Listing(NamedTuple):
    """What the overview shows for one selection."""

    rows: Sequence[Row]
    counts: Counter[Severity]  # of the seeds that pass every filter but `show`
    due: dict[str, DueNext]  # under "deadline" and "run"
    dependents: dict[str, list[str]]  # those that have no row, under the name of their root cause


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
        self.overall, self.is_blind = report.overall, report.blind
        self.troubled = sum(row.severity != "ok" for row in self.rows)

    @cached_property
    def _index(self) -> SearchIndex:
        return SearchIndex((row.seed for row in self.rows), self.report)

    @cached_property
    def _everything(self) -> Listing:
        return self._listing(Selection())

    def prepare(self) -> None:
        """Do now what the first page and the first search would otherwise wait for."""
        _ = self._index, self._everything

    def listing(self, selection: Selection) -> Listing:
        """Return the rows of a selection, in its order, with their counts and what is due."""
        return self._listing(selection) if selection.given() else self._everything

    def _listing(self, selection: Selection) -> Listing:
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
        dependents: dict[str, list[str]] = {}
        # What was asked for is not hidden.
        if "upstream" in self.causes and not (selection.q or selection.input or selection.due):
            dependents = _dependents_by_root(rows)
            folded = {name for group in dependents.values() for name in group}
            rows = [row for row in rows if row.seed.name not in folded]
        return Listing(rows, Counter([row.severity for row in found]), due, dependents)

    def _found(self, selection: Selection) -> list[Row]:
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
        if selection.input:
            rows = [row for row in rows if selection.input in (row.check.stale_inputs or ())]
        return rows


def _row(seed: Seed, report: Report) -> Row:
    check = report.checks[seed.name]
    deadline = (check.due_at, seed.name) if check.due_at and check.due_at >= report.at else None
    run_at = next_run_at(seed, report.facts[seed.name].record, report.at)
    run = (run_at, seed.name) if run_at else None
    return Row(seed, check, seed.owner, seed.tags, check.severity, check.cause, deadline, run)


def _overdue_first(entry: tuple[str, Check]) -> tuple[bool, bool, str, str]:
    """Return a seed's sort key. A critical seed with no best-before date has nothing good to serve,
    and comes before the rest.
    """
    name, check = entry
    comes_last = check.best_before is None and check.severity != "critical"
    return check.severity == "ok", comes_last, check.best_before or "", name.lower()


def _choices(values: Iterable[str | None]) -> list[str]:
    """Return each value once, in alphabetical order."""
    return sorted({value for value in values if value}, key=str.casefold)


def _spellings(asked: str, choices: Iterable[str]) -> set[str]:
    """Return the choices that differ from the one asked for in letter case at most."""
    return {choice for choice in choices if choice.casefold() == asked.casefold()}


def _due_next(moments: list[Due]) -> DueNext:
    return DueNext(heapq.nsmallest(_SOONEST_SHOWN, moments), len(moments))


def _dependents_by_root(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Return the seeds whose only fault is an input, each under the first of its listed roots."""
    troubled = [row for row in rows if row.severity != "ok"]
    places = {row.seed.name: place for place, row in enumerate(troubled)}
    dependents = defaultdict(list)
    for row in troubled:
        roots = [root for root in row.check.stale_inputs or () if root in places]
        if roots and row.cause == "upstream":
            dependents[min(roots, key=places.__getitem__)].append(row.seed.name)
    return dict(dependents)
