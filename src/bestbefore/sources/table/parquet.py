"""Parquet, in batches. A column is read only once a rule asks for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from bestbefore.data.arrays import Array, ColumnTable
from bestbefore.data.dataset import Header, Table
from bestbefore.errors import FetchError

_BATCH_CELLS = 500_000  # a few megabytes, as Arrow holds them
_BUFFER_BYTES = 256 * 1024  # for each column; without it, a row group is read whole


def parquet_tables(file: IO[bytes]) -> tuple[Header, Iterator[Table]]:
    """Return the names of a file's columns, and its rows."""
    with _refusing_damage():
        parquet = pq.ParquetFile(
            file, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        names = parquet.schema_arrow.names
    if len(set(names)) < len(names):
        raise FetchError("the Parquet file has two columns of the same name")
    groups = (_RowGroup(parquet, number) for number in range(parquet.num_row_groups))
    return Header(names), (table for group in groups for table in group.tables())


class _RowGroup:
    """Its columns, each of which moves on to the present batch when it is asked for."""

    def __init__(self, file: Any, number: int) -> None:
        self._file, self._number, self._names = file, number, file.schema_arrow.names
        self._batch_rows = max(_BATCH_CELLS // max(len(self._names), 1), 1)
        self._readers: dict[int, Iterator[tuple[int, Any]]] = {}
        # Spark and Hive write instants so, and mean UTC.
        self._in_utc = {one.path for one in file.schema if one.physical_type == "INT96"}

    def tables(self) -> Iterator[Table]:
        rows = self._file.metadata.row_group(self._number).num_rows
        for batch, start in enumerate(range(0, rows, self._batch_rows)):
            length = min(self._batch_rows, rows - start)
            yield _Batch(length, len(self._names), partial(self._column, batch, length))

    def _column(self, batch: int, length: int, position: int) -> Array:
        name = self._names[position]
        with _refusing_damage():
            if position not in self._readers:
                batches = self._file.iter_batches(
                    self._batch_rows, [self._number], [name], use_threads=False
                )
                self._readers[position] = enumerate(batches)
            for number, read in self._readers[position]:
                if number == batch and len(read) == length:
                    read.validate(full=True)
                    return _plain(read.column(name), name in self._in_utc)
        raise FetchError(f"the Parquet file cannot be read: its column {name!r} is short of rows")


class _Batch(ColumnTable):
    def rows(self, indexes: Any) -> list[list[Any]]:
        with _refusing_damage():  # such as a time past the year 9999
            return super().rows(indexes)


def _plain(column: Array, is_utc: bool) -> Array:
    """Return a column in the plainest of its types, with no time finer than Python's."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
        return column.cast(pa.string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.binary())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", "UTC" if is_utc else kind.tz), safe=False)
    if pa.types.is_time64(kind):
        return column.cast(pa.time64("us"), safe=False)
    return column.cast(pa.duration("us"), safe=False) if pa.types.is_duration(kind) else column


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise FetchError(f"the Parquet file cannot be read: {error}") from None
