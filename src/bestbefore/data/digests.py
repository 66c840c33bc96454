"""How an answer is known again: digests of its content, less what is to be ignored."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from bestbefore.data.cells import as_cell
from bestbefore.data.date_column import WHOLE
from bestbefore.dates.parser import DateParser
from bestbefore.model.paths import json_path
from bestbefore.runtime.payload import digest

_encode_sorted = msgspec.json.Encoder(order="sorted").encode
NAMES_THE_ANSWERS_TIME = re.compile(
    r"generat(ed|ion_?time)|fetched|retrie[vd]|realtime|request|respons|prepared|(?<!ob)server|cached"
    r"|export|extract|download|^now$|query",
    re.IGNORECASE,
)
NAMES_A_TIME = re.compile(
    r"(?i:time|date|stamp|epoch|generated|requested|retrieved|modified|created|fetched|expires|as_?of|^(ts|now|at)$)"
    r"|_at$|At$"
)
_NAMES_THE_MAKING = re.compile("generated|fetched|requested|retrieved", re.IGNORECASE)
_ANY_NAME = re.compile("")
_TWO_NUMBERS = re.compile(r"\d\D+\d")
_DEEPEST = 8  # levels, within which the items are looked for
_MOST_MEMBERS = 40  # of each list or object, likewise


def without_ignored(
    ignore: tuple[str, ...], encoded: bytes, in_parts: bool
) -> tuple[Any, tuple[str, ...]]:
    """Return JSON's data less the ignored paths, and a warning for each that matches nothing.

    A path may start within each part.
    """
    return (data := msgspec.json.decode(encoded)), _remove(ignore, data, in_parts)


def _remove(ignore: tuple[str, ...], data: Any, in_parts: bool) -> tuple[str, ...]:
    warnings = []
    for path in map(json_path, ignore):
        holders = list(data.values()) if in_parts and isinstance(data, dict) else []
        if not (path.remove(data) or sum(map(path.remove, holders))):
            name = ".".join(path.steps) or path.text
            warnings.append(f"The path {name} in `ignore` matches nothing in the data.")
    return tuple(warnings)


def ordered_digest(data: Any) -> str:
    """Return a digest in which the order of a list counts, and that of an object's keys not."""
    return digest(_encode_sorted(data))


def unordered_digest(data: Any) -> str:
    """Return a digest in which the order of the items does not count either."""
    return ordered_digest(_with_items_sorted(data))


def _with_items_sorted(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _with_items_sorted(member) for name, member in data.items()}
    if isinstance(data, list):
        return [msgspec.Raw(item) for item in sorted(map(_encode_sorted, data))]
    return data


def part_without_ignored(ignore: tuple[str, ...], encoded: bytes, part: str) -> Any:
    """Return the data of a part, or of the `WHOLE`, less the ignored paths."""
    data = msgspec.json.decode(encoded)
    _remove(ignore, data if part == WHOLE else {part: data}, part != WHOLE)
    return data


def ignored_columns(
    ignore: tuple[str, ...], names: Sequence[str], parts: Iterable[str]
) -> set[str]:
    """Return the columns of a table that these paths take out of all its rows."""
    rows = [dict.fromkeys(names) for _ in range(3)]
    _remove(ignore, dict.fromkeys(parts, rows) or rows, bool(parts))
    return {name for name in names if rows and not any(name in row for row in rows)}


def counted_rows(ignore: tuple[str, ...], data: Any, rows: list[Any], part: str) -> list[Any]:
    """Return some rows of the data, less the ignored paths, which start from the data's top."""
    if ignore:
        data, rows = deepcopy((data, rows))  # which still share their objects
        _remove(ignore, data if part == WHOLE else {part: data}, part != WHOLE)
    return rows


def rows_digest(rows: Iterable[bytes]) -> int:
    """Return a number for some rows as JSON. Those of all batches add up, so no order counts."""
    return sum(map(xxh3_64_intdigest, rows))


def version_digest(data: Any, items: Any = None, dates: Collection[str] = ()) -> str:
    """Return the digest that tells versions apart, of data that is rid of its ignored paths.

    The order of its rows does not count, nor does a date outside them that is not one of `dates`.
    `items` is what a setting has found in the data, if any says where they are.
    """
    *around, holder = way_to(items, data) or [None]
    entered = set(map(id, around))
    lists = [v for v in _values_within(data, entered) if type(v) is list and id(v) not in entered]
    is_only_list = len(lists) == 1 and (holder is not None or len(way_to(lists[0], data)) <= 2)
    # Lists of plain values may be columns side by side, in which the order does count.
    holders = {id(own) for own in lists if is_only_list or all(map(is_row, own[:1]))}
    holders |= {id(holder)} if isinstance(holder, dict) else set()
    if not holders:
        holders = {id(v) for v in _values_within(data, entered) if holds_items_under_ids(v)}
    # With no rows in sight, a date may be the very data. Then its name must say what it is.
    is_flat = isinstance(data, dict) and not any(map(is_row, data.values()))
    names = _ANY_NAME if holders else _NAMES_THE_MAKING if is_flat else NAMES_A_TIME

    def compared(value: Any) -> Any:
        if id(value) in holders and isinstance(value, list):
            return rows_digest(map(_encode_sorted, value)) % 2**64, len(value)
        if id(value) in entered and isinstance(value, list):
            return list(map(compared, value))
        if id(value) in holders or not isinstance(value, dict):
            return value
        stamps = {n for n, v in value.items() if names.search(n) and _is_other_date(n, v, dates)}
        return {name: compared(member) for name, member in value.items() if name not in stamps}

    return ordered_digest(compared(data))


def way_to(items: Any, value: Any, depth: int = _DEEPEST) -> list[Any]:
    """Return the lists and objects from a document down to the one that holds some items.

    It is empty if they are not among its own values, as when an expression has made them.
    """
    if not (is_row(items) and is_row(value) and depth):
        return []
    members = value.values() if isinstance(value, dict) else value
    first = items[0] if isinstance(items, list) and items and is_row(items[0]) else items
    if value is items or (first is not items and any(member is first for member in members)):
        return [value]
    ways = (way_to(items, member, depth - 1) for member in islice(members, _MOST_MEMBERS))
    return next(([value, *way] for way in ways if way), [])


def holds_items_under_ids(value: Any) -> bool:
    if not (isinstance(value, dict) and all(isinstance(v, dict) for v in value.values())):
        return False
    fields = [set(member) for member in islice(value.values(), 2)]
    return len(fields) == 2 and bool(fields[0] & fields[1])


def is_row(value: Any) -> bool:
    return isinstance(value, dict | list)


def _values_within(value: Any, entered: Collection[int]) -> Iterator[Any]:
    """Yield a value, and all that its objects hold. Of its lists, it enters those of these ids."""
    yield value
    members = value.values() if isinstance(value, dict) else value if id(value) in entered else ()
    for member in members:
        yield from _values_within(member, entered)


def _is_other_date(name: str, value: Any, dates: Collection[str]) -> bool:
    """Return whether a field holds a day or an instant. Only its name can say so of a number."""
    if is_row(value) or (text := as_cell(value)) in dates:
        return False
    is_number = text.replace(".", "", 1).isdecimal()
    is_likely = NAMES_A_TIME.search(name) if is_number else _TWO_NUMBERS.search(text)
    return bool(is_likely) and DateParser().unit_of(text) in ("day", "instant")
