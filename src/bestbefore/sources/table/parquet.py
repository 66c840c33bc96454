"""Parquet, read in batches. Rows become Python objects only if they are kept or compared."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bestbefore.data.cells import (
    PLAIN_FIGURE,
    PLAIN_VALUE,
    ColumnName,
    Row,
    as_cell,
    dates_of_unordered,
    is_figure,
    is_gap,
    match_key,
    position_of,
)
from bestbefore.errors import FetchError, nearest, start_of
from bestbefore.sources.rows import RowCollector, RowSource
from bestbefore.sources.source import group_name
from bestbefore.sources.table.blocks import HEAD_ROWS, in_blocks
from bestbefore.sources.table.cells import ColumnSheet
from bestbefore.sources.table.latest import LatestDates

_BATCH_ROWS = 131_072  # a megabyte of each column of numbers
_WHOLE_BATCH_ROWS = 2048  # where every column is read
_BUFFER_BYTES = 256 * 1024  # for each column; without it, a row group is read whole
_KEY_SEPARATOR = "\x1f"  # between the cells that make a key

Columns = dict[int, Any]  # one batch: Arrow arrays by their index in the file


class ParquetSheet(ColumnSheet):
    """A Parquet file. As a sheet, its first row is the names of its columns."""

    def __init__(self, file: IO[bytes]) -> None:
        with _refusing_damage():
            self.file = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            self.headings = self.file.schema_arrow.names
        if len(set(self.headings)) < len(self.headings):
            raise FetchError("the Parquet file has two columns of the same name")
        super().__init__("", in_blocks(self._rows()))

    def _rows(self) -> Iterator[Row]:
        yield self.headings
        with _refusing_damage():
            for batch in self.file.iter_batches(HEAD_ROWS, use_threads=False):
                yield from map(list, zip(*map(_texts, batch.columns), strict=True))

    def collect(self, source: RowSource, where: dict[str, set[str]], into: RowCollector) -> None:
        with _refusing_damage():
            _Scan(self, source, where, into).run()

    def position(self, name: ColumnName) -> int:
        """Return a column's index from 0, or raise FetchError."""
        position = position_of(name, self.headings)
        if position is None or position >= len(self.headings):
            hint = nearest(str(name), self.headings)
            raise FetchError(f"the table has no column {name!r}; {hint}")
        return position

    def has_no_null(self, row_group: int, positions: list[int]) -> bool:
        """Return whether the file's statistics show that one of the columns is never null there."""
        names = {self.headings[at] for at in positions}
        group = self.file.metadata.row_group(row_group)
        chunks = (group.column(at) for at in range(group.num_columns))
        known = (chunk.statistics for chunk in chunks if chunk.path_in_schema in names)
        return any(one is not None and one.has_null_count and not one.null_count for one in known)


