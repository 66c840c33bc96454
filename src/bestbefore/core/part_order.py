"""How parts are shown and named: the state of each, and the worst first."""

from collections.abc import Iterable
from math import inf
from typing import Literal

from msgspec import UNSET

from bestbefore.core.check import Check, PartCheck

PartState = Literal["stale", "failing", "ok", "not judged"]


def part_state(part: PartCheck, is_stale: bool) -> PartState:
    """Return a part's state. It is stale only if what it gave is over a budget of its own."""
    is_over_budget = is_stale and part.max_content_age_min is not UNSET
    if part.error and not (is_over_budget and part.fetched_at):
        return "failing"
    if is_stale:
        return "stale"
    return "not judged" if part.max_content_age_min is UNSET else "ok"


def parts_worst_first(check: Check, among: Iterable[str] | None = None) -> list[str]:
    """Return the names of a seed's parts, or those of `among`, in the order of `part_ranks`."""
    ranks = part_ranks(check, among)
    return sorted(ranks, key=ranks.__getitem__)


def part_ranks(check: Check, among: Iterable[str] | None = None) -> dict[str, tuple[int, float]]:
    """Return a sort key for each part, which also orders the parts of different seeds.

    Stale parts are first: those with no usable date, then those furthest over their budgets.
    Then come the failing ones, those with the least of their budgets left, and those with none.
    """
    parts, stale = check.parts or {}, set(check.stale_parts or ())
    ranks = {}
    for name in parts if among is None else among:
        part = parts[name]
        age_min, budget_min = part.content_age_min, part.max_content_age_min
        if age_min is None or budget_min is UNSET:
            left_min = -inf if name in stale else inf
        else:
            left_min = budget_min - age_min
        group = 0 if name in stale else 1 if part.error else 2
        ranks[name] = group, left_min
    return ranks
