"""What each format hands to the guesser, and what the guesser hands back."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from bestbefore.data.cells import position_of
from bestbefore.dates.periods import Stamp
from bestbefore.probe import names

_ROWS_AT_EACH_END, _MOST_FIELDS = 100, 300
_FLAGS = ("kind", "sheet", "layout", "items", "date", "date_format", "period")

_Item = TypeVar("_Item")
Words = tuple[str, ...]
Leaf = tuple[str, Words, str]  # a column's name and words, and one cell


class Column(NamedTuple):
    """`name` is how a setting names it; None for the dates that a layout gives.

    `words` are its heading, or the names along its path. `weakness` is a clause on why its format
    distrusts it as a date.
    """

    name: Any
    words: Sequence[str]
    cells: list[str]
    weakness: str = ""

    @property
    def heading(self) -> str:
        return self.words[-1] if self.words else ""


@dataclass(eq=False)
class Candidate:
    """Rows that may be the data, the `settings` that select them, and the cells of some.

    They are a `list`; one `object`; an `envelope`, which is an object that holds lists; or a
    `statement` in words, such as a page's "Last updated" or a table's title.
    """

    settings: dict[str, Any]
    columns: list[Column]
    rows: int = 1
    form: Literal["list", "object", "envelope", "statement"] = "list"
    is_table: bool = False

    def named(self, name: Any) -> Column | None:
        at = position_of(name, [str(column.name) for column in self.columns])
        is_known = at is not None and at < len(self.columns)
        return self.columns[at or 0] if is_known else None


@dataclass
class Choice:
    """One way to date a source. Without a `date` or a `layout`, it is to have none.

    `formats` are those to choose from, should the order of day and month turn out to be unknown.
    """

    settings: dict[str, Any]
    candidate: Candidate = field(default_factory=lambda: Candidate({}, []))
    columns: Sequence[Column] = ()
    score: float = 0
    weakness: str = ""
    formats: Sequence[str] = ()
    texts: Sequence[str] = ()  # the dates of the rows that were sampled
    stamps: Sequence[Stamp | None] = ()  # what they mean
    is_placed: bool = False  # its times depend on no zone that we would have to know
    is_rival: bool = False  # so likely that another answer from it is a doubt
    newest: int | None = None  # epoch ms, once it has been tried

    @property
    def is_dated(self) -> bool:
        return "date" in self.settings or self.settings.get("layout", "long") != "long"

    @property
    def name(self) -> str:
        """The word in its first column's name that says most."""
        return names.telling_word(self.columns[0].words)

    @property
    def name_score(self) -> float:
        return names.name_score(self.name)

    @property
    def is_of_creation(self) -> bool:
        """When a row was made is its date only for want of another."""
        return "creat" in self.columns[0].heading.lower()

    @property
    def starts(self) -> list[int]:
        return [stamp.start for stamp in self.stamps if stamp]

    @property
    def has_times(self) -> bool:
        return any(stamp and stamp.unit == "instant" for stamp in self.stamps)

    def respells(self, other: "Choice") -> bool:
        """Return whether it reads the same columns in another format."""
        return bool(self.columns) and (self.candidate, self.columns) == (
            other.candidate,
            other.columns,
        )

    def keywords(self) -> str:
        """Return it as it is given in Python."""
        given = [f"{name}={self.settings[name]!r}" for name in _FLAGS if name in self.settings]
        return ", ".join(given) if self.is_dated else "no_date=True"

    def flags(self) -> str:
        """Return it as it is given on the command line."""
        flags = [
            f"--{name.replace('_', '-')} {shlex.quote(str(one))}".replace(
                " -", "=-", str(one)[:1] == "-"
            )
            for name in _FLAGS
            if (value := self.settings.get(name)) is not None
            for one in (value if isinstance(value, list) else [value])
        ]
        return " ".join(flags if self.is_dated else ["--no-date"])


def columns_of(rows: Sequence[_Item], leaves: Callable[[_Item], Iterable[Leaf]]) -> list[Column]:
    """Return the columns of some items, given what finds the values within one."""
    some = sample(rows)
    fields: dict[tuple[str, Words], list[str]] = defaultdict(lambda: [""] * len(some))
    for at, row in enumerate(some):
        for name, words, text in islice(leaves(row), _MOST_FIELDS):
            if len(fields) < _MOST_FIELDS or (name, words) in fields:
                fields[name, words][at] = text
    return [Column(name, words, cells) for (name, words), cells in fields.items()]


def sample(rows: Sequence[_Item]) -> list[_Item]:
    """Return the first rows and the last, in order."""
    return [*rows[:_ROWS_AT_EACH_END], *rows[_ROWS_AT_EACH_END:][-_ROWS_AT_EACH_END:]]
