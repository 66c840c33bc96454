"""The clocks that look past the newest date: figures that stand still, and data that runs out.

Each has a reading for the whole, or for each part that is fetched by itself; the worst is first.
"""

from typing import Any

from msgspec import UNSET

from bestbefore.data.date_column import WHOLE
from bestbefore.dates.moments import DAY, HOUR, MINUTE, from_ms, iso, minutes
from bestbefore.dates.words import briefly, clipped, day_in_words, roughly
from bestbefore.model.budget import Budget
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import Check, PartCheck
from bestbefore.verdict.clocks.reading import ClockKind, ClockReading, Evidence, Readings
from bestbefore.verdict.records import LastMove, Meta, RunRecord

_LEAST_AUTO_MS = 3 * DAY  # figures may rest over a weekend


class _ClockOfEachAnswer(ClockKind):
    on_badge = has_own_sentence = True

    def _parts(self, evidence: Evidence) -> list[str]:
        """Return the parts with content. One that has never answered is told of as failing."""
        seed, stored = evidence.seed, evidence.meta.parts or {}
        if not (evidence.records and evidence.has_content):
            return []
        if not seed.parts:
            return [WHOLE]
        return [
            n for n, one in stored.items() if n in seed.parts and one.fetched_at and not one.empty
        ]

    def _mark_stale_parts(self, check: Check, readings: Readings) -> None:
        stale = [*(check.stale_parts or ()), *(r.part for r in readings if r.spent and r.part)]
        check.stale_parts = list(dict.fromkeys(stale)) or UNSET


def _worst_first(readings: list[ClockReading]) -> Readings:
    return sorted(readings, key=lambda reading: (not reading.spent, reading.deadline or 0))


def _in_part(reading: ClockReading) -> str:
    return f"in {clipped(reading.part)}, " if reading.part else ""


class FigureAge(_ClockOfEachAnswer):
    """The time since any figure last moved, against `max_unchanged`."""

    age_field, budget_field = "unchanged_min", "max_unchanged_min"
    gauge_label, page_order, gate_label = "last move", 4, "unchanged"
    since_metric = "figures_moved_timestamp_seconds", "The last date at which any figure moved."
    budget_metric = "max_unchanged_seconds", "How long the figures may stand still."

    def read(self, evidence: Evidence) -> Readings:
        seed, now, readings = evidence.seed, evidence.now, []
        moves = evidence.record.last_moves if evidence.record else {}
        if not seed.follows_figures:
            return ()
        for part in self._parts(evidence):
            move = moves.get(part)
            since = min(move.at, now) if move else None
            if isinstance(seed.max_unchanged, Budget):
                readings.append(self.measure(since, seed.max_unchanged, now, part or None))
            elif move and (budget := _auto_budget(seed, part, move)):
                reading = self.measure(since, budget, now, part or None)
                if move.has_later_dates or not reading.spent:  # or else its content is just old
                    readings.append(reading)
        return _worst_first(readings)

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        super().fill(check, readings, evidence)
        self._mark_stale_parts(check, readings)

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        if not (reading := readings[0]).spent:
            return []
        if reading.since is None or evidence.record is None:
            return [f"{_in_part(reading)}nothing says when the figures last moved"]
        move = evidence.record.last_moves[reading.part or WHOLE]
        dates = "the dates move on, but " if move.has_later_dates else ""
        since = _day(reading.since, evidence.seed, evidence.now)
        return [f"{_in_part(reading)}{dates}every figure has stood still since {since}"]

    def is_our_blindness(self, reading: ClockReading, evidence: Evidence) -> bool:
        record = evidence.record
        return reading.since is None and not (record and record.is_of_other_settings(evidence.seed))

    def brief(self, reading: ClockReading) -> str:
        return (
            f"unchanged {briefly(reading.age_min)}"
            if reading.has_run_out and reading.age_min
            else ""
        )

    def has_gauge(self, reading: ClockReading, check: Check) -> bool:
        """Figures that move with their dates would only repeat the gauge of the newest item."""
        return reading.spent or (reading.age_min or 0) > (check.content_age_min or 0)

    def metric_since(self, check: Check | PartCheck, meta: Meta, record: RunRecord | None) -> Any:
        assert isinstance(check, Check)
        moves = record.last_moves.values() if record and check.max_unchanged_min else ()
        return min((move.at for move in moves), default=None)


