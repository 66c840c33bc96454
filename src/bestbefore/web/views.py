"""Checks, times and long lists as the pages show them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar
from unicodedata import normalize

from markupsafe import Markup

from bestbefore.dates.moments import SECOND, from_ms, minutes, parse_iso
from bestbefore.dates.words import briefly, clipped
from bestbefore.runtime.logs import cut_short, redact
from bestbefore.verdict.check import Check
from bestbefore.verdict.clocks.reading import ClockReading, Readings

STATUS_WORDS = {
    "REDIS_PARTIAL": "Unreadable",
    "SEED_ERROR": "Job error",
    "OK_CASCADE": "Covered",
    "EMPTY_ON_DEMAND": "On demand",
    "EMPTY": "No data",
    "EMPTY_DATA": "No records",
    "STALE_SEED": "Stale job",
    "COVERAGE_PARTIAL": "Incomplete",
    "STALE_CONTENT": "Stale content",
    "OK": "Fresh",
    "FIRST_RUN": "First run under way",
    "NOT_OBSERVED": "Not observed",
}
CAUSE_WORDS = {
    "publisher": "the publisher",
    "fetch": "our fetch fails",
    "job": "our job is not running",
    "store": "our store",
    "upstream": "an input",
}
_OUR_COLUMNS = {"@": "value", "@value": "value", "@period": "period", "@id": "id", "@title": "date"}
T = TypeVar("T")

_TIME = re.compile(r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_ACCENTS = re.compile(r"[\u0300-\u036f]")
_SEARCHED_FOR_SECRETS_CHARS = 5000
CELL_CHARS = 60
ROWS_PER_PAGE = 200  # few enough for a browser to redraw at each refresh
_MOST_DIGITS = 9  # of a page's number; no list is longer


def status_words(check: Check, readings: Readings) -> str:
    """Return the status in words. Content that no budget looks at is not called fresh."""
    if check.is_first_run:
        return STATUS_WORDS["FIRST_RUN"]
    if check.findings and check.status == "COVERAGE_PARTIAL":
        return "Release held" if check.held_version else "Broken release"
    unjudged = check.status == "OK" and not content_gauges(check, readings)
    return "Job OK" if unjudged else STATUS_WORDS[check.status]


def look(check: Check) -> str:
    """Return the class of its mark and its colour: its severity, but for a first run."""
    return "waiting" if check.is_first_run else check.severity


def trouble_among(checks: Iterable[Check]) -> tuple[int, str]:
    """Return how many seeds are in trouble, which a first run is not, and the worst `look`."""
    looks = Counter(look(check) for check in checks if check.severity != "ok")
    worst = next((one for one in ("critical", "degraded", "waiting") if looks[one]), "ok")
    return looks["critical"] + looks["degraded"], worst


def prose(text: str, now: int) -> Markup:
    """Return a message as HTML: what stands in backticks is code, and times are as on all pages."""
    pieces = re.split(r"`([^`]+)`", text.replace("rejected: by ", "rejected by "))
    pieces[::2] = (_TIME.sub(lambda found: _respelled(found[0], now), p) for p in pieces[::2])
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(p) if at % 2 else p for at, p in enumerate(pieces))


def _respelled(time: str, now: int) -> str:
    try:
        return f"{when(time, now)} UTC"
    except (ValueError, OverflowError):  # a source's words may only look like a time
        return time


def with_titles(reason: str, titles: Mapping[str, str]) -> str:
    """Return a reason in which these parts go by their titles."""
    named = {clipped(part): clipped(title) for part, title in titles.items()}
    ids = "|".join(map(re.escape, named))
    where = rf"(the part |of which |\(|, | and )({ids})(?= is | has |\)|, | and )"
    return re.sub(where, lambda at: f"{at[1]}“{named[at[2]]}”", reason) if named else reason


def cell(text: str) -> str:
    """Return a source's heading or cell, without secrets and short enough for a table."""
    return cut_short(redact(text[:_SEARCHED_FOR_SECRETS_CHARS]), CELL_CHARS)


def heading(name: str) -> str:
    """Return a column's name as `cell` does; in a plain word if the name is one of ours."""
    return _OUR_COLUMNS.get(name) or cell(name)


def searchable(text: str) -> str:
    """Return text without its letter case and its accents."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", normalize("NFKD", text).casefold())


def cause_words(status: str, cause: str | None) -> str:
    """Return the cause in words; "" if there is none. Only another program reports an error."""
    if (status, cause) == ("SEED_ERROR", "fetch"):
        return "its job reports an error"
    return CAUSE_WORDS[cause] if cause else ""


def content_gauges(check: Check, readings: Readings) -> list[ClockReading]:
    """Return the worst reading of each kind of clock that has a budget, but for the job's."""
    shown = [r for r in readings[1:] if r.kind.has_gauge(r, check)]
    shown.sort(
        key=lambda r: (r.age_min is None or r.spent, (r.age_min or 0) - (r.budget_min or 0)),
        reverse=True,
    )
    worst = {reading.kind: reading for reading in reversed(shown)}
    return sorted(worst.values(), key=lambda reading: reading.kind.page_order)


def why_no_content_gauge(readings: Readings) -> str:
    """Return what stands in the place of the content's gauges, where there are none."""
    has_budget = any(reading.kind.of_content and reading.budget_min for reading in readings)
    return "no records" if has_budget else "no content budget"


def seconds_ago(moment: int, now: int) -> str:
    """Return `42 s ago`. Both are epoch milliseconds."""
    return f"{(now - moment) // SECOND} s ago"


def since(age_min: int) -> str:
    """Return an age in minutes as `11d ago`, or `just now`."""
    return f"{briefly(age_min)} ago" if age_min else "just now"


def when(moment: int | str, now: int) -> str:
    """Return `2 May, 14:16`, in UTC; or `2 May 2024, 14:16` in another year."""
    at = from_ms(parse_iso(moment) if isinstance(moment, str) else moment)
    year = "" if at.year == from_ms(now).year else f" {at.year}"
    return f"{at.day} {at:%b}{year}, {at:%H:%M}"


def relative(moment: int | str, now: int) -> str:
    """Return `in 3h` or `3h ago`. `moment` is ISO text or, like `now`, epoch milliseconds."""
    ahead_ms = (parse_iso(moment) if isinstance(moment, str) else moment) - now
    return f"in {briefly(minutes(ahead_ms))}" if ahead_ms > 0 else since(-minutes(ahead_ms))


def month_before(now: int) -> str:
    """Return the last whole month, as `2026-11`."""
    return f"{from_ms(now).replace(day=1) - timedelta(days=1):%Y-%m}"


@dataclass(frozen=True)
class Page:
    """One page of a list of `total` rows. Its `number` counts from 1."""

    number: int
    count: int
    total: int
    size: int

    @classmethod
    def asked(cls, number: str, total: int, size: int = ROWS_PER_PAGE) -> "Page":
        """Return the page of that number, or the nearest one; the first if it is no number."""
        count, digits = max(-(-total // size), 1), number[:_MOST_DIGITS]
        return cls(min(max(int(digits), 1), count) if digits.isdecimal() else 1, count, total, size)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.number * self.size, self.total)

    def of(self, rows: Sequence[T]) -> Sequence[T]:
        """Return the rows that are on this page."""
        return rows[self.start : self.end]
