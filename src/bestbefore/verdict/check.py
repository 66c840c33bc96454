"""One seed's entry in the health report, and the order in which its parts are shown."""

from collections.abc import Iterable
from math import inf
from typing import Literal, get_args

from msgspec import UNSET, Struct, UnsetType

from bestbefore.model.declaration import FindingKind
from bestbefore.verdict.records import Outcome

Status = Literal[
    "REDIS_PARTIAL",
    "SEED_ERROR",
    "OK_CASCADE",
    "EMPTY_ON_DEMAND",
    "EMPTY",
    "EMPTY_DATA",
    "STALE_SEED",
    "COVERAGE_PARTIAL",
    "STALE_CONTENT",
    "OK",
]
Severity = Literal["ok", "degraded", "critical"]
Cause = Literal["publisher", "fetch", "job", "store", "upstream"]

STATUSES: tuple[Status, ...] = get_args(Status)
SEVERITY: dict[str, Severity] = {
    **dict.fromkeys(("OK", "OK_CASCADE", "EMPTY_ON_DEMAND"), "ok"),
    **dict.fromkeys(("REDIS_PARTIAL", "COVERAGE_PARTIAL", "STALE_CONTENT"), "degraded"),
    **dict.fromkeys(("SEED_ERROR", "EMPTY", "EMPTY_DATA", "STALE_SEED"), "critical"),
}
RANK: dict[Severity, int] = {"ok": 0, "degraded": 1, "critical": 2}
PartState = Literal["stale", "failing", "ok", "not judged"]


class LastRun(Struct, omit_defaults=True, gc=False):
    at: str
    outcome: Outcome
    error: str | None = None


class Muted(Struct, gc=False):
    until: str
    note: str


class ShownFinding(Struct, omit_defaults=True, gc=False):
    kind: FindingKind
    message: str
    part: str | None = None


class PartCheck(Struct, rename="camel", gc=False):
    fetched_at: int | None
    newest_item_at: int | None
    content_age_min: int | None
    max_content_age_min: int | UnsetType = UNSET
    error: str | UnsetType = UNSET
    muted: Muted | UnsetType = UNSET


class Check(Struct, rename="camel", gc=False):
    """UNSET fields do not apply and are left out; None means that the figure is unknown."""

    status: Status = "OK"
    severity: Severity = "ok"
    cause: Cause | None = None
    reason: str = ""
    records: int | None = None
    seed_age_min: int | None = None
    max_stale_min: int = 0
    content_age_min: int | UnsetType | None = UNSET
    max_content_age_min: int | UnsetType = UNSET
    newest_item_at: int | UnsetType | None = UNSET
    oldest_item_at: int | UnsetType | None = UNSET
    silence_min: int | UnsetType | None = UNSET
    max_silence_min: int | UnsetType = UNSET
    due_at: int | UnsetType | None = UNSET
    late_min: int | UnsetType | None = UNSET
    unchanged_min: int | UnsetType | None = UNSET
    max_unchanged_min: int | UnsetType = UNSET
    valid_until: int | UnsetType | None = UNSET
    ahead_min: int | UnsetType | None = UNSET
    min_ahead_min: int | UnsetType = UNSET
    findings: list[ShownFinding] | UnsetType = UNSET
    held_version: int | UnsetType = UNSET
    parts: dict[str, PartCheck] | UnsetType = UNSET
    stale_parts: list[str] | UnsetType = UNSET
    stale_inputs: list[str] | UnsetType = UNSET
    warnings: list[str] | UnsetType = UNSET
    muted: Muted | UnsetType = UNSET
    best_before: str | None = None
    last_run: LastRun | UnsetType = UNSET
    muted_parts: list[str] | UnsetType = UNSET

    @property
    def is_first_run(self) -> bool:
        """Whether it has no data only because its first run is under way: nobody's fault."""
        return self.status == "EMPTY" and self.cause is None

    @property
    def is_escalated(self) -> bool:
        """Whether `escalate` has made it critical, which its status alone is not."""
        return self.severity != SEVERITY[self.status]


JSON_NAMES = dict(zip(Check.__struct_fields__, Check.__struct_encode_fields__, strict=True))
"""The name in a JSON report of each field of `Check`."""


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
