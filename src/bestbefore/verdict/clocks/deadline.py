"""The deadline as a clock: it runs from the last arrival to the next due moment and its grace."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from bestbefore.dates.moments import DAY, MINUTE, SKEW, age, from_ms, iso, minutes
from bestbefore.dates.words import briefly, day_in_words, roughly, sentence
from bestbefore.model.deadline import Arrival, CalendarCopy, Deadline
from bestbefore.model.seed import Seed
from bestbefore.verdict.check import Check, PartCheck
from bestbefore.verdict.clocks.reading import ClockKind, ClockReading, Evidence, Readings
from bestbefore.verdict.records import Meta, RunRecord, WatchRecord

_NOTICE_OF_THE_END_MS = 14 * DAY  # of a list of moments, so that there is time to extend it


class ContentDue(ClockKind):
    """New content must arrive by each due moment. A reading's `deadline` includes the grace."""

    age_field, budget_field = "late_min", "due_at"
    title, attempt_field, gauge_label, page_order = "Deadline", "advanced_at", "due", 3
    on_badge = has_own_sentence = True
    since_metric = "due_timestamp_seconds", "The first missed due moment, or else the next."
    budget_metric = "late_seconds", "The time since a due moment that was missed."

    def read(self, evidence: Evidence) -> Readings:
        seed, now = evidence.seed, evidence.now
        if seed.deadline is None:
            return ()
        arrival, deadline = _arrival(evidence), _deadline(evidence)
        if (window := deadline.pending(arrival)) is None:
            # Its last moment has been met, or it has none. From then on, nothing can be assessed.
            end = deadline.listed[-1] + deadline.grace_ms if deadline.listed else now
            reading = ClockReading(self, None, arrival.at, end if now < end else None)
            return (reading,) if self.of_content else ()
        if _is_publish_due(evidence) == self.of_content:
            return ()
        since = min((not arrival.seen and arrival.newest) or arrival.at, arrival.at, window.opens)
        end = window.due + seed.deadline.grace_ms
        # We see an arrival only when we run, so a miss waits for a run, or for its timeout.
        is_looked_for = seed.watched or _has_run_since(evidence, end) or now > end + seed.timeout.ms
        is_missed = now >= end and is_looked_for
        ages = age(since, now), minutes(end - since)
        return (ClockReading(self, None, since, end, is_missed, *ages, due=window.due),)

    def fill(self, check: Check, readings: Readings, evidence: Evidence) -> None:
        reading = readings[0]
        check.due_at = reading.due
        check.late_min = age(reading.due, evidence.now) if reading.spent else None
        check.warnings = [*(check.warnings or ()), *_warnings(evidence)] or UNSET

    def clauses(self, readings: Readings, evidence: Evidence) -> list[str]:
        reading, seed, now = readings[0], evidence.seed, evidence.now
        if reading.due is None:
            return [f"no deadline is known, as {_why_none(evidence)}"] if reading.spent else []
        when = _local_time(reading.due, seed, now)
        if reading.spent:
            return [f"it was due at {when}, and is {roughly(age(reading.due, now) or 0)} late"]
        return [f"it is {'next ' if reading.due > now else ''}due at {when}"]

    def is_unconfirmed(self, reading: ClockReading, evidence: Evidence) -> bool:
        return not (evidence.seed.watched or _has_run_since(evidence, reading.deadline or 0))

    def is_our_blindness(self, reading: ClockReading, evidence: Evidence) -> bool:
        return reading.is_unassessed

    def brief(self, reading: ClockReading) -> str:
        return f"{briefly(_late_min(reading))} late" if reading.has_run_out else ""

    def gauge_words(self, reading: ClockReading) -> tuple[str, str]:
        late = _late_min(reading)
        if reading.spent:
            return f"{briefly(late)} late", ""
        return f"in {briefly(-late)}" if late < 0 else "now", ""

    def metrics(
        self, check: Check | PartCheck, meta: Meta, record: RunRecord | None
    ) -> tuple[Any, Any]:
        assert isinstance(check, Check)
        return check.due_at, check.late_min

    def gate_figures(self, entry: dict[str, Any]) -> str:
        if not (isinstance(entry.get("lateMin"), int) and isinstance(entry.get("dueAt"), int)):
            return ""
        return f"due={iso(entry['dueAt'])} late={entry['lateMin']}m"


class PublishDue(ContentDue):
    """For a watched seed that gives no dates, it is its job's publish that is due."""

    status, of_content, attempt_field = "STALE_SEED", False, "fetched_at"


def calendar_of(evidence: Evidence) -> CalendarCopy | None:
    """Return the stored calendar: sweeps keep a watched seed's, and runs any other's."""
    holder = evidence.watch if evidence.seed.watched else evidence.record
    return holder.calendar if holder else None


