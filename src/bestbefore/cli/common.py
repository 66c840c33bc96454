"""What all commands share: their options, and output that is styled only on a terminal."""

import logging
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from bestbefore.config import DEFAULT_PATH, open_config
from bestbefore.config.includes import InForce
from bestbefore.dates.moments import from_ms, iso
from bestbefore.dates.parser import read_date
from bestbefore.errors import ConfigError
from bestbefore.project import Project, is_pattern
from bestbefore.runtime.logs import log, one_line, redact_message
from bestbefore.runtime.spreadsheets import csv_pieces

Cell = str | tuple[str, str]  # text, or text and a style

SEVERITY_STYLE = {"ok": "green", "degraded": "yellow", "critical": "bold red"}
OUTCOME_STYLE = {
    "published": "green",
    "held": "yellow",
    "kept": "yellow",
    "busy": "yellow",
    "failed": "bold red",
}

_GAP_CHARS = 2  # between columns
_LONGEST_CELL_CHARS = 2000  # a source's text must not flood the screen
_NARROWEST_PROSE_CHARS = 48  # any narrower, and it reads better under the other columns


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    config: Annotated[
        Path, Parameter(name=("--config", "-c"), help="The file to read. Default: bestbefore.toml.")
    ] = DEFAULT_PATH
    store: Annotated[str | None, Parameter(help="A store's URL, in place of the file's.")] = None
    verbose: Annotated[bool, Parameter(alias="-v", help="Log each step, and tracebacks.")] = False

    def __post_init__(self) -> None:
        if self.store is not None and not self.store.strip():
            raise ConfigError("--store is empty; is its variable set? Give a URL, or leave it out")

    @contextmanager
    def loaded(
        self, *, timestamps: bool = False, in_force: InForce | None = None
    ) -> Iterator[Project]:
        """Start logging, and yield the project with its store open.

        With `in_force`, a team's file that has a mistake is left out, and stops no other team.
        """
        self.start_logging(timestamps=timestamps)
        config = open_config(self.config, self.store, in_force, None)
        with config.store:
            yield Project(config)

    @contextmanager
    def loaded_without_broken_files(self) -> Iterator[Project]:
        """As `loaded`, for a command that sends no alert and needs only some teams' seeds."""
        with self.loaded(in_force=InForce({})) as project:
            for error in project.config.held_back.values():
                log.error("%s; that file is left out", error)
            yield project

    def start_logging(self, *, timestamps: bool = False) -> None:
        log.handlers = [_ToStandardError(timestamps)]
        log.setLevel(logging.DEBUG if self.verbose else logging.INFO)


COMMON = Common()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Selected:
    """Narrows the seeds that a command is about."""

    tag: Annotated[list[str] | None, Parameter(help="Only with this tag; may be repeated.")] = None
    owner: Annotated[list[str] | None, Parameter(help="Only this owner's; may be repeated.")] = None

    def __bool__(self) -> bool:
        return bool(self.tag or self.owner)

    def of(self, project: Project, names: Sequence[str] = ()) -> list[str]:
        return project.select(*names, tags=self.tag or (), owners=self.owner or ())

    def required(self, project: Project, name: str | None) -> list[str]:
        """As `of`, for a command that must not mean every seed when it is given nothing."""
        if not (name or self):
            raise ConfigError("name a seed or a pattern, or give --tag or --owner")
        return self.of(project, [name] if name else [])

    def is_one(self, name: str | None) -> bool:
        """Return whether one seed was asked for by name, so that output need not say which."""
        return name is not None and not (self or is_pattern(name))


ALL = Selected()


class _ToStandardError(logging.Handler):
    def __init__(self, timestamps: bool) -> None:
        super().__init__()
        self._timestamps = timestamps

    def emit(self, record: logging.LogRecord) -> None:
        when = f"{iso(int(record.created * 1000))} " if self._timestamps else ""
        # Looked up each time: a progress display takes over sys.stderr while it runs.
        sys.stderr.write(f"{when}{record.levelname.lower()}: {self.format(record)}\n")


