"""A text table's rows, in blocks. Regular lines are split at once, and the others by `csv`."""

import codecs
import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from io import StringIO, TextIOWrapper
from itertools import chain
from typing import IO

from bestbefore.errors import FetchError
from bestbefore.fetch.answer import UNDECLARED_ENCODING, Download
from bestbefore.fetch.formats import check_is_table, glimpse
from bestbefore.runtime.encoding import STRAY_BYTES, encoding_of
from bestbefore.runtime.payload import MIB
from bestbefore.sources.table.aligned import find_alignment
from bestbefore.sources.table.blocks import HEAD_ROWS, Block, EvenBlock, RowBlock, in_blocks
from bestbefore.sources.table.endings import LAST_ROWS, check_ending

_SAMPLE_BYTES = MIB // 8  # enough to tell the format and the separator
_BLOCK_CHARS = 50_000  # so that a block's cells stay in the processor's cache
_MAX_LINE_CHARS = MIB  # so that a file without line ends is not read whole
_END = "\ufdd0"  # a last line of ours, which an open quote would swallow
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def text_blocks(file: IO[bytes], found: Download) -> Iterator[Block]:
    """Yield the rows of `file`, which is the download or what was packed in it."""
    sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    file.seek(0)
    encoding = found.encoding or encoding_of(sample)
    start = sample.decode(encoding, STRAY_BYTES).removeprefix("\ufeff")
    check_is_table(sample, start)
    if found.encoding is None and not _fits(file, encoding):
        found.remarks.warn(UNDECLARED_ENCODING)
    text = TextIOWrapper(file, encoding, errors=STRAY_BYTES, newline="")
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        if alignment := find_alignment(start):
            yield from in_blocks(alignment.rows(_lines(text)))
        else:
            yield from _DelimitedText(text, _separator(start)).blocks()
    finally:
        if not file.closed:
            text.detach()  # the file is its owner's to close


class _DelimitedText:
    """One pass over a CSV, which raises FetchError if it is malformed or was cut short."""

    def __init__(self, text: IO[str], separator: str) -> None:
        self._text = text
        self._separator = separator
        self._lines_read = 0
        self._last_line = ""

    def blocks(self) -> Iterator[Block]:
        last: deque[Block] = deque()
        while lines := self._text.read(_BLOCK_CHARS):
            lines += self._text.readline(_MAX_LINE_CHARS)
            last.append(self._split(lines) or self._parse(lines))
            yield last[-1]
            while sum(map(len, last)) - len(last[0]) >= LAST_ROWS:
                last.popleft()
        rows = [block.row(at) for block in last for at in range(len(block))[-LAST_ROWS:]]
        check_ending(rows[-LAST_ROWS:], self._last_line)

    def _split(self, lines: str) -> Block | None:
        """Return whole lines as `csv` would read them, if they are regular; or else None."""
        if block := split_evenly(lines, self._separator):
            self._lines_read += len(block)
            self._last_line = lines[lines.rfind("\n", 0, -1) + 1 :]
        return block

    def _parse(self, lines: str) -> Block:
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
        return RowBlock(rows)

    def _further_lines(self) -> Iterator[str]:
        for line in _lines(self._text):
            self._last_line = line
            yield line
        yield _END


def split_evenly(lines: str, separator: str) -> Block | None:
    """Return the rows of whole lines, if each line is a row and all have one width; or else None.

    A cell may be quoted as a whole, but may hold no quote.
    """
    if len(lines) > csv.field_size_limit() or not lines.endswith("\n"):
        return None
    pieces = lines.split('"')
    quoted, outside = pieces[1::2], '"'.join(pieces[::2])  # which has `"` for each quoted cell
    if "\r" in outside:
        outside = outside.replace("\r\n", "\n")
    rows = lines.count("\n")
    if len(pieces) % 2 == 0 or "\r" in outside or '""' in outside or "\r" in "".join(quoted):
        return None
    cells = outside.replace("\n", f"{separator}\n{separator}").split(separator)
    del cells[-1]
    width = cells.index("\n")
    if len(cells) != rows * (width + 1) or cells[width :: width + 1].count("\n") != rows:
        return None
    if width == 1 and "" in cells:  # an empty line, which has no cell at all
        return None
    return EvenBlock(cells, width) if _put_back(quoted, cells, width + 1) else None


def _put_back(quoted: list[str], cells: list[str], step: int) -> bool:
    """Put the quoted cells in their places. Return False if a quote stood within a cell.

    `step` is the distance from one row's start to the next's.
    """
    columns = [at for at in range(step) if cells[at] == '"']
    rows = len(cells) // step
    if len(quoted) == rows * len(columns) and all(
        cells[at::step].count('"') == rows for at in columns
    ):
        for nth, at in enumerate(columns):
            cells[at::step] = quoted[nth :: len(columns)]
        return True
    at = 0
    try:
        for text in quoted:
            at = cells.index('"', at)
            cells[at] = text
    except ValueError:
        return False
    return True


def _lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(_MAX_LINE_CHARS):
        _check_length(line)
        yield line


def _check_length(line: str) -> None:
    if len(line) >= _MAX_LINE_CHARS - 1:
        raise FetchError("a line of the table is longer than 1 MiB, which is the limit")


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
