"""`Dataset`: what every source returns. Rows under named columns, a batch at a time.

A batch answers for any column that a setting names. What the settings then do with the rows is in
`content.py`, once for all formats. Nothing here imports Arrow, so declaring a source stays quick.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec

from bestbefore.data.cells import TITLE_COLUMN, ColumnName, Row, as_cell, as_json, position_of
from bestbefore.errors import FetchError, nearest
from bestbefore.model.paths import json_path
from bestbefore.runtime.cached_property import cached_property

Values = Any
"""One value for each row: a list, or an Arrow array."""


class Batch(ABC):
    """Consecutive rows. A source that needs no `date` setting gives each row's date itself."""

    dates: Values = None
    groups: Sequence[str] | None = None  # likewise, in place of `group_by`
    identities: Sequence[Any] | None = None  # by which a redated item is known again

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def column(self, name: ColumnName) -> Values:
        """Return the column that a setting names; None if no row has it."""

    @abstractmethod
    def columns(self, without: Sequence[ColumnName] = ()) -> Iterator[tuple[str, Values]]:
        """Yield the name and the values of each column, but for those named. It works lazily."""

    @abstractmethod
    def records(self, indexes: Sequence[int]) -> list[Any]:
        """Return these rows as they are stored."""

    def count(self, indexes: Sequence[int]) -> int:
        """Return how many records these rows make."""
        return len(indexes)

    def heading(self, name: ColumnName) -> str:
        return str(name)


class DeclaredGroups(NamedTuple):
    """What a listing says of its groups. Only a complete one drops those that it lacks.

    `budgets_min` has None for a group that is not judged, and lacks one that declares nothing.
    """

    budgets_min: dict[str, int | None]
    is_complete: bool


@dataclass
class Dataset:
    """One answer of a source. Its `batches` may be lazy, and are then read once."""

    batches: Iterable[Batch]
    document: Any = None
    """What is stored, if that is not the list of the rows: a JSON answer is stored whole."""

    date: Sequence[ColumnName] | None = None
    """The columns that the setting `date` has turned out to mean, if not just those it names."""

    is_note: Callable[[Row], bool] | None = None
    """Tells whether a table's line that has no date is a footer or the like, and so no row."""

    sign_of_more: str | None = None
    """A clause on what in the answer shows that it has further pages."""

    groups: DeclaredGroups | None = None

    has_null_groups: bool = False
    """Whether a row with only a date is a group's, as from `select region, max(at)`."""

    is_blank: bool = False
    """Whether it is a page that shows nothing, and so has no shape."""

    @classmethod
    def of(cls, items: Sequence[Any]) -> "Dataset":
        """Return the dataset of a list of dicts."""
        return cls([Items(items)])


@dataclass
class Items(Batch):
    """Objects as rows, with dotted paths as columns.

    `select` looks a column up elsewhere, as in the elements that the items were made from.
    An item that `stands_alone` is a whole document, whose date counts whatever else it holds.
    """

    items: Sequence[Any]
    select: Callable[[str], Values] | None = None
    stands_alone: bool = False
    dates: Values = None
    groups: Sequence[str] | None = None
    identities: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.items)

    def column(self, name: ColumnName) -> Values:
        if self.select:
            return self.select(str(name))
        path = json_path(str(name))
        return path.find_in_each(self.items) if any(map(path.is_in, self.items)) else None

    def columns(self, without: Sequence[ColumnName] = ()) -> Iterator[tuple[str, Values]]:
        names = {(_of_selector if self.select else _of_path)(str(name)) for name in without}
        return (column for column in _flattened(self.items, "") if column[0] not in names)

    def records(self, indexes: Sequence[int]) -> list[Any]:
        return list(picked(self.items, indexes))


def _of_selector(name: str) -> str:
    """Return `time` for `@time`, and `when.day` for `when/day`, as elements are stored."""
    return name.lstrip("./").replace("@", "").replace("/", ".")


def _of_path(name: str) -> str:
    return ".".join(json_path(name).steps)


def stored_name(name: str) -> str:
    """Return the dotted name of the column that a selector or a path stands for."""
    return re.sub(r'\[\*?\]|"|^\$\.', "", _of_selector(name))


