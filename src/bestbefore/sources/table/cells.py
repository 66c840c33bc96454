"""A file's sheets, as rows of text. Empty rows are left out."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain, islice
from typing import IO, Any

from bestbefore.core.documents import glimpse, is_html, not_a
from bestbefore.core.payload import MIB
from bestbefore.core.text import STRAY_BYTES, encoding_of
from bestbefore.errors import FetchError, nearest, require
from bestbefore.sources.columns import ColumnName, Row, position_of
from bestbefore.sources.table.archives import check_workbook, starts_with, unpacked
from bestbefore.sources.values import as_cell

_HEAD_ROWS = 200  # rows, within which the header and the first data must lie
_SAMPLE_BYTES = MIB // 8  # enough to tell the encoding and the separator
_MAX_LINE_CHARS = MIB  # so that a file without line ends is not read whole
_END = "\ufdd0"  # a last line of ours, which an open quote would swallow
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


class Sheet:
    """Rows that can be read once. The first of them, `head`, can be looked at beforehand."""

    def __init__(self, name: str, rows: Iterable[Row]) -> None:
        self.name = name
        self._rest = filter(any, rows)
        self.head = list(islice(self._rest, _HEAD_ROWS))

    def rows_from(self, start: int) -> Iterator[Row]:
        return chain(self.head[start:], self._rest)


def sheets(file: IO[bytes], wanted: ColumnName | None) -> Iterator[Sheet]:
    """Return the sheets that are not empty, or only the one `wanted`. A CSV is one sheet."""
    file = unpacked(file, wanted)
    is_workbook = starts_with(file, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    found = _workbook(file, wanted) if is_workbook else [Sheet("", _delimited_rows(file))]
    return (sheet for sheet in found if sheet.head)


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


def _delimited_rows(file: IO[bytes]) -> Iterator[Row]:
    sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    file.seek(0)
    encoding = encoding_of(sample)
    start = sample.decode(encoding, STRAY_BYTES).removeprefix("\ufeff")
    if is_html(start) or re.match(r'\s*(\[\s*)?\{\s*"|\s*<\?xml|%PDF', start):
        raise not_a("a table", start)
    text = TextIOWrapper(file, encoding, errors=STRAY_BYTES, newline="")
    reader = csv.reader(_lines(text), delimiter=_separator(start), skipinitialspace=True)
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise FetchError(f"the table has a quote that is never closed{glimpse(row[-1])}")
            yield [cell.strip() for cell in row]
    except csv.Error as error:
        raise FetchError(f"the table is malformed at line {reader.line_num}: {error}") from None
    finally:
        if not file.closed:
            text.detach()  # the file is its owner's to close


def _lines(text: IO[str]) -> Iterator[str]:
    """Yield the lines, and then `_END`."""
    line = text.readline(_MAX_LINE_CHARS).removeprefix("\ufeff")
    while line:
        if len(line) >= _MAX_LINE_CHARS - 1:
            raise FetchError("a line of the table is longer than 1 MiB, which is the limit")
        yield line
        line = text.readline(_MAX_LINE_CHARS)
    yield _END


def _separator(start: str) -> str:
    """Return the separator that splits the most lines into the same number of cells.

    A comma is the last choice, since it also occurs in text and in numbers.
    """
    lines = _QUOTED.sub("", start).splitlines()[:_HEAD_ROWS]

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
