"""What one clock says, and what every kind of clock must be able to do."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from bestbefore.dates.moments import MINUTE, age
from bestbefore.dates.words import ago, beyond, briefly, briefly_both
from bestbefore.model.budget import Budget
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import JSON_NAMES, Check, PartCheck, Status
from bestbefore.verdict.records import Meta, RunRecord, WatchRecord


class Evidence(Struct, gc=False):
    """What a seed's clocks are read from. `has_content` is false for an allowed empty result."""

    seed: Seed
    meta: Meta
    record: RunRecord | None
    now: int
    records: int
    has_content: bool = True
    watch: WatchRecord | None = None


class ClockReading(Struct, gc=False):
    """What one clock says of a seed, or of one `part` of it.

    `since` is when the clock started and `deadline` when its budget runs out, in epoch
    milliseconds. `age_min` and `deadline` are None if `since` is missing or too far ahead to
    believe. A clock that is not judged, such as one with no budget, is only shown.
    """

    kind: "ClockKind"
    part: str | None
    since: int | None
    deadline: int | None
    has_run_out: bool = False
    age_min: int | None = None
    budget_min: int | None = None
    budget: Budget | None = None
    due: int | None = None  # for a deadline, the moment itself, before its grace
    is_judged: bool = True

    @property
    def is_unassessed(self) -> bool:
        """Whether it is judged, and yet nothing says when it runs out."""
        return self.is_judged and self.deadline is None

    @property
    def spent(self) -> bool:
        """Whether it keeps its seed from being `OK`. What cannot be assessed always does."""
        return self.has_run_out or self.is_unassessed

    def overrun(self) -> str:
        """Return the age of a spent clock in words, such as `11 days` or `over 9 days`."""
        return beyond(self.age_min or 0, self.budget_min or 0)


Readings = Sequence[ClockReading]


class ClockKind:
    """All that differs from one clock to another. An empty name means "not shown there"."""

    status: Status = "STALE_CONTENT"
    """What a seed is when this clock is spent; the severity follows from it."""
    of_content, per_part = True, False
    """Whether it judges the publisher's content and not our job; and each part on its own."""
    age_field, budget_field = "", ""
    """The fields of `Check` (of `PartCheck`, if `per_part`) for its age and budget, in minutes."""
    title, attempt_field = "", ""
    """The title of its plot, and the field of `Attempt` that holds `since` as a run left it."""
    gauge_label, page_order = "", 0
    """What stands before its age on a gauge, and its place among the gauges and the plots."""
    gate_label, column, header, on_badge = "age", "", "", False
    """Its label in `check`, its column in `status`, its HTTP header; whether badges show it."""
    has_own_sentence = False
    """Whether, when spent, it opens the reason with a sentence of its own."""
    since_metric: tuple[str, str]
    budget_metric: tuple[str, str]
    """The name and the help of the Prometheus gauges for `since` and for the budget."""

    def read(self, evidence: Evidence) -> Readings:
        """Return its readings, or none if the seed has no such clock."""
        raise NotImplementedError

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        """Return what its readings say, as clauses for the reason."""
        raise NotImplementedError

    def metric_since(self, check: Check | PartCheck, meta: Meta, record: RunRecord | None) -> Any:
        """Return the value of `since_metric` in epoch milliseconds; None or UNSET for no sample."""
        return check.newest_item_at

    def metrics(
        self, check: Check | PartCheck, meta: Meta, record: RunRecord | None
    ) -> tuple[Any, Any]:
        """Return the values of its two gauges, in epoch milliseconds and in minutes."""
        return self.metric_since(check, meta, record), getattr(check, self.budget_field)

    def is_unconfirmed(self, reading: ClockReading, evidence: Evidence) -> bool:
        """Return whether a spent reading needed a run that has not come, so that nobody asked."""
        return False

    def is_our_blindness(self, reading: ClockReading, evidence: Evidence) -> bool:
        """Return whether a reading is unassessed, and not for anything that the publisher did."""
        return False

    def brief(self, reading: ClockReading) -> str:
        """Return what a badge shows of a reading, such as `11d`; "" for nothing."""
        return "" if reading.age_min is None else briefly(reading.age_min)

    def gauge_words(self, reading: ClockReading) -> tuple[str, str]:
        """Return a gauge's age and its budget: `62h ago` and `60h`."""
        budget_min = reading.budget_min or 0
        if not reading.age_min:
            return "none" if reading.age_min is None else "just now", briefly(budget_min)
        elapsed, budget = briefly_both(reading.age_min, budget_min)
        return f"{elapsed} ago", budget

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        """Write the figures of its readings into the seed's entry in the report."""
        setattr(check, self.age_field, readings[0].age_min)
        setattr(check, self.budget_field, readings[0].budget_min)

    def has_gauge(self, reading: ClockReading, check: Check) -> bool:
        """Return whether the pages show this reading."""
        return bool(reading.budget_min)

    def cell(self, age_min: Any) -> str:
        """Return the value of its `age_field` as text for its `column`."""
        return ago(age_min) if isinstance(age_min, int) else "-"

    def gate_figures(self, entry: dict[str, Any]) -> str:
        """Return `age=130m max=120m` for a report's JSON entry, or "" if this clock is fine."""
        age_min = entry.get(JSON_NAMES[self.age_field])
        budget_min = entry.get(JSON_NAMES[self.budget_field])
        is_fine = budget_min is None or (age_min is not None and age_min <= budget_min)
        shown = "unknown" if age_min is None else f"{age_min}m"
        is_explained = self.of_content or entry.get("lateMin") is not None  # by another clock
        return "" if is_fine and is_explained else f"{self.gate_label}={shown} max={budget_min}m"

    def measure(
        self, since: int | None, budget: Budget | None, now: int, part: str | None = None
    ) -> ClockReading:
        """Return the reading of a clock that started at `since`."""
        age_min = age(since, now)
        if budget is None:
            return ClockReading(self, part, since, None, False, age_min, is_judged=False)
        if since is None or age_min is None:
            return ClockReading(self, part, since, None, False, None, budget.minutes(now), budget)
        limit = budget.minutes(since) if budget.business_days else budget.ms // MINUTE
        deadline = since + limit * MINUTE
        return ClockReading(self, part, since, deadline, age_min > limit, age_min, limit, budget)
