"""The table of a seed's parts: the worst first, searched, and a page at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from bestbefore.model.seed import Seed
from bestbefore.verdict.check import Check, PartCheck, part_state, parts_worst_first
from bestbefore.verdict.clocks.reading import ClockReading, Readings
from bestbefore.verdict.escalation import critical_from
from bestbefore.web.views import Page

_ROWS_PER_PAGE = 25  # so that the sections below it stay within reach on a phone
_STATE_LABELS = {"stale": "Stale", "failing": "Failing", "ok": "Fresh", "not judged": "Not judged"}


class PartRow(NamedTuple):
    name: str
    about: str  # a portal's title and publisher for it
    state: str
    part: PartCheck
    reading: ClockReading
    critical_from: int | None  # epoch milliseconds; None unless it is stale and `escalate` counts


@dataclass(frozen=True)
class PartTable:
    """`rows` are those of `page`, among the parts that match `search`."""

    rows: Sequence[PartRow]
    counts: dict[str, int]  # of all the parts, by state
    search: str
    page: Page

    def link(self, page: int) -> str:
        return f"?{urlencode({'part': self.search, 'part_page': page})}#parts"


def part_table(
    seed: Seed,
    check: Check,
    readings: Readings,
    data_sets: Mapping[str, Mapping[str, Any]],
    query: Mapping[str, str],
    now: int,
) -> PartTable:
    """Return the page `part_page` of the parts whose rows hold every word of `part`."""
    parts, search = check.parts or {}, query.get("part", "").strip()
    by_part = {reading.part: reading for reading in readings}
    rows = []
    for name in parts_worst_first(check):
        part, reading, listed = parts[name], by_part[name], data_sets.get(name, {})
        about = " · ".join(str(listed[key]) for key in ("title", "publisher") if listed.get(key))
        critical = critical_from(seed, check, reading, now)
        state = _STATE_LABELS[part_state(part, reading.spent)]
        rows.append(PartRow(name, about, state, part, reading, critical))
    counts = Counter(row.state for row in rows)
    if terms := search.casefold().split():
        rows = [row for row in rows if _matches(row, terms, now)]
    page = Page.asked(query.get("part_page", ""), len(rows), _ROWS_PER_PAGE)
    in_order = {state: counts[state] for state in _STATE_LABELS.values() if counts[state]}
    return PartTable(page.of(rows), in_order, search, page)


def _matches(row: PartRow, terms: list[str], now: int) -> bool:
    words = [row.name, row.about, row.state]
    if row.part.error:
        words += ["failing", row.part.error]
    if row.part.muted:
        words += ["muted", row.part.muted.note]
    if row.critical_from and row.critical_from <= now:
        words.append("critical")
    text = " ".join(words).casefold()
    return all(term in text for term in terms)
