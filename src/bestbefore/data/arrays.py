"""The rules of `cells.py`, applied to a whole column at once. Arrow is the engine for that.

Each rule is asked once for each distinct cell. In a long and varied column, a pattern first sets
aside the cells whose answer is beyond doubt.

Arrays are built from buffers. `pyarrow.array` would import pandas wherever that is installed, which
takes longer than reading a million rows; and so would any Python value that is given to a kernel.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate
from typing import Any, cast

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from bestbefore.data.cells import (
    DateCells,
    as_cell,
    as_json,
    is_day_number,
    is_figure,
    is_gap,
    value_key,
)
from bestbefore.data.dataset import Header, Table, Values

Array = Any  # of Arrow
Mask = Any  # an Array of booleans, without nulls

LONG_ROWS = 200  # in a shorter column, compiling a pattern costs more than it saves
_ESCAPED_IN_JSON = bytes([*range(32), *b'"\\'])
_PLAIN_FIGURE = "^-?[0-9]"
_PLAIN_VALUE = f"{_PLAIN_FIGURE}|^[A-Za-z](?:.{{6}}|.*[0-9])"  # no gap starts so
_GAPS_AMONG_FIGURES = ("x", "none")  # which in a column of words are words
_WHOLE_DATE_BYTES = 20  # as in an ISO instant; no day's number or part of a year is so long
# Dates that have their own year, and that `DateCells` leaves as they are.
_WHOLE_DATE = (
    r"^(?:\d{4}(?:$|\d\d|-| ?[A-Za-z]|[/.]\d\d?[/.]\d)|\d\d?[-/.]\d\d?[-/.]\d"
    r"|(?:\d\d?[ -])?[A-Za-z].*\d{4})"
)


def release_memory() -> None:
    """Give back to the system what Arrow holds for arrays that are gone."""
    pa.default_memory_pool().release_unused()


def strings(values: Iterable[str]) -> Array:
    texts: Sequence[Any] = values if isinstance(values, list) else list(values)
    joined = "".join(texts)
    if not joined.isascii():  # so a text's length is not that of its bytes
        texts = [text.encode(errors="replace") for text in texts]
    offsets = array("i", accumulate(map(len, texts), initial=0))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode(errors="replace"))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def integers(values: Iterable[int]) -> Array:
    held = array("q", values)
    return pa.Array.from_buffers(pa.int64(), len(held), [None, pa.py_buffer(held)])


def integer(value: int) -> Any:
    """Return a scalar."""
    return integers([value])[0]


def floats(values: Iterable[float]) -> Array:
    held = array("d", values)
    return pa.Array.from_buffers(pa.float64(), len(held), [None, pa.py_buffer(held)])


def is_true(answers: Array) -> Mask:
    """Return false in the place of each null."""
    return pc.and_kleene(answers.is_valid(), answers) if answers.null_count else answers


def codes_of(columns: Iterable[Array], rows: int) -> tuple[Array, int]:
    """Return a number from 0 for each row, the same where these columns are; and their limit."""
    codes, limit = pa.repeat(integer(0), rows), 1
    for column in columns:
        codes, limit = with_codes_of(column, codes, limit)
    return codes, limit


def with_codes_of(column: Array, codes: Array, limit: int) -> tuple[Array, int]:
    """Return what `codes_of` gives with one more column."""
    own, distinct = _numbers_for(column)
    codes = own if limit == 1 else pc.add(pc.multiply(codes, integer(distinct)), own)
    return (codes, limit * distinct) if limit * distinct <= 2 * len(codes) else _numbers_for(codes)


def _numbers_for(values: Array) -> tuple[Array, int]:
    chunks = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    coded = pc.dictionary_encode(chunks, null_encoding="encode").chunks
    numbers = pa.chunked_array([one.indices for one in coded], pa.int32()).cast(pa.int64())
    return numbers.combine_chunks(), max(len(coded[-1].dictionary), 1) if coded else 1


def tally(values: Array) -> Counter[Any]:
    distinct, counts = pc.value_counts(values).flatten()
    return Counter(dict(zip(distinct.to_pylist(), counts.to_pylist(), strict=True)))


def count_distinct(codes: Array, limit: int) -> int:
    places = pc.inverse_permutation(codes, limit)
    return len(places) - int(places.null_count)


def mask_of(values: Iterable[bool]) -> Mask:
    return integers(values).cast(pa.bool_())


def everywhere(value: bool, rows: int) -> Mask:
    return pa.repeat(mask_of([value])[0], rows)


def indexes_of(mask: Mask) -> Sequence[int]:
    """Return the indexes at which a mask is true."""
    if mask.true_count == len(mask):
        return range(len(mask))
    indexes: list[int] = pc.indices_nonzero(mask).to_pylist()
    return indexes


def texts_of(values: Values) -> Array:
    """Return a column's values as a CSV would hold them, without nulls."""
    if not isinstance(values, pa.Array):
        if set(map(type, values)) == {str}:
            return pc.utf8_trim_whitespace(strings(values))
        return strings(map(as_cell, values))
    if pa.types.is_string(kind := values.type):
        values = pc.utf8_trim_whitespace(values)
    elif pa.types.is_integer(kind) or pa.types.is_date32(kind):
        values = values.cast(pa.string())
    elif pa.types.is_nested(kind):
        return strings(map(as_cell, values.to_pylist()))
    else:
        coded = pc.dictionary_encode(values)
        values = strings(map(as_cell, coded.dictionary.to_pylist())).take(coded.indices)
    return pc.coalesce(values, strings([""])[0]) if values.null_count else values


