"""Parts: the pieces of a seed that are fetched apart, or judged apart, or both."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from bestbefore.core import declaration as valid
from bestbefore.core.budget import Budget
from bestbefore.errors import ConfigError

REST = "*"
MAX_GROUPS = 100_000  # each is held in memory, and read by every sweep


class DeclaredGroups(NamedTuple):
    """What a listing says of its groups. Only a complete one drops those that it lacks.

    `budgets_min` has None for a group that is not judged, and lacks one that declares nothing.
    """

    budgets_min: dict[str, int | None]
    is_complete: bool


@dataclass(frozen=True)
class Part:
    """What a part's fetch function last returned with success, as JSON gives it back."""

    data: Any
    fetched_at: datetime


def side_by_side(parts: Mapping[str, Part]) -> dict[str, Any]:
    return {name: part.data for name, part in parts.items()}


def is_empty(data: object) -> bool:
    """Return True for None, `[]`, `{}` and `{"items": []}`, but not for the number 0."""
    if isinstance(data, Mapping):
        return all(isinstance(inner, list | dict) and not inner for inner in data.values())
    return data is None or (isinstance(data, Sized) and not len(data))


def fetchers(value: object) -> dict[str, Callable[[Any], Any]]:
    if not isinstance(value, Mapping) or not value:
        raise ConfigError("it must map at least one name to a fetch function")
    return {valid.text(name): valid.function(fetch) for name, fetch in value.items()}


def part_budgets(value: object) -> dict[str, Budget]:
    """Return budgets by part name, with "*" for the rest, from one budget or a mapping."""
    by_name = value if isinstance(value, Mapping) else {REST: value}
    if not by_name:
        raise ConfigError('it is empty; write one budget, or { name = "2d", "*" = "7d" }')
    return {valid.text(name): valid.content_budget(budget) for name, budget in by_name.items()}
