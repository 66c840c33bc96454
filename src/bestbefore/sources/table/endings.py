"""Telling a text table that broke off from one that ends in a footer or a short row."""

import re
from collections import Counter
from collections.abc import Sequence

from bestbefore.data.cells import Row, filled_cells
from bestbefore.errors import FetchError
from bestbefore.fetch.formats import glimpse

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
