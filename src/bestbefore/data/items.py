"""The items of data whose layout nobody has declared."""

from collections.abc import Mapping, Sequence
from typing import Any


def items_of(data: Any) -> Sequence[Any]:
    """Return a list itself; a mapping's only list, or its values if all are mappings; or [data]."""
    if isinstance(data, list | tuple):
        return data
    if isinstance(data, Mapping):
        lists = [value for value in data.values() if isinstance(value, list | tuple)]
        if len(lists) == 1:
            return lists[0]
        if all(isinstance(value, Mapping) for value in data.values()):
            return list(data.values())
    return [data]


def share_filled(items: Sequence[Any], field: str) -> float:
    """Return the share of the items, from 0 to 1, with a value under a name or a dotted path."""
    return sum(_has_value(item, field) for item in items) / max(len(items), 1)


def _has_value(item: Any, field: str) -> bool:
    """Return False for null, blank text and an empty list or object. 0 and false are values."""
    if isinstance(item, Mapping) and field in item:
        value = item[field]
        return (value.strip() if isinstance(value, str) else value) not in (None, "", [], {})
    first, _, rest = field.partition(".")
    return bool(rest) and isinstance(item, Mapping) and _has_value(item.get(first), rest)
