"""The difference of two versions' rows: which were added, removed and revised.

Rows are paired by their key as it is written, and those that are left by its value. So the usual
change costs one pass, and only the cells that differ are read as dates or figures.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data import arrays
from bestbefore.data.arrays import Array, Mask
from bestbefore.data.cells import ColumnName, match_key
from bestbefore.data.rows import ID_COLUMN, Rows
from bestbefore.data.spellings import Spelling, as_figure, column_kind
from bestbefore.dates.parser import DateParser
from bestbefore.runtime.cached_property import cached_property

_ROWS_AT_ONCE = 5000  # that are made into dicts
_OLD, _NEW = 0, 1
Record = dict[str, Any]
Sides = tuple[Array, Array]  # of the old rows, and of the new


@dataclass
class _Column:
    """One column in both versions. A field of JSON that one of them lacks is blank there."""

    texts: Sides
    spellings: tuple[Spelling, Spelling]
    is_written_alike: bool  # the same text is the same value in both
    parser: DateParser
    missing: Collection[str]

    def at(self, side: int, indexes: Array, *, by_value: bool = False) -> Array:
        """Return the cells of some rows of one version, which are in ascending order."""
        texts = self.texts[side]
        texts = texts if len(indexes) == len(texts) else texts.take(indexes)
        return self._values(side, texts) if by_value else texts

    def differs(self, pairs: Sides) -> Mask:
        """Return which pairs of rows have another value here."""
        sides = [texts.take(own) for texts, own in zip(self.texts, pairs, strict=True)]
        differs = arrays.everywhere(True, len(pairs[_OLD]))
        if self.is_written_alike:
            differs = pc.not_equal(*sides).combine_chunks()
        if not differs.true_count:
            return differs
        old, new = (self._values(side, own.filter(differs)) for side, own in enumerate(sides))
        return pc.replace_with_mask(differs, differs, pc.not_equal(old, new).combine_chunks())

    def _values(self, side: int, texts: Array) -> Array:
        return self.spellings[side].values(texts, self.parser, self.missing)


@dataclass
class _Codes:
    """A number under `limit` for each of the old rows, and of the new."""

    old: Array
    new: Array
    limit: int

    @cached_property
    def places(self) -> Sides:
        """For each number, a row that has it; null where none has."""
        old, new = (pc.inverse_permutation(own, self.limit) for own in (self.old, self.new))
        return old, new

    @property
    def are_distinct(self) -> bool:
        pairs = zip((self.old, self.new), self.places, strict=True)
        return all(len(codes) == len(places) - places.null_count for codes, places in pairs)

    def doubled(self) -> Array:
        """Return the numbers that several old rows have, or several new ones."""
        counted = (pc.value_counts(own).flatten() for own in (self.old, self.new))
        one = arrays.integer(1)
        return pa.concat_arrays([codes.filter(pc.greater(times, one)) for codes, times in counted])

    def numbered(self) -> "_Codes":
        """Return codes that also tell how often each has come before."""
        sides = []
        for codes in (self.old, self.new):
            first, least = (pc.rank(codes, tiebreaker=one) for one in ("first", "min"))
            before = pc.subtract(first, least).cast(pa.int64())
            sides.append(pc.add(pc.multiply(before, arrays.integer(self.limit)), codes))
        codes, limit = arrays.codes_of([pa.chunked_array(sides)], sum(map(len, sides)))
        return _Codes(codes[: len(self.old)], codes[len(self.old) :], limit)


class Difference:
    """From `old` to `new`. `row_key`, `missing` and `parser` are the seed's.

    `key` has the columns that identified the rows; it is None if only whole rows did.
    `unpaired` and `revised_pairs` are indexes into the two `sides`.
    """

    def __init__(
        self,
        old: Rows,
        new: Rows,
        row_key: Sequence[ColumnName] = (),
        missing: Sequence[str] = (),
        parser: DateParser | None = None,
    ) -> None:
        self.sides = old, new
        has_both = old.count and new.count  # an empty list shows no columns
        self.columns_added = [n for n in new.columns if n not in old.columns and has_both]
        self.columns_removed = [n for n in old.columns if n not in new.columns and has_both]
        self._columns = _shared(old, new, parser or DateParser(), set(map(as_figure, missing)))
        named = [new.named(name) or "" for name in row_key]
        self.unknown_key = [name for name in row_key if new.count and not new.named(name)]
        is_declared = bool(named) and self._columns.keys() >= set(named)
        self.key: list[str] | None = named if is_declared else self._default_key()
        self.unpaired = _all_of(old), _all_of(new)
        self._pairs: list[Sides] = []
        self._pair(is_declared)
        pairs = _joined(self._pairs)
        others = [] if self.key is None else [n for n in self._columns if n not in self.key]
        masks = {name: self._columns[name].differs(pairs) for name in others}
        revised = reduce(pc.or_, masks.values(), arrays.everywhere(False, len(pairs[_OLD])))
        self.revised_pairs = pairs[_OLD].filter(revised), pairs[_NEW].filter(revised)
        self._revised_cells = {name: mask.filter(revised) for name, mask in masks.items()}
        self.names = list(dict.fromkeys([*new.columns, *old.columns]))
        self.revised_columns = [name for name, mask in masks.items() if mask.true_count]
        self.removed, self.added = map(len, self.unpaired)
        self.revised = len(self.revised_pairs[_NEW])

    def _default_key(self) -> list[str]:
        old, new = self.sides
        named = {ID_COLUMN, *map(new.named, [*new.date, *new.group])}
        kinds = {name: column.spellings[_NEW].kind for name, column in self._columns.items()}
        key = [name for name, kind in kinds.items() if name in named or kind != "figures"]
        in_both = set(map(match_key, old.columns)) & set(map(match_key, new.columns))
        return [name for name in key if match_key(name) in in_both]

    def _pair(self, is_declared: bool) -> None:
        """Pair the rows by the key; or, if that does not tell them apart, by all columns first."""
        assert self.key is not None
        if not self._columns:
            self.key = None
            return
        key, codes = self.key, self._codes(self.key, by_value=False)
        if codes.are_distinct:
            self._take(codes)
            self._pair_by(key, by_value=True)
            return
        self._pair_by(list(self._columns), by_value=False)
        self._pair_by(list(self._columns), by_value=True)
        if not is_declared:
            self.key = None
            return
        # A key that comes twice in either version identifies nothing.
        doubled = codes.doubled()
        own = codes.old, codes.new
        masks = [pc.is_in(own[side].take(left), doubled) for side, left in enumerate(self.unpaired)]
        aside = [left.filter(mask) for left, mask in zip(self.unpaired, masks, strict=True)]
        old, new = (
            left.filter(pc.invert(mask)) for left, mask in zip(self.unpaired, masks, strict=True)
        )
        self.unpaired = old, new
        self._pair_by(key, by_value=True)
        old, new = (
            pa.concat_arrays(pair).sort() for pair in zip(self.unpaired, aside, strict=True)
        )
        self.unpaired = old, new

    def _pair_by(self, names: Sequence[str], *, by_value: bool) -> None:
        if all(map(len, self.unpaired)):
            self._take(self._codes(names, by_value=by_value))

    def _codes(self, names: Sequence[str], *, by_value: bool) -> _Codes:
        """Return a number for each row that is left, the same where these columns are."""

        def both_sides(column: _Column) -> Array:
            is_by_value = by_value or not column.is_written_alike
            sides = [column.at(*side, by_value=is_by_value) for side in enumerate(self.unpaired)]
            return pa.chunked_array([chunk for one in sides for chunk in one.chunks], pa.string())

        columns = (both_sides(self._columns[name]) for name in names)
        codes, limit = arrays.codes_of(columns, sum(map(len, self.unpaired)))
        old_rows = len(self.unpaired[_OLD])
        return _Codes(codes[:old_rows], codes[old_rows:], limit)

    def _take(self, codes: _Codes) -> None:
        """Pair the rows that are left and have the same code, in the order in which they stand."""
        codes = codes if codes.are_distinct else codes.numbered()
        in_old, in_new = codes.places
        found, (left_old, left_new) = in_old.take(codes.new), self.unpaired
        self._pairs.append((left_old.take(found.drop_null()), left_new.filter(found.is_valid())))
        self.unpaired = (
            left_old.filter(in_new.take(codes.old).is_null()),
            left_new.filter(found.is_null()),
        )

    def rows(
        self, change: str, skip: int = 0
    ) -> Iterator[tuple[Record | None, Record | None, list[str]]]:
        """Yield each "added", "removed" or "revised" row: old, new, and the columns that differ."""
        if change == "added":
            yield from ((None, row, []) for row in self._records(_NEW, self.unpaired[_NEW][skip:]))
        elif change == "removed":
            yield from ((row, None, []) for row in self._records(_OLD, self.unpaired[_OLD][skip:]))
        else:
            cells = {n: self._revised_cells[n][skip:].to_pylist() for n in self.revised_columns}
            sides = (self._records(side, own[skip:]) for side, own in enumerate(self.revised_pairs))
            for at, (old, new) in enumerate(zip(*sides, strict=True)):
                yield old, new, [name for name in cells if cells[name][at]]

    def _records(self, side: int, indexes: Array) -> Iterator[Record]:
        for start in range(0, len(indexes), _ROWS_AT_ONCE):
            yield from self.sides[side].records(indexes[start : start + _ROWS_AT_ONCE])


def _shared(old: Rows, new: Rows, parser: DateParser, missing: set[str]) -> dict[str, _Column]:
    """Return the columns to compare, by their new names.

    One that came or went revises no row, unless it is a field that only some items have.
    """
    gone = {match_key(name): name for name in old.columns if name not in new.columns}
    names = {n: n if n in old.columns else gone.pop(match_key(n), None) for n in new.columns}
    pairs: list[tuple[str | None, str | None]] = [(was, n) for n, was in names.items() if was]
    if pairs:
        pairs += [(None, n) for n, was in names.items() if not was and None in _listed(new, n)]
        pairs += [(was, None) for was in gone.values() if None in _listed(old, was)]
    date = new.named(new.date[0]) if len(new.date) == 1 else None
    texts = {name or was or "": (old.texts(was), new.texts(name)) for was, name in pairs}
    spellings = {}
    for name, sides in texts.items():
        both = pa.chunked_array([*sides[_OLD].chunks, *sides[_NEW].chunks], pa.string())
        kind = "dates" if name == date else column_kind(both, parser, missing)
        spellings[name] = [Spelling.of(own, kind) for own in sides]
    commas = [
        _any_shown(own[side].has_decimal_comma for own in spellings.values())
        for side in (_OLD, _NEW)
    ]
    columns = {}
    for name, own in spellings.items():
        # What a column does not show itself, the other version's may, or the other columns.
        order = _any_shown(one.day_first for one in own)
        before, after = (one.settled(order, comma) for one, comma in zip(own, commas, strict=True))
        is_unclear = before.kind == "figures" and None in (
            before.has_decimal_comma,
            after.has_decimal_comma,
        )
        columns[name] = _Column(
            texts[name], (before, after), is_unclear or before == after, parser, missing
        )
    return columns


def _any_shown(answers: Iterable[bool | None]) -> bool | None:
    return max((answer for answer in answers if answer is not None), default=None)


def _listed(rows: Rows, name: str) -> Sequence[Any]:
    return values if isinstance(values := rows.columns[name], list) else ()


def _all_of(rows: Rows) -> Array:
    return pc.indices_nonzero(arrays.everywhere(True, rows.count))


def _joined(pairs: Sequence[Sides]) -> Sides:
    old, new = (
        pa.chunked_array([one[side] for one in pairs], pa.uint64()) for side in (_OLD, _NEW)
    )
    return old.combine_chunks(), new.combine_chunks()
