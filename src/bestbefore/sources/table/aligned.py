"""Text whose columns are set apart by spaces, perhaps with its header in a `#` comment."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bestbefore.data.cells import Row, is_figure
from bestbefore.dates.parser import DateParser
from bestbefore.sources.table.endings import LAST_ROWS, check_ending, is_error_line

Span = tuple[int, int]  # the first character of a column or a word, and the one after its last

_SAMPLED_LINES = 200  # not counting comments
_MAX_LINE_CHARS = 4000  # wider than any table that is laid out for the eye
_HEADER_LINES = 3  # above the data: headings, units and a rule
_SEPARATOR = re.compile(r"[\t;|]|(?<!\d),|,(?!\d)")  # any but a comma within a number
_GUTTER = re.compile(r"\S  +\S")
_WORD = re.compile(r"\S+")
_LETTER = re.compile(r"[^\W\d]")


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
    lines = re.split(r"\r\n|\r|\n", start)
    numbered = [(at, line) for at, line in enumerate(lines) if line.strip()]
    body = [(at, line) for at, line in numbered if not _is_comment(line)][:_SAMPLED_LINES]
    if any(len(line) > _MAX_LINE_CHARS for _, line in body):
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
