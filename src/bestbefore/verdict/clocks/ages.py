"""The clocks that hold an age against a budget: of the run, the content, silence and each part."""

from dataclasses import replace
from functools import lru_cache
from math import inf
from typing import Any

from msgspec import UNSET

from bestbefore.dates.moments import MINUTE
from bestbefore.dates.words import ago, clipped, listed, roughly
from bestbefore.model.budget import Budget
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import Check, PartCheck
from bestbefore.verdict.clocks.deadline import calendar_of
from bestbefore.verdict.clocks.reading import ClockKind, ClockReading, Evidence, Readings
from bestbefore.verdict.records import Meta, PartMeta, RunRecord

_NEVER_FETCHED = PartMeta()
_PARTS_IN_REASON = 6
_GATE_PARTS_CHARS = 200  # for their names, so that the count of the rest is not cut off
_LONGEST_STORED_BUDGET_MIN = 10**8  # about 190 years, so that a deadline is still a valid date


class RunAge(ClockKind):
    """The time since our job last published, against `max_stale`."""

    status, of_content = "STALE_SEED", False
    age_field, budget_field, attempt_field = "seed_age_min", "max_stale_min", "fetched_at"
    title, gauge_label, page_order = "Run age", "published", 9
    column, header = "PUBLISHED", "X-Seed-Age-Min"
    since_metric = "published_timestamp_seconds", "The last publish."
    budget_metric = "max_stale_seconds", "The run budget."

    def read(self, evidence: Evidence) -> Readings:
        seed, budget = evidence.seed, evidence.seed.max_stale
        if evidence.watch and seed.deadline and seed.deadline.ics:
            budget = seed.run_budget(seed.deadline.of(calendar_of(evidence)))
        return (self.measure(evidence.meta.fetched_at, budget, evidence.now),)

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


class ContentAge(ClockKind):
    """The age of the newest item, against `max_content_age` or a watched seed's stored budget."""

    age_field, budget_field = "content_age_min", "max_content_age_min"
    title, attempt_field, gauge_label = "Content age", "newest_item_at", "most recent"
    column, header, on_badge = "NEWEST ITEM", "X-Content-Age-Min", True
    since_metric = "newest_item_timestamp_seconds", "The newest item's own date."
    budget_metric = "max_content_age_seconds", "The content budget."

    def read(self, evidence: Evidence) -> Readings:
        seed = evidence.seed
        budget = content_budget(seed, evidence.record)
        if budget is None and seed.watched:
            budget = stored_budget(evidence.meta.max_content_age_min)
        if budget is None and not (seed.reads_dates and evidence.record and evidence.has_content):
            return ()
        if budget is None and evidence.record and evidence.record.is_undated:
            return ()
        reading = self.measure(self._dates(evidence)[0], budget, evidence.now)
        if reading.age_min is None:  # with no budget for the whole, other clocks may decide
            others_decide = seed.judges_parts or seed.min_ahead
            reading.is_judged = evidence.has_content and bool(budget or not others_decide)
            reading.is_judged |= bool(seed.empty_is_stale)
        return (reading,)

    def is_our_blindness(self, reading: ClockReading, evidence: Evidence) -> bool:
        return reading.since is None and _job_gives_no_dates(evidence)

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
            if reading.spent and not evidence.has_content:
                return ["there are no rows, which counts as stale"]
            if reading.spent and self.is_our_blindness(reading, evidence):
                return ["its job sends no newestItemAt, to say how new the content is"]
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


class Silence(ClockKind):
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

    def is_our_blindness(self, reading: ClockReading, evidence: Evidence) -> bool:
        return reading.since is None and _job_gives_no_dates(evidence)

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        reading, record = readings[0], evidence.record
        unseen = record is not None and not record.advance_seen
        if reading.age_min is None:
            return ["nothing says when the content last advanced"]
        if reading.spent:
            silence = f"{reading.overrun()}{', since the first run' if unseen else ''}"
            return [f"the content has not advanced for {silence} (budget: {reading.budget})"]
        what = "no advance has been seen yet since the first run," if unseen else None
        clauses = [f"{what or 'the content advanced'} {ago(reading.age_min)}"]
        if evidence.seed.learns_silence and not (record and record.learnt):
            clauses.insert(0, f"its rhythm is not known yet (budget until then: {reading.budget})")
        return clauses

    def metric_since(self, check: Check | PartCheck, meta: Meta, record: RunRecord | None) -> Any:
        return meta.advanced_at or (record and record.last.advanced_at)


