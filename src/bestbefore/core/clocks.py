"""A seed's clocks: the kinds there are, how each is read, and the words for what it says.

To add a clock, write a subclass of `ClockKind`, put it in `CLOCK_KINDS`, and give `Check` its two
fields. The verdict, the gate, alerts, pages, plots and metrics iterate over kinds and readings.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct

from bestbefore.core.budget import Budget
from bestbefore.core.check import JSON_NAMES, Check, PartCheck, Status
from bestbefore.core.envelope import Meta, PartMeta
from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.core.words import ago, beyond, listed, roughly
from bestbefore.dates.moments import MINUTE, age

_NEVER_FETCHED = PartMeta()
_LONGEST_STORED_BUDGET_MIN = 10**8  # about 190 years, so that a deadline is still a valid date


class Evidence(Struct, gc=False):
    """What a seed's clocks are read from. `has_content` is false for an allowed empty result."""

    seed: Seed
    meta: Meta
    record: RunRecord | None
    now: int
    records: int
    has_content: bool = True


class ClockReading(Struct, gc=False):
    """What one clock says of a seed, or of one `part` of it.

    `since` is when the clock started and `deadline` when its budget runs out, in epoch
    milliseconds. `age_min` and `deadline` are None if `since` is missing or too far ahead to
    believe; such a clock counts as `spent`. A clock with no `budget` is shown, and never runs out.
    """

    kind: "ClockKind"
    part: str | None
    since: int | None
    deadline: int | None
    spent: bool
    age_min: int | None = None
    budget_min: int | None = None
    budget: Budget | None = None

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
        age_min, budget_min = (
            entry.get(JSON_NAMES[f]) for f in (self.age_field, self.budget_field)
        )
        is_fine = budget_min is None or (age_min is not None and age_min <= budget_min)
        shown = "unknown" if age_min is None else f"{age_min}m"
        return "" if is_fine and self.of_content else f"{self.gate_label}={shown} max={budget_min}m"

    def measure(
        self, since: int | None, budget: Budget | None, now: int, part: str | None = None
    ) -> ClockReading:
        """Return the reading of a clock that started at `since`."""
        age_min = age(since, now)
        if budget is None:
            return ClockReading(self, part, since, None, False, age_min)
        if since is None or age_min is None:
            return ClockReading(self, part, since, None, True, None, budget.minutes(now), budget)
        limit = budget.minutes(since) if budget.business_days else budget.ms // MINUTE
        deadline = since + limit * MINUTE
        return ClockReading(self, part, since, deadline, age_min > limit, age_min, limit, budget)


class _RunAge(ClockKind):
    """The time since our job last published, against `max_stale`."""

    status, of_content = "STALE_SEED", False
    age_field, budget_field, attempt_field = "seed_age_min", "max_stale_min", "fetched_at"
    title, gauge_label, page_order = "Run age", "published", 9
    column, header = "PUBLISHED", "X-Seed-Age-Min"
    since_metric = "published_timestamp_seconds", "The last publish."
    budget_metric = "max_stale_seconds", "The run budget."

    def read(self, evidence: Evidence) -> Readings:
        return (self.measure(evidence.meta.fetched_at, evidence.seed.max_stale, evidence.now),)

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        """As in the base class, without `setattr`: a sweep does this for every seed."""
        check.seed_age_min, check.max_stale_min = readings[0].age_min, readings[0].budget_min or 0

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        reading, record = readings[0], evidence.record
        if reading.since is None:
            return ["nothing says when the data was fetched"]
        if reading.age_min is None:
            return ["the data claims to have been fetched in the future"]
        if reading.spent:
            return [f"the job last published {reading.overrun()} ago (budget: {reading.budget})"]
        failed_since = record and record.failures and not evidence.seed.watched
        return [f"the job {'last published' if failed_since else 'ran'} {ago(reading.age_min)}"]

    def metric_since(self, check: Check | PartCheck, meta: Meta, record: RunRecord | None) -> Any:
        return meta.fetched_at


