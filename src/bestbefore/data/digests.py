"""How an answer is known again: digests of its content, and the fields that make its shape."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from hashlib import blake2b
from itertools import islice
from typing import Any

import msgspec

from bestbefore.data.date_column import WHOLE
from bestbefore.model.paths import json_path
from bestbefore.runtime.payload import digest

_DEEPEST = 4  # levels; what lies below says little about the kind of answer
_MOST_MEMBERS = 40  # of each list or object; enough to meet its usual fields
_MOST_FIELDS = 200  # they are stored with every publish
_DATA = "#"  # stands for all keys that are data, and for a list's plain values
# Dates, ids and codes: a word with a digit, capitals such as `EUR`, or `Jan 2026`.
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IS_DATA = re.compile(rf"\S*[\d/@]\S*(?: \S*\d\S*)*|[A-Z]{{1,4}}|[\d ]*{_MONTH} \d[\d ,]*")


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
    return digest(msgspec.json.encode(data, order="sorted"))


def unordered_digest(data: Any) -> str:
    """Return a digest in which the order of the items does not count either."""
    return ordered_digest(_with_items_sorted(data))


def _with_items_sorted(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _with_items_sorted(member) for name, member in data.items()}
    if isinstance(data, list):
        encode = msgspec.json.Encoder(order="sorted").encode
        return [msgspec.Raw(item) for item in sorted(map(encode, data))]
    return data


def content_digest(ignore: tuple[str, ...], encoded: bytes, part: str) -> str:
    """Return the digest by which withdrawn content is known again, of a part or of the `WHOLE`."""
    if part != WHOLE:
        encoded = msgspec.json.encode({part: msgspec.Raw(encoded)})
    return unordered_digest(without_ignored(ignore, encoded, part != WHOLE)[0])


def counted_rows(ignore: tuple[str, ...], data: Any, rows: list[Any], part: str) -> list[Any]:
    """Return some rows of the data, less the ignored paths, which start from the data's top."""
    if ignore:
        data, rows = deepcopy((data, rows))  # which still share their objects
        _remove(ignore, data if part == WHOLE else {part: data}, part != WHOLE)
    return rows


def copy_digest(ignore: tuple[str, ...], encoded: bytes, in_parts: bool) -> str:
    """Return the digest that tells distinct copies apart. Without `ignore`, it decodes nothing."""
    return (
        ordered_digest(without_ignored(ignore, encoded, in_parts)[0]) if ignore else digest(encoded)
    )


def rows_digest(rows: Iterable[Sequence[Any]]) -> int:
    """Return a number for some rows. Those of all batches add up, so no order counts."""
    return sum(int.from_bytes(blake2b(repr(row).encode(), digest_size=12).digest()) for row in rows)


def fields_of(document: Any, cleaned: Callable[[str], str] = str) -> list[str]:
    """Return its fields as `DEPTH:name`, the outer ones first.

    The depth counts, so a notice's `status` is not the `status` of a list's items. The parents'
    names do not, since they may be ids. `cleaned` takes the credentials out of a name.
    """
    fields: dict[str, None] = {}
    level = [document]
    for depth in range(1, _DEEPEST + 1):
        members = [member for value in level[:_MOST_FIELDS] for member in _members(value, cleaned)]
        fields.update((f"{depth}:{name}", None) for name, _ in members if name)
        level = [value for _, value in members if isinstance(value, dict | list)]
    return list(fields)[:_MOST_FIELDS]


def _members(value: Any, cleaned: Callable[[str], str]) -> Iterator[tuple[str, Any]]:
    """Yield the names and values within a list or an object. A nested item has no name."""
    if isinstance(value, dict):
        for key, member in islice(value.items(), _MOST_FIELDS):
            is_data = _IS_DATA.fullmatch(key := cleaned(key)[:60].strip())
            yield _DATA if is_data else re.sub(r"[\W_]", "", key).casefold(), member
    elif isinstance(value, list):
        for member in value[:_MOST_MEMBERS]:
            yield "" if isinstance(member, dict | list) else _DATA, member


def is_another_shape(fields: list[str], good: Iterable[str]) -> bool:
    """Return whether an answer has fields of its own, and nothing in common with the good copy."""
    known = set(good)
    own = [field for field in fields if not field.endswith(_DATA)]
    return bool(own and known and known.isdisjoint(fields))
