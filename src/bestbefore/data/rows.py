"""An answer's rows, whole and by column, as two versions are compared; and a table's as JSON."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import msgspec
import pyarrow as pa

from bestbefore.data import arrays
from bestbefore.data.arrays import Array, Mask
from bestbefore.data.cells import ColumnName, position_of
from bestbefore.data.dataset import Items, Table, Values, items_of, stored_name
from bestbefore.data.digests import holds_items_under_ids, is_row, rows_digest
from bestbefore.runtime.cached_property import cached_property
from bestbefore.runtime.payload import MIB

MAX_COMPARED_BYTES = 512 * MIB  # of cells as text, which only a packed file can exceed
ID_COLUMN = "@id"  # of items that are held under their ids, or in several lists
PERIOD_COLUMN, VALUE_COLUMN = "@period", "@value"  # of a wide table or a grid


@dataclass
class Rows:
    """`columns` are by the names that they are stored under, as lists or Arrow arrays.

    `date` and `group` are what the settings, or the layout of a table, name for those.
    """

    count: int
    columns: dict[str, Values]
    date: Sequence[ColumnName] = ()
    group: Sequence[ColumnName] = ()
    separator: str | None = None  # as `Header` has it
    _texts: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of_items(cls, items: Sequence[Any], ids: Sequence[str] | None = None) -> "Rows":
        columns: dict[str, Values] = {}
        for name, values in Items(items).columns() if items else ():
            columns[f"{name}#{len(columns) + 1}" if name in columns else name] = values  # `"a.b"`
        return cls(len(items), columns if ids is None else {ID_COLUMN: list(ids)} | columns)

    @classmethod
    def of_document(cls, data: Any) -> "Rows":
        """Return the rows of data in which no setting has pointed out the items.

        They are the objects that it holds under their ids, or in its lists at any depth; or else
        its lists of one length, side by side; or else what `items_of` finds.
        """
        if not isinstance(data, dict):
            return cls.of_items(items_of(data))
        if holds_items_under_ids(data):
            return cls.of_items(list(data.values()), list(data))
        lists = dict(_lists_in(data))
        if of_objects := {path: own for path, own in lists.items() if own and is_row(own[0])}:
            paths = [path for path, own in of_objects.items() for _ in own]
            items = [item for own in of_objects.values() for item in own]
            return cls.of_items(items, paths if len(of_objects) > 1 else None)
        if len(lists) > 1 and len(lengths := set(map(len, lists.values()))) == 1:
            return cls(lengths.pop(), dict(lists))
        found = items_of(data)
        return cls.of_items(found if len(data) == 1 or not found else [data])

    def named(self, name: ColumnName) -> str | None:
        """Return the column that a setting names, by a heading, a position or a path."""
        names = list(self.columns)
        if (position := position_of(name, names)) is not None:
            return names[position] if position < len(names) else None
        path = re.sub(r"^\[(\d+)\]$", r"\1", stored_name(str(name)))  # of rows that are lists
        return next((one for one in names if f".{path}".endswith(f".{one}")), None)

    def texts(self, name: str | None) -> Array:
        """Return a column as text, in chunks; all blank for None. A list in a cell is its JSON."""
        if name is None:
            return pa.chunked_array([pa.repeat(arrays.strings([""])[0], self.count)])
        if isinstance(values := self.columns[name], pa.ChunkedArray):
            return values
        if name not in self._texts:
            if list in set(map(type, values)):
                values = [_as_json(one) if type(one) is list else one for one in values]
            self._texts[name] = pa.chunked_array([arrays.texts_of(values)])
        return self._texts[name]

    def records(self, indexes: Array) -> list[dict[str, Any]]:
        """Return some rows, with their values as they are stored."""
        chosen = indexes.to_pylist()
        columns = [
            [own[at] for at in chosen] if isinstance(own, list) else own.take(indexes).to_pylist()
            for own in self.columns.values()
        ]
        rows = zip(*columns, strict=True) if columns else [()] * len(chosen)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]


def _lists_in(value: Any, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list):
        yield path, value
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _lists_in(member, f"{path}.{name}" if path else name)


def _as_json(value: list[Any]) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


class TableRows:
    """Takes a table's batches, and holds what is asked of them without making a dict of each row.

    The `ignored` columns count for neither the digests nor the rows. Past `most_json_bytes`, it
    holds no JSON; so 0 asks for none.
    """

    def __init__(
        self, ignored: Collection[str], most_json_bytes: float, *, digests: bool, collects: bool
    ) -> None:
        self._ignored, self._most_json_bytes, self._digests = ignored, most_json_bytes, digests
        self._json = bytearray() if most_json_bytes else None
        self._columns: dict[str, list[Array]] | None = defaultdict(list) if collects else None
        self._count = self._cell_bytes = 0
        self._valued: list[bool] = []  # for each row of the JSON
        self.digest = self.valued_digest = 0  # of all rows, and of those with a value

    @property
    def has_json(self) -> bool:
        return self._json is not None

    def add(self, table: Table, kept: Mask, valued: Mask) -> None:
        if self._json is not None or self._digests:
            self._add_lines(table, kept, valued)
        if self._columns is not None:
            self._count += kept.true_count
            for name, values in table.cells():
                if name not in self._ignored:
                    self._columns[name].append(values.filter(kept) if kept.false_count else values)
                    self._cell_bytes += self._columns[name][-1].nbytes
            if self._cell_bytes > MAX_COMPARED_BYTES:
                self._columns = None

    def _add_lines(self, table: Table, kept: Mask, valued: Mask) -> None:
        indexes = arrays.indexes_of(kept)
        lines = compared = table.json_lines(indexes)
        is_narrowed = valued.true_count < kept.true_count
        flags = valued.filter(kept).to_pylist() if is_narrowed else [True] * len(lines)
        if self._digests:
            compared = table.json_lines(indexes, self._ignored) if self._ignored else lines
            self.digest += (of_all := rows_digest(compared))
            self.valued_digest += rows_digest(compress(compared, flags)) if is_narrowed else of_all
        if self._json is not None and lines:
            self._valued += flags
            self._json += b"," if self._json else b"["
            self._json += b",".join(lines)
            if len(self._json) > self._most_json_bytes:
                self._json, self._valued = None, []

    @cached_property
    def json(self) -> bytes:
        """The list of the rows, once all have been added; `null` if it is not held."""
        lines, self._json = self._json, None
        return b"null" if lines is None else b"".join([lines or b"[", b"]"])

    def with_values(self, records: list[Any]) -> list[Any]:
        """Return those of the decoded rows that have a value."""
        return list(compress(records, self._valued))

    def rows(self) -> Rows | None:
        """Return the rows; None if they were not collected, or are too many."""
        if self._columns is None:
            return None
        return Rows(self._count, {n: pa.chunked_array(own) for n, own in self._columns.items()})
