"""The `reject` setting that goes with what a probe found."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

from bestbefore.dates.moments import DAY
from bestbefore.probe import Finding
from bestbefore.sources.download import is_url

_FEWEST_RECORDS = 20  # fewer may halve by chance
_LONGEST_WINDOW_MS = 35 * DAY  # "the last month" is the longest window in common use
_FEWEST_DATES_OF_A_SERIES = 10
_SHORTEST_SERIES_MS = 2 * DAY  # "today so far" starts again every night
_ACTIVE_THINGS = re.compile(
    r"(?<![a-z])(active|ongoing|unresolved|alerts?|warnings|advisories|incidents|outages"
    r"|jobs|vacancies|listings|(state|status)=open)(?![a-z])",
    re.IGNORECASE,
)


def reject_for(finding: Finding) -> dict[str, Any]:
    """Return the guards that an ordinary answer of this source should never trip."""
    reject: dict[str, Any] = {}
    items_vanish = _lists_active_things(finding)
    if finding.records >= _FEWEST_RECORDS and not (items_vanish or _is_window(finding)):
        reject["shrink"] = "50%"
    if finding.newest is not None and finding.kind != "portal":  # its newest may be withdrawn
        if not items_vanish:
            reject["older"] = True
        reject["undated"] = True
    return reject


def _lists_active_things(finding: Finding) -> bool:
    """Return whether the source's name says that its items leave when they end, the newest too."""
    if finding.unit not in (None, "instant", "day"):  # monthly figures on jobs are no job board
        return False
    place = str(finding.settings[finding.kind])
    name = place if is_url(place) else Path(place).name
    return _ACTIVE_THINGS.search(f"{name} {finding.settings.get('items', '')}") is not None


def _is_window(finding: Finding) -> bool:
    """Return whether the items are the events of a short time, whose number swings."""
    if finding.newest is None or finding.oldest is None:
        return False
    span_ms = finding.newest - finding.oldest
    if span_ms > _LONGEST_WINDOW_MS:
        return False
    if span_ms < _SHORTEST_SERIES_MS or len(finding.releases) < _FEWEST_DATES_OF_A_SERIES:
        return True
    gaps = Counter(later - earlier for earlier, later in pairwise(finding.releases))
    is_evenly_spaced = max(gaps.values()) > gaps.total() / 2
    return not is_evenly_spaced
