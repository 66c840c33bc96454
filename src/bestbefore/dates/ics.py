"""The due moments in a publisher's iCalendar file (RFC 5545), in epoch milliseconds."""

import re
from bisect import bisect_right
from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from bestbefore.dates.moments import DAY, YEAR, from_ms, to_ms, zone
from bestbefore.errors import ConfigError, FetchError

MOST_BYTES = 5_000_000  # some 15,000 events, which take seconds to parse
_MOST_PAST, _MOST_FUTURE = 100, 400  # every sweep reads the moments, so they stay few
_REACH_MS = 5 * YEAR
_SPANS_MS = (20 * DAY, 200 * DAY, 2 * YEAR, _REACH_MS)  # a dense calendar needs only the first
_MOST_REPEATS = 200_000  # of all rules, from their starts; one of each hour for 22 years
_TRIAL_YEARS = range(9970, 9900, -1)  # the search for a rule's next day ends only with 9999
_TIME_PROPERTIES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")
_FOLD = re.compile(rb"\r?\n[ \t]")


def unfolded(content: bytes) -> bytes:
    """Return the file with its long lines joined. A fold may split the bytes of one letter."""
    return _FOLD.sub(b"", content)


def due_moments(content: bytes, match: str | None, local: tzinfo, now: int) -> tuple[int, ...]:
    """Return in order the moments near `now` of the events whose summary has the pattern `match`.

    `content` is UTF-8. Days, and times without a zone, are in the calendar's own zone if it names
    one, and else in `local`. Raises FetchError.
    """
    import icalendar

    content = _whole_calendar(content)
    pattern = re.compile(match or "")
    try:
        calendars = icalendar.Calendar.from_ical(content, multiple=True)
        zones = [one for calendar in calendars for one in calendar.walk("VTIMEZONE")]
        events = [one for calendar in calendars for one in calendar.walk("VEVENT")]
        events = _current_events(events, pattern)
        _check_rules([*events, *(part for one in zones for part in one.subcomponents)], now)
        own_zones = _own_zones(zones)
        for event in events:
            _settle_times(event, own_zones)
        local = _declared_zone(calendars, own_zones, events) or local
        return nearest_moments(_expanded(events, pattern, local, now), now)
    except FetchError:
        raise
    except Exception as error:  # the libraries raise many kinds on a damaged file
        raise FetchError(f"the calendar is damaged ({type(error).__name__}: {error})") from error


def nearest_moments(moments: Iterable[int], now: int) -> tuple[int, ...]:
    """Return in order the last 100 and the next 400 moments, of those within five years."""
    near = sorted({moment for moment in moments if abs(moment - now) <= _REACH_MS})
    position = bisect_right(near, now)
    return tuple(near[max(position - _MOST_PAST, 0) : position + _MOST_FUTURE])


def _whole_calendar(content: bytes) -> bytes:
    """Return the calendar without a byte order mark or stray spaces; raise if it is none."""
    if len(content) > MOST_BYTES:
        raise FetchError(f"the calendar is larger than {MOST_BYTES // 1_000_000} MB")
    lines = unfolded(content.removeprefix(b"\xef\xbb\xbf").strip()).splitlines()
    if not lines:
        raise FetchError("the calendar is empty")
    if lines[0].startswith(b"<"):
        raise FetchError("it is an HTML or XML page, not a calendar; give the .ics file's address")
    if lines[0].strip().upper() != b"BEGIN:VCALENDAR":
        raise FetchError("it is not a calendar: it does not start with BEGIN:VCALENDAR")
    if lines[-1].strip().upper() != b"END:VCALENDAR":
        raise FetchError("the calendar is cut short: it does not end with END:VCALENDAR")
    return b"".join(line.rstrip() + b"\r\n" for line in lines)


def _summary(event: Any) -> str:
    return " ".join(str(event.get("SUMMARY", "")).split())


def _is_cancelled(event: Any) -> bool:
    return str(event.get("STATUS", "")).upper() == "CANCELLED"


def _current_events(events: list[Any], pattern: re.Pattern[str]) -> list[Any]:
    """Return the latest version of each event that may match, with its moved occurrences."""
    by_uid = defaultdict(list)
    for event in events:
        by_uid[str(event.get("UID", "")) or id(event)].append(event)
    current = []
    for versions in by_uid.values():
        if not any(pattern.search(_summary(event)) for event in versions):
            continue
        moved = [event for event in versions if "RECURRENCE-ID" in event]
        wholes = [event for event in versions if "RECURRENCE-ID" not in event]
        latest = max(map(_version, wholes), default=None)
        wholes = [event for event in wholes if _version(event) == latest]
        standing = [event for event in wholes if not _is_cancelled(event)]
        if wholes and not standing:
            continue
        for number, event in enumerate(standing[1:]):  # some publishers give all events one UID
            event["UID"] = f"{event['UID']} {number}"
        for event in moved:
            event.setdefault("DTSTART", event["RECURRENCE-ID"])
            event.setdefault("SUMMARY", _summary(standing[0]) if standing else "")
        current += [*standing, *moved]
    for event in current:
        _check_readable(event)
    return current


def _version(event: Any) -> tuple[int, bytes]:
    """Return what orders the versions of one event (RFC 5546, 2.1.5)."""
    return int(event.get("SEQUENCE", 0)), event["DTSTAMP"].to_ical() if "DTSTAMP" in event else b""


def _check_readable(event: Any) -> None:
    """Raise if the parser passed over a line that says when the event is."""
    for name, problem in event.errors:
        if name in (*_TIME_PROPERTIES, "RRULE"):
            raise FetchError(f"the {name} of {_summary(event)!r} cannot be read: {problem}")
    if "DTSTART" not in event:
        raise FetchError(f"the event {_summary(event)!r} has no DTSTART")
    if "EXRULE" in event:
        raise FetchError(f"the event {_summary(event)!r} has an EXRULE, which is not supported")