def passing(texts: Array, test: Callable[[str], bool], surely: str | None = None) -> Mask:
    """Return which texts pass a test. `surely` is a pattern that only such texts have."""
    if surely is None or len(texts) < LONG_ROWS or 2 * len(texts[:LONG_ROWS].unique()) < LONG_ROWS:
        coded = pc.dictionary_encode(texts)
        return mask_of(map(test, coded.dictionary.to_pylist())).take(coded.indices)
    unclear = pc.invert(plain := pc.match_substring_regex(texts, surely))
    if not unclear.true_count:
        return plain
    return pc.replace_with_mask(plain, unclear, passing(texts.filter(unclear), test))


def matching(values: Values, wanted: set[str]) -> Mask:
    """Return which cells have one of these match keys."""
    return passing(texts_of(values), lambda text: value_key(text) in wanted)


def with_figures(values: Values) -> Mask:
    """Return which cells hold a figure."""
    if isinstance(values, pa.Array) and pa.types.is_floating(values.type):
        return pc.and_kleene(values.is_valid(), pc.is_finite(values))
    if isinstance(values, pa.Array) and pa.types.is_integer(values.type):
        return values.is_valid()
    return passing(texts_of(values), is_figure, _PLAIN_FIGURE)


def with_values(values: Values) -> Mask:
    """Return which cells hold anything but a gap. 0 and false are values."""
    if isinstance(values, pa.Array) and pa.types.is_floating(values.type):
        return with_figures(values)
    if isinstance(values, pa.Array) and pa.types.is_primitive(values.type):
        return values.is_valid()
    filled = passing(texts := texts_of(values), lambda text: not is_gap(text), _PLAIN_VALUE)
    if filled.false_count and not with_figures(texts).true_count:
        words = _GAPS_AMONG_FIGURES + (("na", "nd", "nv") if filled.true_count else ())  # places
        return pc.or_(filled, passing(texts, lambda text: text.lower() in words))
    return filled


def ends_of(values: Values) -> tuple[Values, Values]:
    """Return a column's first rows and its last, with no row in both."""
    return values[:LONG_ROWS], values[max(LONG_ROWS, len(values) - LONG_ROWS) :]


