"""Digests by which content is known again, less the paths in `ignore`."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from bestbefore.data.date_column import WHOLE
from bestbefore.model.paths import json_path
from bestbefore.runtime.payload import digest


def without_ignored(
    ignore: tuple[str, ...], encoded: bytes, in_parts: bool
) -> tuple[Any, tuple[str, ...]]:
    """Return JSON's data less the ignored paths, and a warning for each that matches nothing.

    A path may start within each part.
    """
    data = msgspec.json.decode(encoded)
    warnings = []
    for path in map(json_path, ignore):
        holders = list(data.values()) if in_parts and isinstance(data, dict) else []
        if not (path.remove(data) or sum(map(path.remove, holders))):
            name = ".".join(path.steps) or path.text
            warnings.append(f"The path {name} in `ignore` matches nothing in the data.")
    return data, tuple(warnings)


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


def copy_digest(ignore: tuple[str, ...], encoded: bytes, in_parts: bool) -> str:
    """Return the digest that tells distinct copies apart. Without `ignore`, it decodes nothing."""
    return (
        ordered_digest(without_ignored(ignore, encoded, in_parts)[0]) if ignore else digest(encoded)
    )


def rows_digest(rows: Iterable[Sequence[Any]]) -> int:
    """Return a number for some rows. Those of all batches add up, so no order counts."""
    return sum(int.from_bytes(blake2b(repr(row).encode(), digest_size=12).digest()) for row in rows)
