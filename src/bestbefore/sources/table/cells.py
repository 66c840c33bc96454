"""A file's sheets, as rows of text. Empty rows are left out."""

import codecs
import csv
import re
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from io import TextIOWrapper
from itertools import chain, islice
from typing import IO, Any

from bestbefore.core.documents import glimpse
from bestbefore.core.download import UNDECLARED_ENCODING, Download
from bestbefore.core.payload import MIB
from bestbefore.core.text import STRAY_BYTES, encoding_of
from bestbefore.errors import FetchError, nearest, require
from bestbefore.sources.columns import ColumnName, Row, position_of
from bestbefore.sources.rows import RowCollector, RowSource
from bestbefore.sources.table.aligned import find_alignment
from bestbefore.sources.table.archives import check_workbook, starts_with, unpacked
from bestbefore.sources.table.endings import LAST_ROWS, check_ending
from bestbefore.sources.table.formats import check_is_table
from bestbefore.sources.values import as_cell

HEAD_ROWS = 200  # rows, within which the header and the first data must lie
_SAMPLE_BYTES = MIB // 8  # enough to tell the format and the separator
_MAX_LINE_CHARS = MIB  # so that a file without line ends is not read whole
_END = "\ufdd0"  # a last line of ours, which an open quote would swallow
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


class Sheet:
    """Rows that can be read once. The first of them, `head`, can be looked at beforehand."""

    def __init__(self, name: str, rows: Iterable[Row]) -> None:
        self.name = name
        self._rest = filter(any, rows)

    @cached_property
    def head(self) -> list[Row]:
        return list(islice(self._rest, HEAD_ROWS))

    def rows_from(self, start: int) -> Iterator[Row]:
        return chain(self.head[start:], self._rest)


class ColumnSheet(Sheet, ABC):
    """A sheet that knows its headings, and can read some columns without the others."""

    headings: Row

    @abstractmethod
    def collect(self, source: RowSource, where: dict[str, set[str]], into: RowCollector) -> None:
        """Add the rows that count to a collector, for a table with a date in each row."""


def sheets(found: Download, wanted: ColumnName | None) -> Iterator[Sheet]:
    """Return the sheets that are not empty, or only the one `wanted`. A CSV is one sheet."""
    file = unpacked(found.file, wanted)
    if starts_with(file, b"PAR1\x15", b"PAR1\x00"):
        require("pyarrow", extra="parquet")
        from bestbefore.sources.table.parquet import ParquetSheet

        return iter([ParquetSheet(file)])
    is_workbook = starts_with(file, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    every = _workbook(file, wanted) if is_workbook else [Sheet("", _delimited_rows(file, found))]
    return (sheet for sheet in every if sheet.head)


def _workbook(file: IO[bytes], wanted: ColumnName | None) -> Iterator[Sheet]:
    require("python_calamine", extra="xlsx")
    from python_calamine import CalamineWorkbook

    check_workbook(file)
    book = _calamine(CalamineWorkbook.from_filelike, file)
    names = book.sheet_names
    if wanted is not None:
        position = position_of(wanted, names)
        if position is None or position >= len(names):
            raise FetchError(f"there is no sheet {wanted!r}; {nearest(str(wanted), names)}")
        names = [names[position]]
    for name in names:
        rows = _calamine(_calamine(book.get_sheet_by_name, name).to_python, False)
        yield Sheet(name, ([as_cell(cell) for cell in row] for row in rows))


def _calamine(function: Any, argument: object) -> Any:
    """Return `function(argument)`, turning any failure of the library into a FetchError."""
    try:
        return function(argument)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt | SystemExit):  # a panic in Rust is no Exception
            raise
        raise FetchError(f"the spreadsheet cannot be read: {error}") from None


def _delimited_rows(file: IO[bytes], found: Download) -> Iterator[Row]:
    """Yield the rows of `file`, which is the download or what was packed in it."""
    sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    file.seek(0)
    encoding = found.encoding or encoding_of(sample)
    start = sample.decode(encoding, STRAY_BYTES).removeprefix("\ufeff")
    check_is_table(sample, start)
    if found.encoding is None and not _fits(file, encoding):
        found.remarks.warn(UNDECLARED_ENCODING)
    text = TextIOWrapper(file, encoding, errors=STRAY_BYTES, newline="")
    last_lines: deque[str] = deque([""], 1)
    last_rows: deque[Row] = deque(maxlen=LAST_ROWS)
    reader = csv.reader(
        _lines(text, last_lines), delimiter=_separator(start), skipinitialspace=True
    )
    try:
        if alignment := find_alignment(start):
            yield from alignment.rows(line for line in _lines(text, last_lines) if line != _END)
            return
        for row in reader:
            if row == [_END]:
                check_ending(list(last_rows), last_lines[0])
                return
            if row and row[-1].endswith(_END):
                raise FetchError(f"the table has a quote that is never closed{glimpse(row[-1])}")
            last_rows.append(cells := [cell.strip() for cell in row])
            yield cells
    except csv.Error as error:
        raise FetchError(f"the table is malformed at line {reader.line_num}: {error}") from None
    finally:
        if not file.closed:
            text.detach()  # the file is its owner's to close


def _fits(file: IO[bytes], encoding: str) -> bool:
    """Return whether a whole file is valid in an encoding, and rewind it."""
    try:
        for _ in codecs.iterdecode(iter(lambda: file.read(_SAMPLE_BYTES), b""), encoding):
            pass
    except UnicodeError:
        return False
    finally:
        file.seek(0)
    return True


def _lines(text: IO[str], seen: deque[str]) -> Iterator[str]:
    """Yield the lines, adding each to `seen`, and then `_END`."""
    line = text.readline(_MAX_LINE_CHARS).removeprefix("\ufeff")
    while line:
        if len(line) >= _MAX_LINE_CHARS - 1:
            raise FetchError("a line of the table is longer than 1 MiB, which is the limit")
        seen.append(line)
        yield line
        line = text.readline(_MAX_LINE_CHARS)
    yield _END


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
