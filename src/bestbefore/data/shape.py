"""An answer's shape: the fields that tell data from a notice in its place."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

_DEEPEST = 4  # levels; what lies below says little about the kind of answer
_MOST_MEMBERS = 40  # of each list; enough to meet its usual fields
_MOST_FIELDS = 200  # they are stored with every publish
_DATA = "#"  # stands for all keys that are data, and for a list's plain values
# Dates, ids and codes: a word with a digit, capitals such as `EUR`, or `Jan 2026`.
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IS_DATA = re.compile(rf"\S*[\d/@]\S*(?: \S*\d\S*)*|[A-Z]{{1,4}}|[\d ]*{_MONTH} \d[\d ,]*")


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
    """Return whether an answer has nothing in common with the good copy, and not for its keys
    being data.
    """
    known = set(good)
    is_all_data = fields and all(field.endswith(_DATA) for field in fields)
    return bool(known and known.isdisjoint(fields) and not is_all_data)
