"""A check as the pages show it: words for its status, and a gauge for each clock."""

from collections.abc import Iterator
from typing import NamedTuple

from bestbefore.core.check import Check
from bestbefore.core.words import briefly, exactly
from bestbefore.dates.moments import MINUTE, from_ms, minutes, parse_iso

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
    "NOT_OBSERVED": "Not observed",
}
CAUSE_WORDS = {
    "publisher": "the publisher",
    "fetch": "our fetch fails",
    "job": "our job is not running",
    "store": "our store",
}


class Gauge(NamedTuple):
    label: str
    age: int | None
    budget: int
    when_spent: str = "degraded"

    @property
    def spent(self) -> bool:
        return self.age is None or self.age > self.budget

    @property
    def percent(self) -> int:
        """Of the bar. The budget's mark stands at three quarters, so that an overrun shows."""
        return 0 if self.age is None else min(max(75 * self.age // max(self.budget, 1), 2), 100)

    @property
    def words(self) -> str:
        return f"{self.label}: {'none' if self.age is None else since(self.age)}"

    @property
    def budget_words(self) -> str:
        return exactly(self.budget * MINUTE)


def status_words(check: Check) -> str:
    """Content that no budget looks at is not called fresh."""
    unjudged = check.status == "OK" and not any(content_gauges(check))
    return "Job OK" if unjudged else STATUS_WORDS[check.status]


def run_gauge(check: Check) -> Gauge:
    return Gauge("published", check.seed_age_min, check.max_stale_min, "critical")


def content_gauges(check: Check) -> Iterator[Gauge]:
    budgeted = [part for part in (check.parts or {}).values() if part.max_content_age_min]
    age, silence = check.content_age_min, check.silence_min
    if check.max_content_age_min and check.records:
        yield Gauge("most recent", age if isinstance(age, int) else None, check.max_content_age_min)
    if budgeted and (check.stale_parts or not check.max_content_age_min):
        parts = (
            Gauge("stalest part", p.content_age_min, p.max_content_age_min or 0) for p in budgeted
        )
        yield max(parts, key=lambda gauge: (gauge.spent, (gauge.age or 0) / gauge.budget))
    if check.max_silence_min:
        yield Gauge(
            "advanced", silence if isinstance(silence, int) else None, check.max_silence_min
        )


def since(age_min: int) -> str:
    return f"{briefly(age_min)} ago" if age_min else "just now"


def when(moment: int | str, now: int) -> str:
    """`2 May, 14:16`, in UTC; or with the year instead of the time, in another year."""
    at = from_ms(parse_iso(moment) if isinstance(moment, str) else moment)
    return f"{at.day} {at:%b, %H:%M}" if at.year == from_ms(now).year else f"{at.day} {at:%b %Y}"


def relative(moment: int | str, now: int) -> str:
    ahead = minutes((parse_iso(moment) if isinstance(moment, str) else moment) - now)
    return f"in {briefly(ahead)}" if ahead > 0 else since(-ahead)
