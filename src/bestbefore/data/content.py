"""What a seed's settings make of a dataset: its rows, dates, groups and count.

`date`, `group_by`, `value`, `where` and `require` are applied here and nowhere else, so the same
rows are judged alike in any format.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial, reduce
from itertools import compress
from typing import Any, Self

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array, Mask
from bestbefore.data.cells import ColumnName, DateCells, as_cell, group_name
from bestbefore.data.dataset import Batch, Dataset, DeclaredGroups, Items, Table, Values
from bestbefore.data.date_column import WHOLE, DateColumn
from bestbefore.data.digests import counted_rows, ignored_columns, way_to
from bestbefore.data.rows import PERIOD_COLUMN, Rows, TableRows
from bestbefore.data.sieve import Sieve
from bestbefore.data.spellings import as_figure, is_missing
from bestbefore.dates.words import listed
from bestbefore.errors import ConfigError, FetchError, Rejected
from bestbefore.model.seed import MAX_GROUPS
from bestbefore.runtime.cached_property import cached_property
from bestbefore.runtime.payload import MAX_KEPT_BYTES, too_much_to_keep

_ROWS_AT_EACH_END = 1000  # whose dates show which way the rows run


@dataclass(frozen=True)
class RowRules:
    """A seed's settings on rows. `where` has the match keys that are wanted in each column."""

    date: Sequence[ColumnName] = ()
    group_by: ColumnName | None = None
    value: Sequence[ColumnName] = ()
    where: Mapping[str, set[str]] = field(default_factory=dict)
    require: Sequence[str] = ()
    allow_empty: bool = False
    missing: Collection[str] = ()
    ignore: tuple[str, ...] = ()
    parts: Collection[str] = ()  # of the seed, with which an ignored path may start
    judges_rows: bool = True  # False where they are only to be read
    # The rest is what is wanted of a table.
    most_json_bytes: float = MAX_KEPT_BYTES  # 0 for no JSON
    may_outgrow_json: bool = False  # as its file is kept
    digests_rows: bool = True
    collects_rows: bool = False

    def named(self) -> list[ColumnName]:
        """Return the columns without which no row can be judged."""
        return [*self.date, *self.value, *self.where, *filter(None, [self.group_by])]


@dataclass
class Content:
    """One answer, read to its end. `data` is its public form.

    That of a table is decoded from `table.json` on demand. It is None if no JSON is held.

    `filled` has the share of the rows with a value, from 0 to 1, for each column of `require`.
    `shape` is JSON whose keys are its fields or headings. `doubt` is as `Remarks` has it.
    """

    held: Any  # the data; of a table, as `Raw` JSON
    counted: list[Any] | None  # the items by which a change is told, if not all of the data
    table: TableRows | None
    records: int
    valued: int  # the records that have a value
    dates: DateColumn
    filled: dict[str, float]
    shape: Any
    groups: DeclaredGroups | None
    doubt: str | None
    end_dates: Callable[[], list[str]]  # the first and the last, as they were written
    rows: Callable[[str], Rows | None]  # less the ignored paths, given the name of its part
    first_items: list[Any]  # a few, unless it is a table
    stray_lines: int  # of a table: those that stand between its rows, and are none

    @cached_property
    def data(self) -> Any:
        return msgspec.json.decode(self.held) if self.table else self.held

    def column_names(self) -> list[str]:
        """Return a table's headings, or the fields of the first items."""
        return list(self.shape[0] if self.table else Rows.of_items(self.first_items).columns)

    def steady_columns(self) -> list[str]:
        """Return those of `column_names` that name no period, and that no item lacks."""
        if self.table:
            return [name for name in self.shape[0] if not re.match(r"#?\d|Unnamed: ", name)]
        columns = Rows.of_items(self.first_items).columns if len(self.first_items) > 2 else {}
        return [name for name, values in columns.items() if None not in values]


