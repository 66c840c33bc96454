"""The setting `due`, in its three forms: a cron line, a list of moments, or a calendar."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, tzinfo

from bestbefore.core import declaration as valid
from bestbefore.core.budget import Budget
from bestbefore.core.deadlines import Deadline, IcsSource
from bestbefore.core.schedule import checked_cron
from bestbefore.dates.calendars import Calendar
from bestbefore.dates.moments import zone
from bestbefore.dates.parser import DateParser
from bestbefore.dates.single import read_alone
from bestbefore.errors import ConfigError, nearest

Due = str | tuple[object, ...] | IcsSource

_FORMS = 'write a cron line, a list such as ["2027-01-13 08:30"], or { ics = "URL", match = "…" }'


def checked_due(value: object) -> Due:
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
    return None if re.fullmatch(r"0+ ?[a-z]*|0:00:00", str(value)) else valid.length(value)


def deadline_from(due: Due, days: Calendar, grace: Budget | None, early: Budget | None) -> Deadline:
    """Return the deadline that these settings declare, or raise ConfigError."""
    lengths = grace.ms if grace else 0, early.ms if early else None
    if isinstance(due, str):
        line, own_zone = _line_and_zone(due)
        return Deadline(Calendar(days.name, own_zone or days.zone), line, (), None, *lengths)
    if isinstance(due, IcsSource):
        return Deadline(days, None, (), due, *lengths)
    parser = DateParser(days.zone or zone("UTC"))
    return Deadline(
        days, None, tuple(sorted({_moment(one, parser) for one in due})), None, *lengths
    )


def _moment(entry: object, parser: DateParser) -> int:
    """Return an entry of a list in epoch milliseconds. A day is due at its end."""
    stamp = read_alone(entry, parser)
    if stamp is None or stamp.unit not in ("instant", "day"):
        raise ConfigError(f'{entry!r} is no day or time; write it like "2027-01-13 08:30"')
    return stamp.end