class PartAge(ClockKind):
    """The age of each part's newest item, against `max_part_age`.

    A seed that should have parts, and has none, gets one spent reading with no `part`.
    """

    age_field, budget_field = "content_age_min", "max_content_age_min"
    per_part, gauge_label, page_order = True, "stalest part", 1
    since_metric = "newest_item_timestamp_seconds", "The date of a part's newest item."
    budget_metric = "max_content_age_seconds", "A part's budget."

    def read(self, evidence: Evidence) -> Readings:
        seed, stored = evidence.seed, evidence.meta.parts
        has_parts = seed.parts or seed.judges_parts or (stored and seed.watched)
        if not (has_parts and evidence.has_content):
            return ()
        readings = []
        budgets_are_stored = seed.declares_budgets or (seed.watched and not seed.max_part_age)
        for name, part in (dict.fromkeys(seed.parts, _NEVER_FETCHED) | (stored or {})).items():
            if budgets_are_stored:
                budget = stored_budget(part.max_content_age_min)
            else:
                budget = seed.part_budget(name)
            reading = self.measure(part.newest_item_at, budget, evidence.now, name)
            readings.append(reading)
            if part.empty and reading.age_min is None:
                reading.is_judged = False
        return readings or [ClockReading(self, None, None, None)]

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        stored = evidence.meta.parts or {}
        failing = evidence.record.failing if evidence.record else {}
        check.parts = {}
        for reading in readings:
            if (name := reading.part) is not None:
                fetched_at = stored.get(name, _NEVER_FETCHED).fetched_at
                budget_min = UNSET if reading.budget_min is None else reading.budget_min
                error = failing[name].error if name in failing else UNSET
                age = reading.since, reading.age_min
                check.parts[name] = PartCheck(fetched_at, *age, budget_min, error)
        check.stale_parts = [r.part for r in readings if r.spent and r.part is not None] or UNSET
        if frozen := _parts_behind_the_whole(readings, evidence):
            has, it = ("has", "it") if len(frozen) == 1 else ("have", "them")
            check.warnings = [
                f"{listed([clipped(name) for name in frozen], _PARTS_IN_REASON)} {has} nothing"
                f" newer than {evidence.seed.max_content_age}, though other parts do; set"
                f" `max_part_age` to judge {it}."
            ]

    def is_our_blindness(self, reading: ClockReading, evidence: Evidence) -> bool:
        return reading.part is None and evidence.seed.watched

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        stale = {r.part: r for r in readings if r.spent and r.part is not None}
        if readings[0].part is None:
            return ["no part has a usable date"]
        if not stale:
            if not evidence.seed.judges_parts:
                return []
            is_judged = any(reading.budget for reading in readings)
            return ["every part is within its budget" if is_judged else "no part has a budget"]
        worst_first = sorted(stale, key=lambda name: stale[name].deadline or 0)
        name = worst_first[0]
        state = f"is {stale[name].overrun()} old (budget: {stale[name].budget})"
        if stale[name].age_min is None:
            answered = (evidence.meta.parts or {}).get(name, _NEVER_FETCHED).fetched_at
            state = "has no usable date" if answered else "has never answered"
        if len(stale) == 1:
            return [f"the part {clipped(name)} {state}"]
        names = list(stale) if len(stale) <= _PARTS_IN_REASON else worst_first
        named = listed([clipped(one) for one in names], _PARTS_IN_REASON)
        which = f"{len(stale):,} of {len(readings):,} parts are stale ({named})"
        return [f"{which}, of which {clipped(name)} {state}"]

    def has_gauge(self, reading: ClockReading, check: Check) -> bool:
        """Beside a gauge for the whole, a part gets one only when some part is in trouble."""
        return bool(reading.budget_min and (check.stale_parts or not check.max_content_age_min))

    def gate_figures(self, entry: dict[str, Any]) -> str:
        """Return `parts=a,b`. Of more than fit in a line, name the worst and count the rest."""
        names = entry.get("staleParts") or []
        if len(whole := ",".join(names)) <= _GATE_PARTS_CHARS:
            return f"parts={whole}" if names else ""
        parts = entry.get("parts") or {}
        shown: list[str] = []
        for name in sorted(names, key=lambda name: _minutes_left(parts.get(name, {}))):
            if len(",".join([*shown, clipped(name)])) > _GATE_PARTS_CHARS:
                break
            shown.append(clipped(name))
        left_out = len(names) - len(shown)
        return f"parts={','.join(shown)}" + (f" and {left_out} more" if left_out else "")


def _job_gives_no_dates(evidence: Evidence) -> bool:
    """Return whether another program runs the seed, and does not look at its content's dates."""
    return evidence.seed.watched and evidence.meta.max_content_age_min is None


def _parts_behind_the_whole(readings: Readings, evidence: Evidence) -> list[str]:
    """Return the parts without a budget that answer, and would be stale by that of the whole."""
    seed, stored, record = evidence.seed, evidence.meta.parts or {}, evidence.record
    if not (seed.parts and (budget := seed.max_content_age)):
        return []
    is_fresh = {
        one.part: one.since is not None and not budget.is_exceeded(one.since, evidence.now)
        for one in readings
    }
    unjudged = [one.part for one in readings if one.part in stored and one.budget is None]
    return [
        name
        for name in (unjudged if any(is_fresh.values()) else ())
        if name
        and not (is_fresh[name] or stored[name].empty or (record and name in record.failing))
    ]


def _minutes_left(part: dict[str, Any]) -> float:
    """Return what is left of a stale part's budget, from its JSON entry; -inf if unknown."""
    age_min, budget_min = part.get("contentAgeMin"), part.get("maxContentAgeMin")
    return -inf if age_min is None or budget_min is None else float(budget_min - age_min)


def silence_budget(seed: Seed, record: RunRecord | None) -> Budget | None:
    """Return the silence budget in force: the learnt one if there is one, else the declared."""
    if seed.learns_silence and record and record.learnt:
        return _learnt(seed, *record.learnt)
    return seed.max_silence


def content_budget(seed: Seed, record: RunRecord | None) -> Budget | None:
    """Return the content budget in force. A learnt one adds the age at which items come."""
    if seed.learns_content_age and record and record.learnt and record.learnt_lag_ms is not None:
        silence = _learnt(seed, *record.learnt)
        return replace(silence, ms=silence.ms + record.learnt_lag_ms)
    return seed.max_content_age


def _learnt(seed: Seed, text: str, calendar: str | None) -> Budget:
    return Budget.parse(text, calendar=calendar).within(seed.business_calendar)


@lru_cache(maxsize=256)  # a portal's many data sets share a few budgets
def stored_budget(minutes: int | None) -> Budget | None:
    """Return the budget that is stored with a copy or a part, if there is one."""
    return None if minutes is None else Budget(min(minutes, _LONGEST_STORED_BUDGET_MIN) * MINUTE)