class ContentReader:
    """Reads one dataset, or one for each page, and adds their dates to an empty `DateColumn`.

    `now` is in epoch ms, and `deadline` in seconds of `time.monotonic()`.
    """

    def __init__(self, rules: RowRules, dates: DateColumn, now: int, deadline: float) -> None:
        self._rules, self._dates, self._deadline = rules, dates, deadline
        self._sieve = Sieve(dates, now)
        self._date_cells: DateCells | None = None
        self._group_name = lru_cache(MAX_GROUPS)(group_name)
        self._groups: set[str] = set()
        self._holds_figures: dict[ColumnName, bool | None] = {}
        self._absent = set(rules.named() if rules.judges_rows else ())  # until a row has them
        self._dataset = Dataset([])
        self._first: Batch | None = None
        self._stored: list[Any] = []
        self._with_values: list[Any] = []  # of those
        self._filled: Counter[str] = Counter()
        self._table: TableRows | None = None
        self._missing = set(map(as_figure, rules.missing))
        self._kept = self._valued = self._counted = 0
        self._ends: list[Values] = []  # the first rows' dates, and the last rows'
        self._stray_lines = _StrayLines()
        self.rows = 0  # before `where`

    def add(self, dataset: Dataset) -> Self:
        self._dataset = dataset
        if dataset.date:
            self._absent -= set(self._rules.date)
        try:
            for batch in dataset.batches:
                self._add(batch)
        finally:
            if isinstance(dataset.batches, Generator):  # which may hold a connection
                dataset.batches.close()
        return self

    def _add(self, batch: Batch) -> None:
        if time.monotonic() > self._deadline:
            raise FetchError("reading the rows timed out; raise `timeout`")
        first = self._first = self._first or batch  # an empty one gives way
        if batch and isinstance(batch, Table) and _shape(first) != _shape(batch):
            raise FetchError("the pages have different headings")
        if isinstance(batch, Table) and (self._table is None or batch is first):
            rules = self._rules
            self._table = TableRows(
                ignored_columns(rules.ignore, batch.header.names, rules.parts),
                rules.most_json_bytes,
                digests=rules.digests_rows,
                collects=rules.collects_rows,
            )
        if batch:
            self._add_rows(batch)

    def _end_dates(self) -> list[str]:
        return [text for dates in self._ends for text in arrays.texts_of(dates).to_pylist()]

    def content(self) -> Content:
        """Return what was read. Raises FetchError if the settings leave nothing of some rows."""
        rules, doubt = self._rules, None
        self._sieve.finish()
        self._dates.finish()
        for setting in ("group_by", "where", "value", "date") if self.rows else ():
            names = [rules.group_by] if setting == "group_by" else getattr(rules, setting)
            if lacking := [name for name in names if name in self._absent]:
                doubt = f"no item has the field that {setting} = {lacking[0]!r} names"
                if setting != "date":
                    raise FetchError(doubt)
        if rules.where and not (self._kept or rules.allow_empty):
            raise FetchError("no row matches `where`")
        if self._kept and not (self._valued or rules.allow_empty):
            raise Rejected(self._why_none_counts())
        data = shape = self._dataset.document
        is_narrowed = bool(rules.value or rules.where)
        if data is None:
            shape = _shape(self._first)
            data = msgspec.Raw(self._table.json) if self._table else self._stored
            is_narrowed = len(self._with_values) < len(self._stored)
        return Content(
            data,
            self._with_values if is_narrowed else None,
            self._table,
            self._kept if self._valued and not rules.value else self._valued,
            self._valued,
            self._dates,
            {name: self._filled[name] / max(self._counted, 1) for name in rules.require},
            None if self._dataset.is_blank else shape,
            self._dataset.groups,
            doubt,
            self._end_dates,
            cache(partial(self._rows, data)),
            self._stored[: arrays.LONG_ROWS],
            self._stray_lines.count,
        )

    def _rows(self, data: Any, part: str) -> Rows | None:
        rules, first = self._rules, self._first
        date = self._dataset.date or rules.date
        if isinstance(first, Table):
            assert self._table
            rows, names = self._table.rows(), first.header.names
            places = [first.header.position(name) for name in date]
            date = [names[at] for at in places if at is not None and at < len(names)]
            date = date if first.dates is None else [PERIOD_COLUMN]
            if rows:
                rows.separator = first.header.separator
        else:
            items = counted_rows(rules.ignore, data, self._stored, part)
            is_document = isinstance(first, Items) and first.stands_alone and len(items) == 1
            rows = (
                Rows.of_document(items[0])
                if is_document
                else Rows.of_items(items, _ids_of(self._stored, data))
            )
        if rows:
            rows.date, rows.group = date, [rules.group_by] if rules.group_by else []
        return rows

    def _why_none_counts(self) -> str:
        if self._rules.value:
            return f"no row has a value in {listed(list(map(repr, self._rules.value)))}"
        return "no row has anything beside its date; if that is all there is, make it `value` too"

    def _column(self, batch: Batch, name: ColumnName) -> Values:
        if (values := batch.column(name)) is None:
            return [None] * len(batch)
        self._absent.discard(name)
        return values

    def _add_rows(self, batch: Batch) -> None:
        rules, is_note = self._rules, self._dataset.is_note
        dates, owners = self._dates_of(batch)
        if (written := batch.dates if dates is None else dates) is not None:
            half = len(written) // 2
            first = self._ends[:1] or [written[: min(half, _ROWS_AT_EACH_END)]]
            self._ends = [*first, written[max(half, len(written) - _ROWS_AT_EACH_END) :]]
        instants = None if dates is None else self._sieve.instants(dates)
        kept = arrays.everywhere(True, len(batch))
        if is_note and dates is not None and isinstance(batch, Table):
            undated = self._sieve.undated(dates, instants)
            if undated.true_count:
                are_rows = (not is_note(line) for line in batch.texts(arrays.indexes_of(undated)))
                kept = pc.replace_with_mask(kept, undated, arrays.mask_of(are_rows))
        if isinstance(batch, Table) and batch.dates is None:
            self._stray_lines.add(batch, kept)
        self.rows += batch.count(arrays.indexes_of(kept))
        for name, wanted in rules.where.items():
            kept = pc.and_(kept, arrays.matching(self._column(batch, name), wanted))
        if not rules.judges_rows:
            self._keep(batch, kept, kept)
            return
        if owners is not None and rules.value:
            of_dates = self._with_value(batch, kept.take(owners), owners)
            rows = set(owners.filter(of_dates).to_pylist())
            valued = arrays.mask_of(at in rows for at in range(len(batch)))
        else:
            valued = self._with_value(batch, kept)
            of_dates = valued if owners is None else valued.take(owners)
        if batch.identities is not None:
            for date, identities in zip(batch.dates, batch.identities, strict=True):
                self._dates.add(date, WHOLE, identities)
        elif dates is not None:
            dated: list[Array] = [dates, instants, self._parts_of(batch, kept, owners)]
            self._sieve.add(*(a.filter(of_dates) if of_dates.false_count else a for a in dated))
        counted = valued if rules.value else kept
        self._counted += counted.true_count
        for name in rules.require:
            self._filled[name] += pc.and_(counted, _filled(batch, name)).true_count
        self._keep(batch, kept, valued)

    def _dates_of(self, batch: Batch) -> tuple[Array, Array]:
        """Return the dates, or None; and each one's row, or None if every row has just one."""
        if batch.dates is not None:
            return (arrays.texts_of(batch.dates) if batch.identities is None else None), None
        if not (names := self._dataset.date or self._rules.date):
            return None, None
        columns, owners = [self._column(batch, name) for name in names], None
        if len(names) == 1 and isinstance(columns[0], list) and list in set(map(type, columns[0])):
            lists = [(value or [None]) if type(value) is list else [value] for value in columns[0]]
            columns = [[date for own in lists for date in own]]
            owners = arrays.integers(at for at, own in enumerate(lists) for _ in own)
        if self._date_cells is None:
            headings = list(map(batch.heading, names))
            self._date_cells = DateCells.for_format(headings, self._dates.parser.format)
        return arrays.dates_in(self._date_cells, columns), owners

    def _with_value(self, batch: Batch, kept: Mask, owners: Array = None) -> Mask:
        """Return the kept rows that count: with any `value`, or else anything beside the date.

        Given the `owners` of listed dates, it returns those dates.
        """
        if names := self._rules.value:
            masks = (self._has_value(batch, name, kept, owners) for name in names)
            return pc.and_(kept, reduce(pc.or_, masks))
        date, found = self._dataset.date or self._rules.date, None
        group = self._rules.group_by
        if group and self._dataset.has_null_groups and not any(batch.columns([*date, group])):
            return kept
        if date and batch.dates is None and not (isinstance(batch, Items) and batch.stands_alone):
            for _, values in batch.columns(without=date):
                if isinstance(values, list) and list in set(map(type, values)):  # be they empty
                    own = arrays.mask_of(value is not None for value in values)
                else:
                    own = self._without_missing(arrays.with_values(values), values)
                if not (found := own if found is None else pc.or_(found, own)).false_count:
                    break
        return kept if found is None else pc.and_(kept, found)

    def _has_value(self, batch: Batch, name: ColumnName, kept: Mask, owners: Array) -> Mask:
        """Return the rows with a value in a column. In one of figures, a remark is none."""
        values = self._column(batch, name)
        if owners is not None:
            values = _paired(values, owners)
        if self._holds_figures.get(name) is None:
            judged = arrays.texts_of(values).filter(kept) if self._rules.where else values
            self._holds_figures[name] = arrays.holds_figures(judged)
        filled = (arrays.with_figures if self._holds_figures[name] else arrays.with_values)(values)
        return self._without_missing(filled, values)

    def _without_missing(self, filled: Mask, values: Values) -> Mask:
        if not (missing := self._missing):
            return filled
        is_value = arrays.passing(arrays.texts_of(values), lambda t: not is_missing(t, missing))
        return pc.and_(filled, is_value)

    def _parts_of(self, batch: Batch, kept: Mask, owners: Array) -> Array:
        """Return the number of each date's group. Those of the `kept` rows become parts."""
        kept = kept if owners is None else kept.take(owners)
        if batch.groups is None and self._rules.group_by is None:
            return pa.repeat(self._sieve.numbers([WHOLE])[0], len(kept))
        values = batch.groups or self._column(batch, self._rules.group_by or "")
        values = values if owners is None else _paired(values, owners)
        coded = pc.dictionary_encode(arrays.texts_of(values).filter(kept))
        names = coded.dictionary.to_pylist()
        names = names if batch.groups else list(map(self._group_name, names))
        for name in names:
            self._groups.add(name)
            self._dates.add_part(name)
        if len(self._groups) > MAX_GROUPS:
            raise FetchError(f"there are more than {MAX_GROUPS:,} groups, which is the limit")
        numbers = self._sieve.numbers(names).take(coded.indices)
        return pc.replace_with_mask(pa.nulls(len(kept), pa.int64()), kept, numbers)

    def _keep(self, batch: Batch, kept: Mask, valued: Mask) -> None:
        """Count some rows, and hold what is wanted of them."""
        indexes, with_value = arrays.indexes_of(kept), arrays.indexes_of(valued)
        self._kept += batch.count(indexes)
        self._valued += batch.count(with_value)
        if isinstance(batch, Table):
            assert self._table
            self._table.add(batch, kept, valued)
            rules = self._rules
            if rules.most_json_bytes and not (self._table.has_json or rules.may_outgrow_json):
                raise too_much_to_keep()
            return
        self._stored += (records := batch.records(indexes))
        if len(with_value) == len(indexes):
            self._with_values += records
        else:
            self._with_values += compress(records, valued.filter(kept).to_pylist())


