"""When data is due, and which due moment it has not met. Moments are epoch milliseconds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from bestbefore.core.records import Arrival, CalendarCopy
from bestbefore.dates.calendars import Calendar
from bestbefore.dates.moments import DAY, MINUTE, YEAR, to_ms

_ONE_DAY = timedelta(days=1)
_LOOK_BACK_DAYS = (1, 8, 35, 370, 3000)  # for the moment before; 29 February can skip eight years
_SAMPLE_START = to_ms(datetime.fromisoformat("2024-01-01T00:00Z"))  # any year shows a line's gaps


class IcsSource(NamedTuple):
    """A publisher's calendar: its URL or path, and a pattern for the summaries that count."""

    place: str
    match: str | None = None


class Window(NamedTuple):
    """A due moment, and from when an arrival counts for it."""

    opens: int
    due: int


@dataclass(frozen=True, slots=True)
class Deadline:
    """The due moments are those of `cron`, or else `listed`; `of` fills that in for `ics`."""

    calendar: Calendar
    cron: str | None = None
    listed: tuple[int, ...] = ()
    ics: IcsSource | None = None
    grace_ms: int = 0
    early_ms: int | None = None

    def of(self, stored: CalendarCopy | None) -> "Deadline":
        """Return the deadline with the stored moments of its calendar, if it has one."""
        return replace(self, listed=stored.moments) if self.ics and stored else self

    def moments_after(self, moment: int) -> Iterator[int]:
        """Yield the later due moments, in order. A cron line's never end."""
        if self.cron is None:
            yield from self.listed[bisect_right(self.listed, moment) :]
            return
        for day in _days(self.cron, self.calendar, self.calendar.day_of(moment)):
            yield from (due for due in _moments_on(self.cron, self.calendar, day) if due > moment)

    def moment_before(self, moment: int) -> int | None:
        """Return the last due moment before this one, if there is any."""
        if self.cron is None:
            position = bisect_left(self.listed, moment)
            return self.listed[position - 1] if position else None
        for days in _LOOK_BACK_DAYS:
            earlier = takewhile(lambda due: due < moment, self.moments_after(moment - days * DAY))
            if last := max(earlier, default=None):
                return last
        return None

    def window_after(self, moment: int) -> Window | None:
        """Return the first window that opens after a moment; None if the list has run out."""
        return _window_after(self, moment)

    def pending(self, arrival: Arrival) -> Window | None:
        """Return the first window that has not been met; None if the list has run out."""
        if arrival.seen:
            return self.window_after(arrival.at)
        if arrival.unit == "instant" and arrival.newest:  # it stands for its own arrival
            return self.window_after(min(arrival.newest, arrival.at))
        first = self.window_after(arrival.at)
        if (
            arrival.unit == "day" and arrival.newest
        ):  # it misses a moment if it ended before the last
            moments = self.moments_after(arrival.newest)
            previous, missed = next(moments, None), next(moments, None)
            if missed and (first is None or missed < first.due):
                return Window(self._opening(previous, missed), missed)
        return first

    def dated(self, new: Arrival, before: Arrival, looked_at: int | None) -> Arrival:
        """Return an arrival that was seen just now; or earlier, if it came while we did not look.

        It then meets the moments that its date accounts for, and not the next one as well. Since
        that is an estimate, the arrival after it is taken as it is seen, and so none stays behind.
        """
        pending = self.pending(before)
        if pending is None or before.is_estimate or not (new.newest and new.unit and looked_at):
            return new
        if before.seen and before.newest:  # it took as long to appear as the one before
            likely = before.at + new.newest - before.newest
        elif new.unit != "instant":
            likely = self.moment_before(new.at + 1) or new.at
        else:  # one from before our last look was not there at its own instant
            likely = new.newest if new.newest > looked_at else new.at
        after_look = looked_at + MINUTE  # we look just before a window opens
        at = min(new.at, max(likely, after_look, pending.opens))
        if self.window_after(at) == self.window_after(new.at):
            return new
        return Arrival(at, True, new.newest, new.unit, is_estimate=True)

    def is_undecided(self, arrival: Arrival) -> bool:
        """Return whether the first run cannot tell if the window that it fell in was met."""
        if arrival.seen or (arrival.unit == "instant" and arrival.newest):
            return False
        following = self.window_after(arrival.at)
        current = self.moment_before(following.due if following else arrival.at + YEAR)
        if current is None or self.pending(arrival) != following:
            return False
        opens = self._opening(self.moment_before(current), current)
        return not (arrival.unit == "day" and (arrival.newest or 0) >= opens)

    def longest_gap_ms(self) -> int | None:
        """Return the longest time between two due moments; None if there are fewer than two."""
        return _longest_gap_ms(self)

    def _opening(self, previous: int | None, due: int) -> int:
        """Return when a moment's window opens: `early` before it, or halfway from `previous`."""
        if self.early_ms is not None:
            return due - self.early_ms
        if previous is None:  # the first of a list gets a window as long as the second's
            return due - (next(self.moments_after(due), due + 2 * DAY) - due) // 2
        days = self.calendar
        if due - previous > DAY and self._is_due_each_business_day(previous, due):
            return days.after(previous, 0, days.between(previous, due) // 2)
        return (previous + due) // 2

    def _is_due_each_business_day(self, previous: int, due: int) -> bool:
        """Return whether it is, judged by the week around a gap that spans closed days."""
        days = self.calendar
        first, last = days.day_of(previous), days.day_of(due)
        start = previous - 7 * DAY
        near = {
            days.day_of(m)
            for m in takewhile(lambda m: m < due + 7 * DAY, self.moments_after(start))
        }
        span = (min(near) + n * _ONE_DAY for n in range((max(near) - min(near)).days + 1))
        return (
            days.is_open(first) and days.is_open(last) and near == set(filter(days.is_open, span))
        )


@lru_cache(maxsize=16384)  # a sweep asks the same for each seed until its next advance
def _window_after(deadline: Deadline, moment: int) -> Window | None:
    previous = deadline.moment_before(moment + 1)
    for due in deadline.moments_after(moment):
        if (opens := deadline._opening(previous, due)) > moment:
            return Window(opens, due)
        previous = due
    return None


@lru_cache(maxsize=1024)
def _longest_gap_ms(deadline: Deadline) -> int | None:
    moments: Sequence[int] = deadline.listed
    if deadline.cron:
        later = deadline.moments_after(_SAMPLE_START)
        first, second = next(later), next(later)
        moments = [first, second, *takewhile(lambda due: due < second + YEAR, later)]
    return max((b - a for a, b in pairwise(moments)), default=None)


def _days(line: str, calendar: Calendar, first: date) -> Iterator[date]:
    """Yield the line's days from `first` on. With a named calendar, closed ones move forward."""
    from cronsim import CronSim

    start, latest = first, None
    while calendar.name and not calendar.is_open(start - _ONE_DAY):
        start -= _ONE_DAY
    just_before = datetime.combine(start, time()) - timedelta(seconds=1)
    for tick in CronSim(" ".join(["0 0", *line.split()[2:]]), just_before):
        day = tick.date()
        while calendar.name and not calendar.is_open(day):
            day += _ONE_DAY
        if day != latest:
            yield (latest := day)


@lru_cache(maxsize=4096)
def _moments_on(line: str, calendar: Calendar, day: date) -> list[int]:
    """Return the line's moments on a day. One in a repeated hour is its first occurrence."""
    from cronsim import CronSim

    fields = CronSim(line, datetime.combine(day, time()))
    times = (time(hour, minute) for hour in fields.hours for minute in fields.minutes)
    return sorted({to_ms(datetime.combine(day, one, calendar.zone)) for one in times})