class _Scan:
    """One pass over a file, through the columns that a source's settings name."""

    def __init__(
        self, sheet: ParquetSheet, source: RowSource, where: dict[str, set[str]], into: RowCollector
    ) -> None:
        self._sheet, self._into = sheet, into
        self._date = [sheet.position(name) for name in source.date]
        self._value = None if source.value is None else sheet.position(source.value)
        self._group = None if source.group_by is None else sheet.position(source.group_by)
        self._where = {sheet.position(name): wanted for name, wanted in where.items()}
        self._holds_figures: bool | None = None  # as the first values of `value` show
        self._latest: dict[str | None, LatestDates] = {}  # by group
        self._unreadable_example = ""
        self._zone = source.parser.zone

    def run(self) -> None:
        everything = range(len(self._sheet.headings))
        named = {*self._date, self._value, self._group, *self._where, *self._into.required.values()}
        others = [at for at in everything if at not in self._date]
        for row_group in range(self._sheet.file.num_row_groups):
            may_be_blank = self._value is None and not self._sheet.has_no_null(row_group, others)
            is_whole = self._into.needs_rows or (may_be_blank and bool(others))
            needed = [at for at in everything if is_whole or at in named]
            for batch in self._sheet.file.iter_batches(
                _WHOLE_BATCH_ROWS if is_whole else _BATCH_ROWS,
                row_groups=[row_group],
                columns=[self._sheet.headings[at] for at in needed],
                use_threads=False,
            ):
                self._into.check_time()
                columns = {at: _plain(batch.column(self._sheet.headings[at])) for at in needed}
                if may_be_blank and others:
                    any_value = reduce(pc.or_, (columns[at].is_valid() for at in others))
                    columns = _only(columns, any_value)
                self._add(self._dated(self._wanted(columns)))
        if self._unreadable_example and not self._into.count:
            problem = f"holds no dates, but such as {self._unreadable_example!r}"
            hint = "set date_format, or choose another column"
            raise FetchError(
                f"the column {self._sheet.headings[self._date[0]]!r} {problem}; {hint}"
            )
        for group, latest in self._latest.items():
            self._into.check_time()
            for text in _texts(latest.values()):
                self._into.add_date(text, group)

    def _wanted(self, columns: Columns) -> Columns:
        """Return the rows that match `where` and have a `value`."""
        for at, wanted in self._where.items():
            columns = _only(columns, _matches(columns[at], wanted))
        if self._value is None:
            return columns
        values = columns[self._value]
        if self._holds_figures is None:
            first = [text for text in _texts(values.drop_null()[:HEAD_ROWS]) if not is_gap(text)]
            self._holds_figures = 2 * sum(map(is_figure, first)) > len(first) if first else None
        return _only(columns, _filled(values, bool(self._holds_figures)))

    def _dated(self, columns: Columns) -> Columns:
        """Sample the dates, and return the rows that have one."""
        if not self._date:
            return columns
        kind = columns[self._date[0]].type
        if len(self._date) > 1 or not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            return _only(columns, self._read_written_dates(columns))
        columns = _only(columns, columns[self._date[0]].is_valid())
        for group, dates in self._by_group(columns):
            if group not in self._latest:
                if group is not None:
                    self._into.add_group(group_name(group))  # which limits their number
                self._latest[group] = LatestDates(kind, self._into.now, self._zone)
            self._latest[group].add(dates)
        return columns

    def _by_group(self, columns: Columns) -> Iterator[tuple[str | None, Any]]:
        """Yield the name and the dates of each group in a batch."""
        dates = columns[self._date[0]]
        if self._group is None:
            yield None, dates
            return
        groups = pc.dictionary_encode(columns[self._group], null_encoding="encode")
        dates, start = dates.take(pc.sort_indices(groups.indices)), 0
        counts = pc.value_counts(groups.indices).field("counts").to_pylist()
        for name, count in zip(_texts(groups.dictionary), counts, strict=True):
            yield name, dates.slice(start, count)
            start += count

    def _read_written_dates(self, columns: Columns) -> Any:
        """Add each distinct date of texts or numbers once. Return which rows have a date."""
        positions = self._date if self._group is None else [*self._date, self._group]
        encoded = (pc.dictionary_encode(columns[at], null_encoding="encode") for at in positions)
        indexes = (column.indices.cast("string") for column in encoded)
        keys = pc.binary_join_element_wise(*indexes, _KEY_SEPARATOR)
        distinct, counts = pc.value_counts(keys).flatten()
        cells = [_texts(columns[at].take(pc.index_in(distinct, keys))) for at in positions]
        groups = None if self._group is None else cells.pop()
        dates = dates_of_unordered(cells, [self._sheet.headings[at] for at in self._date])
        undated = self._into.add_dates(dates, groups)
        for date, count in zip(dates, counts.to_pylist(), strict=True):
            if date in undated and not is_gap(date):
                self._into.add_unreadable(date, count)
                self._unreadable_example = start_of(date, 100)
        is_dated = pa.array([date not in undated for date in dates], pa.bool_())
        return pc.is_in(keys, distinct.filter(is_dated))

    def _add(self, columns: Columns) -> None:
        if self._into.needs_rows:
            for row in zip(*map(_texts, columns.values()), strict=True):
                self._into.add_row(list(row), bool(self._date))
            return
        required = self._into.required.items()
        filled = {name: _filled(columns[at]).true_count for name, at in required if at in columns}
        self._into.add_dated_count(len(columns[self._date[0]]), filled)


def _only(columns: Columns, mask: Any) -> Columns:
    if mask.true_count == len(mask):
        return columns
    return {at: column.filter(mask) for at, column in columns.items()}


def _plain(column: Any) -> Any:
    """Return a column without its dictionary, and with no time finer than Python's."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    if pa.types.is_time64(column.type):
        return column.cast(pa.time64("us"), safe=False)
    if pa.types.is_duration(column.type):
        return column.cast(pa.duration("us"), safe=False)
    return column


def _texts(column: Any) -> Row:
    """Return a column's values as a CSV would hold them. Lists and structs become JSON."""
    values = _plain(column).to_pylist()
    if pa.types.is_nested(column.type):
        return ["" if v is None else json.dumps(v, default=str, ensure_ascii=False) for v in values]
    return [as_cell(v.decode(errors="replace") if isinstance(v, bytes) else v) for v in values]


def _passes(column: Any, distinct: Any, test: Callable[[str], bool]) -> Any:
    """Return which rows hold one of the distinct values whose text passes a test."""
    passed = pa.array([test(text) for text in _texts(distinct)], pa.bool_())
    return pc.is_in(column, distinct.filter(passed))


def _matches(column: Any, wanted: set[str]) -> Any:
    return _passes(column, column.unique(), lambda text: match_key(text) in wanted)


def _filled(column: Any, figures_only: bool = False) -> Any:
    """Return which rows have a value: no null, no NaN, and no text that marks a gap."""
    if pa.types.is_floating(column.type):
        return pc.is_finite(column).fill_null(False)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column.is_valid()
    start = f"^(?:{PLAIN_FIGURE if figures_only else PLAIN_VALUE})"
    plain = pc.match_substring_regex(column, start).fill_null(False)
    unclear = column.filter(pc.invert(plain)).unique()
    test = is_figure if figures_only else lambda text: not is_gap(text)
    return pc.or_(plain, _passes(column, unclear, test))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise FetchError(f"the Parquet file cannot be read: {error}") from None