def _auto_budget(seed: Seed, part: str, move: LastMove) -> Budget | None:
    if (content_ms := seed.content_budget_ms(part, move.at)) is None:
        return None
    longest_ms = max(2 * content_ms, 2 * move.longest_ms, _LEAST_AUTO_MS)
    return Budget(longest_ms + -longest_ms % HOUR)


def _day(moment: int, seed: Seed, now: int) -> str:
    """Return `31 May`; with the time if that was lately, and with the year if long ago."""
    local = from_ms(moment).astimezone(seed.zone)
    if now - moment < 2 * DAY and (moment + 1) % MINUTE:
        return f"{local:%H:%M} on {local.day} {local:%B}"
    return day_in_words(local, now)


class Reach(_ClockOfEachAnswer):
    """How far the furthest date lies ahead, against `min_ahead`."""

    age_field, budget_field = "ahead_min", "min_ahead_min"
    gauge_label, page_order = "ends", 5
    since_metric = "valid_until_timestamp_seconds", "The end of the furthest date."
    budget_metric = "min_ahead_seconds", "How far ahead that must lie."

    def read(self, evidence: Evidence) -> Readings:
        """A reading's `due` is the furthest date. It counts from the run that gave that."""
        least, now, readings = evidence.seed.min_ahead, evidence.now, []
        reaches = evidence.record.reaches if evidence.record else {}
        for part in self._parts(evidence) if least else ():
            if least is None or (end := reaches.get(part)) is None:
                readings.append(ClockReading(self, part or None, None, None))
                continue
            deadline = end - least.ms
            since = min(evidence.meta.fetched_at or now, deadline - MINUTE, now)
            ages = minutes(now - since), minutes(deadline - since)
            readings.append(
                ClockReading(self, part or None, since, deadline, now > deadline, *ages, due=end)
            )
        return _worst_first(readings)

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        assert evidence.seed.min_ahead
        end = check.valid_until = readings[0].due
        check.ahead_min = None if end is None else (end - evidence.now) // MINUTE
        check.min_ahead_min = evidence.seed.min_ahead.ms // MINUTE
        self._mark_stale_parts(check, readings)

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        reading, now = readings[0], evidence.now
        if (end := reading.due) is None:
            return [f"{_in_part(reading)}no date says how far ahead the data reaches"]
        if end < now:
            ago = roughly(minutes(now - end))
            return [f"{_in_part(reading)}the data ran out at {iso(end)}, {ago} ago"]
        ahead = f"{roughly((end - now) // MINUTE)} ahead"
        if reading.spent:
            least = f"(minimum: {evidence.seed.min_ahead})"
            return [f"{_in_part(reading)}the data reaches only {ahead} {least}"]
        return [f"the data reaches {ahead}"]

    def brief(self, reading: ClockReading) -> str:
        return f"ends {self.gauge_words(reading)[0]}" if reading.has_run_out else ""

    def has_gauge(self, reading: ClockReading, check: Check) -> bool:
        return True

    def gauge_words(self, reading: ClockReading) -> tuple[str, str]:
        if reading.due is None or reading.since is None:
            return "unknown", ""
        left_min = minutes(reading.due - reading.since) - (reading.age_min or 0)
        return f"in {briefly(left_min)}" if left_min >= 0 else f"{briefly(-left_min)} ago", ""

    def metric_since(self, check: Check | PartCheck, meta: Meta, record: RunRecord | None) -> Any:
        assert isinstance(check, Check)
        return check.valid_until

    def gate_figures(self, entry: dict[str, Any]) -> str:
        ahead_min, least_min = entry.get("aheadMin"), entry.get("minAheadMin")
        if least_min is None or (ahead_min is not None and ahead_min >= least_min):
            return ""
        return f"ahead={'unknown' if ahead_min is None else f'{ahead_min}m'} min={least_min}m"