def holds_figures(values: Values) -> bool | None:
    """Return whether most values at a column's two ends are figures; None if it has none."""
    filled = [
        text for end in ends_of(values) for text in texts_of(end).to_pylist() if not is_gap(text)
    ]
    return 2 * sum(map(is_figure, filled)) > len(filled) if filled else None


def dates_in(cells: DateCells, columns: Sequence[Values]) -> Array:
    """Return each row's date as `cells.text` would; or a column of timestamps as it is."""
    if len(columns) > 1:
        rows = zip(*(texts_of(column).to_pylist() for column in columns), strict=True)
        return strings(cells.joined_texts(list(rows)))
    if isinstance(columns[0], pa.Array) and pa.types.is_timestamp(columns[0].type):
        return columns[0]
    texts = texts_of(columns[0])
    if any(map(is_day_number, texts[:2].to_pylist())):
        cells.has_times |= pc.match_substring_regex(texts, r"^\d{5}\.\d*[1-9]").true_count > 0
    if len(texts) < LONG_ROWS:
        return strings(map(cells.single_text, texts.to_pylist()))
    unfinished = pc.invert(whole_dates(texts))
    # A whole date matters to the row below only, which may be the first of the next batch.
    needed = pc.or_(unfinished, pa.concat_arrays([unfinished[1:], mask_of([True])]))
    finished = strings(map(cells.single_text, texts.filter(needed).to_pylist()))
    return pc.replace_with_mask(texts, needed, finished) if unfinished.true_count else texts


def whole_dates(texts: Array) -> Mask:
    """Return which texts need nothing of `DateCells`. Their lengths may show that of them all."""
    shortest = pc.min(pc.binary_length(texts)).as_py()
    is_numbers = shortest > 5 and not pc.ascii_is_decimal(texts).false_count
    if shortest >= _WHOLE_DATE_BYTES or is_numbers:
        return everywhere(True, len(texts))
    coded = pc.dictionary_encode(texts)
    return pc.match_substring_regex(coded.dictionary, _WHOLE_DATE).take(coded.indices)


class ColumnTable(Table):
    """A table that is held as Arrow columns, which `load` gives by index when they are needed."""

    def __init__(
        self, length: int, width: int, load: Callable[[int], Array], header: Header | None = None
    ) -> None:
        self._length, self.width, self._load = length, width, load
        self._loaded: dict[int, Array] = {}
        self.header = header or self.header

    def __len__(self) -> int:
        return self._length

    def at(self, position: int) -> Values:
        if position >= self.width:
            return pa.nulls(self._length, pa.string())
        if position not in self._loaded:
            self._loaded[position] = self._load(position)
        return self._loaded[position]

    def rows(self, indexes: Sequence[int]) -> list[list[Any]]:
        chosen = integers(indexes)
        columns = [_as_stored(self.at(at).take(chosen)) for at in range(self.width)]
        return list(map(list, zip(*columns, strict=True)))

    def json_lines(self, indexes: Sequence[int], without: Collection[str] = ()) -> list[bytes]:
        """Arrow writes them, where all cells are texts that need no escape."""
        names = self.header.names[: self.width]
        columns = {name: self.at(at) for at, name in enumerate(names) if name not in without}
        if not (columns and all(map(_needs_no_escape, columns.values()))):
            return super().json_lines(indexes, without)
        pieces, before = [], "{"
        for name, column in columns.items():
            pieces += [strings([f'{before}{msgspec.json.encode(name).decode()}:"'])[0], column]
            before = '",'
        lines = pc.binary_join_element_wise(*pieces, *strings(['"}', ""])).cast(pa.binary())
        chosen = lines if len(indexes) == len(self) else lines.take(integers(indexes))
        return cast(list[bytes], chosen.to_pylist())


def _needs_no_escape(column: Array) -> bool:
    if not pa.types.is_string(column.type) or column.null_count:
        return False
    letters = bytes(column.buffers()[2] or b"")
    return len(letters.translate(None, _ESCAPED_IN_JSON)) == len(letters)


def _as_stored(column: Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return values if pa.types.is_string(column.type) else list(map(as_json, values))