def moment(text: str | None) -> datetime | None:
    """Return the time that `--at` gives, or None without it."""
    if text is None:
        return None
    if (ms := read_date(text)) is None:
        raise ConfigError(f"--at {text!r} is not a time; write it like 2026-05-04T14:16:47Z")
    return from_ms(ms)


def print_json(encoded: bytes) -> None:
    """Print encoded JSON, indented, as UTF-8 whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(encoded, indent=2) + b"\n")


def say(text: str = "", style: str = "") -> None:
    """Print one line, in a Rich style if the output is a terminal."""
    if sys.stdout.isatty():
        _print_styled([[(text, style)]])
    else:
        print(text.rstrip())


def complain(problem: object, code: int = 1) -> int:
    """Say what went wrong on standard error, and return the exit code."""
    print(f"bestbefore: {redact_message(str(problem))}", file=sys.stderr)
    return code


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """The last column is prose. Piped, a row is one line; on a terminal the prose is wrapped,
    beside the other columns if there is room and under them if not.
    """
    if not sys.stdout.isatty():
        _print_plain_table([headings, *rows])
        return
    table = [[(heading, "dim") for heading in headings]]
    table += [[_styled(cell) for cell in row] for row in rows]
    widths = [max(len(row[i][0]) for row in table) + _GAP_CHARS for i in range(len(headings) - 1)]
    screen = shutil.get_terminal_size().columns
    beside = screen - sum(widths) >= min(_NARROWEST_PROSE_CHARS, max(len(r[-1][0]) for r in table))
    indent = sum(widths) if beside else 2
    wrapped = cache(partial(textwrap.wrap, width=max(screen - indent, 20)))
    lines = []
    for *cells, (prose, style) in table:
        padded = [(text.ljust(w), look) for (text, look), w in zip(cells, widths, strict=True)]
        rest = iter(wrapped(prose))
        lines.append([*padded, (next(rest, "") if beside else "", style)])
        if prose != headings[-1]:
            lines += [[(" " * indent + line, style)] for line in rest]
    _print_styled(lines)


def _print_plain_table(rows: Sequence[Sequence[Cell]]) -> None:
    """Print one line for each row. Each distinct text is cleaned once, as most of them recur."""
    columns: list[list[str]] = []
    for cells in zip(*rows, strict=True):
        texts = [cell if isinstance(cell, str) else cell[0] for cell in cells]
        clean = {text: one_line(text, _LONGEST_CELL_CHARS) for text in set(texts)}
        if len(columns) < len(rows[0]) - 1:
            width = max(map(len, clean.values())) + _GAP_CHARS
            clean = {text: shown.ljust(width) for text, shown in clean.items()}
        columns.append([clean[text] for text in texts])
    print("\n".join(["".join(row).rstrip() for row in zip(*columns, strict=True)]))


def _styled(cell: Cell) -> tuple[str, str]:
    """Return a cell's text, as one redacted line, and its style."""
    text, style = (cell, "") if isinstance(cell, str) else cell
    return one_line(text, _LONGEST_CELL_CHARS), style


def _print_styled(lines: Iterable[Sequence[tuple[str, str]]]) -> None:
    """Print lines to a terminal. Each is made of pieces of (text, style)."""
    from rich import get_console
    from rich.segment import Segment, Segments

    console = get_console()
    style_of = cache(console.get_style)
    segments = []
    for *pieces, last in lines:
        while pieces and not last[0].strip():
            last = pieces.pop()
        for text, style in (*pieces, (last[0].rstrip(), last[1])):
            segments.append(Segment(text, style_of(style) if style else None))
        segments.append(Segment.line())
    console.print(Segments(segments), crop=False)


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print CSV, in which each text is one line of limited length."""
    shortened = (
        [one_line(v, _LONGEST_CELL_CHARS) if isinstance(v, str) else v for v in row]
        for row in chain([headings], rows)
    )
    sys.stdout.writelines(csv_pieces(shortened))
