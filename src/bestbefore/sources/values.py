"""The values in a row's cells: their text, and telling a figure from a gap."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from itertools import filterfalse

from bestbefore.dates.shapes import shape_of

_NEEDLESS_ZEROS = re.compile(r"^(\d+)[.,]0+$")
_GAP = re.compile(
    r"""[\[($€£ ]{0,2}(?:
        [.:…*_/?–—−-]+\ ?(?:\(?[a-z@]{1,4}\)?)?  # perhaps with a flag
        | n\.?[/ ]?[adv]\.?|nan|null|none|tb[acd]|x|(?<=\[)[a-z]|\#[a-z/0]+[!?]?
    )?[\])]?""",
    re.IGNORECASE | re.VERBOSE,
)
PLAIN_FIGURE = "-?[0-9]"
PLAIN_VALUE = f"{PLAIN_FIGURE}|[A-Za-z](?:.{{6}}|.*[0-9])"
"""How most values start, and no gap does. Few cells are left to be looked at one by one."""
_FIGURE = re.compile(r"(?:\W|[A-Z]{1,3}\W){0,4}\d")


def is_figure(cell: str) -> bool:
    """Return whether a cell starts with a number, after any sign or currency."""
    return _FIGURE.match(cell) is not None


def is_gap(cell: str) -> bool:
    """Return whether a cell is empty or marks a missing value: `.`, `: c`, `NA`, `#N/A`."""
    return not cell[:1].isdecimal() and _GAP.fullmatch(cell) is not None


def gaps_in(cells: Sequence[str], figures_only: bool = False) -> list[int]:
    """Return the indexes of the cells that are gaps; with `figures_only`, of all but figures.

    The space around a cell does not count.
    """
    if cells and is_figure(cells[0]) and _start_with_digits(cells):
        return []
    plain, distinct = PLAIN_FIGURE if figures_only else PLAIN_VALUE, set(map(str.strip, set(cells)))
    if not re.search(f"\n(?!{plain})", "\n" + "\n".join(distinct)):
        return []
    others = filterfalse(re.compile(plain).match, distinct)
    gaps = set(filterfalse(is_figure, others) if figures_only else filter(is_gap, others))
    return [at for at, text in enumerate(cells) if text.strip() in gaps] if gaps else []


def _start_with_digits(cells: Sequence[str]) -> bool:
    """Return whether every cell starts with an ASCII digit, perhaps after a minus."""
    lines = shape_of("\n" + "\n".join(cells))
    return len(cells) == lines.count("\n") == lines.count("\n9") + lines.count("\n-9")


def as_cell(value: object) -> str:
    """Return a spreadsheet's or a database's value as a CSV would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 10**18:
        return str(int(value))
    if isinstance(value, date | datetime):
        return value.isoformat()
    return "" if value is None else str(value).strip()


def cell(row: list[str], position: int) -> str:
    """Return the cell at an index from 0, or "" if the row is shorter."""
    return row[position] if position < len(row) else ""


def as_integer(text: str) -> str:
    """Return `2024` for `2024.0`, a year that some program took for a figure; else the text."""
    return _NEEDLESS_ZEROS.sub(r"\1", text) if len(text) < 8 else text


def filled_cells(row: list[str]) -> int:
    """Return how many cells are not empty."""
    return len(row) - row.count("")
