"""Where a table's data starts, and where each row's dates are: in columns, or in the header."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from bestbefore.dates.parser import DateParser
from bestbefore.dates.single import read_date
from bestbefore.errors import FetchError, nearest
from bestbefore.sources.columns import (
    ColumnName,
    DateColumns,
    Row,
    cell,
    is_figure,
    is_gap,
    key_of,
    position_of,
    whole,
)
from bestbefore.sources.rows import Gathering, RowSource

_ABOUT_THE_FILE = re.compile(
    r"\W*(last (update|modified)|updated|generated|exported|downloaded|(data )?extracted)", re.I
)
_SPLIT_YEAR = re.compile(r"(\d{4})[-/–]\d\d(?:\d\d)?")
_TOTALS = ("total", "totals", "sum", "grandtotal")


class Mismatch(FetchError):
    """A sheet does not have what the settings ask for."""


@dataclass
class Plan:
    start: int
    headings: Row
    date: DateColumns | None = None
    periods: dict[int, str] = field(default_factory=dict)  # by column, where the header has them
    has_details: bool = False  # rows that are no totals
    after_new_year: frozenset[int] = frozenset()  # the columns, in a year such as 2025/26
    value: int | None = None
    holds_figures: bool = False  # so that a remark in it is no value
    group: int | None = None
    where: dict[int, set[str]] = field(default_factory=dict)

    def gather(self, row: Row, into: Gathering) -> None:
        date = self.date.text(row) if self.date else ""
        if any(key_of(cell(row, at)) not in wanted for at, wanted in self.where.items()):
            return
        group = None if self.group is None else cell(row, self.group)
        if self.periods:
            if self.has_details and not self.where and key_of(row[0]) in _TOTALS:
                return  # a sum of nothing is 0, which looks like a figure
            filled = [at for at in self.periods if is_figure(cell(row, at))]
            dated = sum(into.date(self._label(date, at), group) for at in filled) > 0
        elif not self._has_value(row):
            return
        else:
            dated = self.date is not None and into.date(date, group)
        if dated or not (self.date or self.periods):
            into.row(row, dated)

    def _label(self, date: str, at: int) -> str:
        if split := _SPLIT_YEAR.fullmatch(date):
            date = str(int(split[1]) + (at in self.after_new_year))
        return f"{date} {self.periods[at]}".strip()

    def _has_value(self, row: Row) -> bool:
        if len(row) - row.count("") <= 2 and _ABOUT_THE_FILE.match(row[0]):
            return False
        if self.value is not None:
            text = cell(row, self.value)
            return is_figure(text) if self.holds_figures else not is_gap(text)
        dates = self.date.positions if self.date else []
        others = (text for at, text in enumerate(row) if at not in dates)
        return len(self.headings) <= len(dates) or not all(map(is_gap, others))


def plan_for(head: list[Row], source: RowSource, kind: str, where: dict[str, set[str]]) -> Plan:
    if kind == "wide":
        plan = wide(head, source.spelling)
    elif kind == "grid":
        plan = grid(head, source.spelling)
        year = _find(source.date[0], head, plan) if source.date else None
        plan.date = plan.date if year is None else DateColumns([year])
    else:
        plan = long(head, source.date, source.spelling) if source.date else _undated(head)
    plan.value = None if source.value is None else _find(source.value, head, plan)
    if plan.value is not None:
        values = [text for row in head[plan.start :] if not is_gap(text := cell(row, plan.value))]
        plan.holds_figures = sum(map(is_figure, values)) > len(values) / 2
    plan.group = None if source.group_by is None else _find(source.group_by, head, plan)
    plan.where = {_find(name, head, plan): wanted for name, wanted in where.items()}
    width = max(len(row) for row in [plan.headings, *head[plan.start :]])
    plan.headings = [cell(plan.headings, at) for at in range(width)]
    while plan.headings and not any(
        cell(r, len(plan.headings) - 1) for r in head[plan.start - 1 :]
    ):
        plan.headings.pop()
    return plan


def long(head: list[Row], names: list[ColumnName], spelling: DateParser) -> Plan:
    """The data starts at the first run of dates under the header, if the columns have one."""
    if len(names) == 1 and "+" in str(names[0]) and not any(_headers(head, names)):
        names = [name.strip() for name in str(names[0]).split("+")]
    headers = list(_headers(head, names))
    for at, positions in headers or [(-1, [position_of(name, ()) for name in names])]:
        if None in positions:
            raise _no_column(names[positions.index(None)], head)
        date = DateColumns([p for p in positions if p is not None], head[at] if at >= 0 else ())
        if (start := first_dated(head, date, spelling, at + 1)) is not None:
            headings = head[at] if at >= 0 else _fullest(head[:start])
            return Plan(start, headings, DateColumns(date.positions, headings))
    if headers and headers[-1][0] >= len(head) - 1:  # nothing but a header
        return Plan(len(head), head[-1], date)
    example = date.text(head[min(at + 1, len(head) - 1)])
    hint = "set date_format, or choose another column"
    raise Mismatch(f"the column {names[0]!r} holds no dates, but such as {example!r}; {hint}")


def first_dated(head: list[Row], date: DateColumns, spelling: DateParser, begin: int) -> int | None:
    """A lone date above the header is the file's, not a row's."""
    dated = [at for at in range(begin, len(head)) if spelling.unit_of(date.text(head[at]))]
    if dated and dated[0] == begin > 0:
        return begin
    runs = (at for at, after in pairwise(dated) if after == at + 1)
    return next(runs, dated[-1] if dated else None)


def wide(head: list[Row], spelling: DateParser) -> Plan:
    """The header is the first row that is full of periods."""
    rows = [
        {
            at: text
            for at in range(len(row))
            if is_label(text := DateColumns([at]).text(row), spelling)
        }
        for row in head[:50]
    ]
    rows = [periods if _are_headings(periods) else {} for periods in rows]
    most = max(map(len, rows))
    if not most:
        raise Mismatch('no row has periods for headings, as layout = "wide" needs')
    at = next(at for at, periods in enumerate(rows) if len(periods) > most / 2)
    details = any(key_of(row[0]) not in _TOTALS and any(row[1:]) for row in head[at + 1 :])
    return Plan(at + 1, head[at], periods=rows[at], has_details=details)


def is_label(text: str, spelling: DateParser) -> bool:
    """A date that could head a column. A large figure is an epoch too, but heads none."""
    return not re.match(r"\d{9}|[\d.]+e", text, re.IGNORECASE) and bool(spelling.unit_of(text))


def _are_headings(periods: dict[int, str]) -> bool:
    """Figures can look like years too, but not in small steps."""
    years = [int(text) for text in periods.values() if len(text) == 4 and text.isdecimal()]
    steps = [abs(later - earlier) for earlier, later in pairwise(years)]
    return 2 * sum(step > 10 for step in steps) <= len(steps)


def grid(head: list[Row], spelling: DateParser) -> Plan:
    """A row for each year, under months or quarters, or the other way round. Totals are skipped."""
    plain = DateParser(spelling.zone)
    for at, row in enumerate(head):
        numbered = [str(n) for n in range(1, 13)] == [c.lstrip("0") for c in row if c.isdecimal()]
        labels = {
            p: f"M{c}" if numbered else c
            for p, c in enumerate(row)
            if numbered or not c.isdecimal()
        }
        for unit in ("month", "quarter"):
            periods = {p: c for p, c in labels.items() if plain.unit_of(f"2000 {c}") == unit}
            if len(set(periods.values())) >= 4:
                below = head[at + 1 : at + 6]
                years = (
                    p for r in below for p, c in enumerate(r) if plain.unit_of(whole(c)) == "year"
                )
                year = next((p for p in years if p not in periods), 0)
                ends = {p: read_date(f"2000 {c}") or 0 for p, c in periods.items()}
                wrapped = frozenset(p for p in periods if ends[p] < ends[min(periods)])
                return Plan(at + 1, row, DateColumns([year]), periods, after_new_year=wrapped)
        years_across = {p: c for p, c in enumerate(map(whole, row)) if plain.unit_of(c) == "year"}
        down = {r[0] for r in head[at + 1 : at + 7] if r[0][:1].isalpha()}
        if (
            years_across
            and sum(plain.unit_of(f"2000 {c}") in ("month", "quarter") for c in down) > 3
        ):
            return Plan(at + 1, row, DateColumns([0]), years_across)
    raise Mismatch('no row has months or quarters for headings, as layout = "grid" needs')


def _undated(head: list[Row]) -> Plan:
    most = max(len(row) - row.count("") for row in head)
    at = next(at for at, row in enumerate(head) if len(row) - row.count("") > most / 2)
    return Plan(at + 1, head[at])


def _headers(head: list[Row], names: list[ColumnName]) -> Iterator[tuple[int, list[int | None]]]:
    """The rows that hold every name that is not a position."""
    if all(position_of(name, ()) is not None for name in names):
        return
    found = [(at, [position_of(name, row) for name in names]) for at, row in enumerate(head)]
    # A title may repeat a heading, but has fewer cells.
    found.sort(key=lambda entry: len(head[entry[0]]) - head[entry[0]].count("") == 1)
    yield from ((at, positions) for at, positions in found if None not in positions)


def _fullest(rows: list[Row]) -> Row:
    return max(rows, key=lambda row: len(row) - row.count(""), default=[])


def _find(name: ColumnName, head: list[Row], plan: Plan) -> int:
    """In the header, or in another row above the data: a header may have several."""
    for row in (plan.headings, *reversed(head[: plan.start])):
        if (position := position_of(name, row)) is not None:
            if position >= max(map(len, head)):
                break
            return position
    raise _no_column(name, [plan.headings])


def _no_column(name: ColumnName, head: list[Row]) -> Mismatch:
    known = [heading[:60] for heading in _fullest(head[:20]) if heading]
    return Mismatch(f"the table has no column {name!r}; {nearest(str(name), known)}")