class _ContentAge(ClockKind):
    """The age of the newest item, against `max_content_age` or a watched seed's stored budget."""

    age_field, budget_field = "content_age_min", "max_content_age_min"
    title, attempt_field, gauge_label = "Content age", "newest_item_at", "most recent"
    column, header, on_badge = "NEWEST ITEM", "X-Content-Age-Min", True
    since_metric = "newest_item_timestamp_seconds", "The newest item's own date."
    budget_metric = "max_content_age_seconds", "The content budget."

    def read(self, evidence: Evidence) -> Readings:
        seed = evidence.seed
        budget = seed.max_content_age
        if budget is None and seed.watched:
            budget = _stored_budget(evidence.meta.max_content_age_min)
        if budget is None and not (seed.content_dates and evidence.record and evidence.has_content):
            return ()
        if budget is None and evidence.record and evidence.record.is_undated:
            return ()
        reading = self.measure(self._dates(evidence)[0], budget, evidence.now)
        if reading.age_min is None:  # with no budget for the whole, its parts' budgets decide
            reading.spent = evidence.has_content and bool(budget or not seed.max_part_age)
        return (reading,)

    def _dates(self, evidence: Evidence) -> tuple[int | None, int | None]:
        """Return the dates of the newest and the oldest item, in epoch milliseconds.

        A meta has dates only beside their budget. Those of a copy that was published without one
        are in the record of the run.
        """
        seed, meta, record = evidence.seed, evidence.meta, evidence.record
        if not evidence.has_content:
            return None, None
        if seed.watched or record is None or (seed.max_content_age and meta.newest_item_at):
            return meta.newest_item_at, meta.oldest_item_at
        if seed.max_content_age and record.last.fetched_at != (meta.fetched_at or 0):
            return None, meta.oldest_item_at  # the record is about another copy
        return record.last.newest_item_at, record.last.oldest_item_at

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        check.content_age_min, budget_min = readings[0].age_min, readings[0].budget_min
        check.max_content_age_min = UNSET if budget_min is None else budget_min
        check.newest_item_at, check.oldest_item_at = self._dates(evidence)

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        reading = readings[0]
        if reading.age_min is None:
            return ["no item has a usable date"] if reading.spent else []
        if reading.spent:
            return [f"the newest item is {reading.overrun()} old (budget: {reading.budget})"]
        return [f"the newest item is {roughly(reading.age_min)} old"] if reading.budget else []

    def has_gauge(self, reading: ClockReading, check: Check) -> bool:
        return bool(reading.budget_min and check.records)

    def cell(self, age_min: Any) -> str:
        if age_min is UNSET:
            return "-"
        return "undated" if age_min is None else f"{roughly(age_min)} old"


class _Silence(ClockKind):
    """The time since the content last advanced, against `max_silence`."""

    age_field, budget_field, attempt_field = "silence_min", "max_silence_min", "advanced_at"
    title, gauge_label, page_order, gate_label = "Silence", "advanced", 2, "silence"
    since_metric = "advanced_timestamp_seconds", "When the content last advanced."
    budget_metric = "max_silence_seconds", "The silence budget."

    def read(self, evidence: Evidence) -> Readings:
        if not evidence.seed.max_silence:
            return ()
        seed, meta, record = evidence.seed, evidence.meta, evidence.record
        since = meta.advanced_at or (record.last.advanced_at if record else None)
        if since is None and seed.watched:  # it cannot have advanced before its newest item
            since = meta.newest_item_at
        return (self.measure(since, silence_budget(seed, record), evidence.now),)

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        reading, record = readings[0], evidence.record
        unseen = record is not None and not record.advance_seen
        if reading.age_min is None:
            return ["nothing says when the content last advanced"]
        if reading.spent:
            silence = f"{reading.overrun()}{', since the first run' if unseen else ''}"
            return [f"the content has not advanced for {silence} (budget: {reading.budget})"]
        what = (
            "no advance has been seen yet since the first run,"
            if unseen
            else "the content advanced"
        )
        clauses = [f"{what} {ago(reading.age_min)}"]
        if evidence.seed.learns_silence and not (record and record.learnt):
            clauses.insert(0, f"its rhythm is not known yet (budget until then: {reading.budget})")
        return clauses

    def metric_since(self, check: Check | PartCheck, meta: Meta, record: RunRecord | None) -> Any:
        return meta.advanced_at or (record and record.last.advanced_at)


