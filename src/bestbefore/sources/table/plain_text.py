"""A table as text: with separators, or aligned by spaces; and whether it broke off.

Arrow splits a long run of regular lines, and `csv` all others.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import StringIO, TextIOWrapper
from itertools import chain, islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from bestbefore.data.arrays import ColumnTable, texts_of
from bestbefore.data.cells import Row, filled_cells, is_figure
from bestbefore.data.dataset import Header, RowTable, Table, Values
from bestbefore.dates.parser import DateParser
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import check_is_table, glimpse
from bestbefore.runtime.payload import MIB

HEAD_ROWS = 200  # within which the header and the first data must lie

_SAMPLE_BYTES = MIB // 8  # enough to tell the format and the separator
_FIRST_CHARS, _BATCH_CHARS = 50_000, 1_200_000  # the first batch has the header, and little more
_BATCH_ROWS = 5000  # of a table that comes a row at a time
_MAX_LINE_CHARS = MIB  # so that a file without line ends is not read whole
_END = "\ufdd0"  # a last line of ours, which an open quote would swallow
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
Span = tuple[int, int]  # the first character of a column or a word, and the one after its last

_SAMPLED_LINES = 200  # not counting comments
_MAX_ALIGNED_CHARS = 4000  # wider than any table that is laid out for the eye
_HEADER_LINES = 3  # above the data: headings, units and a rule
_SEPARATOR = re.compile(r"[\t;|]|(?<!\d),|,(?!\d)")  # any but a comma within a number
_LINE_END = re.compile(r"\r\n|\r|\n")
_GUTTER = re.compile(r"\S  +\S")
_WORD = re.compile(r"\S+")
_LETTER = re.compile(r"[^\W\d]")
LAST_ROWS = 500  # to see past an error page or a stack trace, back to the data

# A server that fails while it streams has sent its 200 already, and can only append the error.
_ERROR_PAGE = re.compile(
    r"<!doctype html|</?(html|body)[ >]|<b>(\w+ )*(error|warning)</b>|(Fatal|Parse) error: ", re.I
)
_ERROR_LINE = re.compile(
    r"""<(head|title|h1|pre|\?xml)\b
    | \{\s*"
    | Traceback\ \(most | Stack\ ?trace: | Exception\ in\ thread | panic:\ | (ORA-|SQLSTATE\[)\d
    | (PHP\ |Uncaught\ |Unhandled\ )?([\w.$]*(Error|Exception)|ERROR|FATAL|error)(\ \d+)?:(\ |$)
    | ([a-z]+\.)+\w+Exception\b
    | at\ [\w.$<>]+\ ?\(.*(:\d+|\.java|Source)\) | .*\.(php\ on\ line\ |rb:)\d
    | (HTTP\S*\ )?(5\d\d\ )?(Internal\ Server\ Error|Bad\ Gateway|Gateway\ Time-?out)
    | An?\ (\w+\ )?error\ (has\ )?occurred""",
    re.VERBOSE,
)
_SUMMARY = re.compile(r"\W*(grand |sub)?(total|sum|count|source|note|end|eof|trailer)s?\b", re.I)
_COMPARED_ROWS = 20  # that must all be of one width, or else the table is ragged
_CELL_CHARS = 300  # enough to judge a cell by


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
            titles = [[line] for line in _LINE_END.split(start)[: alignment.start]]
            yield RowTable([], Header(above=titles, separator=""))
            yield from in_tables(alignment.rows(_lines(text)))
        else:
            yield RowTable([], Header(separator=(separator := _separator(start))))
            yield from _DelimitedText(text, separator).tables()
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
        source = chain(own, self._further_lines())
        reader = csv.reader(source, delimiter=self._separator, skipinitialspace=True)
        rows, start = [], 0
        try:
            for row in reader:
                rows.append(row)
                if start + 1 < reader.line_num <= len(own):
                    _check_closing_quote(own[start : reader.line_num], self._separator)
                start = reader.line_num
                if reader.line_num >= len(own):
                    break
        except csv.Error as error:
            line = self._lines_read + reader.line_num
            raise FetchError(f"the table is malformed at line {line}: {error}") from None
        if rows[-1] and (last_cell := rows[-1][-1]).endswith(_END):
            problem = "the table has a quote that is never closed"
            raise FetchError(problem).quoting(glimpse(last_cell.removesuffix(_END)))
        self._lines_read += reader.line_num
        return list(filter(any, (list(map(str.strip, row)) for row in rows)))

    def _further_lines(self) -> Iterator[str]:
        for line in _lines(self._text):
            self._last_line = line
            yield line
        yield _END


class _SplitLines(ColumnTable):
    def cells(self) -> Iterator[tuple[str, Values]]:
        """They are trimmed texts already."""
        return self.columns() if self.width >= len(self.header.names) else super().cells()


def _check_closing_quote(lines: list[str], separator: str) -> None:
    """Raise csv.Error if a cell of several lines ends within a text, as after a stray quote."""
    tight = (re.sub(r'" +(?=\W|$)', '"', line) for line in lines)
    list(csv.reader(tight, delimiter=separator, skipinitialspace=True, strict=True))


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
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values='"' in lines),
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
            return _SplitLines(len(read), len(names), lambda at: texts_of(columns[at]))
    assert filled is not None
    rows = filled.true_count
    return _SplitLines(rows, len(names), lambda at: texts_of(columns[at]).filter(filled))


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

    def split_alike(mark: str, lines: list[str] = lines) -> int:
        return max(Counter(filter(None, (line.count(mark) for line in lines))).values(), default=0)

    best = max("\t;|", key=split_alike)
    if 2 * split_alike(best) <= split_alike(","):
        return ","
    without_numbers = [_DECIMAL_COMMA.sub("", line) for line in lines]
    first = next(line for line in lines if best in line or "," in line)
    commas_win = split_alike(",") > split_alike(best) and best not in first
    return "," if commas_win and 2 * split_alike(",", without_numbers) > len(lines) else best


@dataclass
class Alignment:
    """A file's headings, the index of its first line of data, and where its columns lie.

    Without `spans`, the cells do not stand below each other, and each word is one.
    """

    headings: Row
    start: int
    spans: list[Span]

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Yield the headings and the rows. Raise FetchError if the file was cut short."""
        yield self.headings
        last_rows: deque[Row] = deque(maxlen=LAST_ROWS)
        last_line = "\n"
        for number, line in enumerate(lines):
            if number < self.start or not line.strip():
                continue
            last_line = "\n" if _is_comment(line) else line
            if not _is_comment(line):
                last_rows.append([line.strip()] if is_error_line(line) else line.split())
                yield _cells(line, self.spans)
        check_ending(list(last_rows), last_line)


def find_alignment(start: str) -> Alignment | None:
    """Return the alignment of a text from its start; None if it has separators, or one column."""
    lines = _LINE_END.split(start)
    numbered = [(at, line) for at, line in enumerate(lines) if line.strip()]
    body = [(at, line) for at, line in numbered if not _is_comment(line)][:_SAMPLED_LINES]
    if any(len(line) > _MAX_ALIGNED_CHARS for _, line in body):
        return None
    separated = sum(bool(_SEPARATOR.search(line)) for _, line in body)
    data = [(at, line) for at, line in body if _is_data(line, allow_commas=not separated)]
    if len(data) <= separated or 4 * len(data) < len(body):
        return None
    if 2 * sum(DateParser().unit_of(line.strip()) is not None for _, line in data) > len(data):
        return None  # one column of dates such as `5 Jan 2026`
    usual = Counter(_figures(line) for _, line in data).most_common(1)[0][0]
    first = next(at for at, line in data if _figures(line) >= usual or _starts_as_row(line))
    full = [line for _, line in data if _figures(line) >= usual]
    spans = _spans(full)
    counts = {len(line.split()) for line in full}
    width = len(spans)
    if width < min(counts):
        spans, width = [], min(counts)
    above = [line for at, line in numbered if at < first and _LETTER.search(line)]
    header = _header(above[-_HEADER_LINES:], width)
    if spans and header and len(header.split()) < width:
        spans = _joined(spans, header)
    if len(header.split()) == (len(spans) or width):
        return Alignment(header.split(), first, spans)
    return Alignment(_cells(header, spans), first, spans)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _figures(line: str) -> int:
    return sum(map(is_figure, line.split()))


def _is_data(line: str, allow_commas: bool) -> bool:
    """Return whether a line has two figures, or one and a wide gap, and no separator."""
    has_gutter = _GUTTER.search(line) is not None
    if _SEPARATOR.search(line) or ("," in line and not (allow_commas and has_gutter)):
        return False
    return _figures(line) + has_gutter >= 2


def _starts_as_row(line: str) -> bool:
    """Return whether a line with few figures is a row with gaps, and no title or header."""
    words = line.split()
    return is_figure(words[0]) or any(DateParser().unit_of(word) == "day" for word in words[:5])


def _spans(lines: list[str]) -> list[Span]:
    """Return the stretches in which any of the lines has a word."""
    spans: list[Span] = []
    for start, end in sorted({word.span() for line in lines for word in _WORD.finditer(line)}):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def _header(above: list[str], width: int) -> str:
    """Return the first of the lines that is most like a header, with a space for its `#`; or ""."""

    def likeness(line: str) -> tuple[bool, bool]:
        return len(line.split()) == width, _GUTTER.search(line) is not None

    lines = [re.sub(r"^\s*#+", lambda mark: " " * len(mark[0]), line) for line in above]
    best = max(lines, key=likeness, default="")
    if any(likeness(best)):
        return best
    return above[-1] if above and not _is_comment(above[-1]) else ""


def _joined(spans: list[Span], header: str) -> list[Span]:
    """Join stretches that are one space apart and have one heading, as a date and its time do."""
    headings = _cells(header, spans)
    joined, is_headed = [spans[0]], bool(headings[0])
    for span, heading in zip(spans[1:], headings[1:], strict=True):
        if span[0] - joined[-1][1] == 1 and not (heading and is_headed):
            joined[-1], is_headed = (joined[-1][0], span[1]), is_headed or bool(heading)
        else:
            joined.append(span)
            is_headed = bool(heading)
    return joined


def _cells(line: str, spans: list[Span]) -> Row:
    """Return a line's cells: each word goes to the column that it overlaps most, or is nearest."""
    if not spans:
        return line.split()
    words = list(_WORD.finditer(line))
    cells: list[list[str]] = [[] for _ in spans]
    at, is_in_line = 0, True
    for word in words:
        while at + 1 < len(spans) and _overlap(word, spans[at + 1]) > _overlap(word, spans[at]):
            at += 1
        cells[at].append(word[0])
        is_in_line = is_in_line and spans[at][0] <= word.start() and word.end() <= spans[at][1]
    if len(words) == len(spans) and not is_in_line:  # a wide figure has pushed the rest along
        return line.split()
    return [" ".join(cell) for cell in cells]


def _overlap(word: re.Match[str], span: Span) -> int:
    """Return how many characters they share; below 0, how far they are apart."""
    return min(word.end(), span[1]) - max(word.start(), span[0])


def check_ending(rows: Sequence[Row], last_line: str) -> None:
    """Raise FetchError if a table's last rows show that it was cut short.

    `last_line` is as it came, with its line end if it has one.
    """
    if error := _closing_error([row for row in rows if any(row)], last_line):
        words = re.sub(r"<[^<>]*>", " ", error)
        raise FetchError(f"the table is cut short, and ends in an error{glimpse(words)}")
    if len(rows) > 2 and not last_line.endswith(("\n", "\r")):
        *before, last = rows[-_COMPARED_ROWS - 1 :]
        if _is_start_of_row(last, before):
            problem = "its last row is incomplete and has no line end"
            raise FetchError(f"the table is cut short: {problem}").quoting(glimpse(last_line))


def _closing_error(rows: list[Row], last_line: str) -> str | None:
    """Return the text from an error on, if one follows the data. Cells of data may hold errors."""
    if len(rows) < 2:
        return None
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width = widths.most_common(1)[0][0] if widths else 1
    lists_errors = sum(len(row) == width and _starts_as_error(row) for row in rows) > 2
    end = len(rows)
    while end > 1 and not _are_data(rows[end - 2 : end], width):
        end -= 1
    for at in range(end, len(rows)):
        line = ",".join(rows[at])
        is_odd = len(rows[at]) != width or width == 1
        is_error = _starts_as_error(rows[at]) or (is_odd and _ERROR_PAGE.search(line))
        if is_error and (is_odd or not lists_errors):
            return " ".join(",".join(row) for row in rows[at : at + 20])
    glued = _ERROR_PAGE.search(last_line)  # to the last row, as no line end came between them
    if glued and '"' not in last_line[: glued.start()]:
        earlier = (text for row in rows[:-1] for text in row)
        return None if any(map(_ERROR_PAGE.search, earlier)) else last_line[glued.start() :]
    return None


def _are_data(rows: list[Row], width: int) -> bool:
    """Return whether rows have the table's width, and none of them starts as an error does."""
    return all(len(row) == width and not _starts_as_error(row) for row in rows)


def is_error_line(line: str) -> bool:
    """Return whether a whole line starts as an error message or an error page does."""
    return _starts_as_error([line.strip()])


def _starts_as_error(row: Row) -> bool:
    start = row[0][:_CELL_CHARS]
    return bool(_ERROR_LINE.match(start) or _ERROR_PAGE.match(start))


def _is_start_of_row(last: Row, before: list[Row]) -> bool:
    """Return whether the last row is less than the rows before it, yet begins as they do."""
    width = len(before[-1])
    while len(before[0]) != width and len(before) > 2 and len(before[0]) <= 1:
        before = before[1:]  # a title
    if not any(last) or any(len(row) != width for row in before) or _SUMMARY.match(last[0]):
        return False
    if len(last) >= width:
        return len(last) == width and _is_start_of_date(last[-1], [row[-1] for row in before[1:]])
    if len(last) == 1 and re.fullmatch(r"\d+|\D.*", last[0]):  # or else a count, or a note
        firsts = (row[0] for row in before)
        is_number = last[0].isdecimal() and before[-1][0].isdecimal()
        return is_number or any(first.startswith(last[0]) for first in firsts)
    if filled_cells(last) > 2:  # more than a note and its label
        return True
    return any(_outline(row).startswith(_outline(last)) for row in before[1:])


def _is_start_of_date(text: str, above: list[str]) -> bool:
    """Return whether a text is the start of the one form that all the dates above it have."""
    forms = {re.sub(r"\d", "9", other) for other in above}
    if len(above) < 2 or len(forms) > 1 or not text:
        return False
    form, own = forms.pop(), re.sub(r"\d", "9", text)
    return bool(re.match(r"9+[-/.]99[-/.]99", form)) and own != form and form.startswith(own)


def _outline(row: Row) -> str:
    """Return a row with 9 for each number and a for each run of words: `9-9-9|a|9`."""
    numbers = re.sub(r"(?<!\d)-?\d+([.,]\d*)*", "9", "|".join(text[:_CELL_CHARS] for text in row))
    return re.sub(r"[^\W\d]+( [^\W\d]+)*", "a", numbers)