def _deadline(evidence: Evidence) -> Deadline:
    assert evidence.seed.deadline
    return evidence.seed.deadline.of(calendar_of(evidence))


def _is_publish_due(evidence: Evidence) -> bool:
    meta = evidence.meta
    gives_dates = meta.newest_item_at or meta.advanced_at or meta.max_content_age_min is not None
    return evidence.seed.watched and not (gives_dates or evidence.seed.max_content_age)


def _arrival(evidence: Evidence) -> Arrival:
    """Return what is known of the last arrival. With nothing stored, judging starts now."""
    seed, meta, record, now = evidence.seed, evidence.meta, evidence.record, evidence.now
    stored = record.arrival if record else None
    if _is_publish_due(evidence):
        stored = Arrival(meta.fetched_at or now, seen=True)
    elif stored is None and seed.watched:
        watch = evidence.watch or WatchRecord()
        stored = watched_arrival(seed, watch, meta, now)
        if meta.advanced_at:
            known = watch.arrival.at if watch.arrival and watch.arrival.seen else 0
            stored = Arrival(max(meta.advanced_at, known), seen=True)
    elif stored is None and record and record.last.advanced_at:  # `due` is new, and it has not run
        stored = Arrival(record.last.advanced_at, record.advance_seen)
    if stored is None or stored.at > now + SKEW:
        return Arrival(now - now % MINUTE)
    return stored


def watched_arrival(seed: Seed, watch: WatchRecord, meta: Meta, now: int) -> Arrival:
    """Return a watched seed's last arrival. An advance came by the publish that we find it in."""
    published, newest = min(meta.fetched_at or now, now), meta.newest_item_at
    if (known := watch.arrival) is None:
        return Arrival.of_newest(published, newest, seed.zone)
    if newest and newest > (known.newest or 0):
        assert seed.deadline
        new = Arrival.of_newest(published, newest, seed.zone, seen=True)
        return seed.deadline.of(watch.calendar).dated(new, known, watch.looked_at)
    if newest and (known.newest or 0) > now + DAY:  # a wrong date, since put right
        return replace(known, newest=newest)
    return known


def _has_run_since(evidence: Evidence, moment: int) -> bool:
    return evidence.record is not None and evidence.record.last.at >= moment


def _late_min(reading: ClockReading) -> int:
    """Return the minutes since the due moment; below zero while it lies ahead."""
    return (reading.age_min or 0) - minutes((reading.due or 0) - (reading.since or 0))


def _why_none(evidence: Evidence) -> str:
    """Return a clause on why there is no due moment to come."""
    deadline, calendar = _deadline(evidence), calendar_of(evidence)
    if deadline.listed:
        return f"{_list_name(deadline)} has run out: the last moment was {iso(deadline.listed[-1])}"
    if calendar is None:
        return "its calendar has not been fetched yet"
    return "no event of its calendar matches" if calendar.fetched_at else "its calendar is unread"


def _list_name(deadline: Deadline) -> str:
    return "its calendar" if deadline.ics else "its list of due moments"


def _warnings(evidence: Evidence) -> list[str]:
    deadline, calendar, arrival = _deadline(evidence), calendar_of(evidence), _arrival(evidence)
    warnings, now = [calendar.warning] if calendar and calendar.warning else [], evidence.now
    if deadline.listed and now < (last := deadline.listed[-1]) + deadline.grace_ms:
        is_next = next(deadline.moments_after(now), last) == last
        if is_next or last - now < _NOTICE_OF_THE_END_MS:
            ending = f"{_list_name(deadline).capitalize()} runs out at {iso(last)}"
            warnings.append(sentence(f"{ending}; without later moments the seed is then stale"))
    if deadline.listed and now < (first := deadline.listed[0]) and not arrival.seen:
        until = "so no deadline judges it until then"
        warnings.append(f"Its first due moment is {iso(first)}, {until}.")
    elif evidence.records and deadline.is_undecided(arrival):
        window = deadline.pending(arrival)
        if window and evidence.now < window.due:
            warnings.append(
                "No advance has been seen yet, and its dates do not say when it arrived, so"
                f" the first deadline that is judged is {iso(window.due)}."
            )
    return warnings


def _local_time(moment: int, seed: Seed, now: int) -> str:
    """Return `08:30 New York time`, and its day as well if that is not within the last 24 hours."""
    zone = seed.deadline.calendar.zone if seed.deadline else seed.zone
    local = from_ms(moment).astimezone(zone)
    place = str(zone).rpartition("/")[2].replace("_", " ")
    text = f"{local:%H:%M} {place if place == 'UTC' else f'{place} time'}"
    is_today = local.date() == from_ms(now).astimezone(zone).date()
    day = day_in_words(local, now)
    return text if is_today or 0 <= now - moment < DAY else f"{text} on {day}"