def _flattened(values: Sequence[Any], path: str) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield the columns within some values. Only a row that is a list has its members for such."""
    kinds = set(map(type, values))
    if dict not in kinds and (path or list not in kinds):
        yield path or "@", values
        return
    if kinds != {dict}:
        yield path or "@", [None if _members(value, path) else value for value in values]
        values = [_members(value, path) for value in values]
    for key in dict.fromkeys(chain.from_iterable(values)):
        members = list(map(dict.get, values, repeat(key)))
        yield from _flattened(members, f"{path}.{key}" if path else str(key))


def _members(value: Any, path: str) -> dict[Any, Any]:
    if isinstance(value, list) and not path:
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def items_of(data: Any) -> Sequence[Any]:
    """Return the items of data whose layout nobody has declared.

    They are a list itself; a mapping's only list, or its values if all are mappings; or [data].
    """
    if isinstance(data, list | tuple):
        return data
    if isinstance(data, Mapping):
        lists = [value for value in data.values() if isinstance(value, list | tuple)]
        if len(lists) == 1:
            return lists[0]
        if all(isinstance(value, Mapping) for value in data.values()):
            return list(data.values())
    return [data]


@dataclass
class Header:
    """A table's headings. A name is looked for in the rows `above` them too, the nearest first."""

    headings: Sequence[str] = ()
    above: Sequence[Row] = ()
    title_date: str = ""  # as it is written, if a setting names `TITLE_COLUMN`
    separator: str | None = None  # "" in other text; None where numbers have a type, as in Excel

    @cached_property
    def names(self) -> list[str]:
        """What the columns are stored under: `#3` for the third, if it has no heading."""
        names: dict[str, None] = {}
        for position, heading in enumerate(self.headings, 1):
            names[heading if heading and heading not in names else f"#{position}"] = None
        return list(names)

    def position(self, name: ColumnName) -> int | None:
        """Return a column's index from 0, or None."""
        found = (position_of(name, row) for row in (self.headings, *reversed(self.above)))
        return next((at for at in found if at is not None), None)

    def check(self, names: Iterable[ColumnName]) -> None:
        """Raise FetchError for the first of these columns that the headings lack."""
        for name in names:
            if (at := self.position(name)) is None or at >= len(self.headings):
                hint = nearest(str(name), self.headings)
                raise FetchError(f"the table has no column {name!r}; {hint}")


class Table(Batch):
    """Rows of cells. A sheet's get their `header` once it has been found among them."""

    header = Header()
    width: int  # of the widest row

    @abstractmethod
    def at(self, position: int) -> Values:
        """Return the column at an index from 0, which is blank where a row is shorter."""

    @abstractmethod
    def rows(self, indexes: Sequence[int]) -> list[list[Any]]:
        """Return the cells of these rows, as they are stored."""

    def stray_lines(self) -> list[int]:
        """Return the indexes of the lines that have no separator, or repeat the header."""
        return []

    def texts(self, indexes: Sequence[int]) -> list[Row]:
        return [list(map(as_cell, row)) for row in self.rows(indexes)]

    def column(self, name: ColumnName) -> Values:
        if name == TITLE_COLUMN:
            return [self.header.title_date] * len(self)
        position = self.header.position(name)
        return None if position is None else self.at(position)

    def columns(self, without: Sequence[ColumnName] = ()) -> Iterator[tuple[str, Values]]:
        left_out = set(map(self.header.position, without))
        return ((n, self.at(at)) for at, n in enumerate(self.header.names) if at not in left_out)

    def records(self, indexes: Sequence[int]) -> list[Any]:
        return [dict(zip(self.header.names, row, strict=False)) for row in self.rows(indexes)]

    def json_lines(self, indexes: Sequence[int], without: Collection[str] = ()) -> list[bytes]:
        """Return the JSON of each of these `records`."""
        records = self.records(indexes)
        if without:
            records = [{n: v for n, v in row.items() if n not in without} for row in records]
        return list(map(msgspec.json.encode, records))

    def cells(self) -> Iterator[tuple[str, Values]]:
        """Yield each column's name, and its cells as Arrow's texts."""
        from bestbefore.data.arrays import texts_of

        return ((name, texts_of(values)) for name, values in self.columns())

    def heading(self, name: ColumnName) -> str:
        headings, position = self.header.headings, self.header.position(name) or 0
        return headings[position] if position < len(headings) else ""


class RowTable(Table):
    """A table that is held as rows, of any widths."""

    def __init__(self, rows: Sequence[Sequence[Any]], header: Header | None = None) -> None:
        self._rows = rows
        self.width = max(map(len, rows), default=0)
        self.header = header or self.header

    def __len__(self) -> int:
        return len(self._rows)

    def at(self, position: int) -> Values:
        return [row[position] if position < len(row) else "" for row in self._rows]

    def rows(self, indexes: Sequence[int]) -> list[list[Any]]:
        return [list(map(as_json, row)) for row in picked(self._rows, indexes)]

    def stray_lines(self) -> list[int]:
        rows = enumerate(self._rows) if len(self.header.headings) > 1 else ()
        return [at for at, row in rows if len(row) == 1 or row == self.header.headings]


def picked(values: Sequence[Any], indexes: Sequence[int]) -> Sequence[Any]:
    """Return the values at some indexes, which are distinct and in ascending order."""
    return values if len(indexes) == len(values) else [values[at] for at in indexes]
