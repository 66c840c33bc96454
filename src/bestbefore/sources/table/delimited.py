"""A text table's rows. Arrow splits a long run of regular lines, and `csv` all others."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from io import StringIO, TextIOWrapper
from itertools import chain, islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from bestbefore.data.arrays import ColumnTable, texts_of
from bestbefore.data.cells import Row
from bestbefore.data.dataset import RowTable, Table
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import check_is_table, glimpse
from bestbefore.runtime.payload import MIB
from bestbefore.sources.table.aligned import find_alignment
from bestbefore.sources.table.endings import LAST_ROWS, check_ending

HEAD_ROWS = 200  # within which the header and the first data must lie

_SAMPLE_BYTES = MIB // 8  # enough to tell the format and the separator
_FIRST_CHARS, _BATCH_CHARS = 50_000, 500_000  # the first batch has the header, and little more
_BATCH_ROWS = 5000  # of a table that comes a row at a time
_MAX_LINE_CHARS = MIB  # so that a file without line ends is not read whole
_END = "\ufdd0"  # a last line of ours, which an open quote would swallow
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def text_tables(found: Download) -> Iterator[Table]:
    """Yield the rows of a text, less the blank ones."""
    file, encoding = found.file, found.text_encoding()
    sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    file.seek(0)
    start = sample.decode(encoding, "replace").removeprefix("\ufeff")
    check_is_table(sample, start)
    text = TextIOWrapper(file, encoding, errors="replace", newline="")
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        if alignment := find_alignment(start):
            yield from in_tables(alignment.rows(_lines(text)))
        else:
            yield from _DelimitedText(text, _separator(start)).tables()
    finally:
        if not file.closed:
            text.detach()  # the file is its owner's to close


def in_tables(rows: Iterable[Row]) -> Iterator[Table]:
    """Yield the rows that are not blank, in batches."""
    rest = filter(any, rows)
    while some := list(islice(rest, _BATCH_ROWS)):
        yield RowTable(some)


class _DelimitedText:
    """One pass over a CSV, which raises FetchError if it is malformed or was cut short."""

    def __init__(self, text: IO[str], separator: str) -> None:
        self._text = text
        self._separator = separator
        self._lines_read = 0
        self._last_line = ""

    def tables(self) -> Iterator[Table]:
        last: deque[Table] = deque()  # those with the last rows
        size = _FIRST_CHARS
        while lines := self._text.read(size):
            lines += self._text.readline(_MAX_LINE_CHARS)
            table = (size > _FIRST_CHARS and self._split(lines)) or RowTable(self._parse(lines))
            last.append(table)
            yield table
            size = _BATCH_CHARS
            while sum(map(len, last)) - len(last[0]) >= LAST_ROWS:
                last.popleft()
        rows = [row for table in last for row in table.rows(range(len(table))[-LAST_ROWS:])]
        check_ending(rows[-LAST_ROWS:], self._last_line)

    def _split(self, lines: str) -> Table | None:
        if table := split_evenly(lines, self._separator):
            self._lines_read += lines.count("\n")
            self._last_line = lines[lines.rfind("\n", 0, -1) + 1 :]
        return table

    def _parse(self, lines: str) -> list[Row]:
        """Return the rows that start in these lines. A quoted cell may go on after them."""
        own = StringIO(lines, newline="").readlines()
        _check_length(max(own, key=len))
        self._last_line = own[-1]
        reader = csv.reader(
            chain(own, self._further_lines()), delimiter=self._separator, skipinitialspace=True
        )
        rows = []
        try:
            for row in reader:
                rows.append(row)
                if reader.line_num >= len(own):
                    break
        except csv.Error as error:
            line = self._lines_read + reader.line_num
            raise FetchError(f"the table is malformed at line {line}: {error}") from None
        if rows[-1] and (last_cell := rows[-1][-1]).endswith(_END):
            raise FetchError("the table has a quote that is never closed").quoting(
                glimpse(last_cell)
            )
        self._lines_read += reader.line_num
        return list(filter(any, (list(map(str.strip, row)) for row in rows)))

    def _further_lines(self) -> Iterator[str]:
        for line in _lines(self._text):
            self._last_line = line
            yield line
        yield _END


def split_evenly(lines: str, separator: str) -> Table | None:
    """Return whole lines as `csv` would read them, if each is a row of one width; or else None."""
    has_bare_return = "\r" in lines and lines.count("\r") != lines.count("\r\n")
    if has_bare_return or not lines.endswith("\n") or ('"' in lines and ' "' in lines):
        return None
    try:
        (first,) = csv.reader([lines[: lines.index("\n")]], delimiter=separator)
        names = list(map(str, range(len(first))))
        (copy := pa.BufferOutputStream()).write(lines.encode())  # Arrow's own, for its own thread
        read = arrow_csv.read_csv(
            copy.getvalue(),
            arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=8 * MIB),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, csv.Error):
        return None
    columns = [column.chunk(0) for column in read.columns]
    if not names or len(read) != lines.count("\n") or "\n" in columns[-1][-1].as_py():
        return None  # a line is empty, or a quoted cell goes on in the next
    filled = None
    for column in columns:
        own = pc.binary_length(texts_of(column)).cast(pa.bool_())
        if not (filled := own if filled is None else pc.or_(filled, own)).false_count:
            return ColumnTable(len(read), len(names), lambda at: texts_of(columns[at]))
    assert filled is not None
    return ColumnTable(
        filled.true_count, len(names), lambda at: texts_of(columns[at]).filter(filled)
    )


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(_MAX_LINE_CHARS):
        _check_length(line)
        yield line


def _check_length(line: str) -> None:
    if len(line) >= _MAX_LINE_CHARS - 1:
        raise FetchError("a line of the table is longer than 1 MiB, which is the limit")


def _separator(start: str) -> str:
    """Return the separator that splits the most lines into the same number of cells.

    A comma is the last choice, since it also occurs in text and in numbers.
    """
    lines = _QUOTED.sub("", start).splitlines()[:HEAD_ROWS]

    def lines_split_alike(mark: str, lines: list[str]) -> int:
        return max(Counter(filter(None, (line.count(mark) for line in lines))).values(), default=0)

    best = max("\t;|", key=lambda mark: lines_split_alike(mark, lines))
    if 2 * lines_split_alike(best, lines) <= lines_split_alike(",", lines) or not lines_split_alike(
        best, lines
    ):
        return ","
    without_numbers = [_DECIMAL_COMMA.sub("", line) for line in lines]
    first = next(line for line in lines if best in line or "," in line)
    commas_win = (
        lines_split_alike(",", lines) > lines_split_alike(best, lines) and best not in first
    )
    return "," if commas_win and 2 * lines_split_alike(",", without_numbers) > len(lines) else best