def _values(component: Any, name: str) -> list[Any]:
    """Return a property's values, of which a component may have none or several."""
    found = component.get(name, [])
    return found if isinstance(found, list) else [found]


def _check_rules(components: list[Any], now: int) -> None:
    """Raise for rules whose expansion would not end in good time."""
    horizon = from_ms(now + _REACH_MS).replace(tzinfo=None)
    repeats = 0
    for component in components:
        for rule in _values(component, "RRULE"):
            text = rule.to_ical().decode()
            subject = f"the rule {text} of {_summary(component) or component.name!r}"
            if {"SECONDLY", "MINUTELY"} & set(rule.get("FREQ", [])):
                raise FetchError(f"{subject} repeats too often; the finest allowed is HOURLY")
            if min(rule.get("INTERVAL", [1])) < 1:
                raise FetchError(f"{subject} never moves on; its INTERVAL must be 1 or more")
            start = _wall_time(component["DTSTART"].dt)
            if not _ever_falls(rule, start):
                raise FetchError(f"{subject} never falls on a day that exists")
            until = _wall_time(rule["UNTIL"][0]) if "UNTIL" in rule else horizon
            for moment in _repeats(rule, start, without={"UNTIL"}):
                if moment > min(until, horizon):
                    break
                repeats += 1
                if repeats > _MOST_REPEATS:
                    raise FetchError(f"{subject} repeats too often: over {_MOST_REPEATS:,} times")


def _wall_time(moment: date) -> datetime:
    return datetime.combine(moment, moment.time() if isinstance(moment, datetime) else time())


def _repeats(rule: Any, start: datetime, without: set[str]) -> Iterator[datetime]:
    from dateutil.rrule import rrulestr

    parts = rule.to_ical().decode().split(";")
    text = ";".join(part for part in parts if part.partition("=")[0] not in without)
    return iter(rrulestr(text, dtstart=start))


def _ever_falls(rule: Any, start: datetime) -> bool:
    """Return whether a rule gives any day, tried in a like year shortly before dates run out."""
    year = next(y for y in _TRIAL_YEARS if monthrange(y, 2) == monthrange(start.year, 2))
    return any(_repeats(rule, start.replace(year=year), without={"UNTIL", "COUNT"}))


def _own_zones(definitions: list[Any]) -> dict[str, tzinfo]:
    """Return the zones that only this file defines.

    The parser remembers such a name from the first file that used it, so is not relied on.
    """
    zones = {}
    for definition in definitions:
        name = str(definition["TZID"])
        try:
            zone(name)
        except ConfigError:
            if definition.subcomponents:
                zones[name] = definition.to_tz(lookup_tzid=False)
    return zones


def _declared_zone(
    calendars: list[Any], own_zones: dict[str, tzinfo], events: list[Any]
) -> tzinfo | None:
    """Return the zone in `X-WR-TIMEZONE`; None without one, or if no event needs it."""
    from icalendar.timezone import tzp

    name = str(next(filter(None, (one.get("X-WR-TIMEZONE") for one in calendars)), "")).strip()
    if not name or all(getattr(event["DTSTART"].dt, "tzinfo", None) for event in events):
        return None
    if (found := own_zones.get(name) or tzp.timezone(name)) is None:  # which knows Windows's names
        raise FetchError(f"the time zone {name!r} is neither known nor defined")
    return found


def _settle_times(event: Any, own_zones: dict[str, tzinfo]) -> None:
    """Put the event's times in the file's own zones, and drop an end that does not matter."""
    if isinstance(event["DTSTART"].dt, datetime):
        event.pop("DTEND", None)
        event.pop("DURATION", None)
    for value in (value for name in _TIME_PROPERTIES for value in _values(event, name)):
        zone_name = value.params.get("TZID")
        for one in getattr(value, "dts", [value]):
            if not (zone_name and isinstance(one.dt, datetime)):
                continue
            if zone_name in own_zones:
                one.dt = one.dt.replace(tzinfo=own_zones[zone_name])
            elif one.dt.tzinfo is None:
                raise FetchError(f"the time zone {zone_name!r} is neither known nor defined")


def _expanded(events: list[Any], pattern: re.Pattern[str], local: tzinfo, now: int) -> set[int]:
    """Return the events' moments, far enough to each side of `now` to fill what is kept."""
    import icalendar
    import recurring_ical_events

    calendar = icalendar.Calendar()
    calendar.subcomponents = events
    query = recurring_ical_events.of(calendar)
    moments: set[int] = set()
    for direction, wanted in ((-1, _MOST_PAST), (1, _MOST_FUTURE)):
        for span_ms in _SPANS_MS:
            first, last = sorted([now, now + direction * span_ms])
            # A day more, since days and times without a zone are compared as if in UTC.
            found = query.between(from_ms(first - DAY), from_ms(last + DAY))
            matching = (e for e in found if pattern.search(_summary(e)) and not _is_cancelled(e))
            moments.update(_moment(event, local) for event in matching)
            if sum(first < moment < last for moment in moments) >= wanted:
                break
    return moments


def _moment(event: Any, local: tzinfo) -> int:
    """Return when an event starts; or, for one of whole days, its last millisecond."""
    start = event["DTSTART"].dt
    if isinstance(start, datetime):
        return to_ms(start if start.tzinfo else start.replace(tzinfo=local))
    day_after = max(start + timedelta(days=1), event["DTEND"].dt)
    return to_ms(datetime.combine(day_after, time(), local)) - 1
