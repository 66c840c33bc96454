"""Tables and JSON on standard output: styled on a terminal, plain when piped."""

import csv
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import msgspec

from bestbefore.runtime.logs import one_line

Cell = str | tuple[str, str]  # text, or text and a style

SEVERITY_STYLE = {"ok": "green", "degraded": "yellow", "critical": "bold red"}
OUTCOME_STYLE = {"published": "green", "kept": "yellow", "busy": "yellow", "failed": "bold red"}

_NARROWEST_PROSE_CHARS = 48  # any narrower, and it reads better under the other columns


def print_json(encoded: bytes) -> None:
    """Print encoded JSON, indented, as UTF-8 whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(encoded, indent=2) + b"\n")


def say(text: str = "", style: str = "") -> None:
    """Print one line, in a Rich style if the output is a terminal."""
    _print([(text, style)])


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """The last column is prose. Piped, a row is one line; on a terminal the prose is wrapped,
    beside the other columns if there is room and under them if not.
    """
    table = [[(heading, "dim") for heading in headings]]
    table += [[_styled(cell) for cell in row] for row in rows]
    widths = [max(len(row[i][0]) for row in table) + 2 for i in range(len(headings) - 1)]
    screen = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    beside = screen - sum(widths) >= min(_NARROWEST_PROSE_CHARS, max(len(r[-1][0]) for r in table))
    indent = sum(widths) if beside else 2
    for *cells, (prose, style) in table:
        padded = [(text.ljust(w), look) for (text, look), w in zip(cells, widths, strict=True)]
        lines = textwrap.wrap(prose, max(screen - indent, 20))
        _print([*padded, (lines.pop(0) if beside and lines else "", style)])
        if prose != headings[-1]:
            for line in lines:
                _print([(" " * indent + line, style)])


def _styled(cell: Cell) -> tuple[str, str]:
    """Return a cell's text, as one redacted line, and its style."""
    text, style = (cell, "") if isinstance(cell, str) else cell
    return one_line(text, longest=2000), style


def _print(pieces: Sequence[tuple[str, str]]) -> None:
    """Print pieces of (text, style) as one line."""
    if not sys.stdout.isatty():
        print("".join(text for text, _ in pieces).rstrip())
        return
    from rich import get_console
    from rich.text import Text

    line = Text.assemble(*pieces)
    line.rstrip()
    get_console().print(line, soft_wrap=True)


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print CSV. Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows([_as_csv_cell(value) for value in row] for row in rows)


def _as_csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    return re.sub(
        r"(^|;)(?=[ \"]*[=+@\uff1d\uff0b\uff0d\uff20-])", r"\1'", one_line(value, longest=2000)
    )
