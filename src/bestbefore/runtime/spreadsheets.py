"""CSV that a spreadsheet will not take for formulas."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import SimpleNamespace

_NEGATIVE_NUMBER = re.compile(r"-\d[\d.,]*(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_STARTS_A_FORMULA = re.compile(r"(^|[;\r\n])(?=[\s\"]*[=+@\uff1d\uff0b\uff0d\uff20-])")
_ROWS_IN_A_PIECE = 1000


def csv_pieces(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Yield rows as CSV. Text that would start a formula gets an apostrophe in front."""
    left = iter(rows)
    while some := list(islice(left, _ROWS_IN_A_PIECE)):
        # Only the signs of the writer's own line end are quoted, so it must have both.
        lines: list[str] = []
        csv.writer(SimpleNamespace(write=lines.append)).writerows(map(_cells, some))
        yield "".join(f"{line[:-2]}\n" for line in lines)


def _cells(row: Sequence[object]) -> list[object]:
    return [
        _STARTS_A_FORMULA.sub(r"\1'", value)
        if isinstance(value, str) and not _NEGATIVE_NUMBER.fullmatch(value)
        else value
        for value in row
    ]