class _PartAge(ClockKind):
    """The age of each part's newest item, against `max_part_age`.

    A seed that should have parts, and has none, gets one spent reading with no `part`.
    """

    age_field, budget_field = "content_age_min", "max_content_age_min"
    per_part, gauge_label, page_order = True, "stalest part", 1
    since_metric = "newest_item_timestamp_seconds", "The date of a part's newest item."
    budget_metric = "max_content_age_seconds", "A part's budget."

    def read(self, evidence: Evidence) -> Readings:
        seed, stored = evidence.seed, evidence.meta.parts
        if not (
            (seed.parts or seed.max_part_age or (stored and seed.watched)) and evidence.has_content
        ):
            return ()
        readings = []
        for name, part in (dict.fromkeys(seed.parts, _NEVER_FETCHED) | (stored or {})).items():
            budget = seed.part_budget(name)
            if seed.watched and not seed.max_part_age:
                budget = _stored_budget(part.max_content_age_min)
            readings.append(
                reading := self.measure(part.newest_item_at, budget, evidence.now, name)
            )
            if part.empty and reading.age_min is None:
                reading.spent = False
        return readings or [ClockReading(self, None, None, None, True)]

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        stored, failing = (
            evidence.meta.parts or {},
            evidence.record.failing if evidence.record else {},
        )
        check.parts = {}
        for reading in readings:
            if (name := reading.part) is not None:
                fetched_at = stored.get(name, _NEVER_FETCHED).fetched_at
                budget_min = UNSET if reading.budget_min is None else reading.budget_min
                error = failing[name].error if name in failing else UNSET
                check.parts[name] = PartCheck(
                    fetched_at, reading.since, reading.age_min, budget_min, error
                )
        check.stale_parts = [r.part for r in readings if r.spent and r.part is not None] or UNSET

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        stale = {r.part: r for r in readings if r.spent and r.part is not None}
        if readings[0].part is None:
            return ["no part has a usable date"]
        if not stale:
            return ["every part is within its budget"] if evidence.seed.max_part_age else []
        name = min(stale, key=lambda name: stale[name].since or 0)
        state = f"is {stale[name].overrun()} old (budget: {stale[name].budget})"
        if stale[name].age_min is None:
            answered = (evidence.meta.parts or {}).get(name, _NEVER_FETCHED).fetched_at
            state = "has no usable date" if answered else "has never answered"
        if len(stale) == 1:
            return [f"the part {name} {state}"]
        which = f"{len(stale):,} of {len(readings):,} parts are stale ({listed(list(stale), 6)})"
        return [f"{which}, of which {name} {state}"]

    def has_gauge(self, reading: ClockReading, check: Check) -> bool:
        """Beside a gauge for the whole, a part gets one only when some part is in trouble."""
        return bool(reading.budget_min and (check.stale_parts or not check.max_content_age_min))

    def gate_figures(self, entry: dict[str, Any]) -> str:
        return f"parts={','.join(entry['staleParts'])}" if entry.get("staleParts") else ""


CLOCK_KINDS: tuple[ClockKind, ...] = (_RunAge(), _ContentAge(), _Silence(), _PartAge())
"""In the order in which a reason tells of them. The job's clock, which every seed has, is first."""
_COMMON_KINDS = CLOCK_KINDS[:2]


def kinds_of(seed: Seed) -> tuple[ClockKind, ...]:
    """Return the kinds that can have a reading for a seed. Most seeds have only the first two."""
    if seed.watched or seed.max_silence or seed.parts or seed.max_part_age:
        return CLOCK_KINDS
    return _COMMON_KINDS


def silence_budget(seed: Seed, record: RunRecord | None) -> Budget | None:
    """Return the silence budget in force: the learnt one if there is one, else the declared."""
    if seed.learns_silence and record and record.learnt:
        text, calendar = record.learnt
        return Budget.parse(text, calendar=calendar).within(seed.business_calendar)
    return seed.max_silence


def _stored_budget(minutes: int | None) -> Budget | None:
    """Return the budget that a watched seed's writer stored, if it stored one."""
    return None if minutes is None else Budget(min(minutes, _LONGEST_STORED_BUDGET_MIN) * MINUTE)
