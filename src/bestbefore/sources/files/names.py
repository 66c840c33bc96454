"""The date in a file's name."""

import re
from datetime import datetime
from typing import NamedTuple

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME = (
    r"(?:[T_ -]?(?P<hour>[01]\d|2[0-3])(?P<colon>[-:._]?)(?P<minute>[0-5]\d)"
    r"(?:(?P=colon)(?P<second>[0-5]\d))?(?P<zone>Z|\+\d\d:?\d\d)?"
    r"|T(?P<only_hour>[01]\d|2[0-3]))?"
)
# The first pattern that occurs counts, so a day goes before a month.
_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.ASCII)
    for pattern in (
        rf"year=(?P<year>{_YEAR})/month=(?P<month>\d\d?)/day=(?P<day>\d\d?)"
        r"(?:/hour=(?P<hour>\d\d?))?",
        rf"(?P<year>{_YEAR})(?P<mark>[-_./]?)(?P<month>{_MONTH})(?P=mark)(?P<day>{_DAY}){_TIME}",
        rf"year=(?P<year>{_YEAR})/month=(?P<month>\d\d?)",
        rf"(?<!\d[-_])(?P<year>{_YEAR})[-_/](?P<month>{_MONTH})(?![-_]\d)",
    )
]
_DIRECTIVES = {
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("ymdHIMSUWV", r"\d\d?"),
    **dict.fromkeys("aAbBp", r"[A-Za-z]{2,9}"),
    **dict.fromkeys("uw", r"\d"),
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    "%": "%",
}


class NameDate(NamedTuple):
    """`date` is ISO, or in the seed's `date_format`. `rest` is the name with `*` in its place."""

    date: str | None
    rest: str


def format_pattern(date_format: str) -> re.Pattern[str]:
    """Return a pattern that finds text in a strptime format within a longer name."""
    pieces = [
        _DIRECTIVES.get(directive, r"\w{1,20}") if directive else re.escape(literal)
        for directive, literal in re.findall("%(.)|(.)", date_format)
    ]
    before = r"(?<!\d)" if pieces[0].startswith(r"\d") else ""
    after = r"(?!\d)" if pieces[-1].startswith(r"\d") else ""
    return re.compile(before + "".join(pieces) + after)


def date_in_name(name: str, declared: re.Pattern[str] | None = None) -> NameDate:
    """Return the first date in a name: one in the `declared` format, or else year first."""
    if declared:
        found = declared.search(name)
        return NameDate(found[0], _without(found)) if found else NameDate(None, name)
    for pattern in _PATTERNS:
        for found in pattern.finditer(name):
            if date := _iso(found.groupdict()):
                return NameDate(date, _without(found))
    return NameDate(None, name)


def _without(found: re.Match[str]) -> str:
    return f"{found.string[: found.start()]}*{found.string[found.end() :]}"


def _iso(fields: dict[str, str | None]) -> str | None:
    """Return a month, a day or a moment in ISO's spelling; None if there is no such day."""

    def number(name: str, default: int = 0) -> int:
        return int(fields.get(name) or default)

    hour = fields.get("hour") or fields.get("only_hour")
    try:
        day = (number("year"), number("month"), number("day", 1))
        moment = datetime(*day, int(hour or 0), number("minute"), number("second"))
    except ValueError:
        return None
    if hour:
        return moment.isoformat() + (fields.get("zone") or "")
    return f"{moment:%Y-%m-%d}" if fields.get("day") else f"{moment:%Y-%m}"
