"""The setting `due`: when data is due, and which moment it has missed. Moments are epoch ms."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from msgspec import Struct

from bestbefore.dates.calendars import Calendar
from bestbefore.dates.moments import DAY, MINUTE, YEAR, from_ms, to_ms, zone
from bestbefore.dates.parser import DateParser, read_alone
from bestbefore.errors import ConfigError, nearest
from bestbefore.model import declaration as valid
from bestbefore.model.budget import Budget, plain_length
from bestbefore.model.schedule import checked_cron

_ONE_DAY = timedelta(days=1)
_LOOK_BACK_DAYS = (1, 8, 35, 370, 3000)  # for the moment before; 29 February can skip eight years
_SAMPLE_START = to_ms(datetime.fromisoformat("2024-01-01T00:00Z"))  # any year shows a line's gaps


class Arrival(Struct, rename="camel", omit_defaults=True, gc=False):
    """When content last arrived; or, until an advance is `seen`, when it was first looked at.

    `newest` is the end of its newest date, and `unit` what that date stands for.
    """

    at: int
    seen: bool = False
    newest: int | None = None
    unit: str | None = None
    is_estimate: bool = False  # it came while we did not look, and `at` goes by its date

    @classmethod
    def of_newest(cls, at: int, newest: int | None, zone: tzinfo, seen: bool = False) -> "Arrival":
        """Return the arrival of another writer's content. A day's last millisecond is that day."""
        if newest is None:
            return cls(at, seen)
        is_day = any(from_ms(newest + 1).astimezone(z).time() == time() for z in (zone, UTC))
        return cls(at, seen, newest, "day" if is_day else "instant")


class CalendarCopy(Struct, rename="camel", omit_defaults=True, gc=False):
    """The due moments of a publisher's calendar, in order, as last read with success."""

    moments: tuple[int, ...] = ()
    source: str = ""  # a digest of the settings that it was read under
    fetched_at: int = 0
    warning: str | None = None  # a sentence on why the latest try failed
    tried_at: int = 0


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
        if arrival.unit == "day" and arrival.newest:  # it misses one if it ended before the last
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
        if current is None:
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
        are_open = days.is_open(first) and days.is_open(last)
        return are_open and near == set(filter(days.is_open, span))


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


DueSetting = str | tuple[object, ...] | IcsSource

_FORMS = 'write a cron line, a list such as ["2027-01-13 08:30"], or { ics = "URL", match = "…" }'


def checked_due(value: object) -> DueSetting:
    """Return the setting in one of its forms. A list's entries are read once the zone is known."""
    if isinstance(value, str):
        line, _ = _line_and_zone(value)
        if re.search(r"://|\.ics$|\d{4}-\d\d-\d\d", line):
            raise ConfigError(f"{value!r} is no cron line; {_FORMS}")
        checked_cron(line)
        return value
    if isinstance(value, Mapping):
        return _ics_source(value)
    if isinstance(value, Iterable) and (entries := tuple(value)):
        return entries
    if isinstance(value, date):
        raise ConfigError(f'one moment goes in a list too; write ["{value}"]')
    raise ConfigError(f"{value!r} says nothing of when it is due; {_FORMS}")


def _line_and_zone(text: str) -> tuple[str, tzinfo | None]:
    """Return a cron line without a leading `CRON_TZ=ZONE`, and that zone if it has one."""
    found = re.fullmatch(r"\s*CRON_TZ=(\S+)\s+(.*)", text)
    return (found[2], zone(found[1])) if found else (text, None)


def _ics_source(table: Mapping[object, object]) -> IcsSource:
    for name in table.keys() - {"ics", "match"}:
        raise ConfigError(f"it has no {name!r}; {nearest(str(name), ['ics', 'match'])}")
    if "ics" not in table:
        raise ConfigError(f"`ics` is missing; {_FORMS}")
    match = valid.text(table["match"]) if "match" in table else None
    try:
        re.compile(match or "")
    except re.error as error:
        raise ConfigError(f"match = {match!r} is not a regular expression: {error}") from None
    return IcsSource(valid.text(table["ics"]).strip(), match)


def checked_met_by(value: object) -> str:
    if (word := valid.text(value).strip().lower()) not in ("advance", "change"):
        raise ConfigError(f'{value!r} must be "advance" or "change"')
    return word


def checked_grace(value: object) -> Budget | None:
    """Return the grace; None for one of zero, such as "0m"."""
    return None if re.fullmatch(r"0+ ?[a-z]*|0:00:00", str(value)) else plain_length(value)


def deadline_from(
    due: DueSetting, days: Calendar, grace: Budget | None, early: Budget | None
) -> Deadline:
    """Return the deadline that these settings declare, or raise ConfigError."""
    lengths = grace.ms if grace else 0, early.ms if early else None
    if isinstance(due, str):
        line, own_zone = _line_and_zone(due)
        return Deadline(Calendar(days.name, own_zone or days.zone), line, (), None, *lengths)
    if isinstance(due, IcsSource):
        return Deadline(days, None, (), due, *lengths)
    parser = DateParser(days.zone or zone("UTC"))
    moments = tuple(sorted({_moment(one, parser) for one in due}))
    return Deadline(days, None, moments, None, *lengths)


def _moment(entry: object, parser: DateParser) -> int:
    """Return an entry of a list in epoch milliseconds. A day is due at its end."""
    stamp = read_alone(entry, parser)
    if stamp is None or stamp.unit not in ("instant", "day"):
        raise ConfigError(f'{entry!r} is no day or time; write it like "2027-01-13 08:30"')
    return stamp.end