class _StrayLines:
    """Counts a table's notes, and its lines of one cell, that have rows both before and after."""

    def __init__(self) -> None:
        self.count = 0
        self._at_the_end: int | None = None  # None before the first row

    def add(self, table: Table, are_rows: Mask) -> None:
        strays = {*arrays.indexes_of(pc.invert(are_rows)), *table.stray_lines()}
        if len(strays) == len(table):
            self._at_the_end = None if self._at_the_end is None else self._at_the_end + len(table)
            return
        first = next(at for at in range(len(table)) if at not in strays)
        after = next(n for n in range(len(table)) if len(table) - 1 - n not in strays)
        self.count += (
            len(strays) - after + (-first if self._at_the_end is None else self._at_the_end)
        )
        self._at_the_end = after


def _ids_of(items: list[Any], document: Any) -> list[str] | None:
    """Return the ids of items that a document holds under such."""
    holder = (way_to(items, document) or [None])[-1]
    if not isinstance(holder, dict):
        return None
    ids = {id(item): name for name, item in holder.items()}
    return [ids.get(id(item), "") for item in items]


def _paired(values: Values, owners: Array) -> list[Any]:
    """Return a value for each date of each row: the row's own, or that at its place in a list."""
    paired: list[Any] = []
    dates = Counter(owners.to_pylist())
    for at, own in enumerate(values):
        if type(own) is not list or not own:
            own = [own] * dates[at]
        if len(own) != dates[at] > 1:
            raise FetchError(f"an item has {dates[at]:,} dates and {len(own):,} values beside them")
        paired += own if dates[at] > 1 else [next(filter(as_cell, own), None)]
    return paired


def share_filled(items: Sequence[Any], name: str) -> float:
    """Return the share of some items, from 0 to 1, that have a value in a field of `require`."""
    return int(_filled(Items(items), name).true_count) / len(items) if items else 1


def _filled(batch: Batch, name: str) -> Mask:
    """Return the rows with a value in a column of `require`, which may name a stored field too."""
    stored = [Items(batch.items)] if isinstance(batch, Items) and batch.select else []
    for form in (batch, *stored):
        with suppress(ConfigError):  # it is no selector or path, so no row has it
            if (values := form.column(name)) is not None:
                return arrays.with_values(values)
    return arrays.everywhere(False, len(batch))


def _shape(batch: Batch | None) -> Any:
    if isinstance(batch, Table):
        return [dict.fromkeys(batch.header.names)]
    return batch.items if isinstance(batch, Items) and batch.dates is None else None
