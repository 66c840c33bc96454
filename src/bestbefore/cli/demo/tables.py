"""Three made-up daily tables: one with a broken release, one that revises, one that sticks."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any
from zlib import crc32

_DAY = timedelta(days=1)
_RELEASED_BEFORE = timedelta(hours=6)  # the demo's start
_FIRST_DAY = -90
_STILL_FROM_DAY = -5
_REVISED_DAYS = 3

Figure = Callable[[int, int, int], float]
"""Gets the place's number, the row's day and the release's. Day 0 is the demo's first."""


def _noise(place: int, day: int) -> float:
    """Return a number from -1 to 1."""
    return crc32(b"%d %d" % (place, day)) % 201 / 100 - 1


def _water(place: int, day: int, release: int) -> float:
    """From release 0 on, all are a thousand times too large."""
    level = (40 + 15 * place) * (1 + math.sin(day / 25 + place) / 6) + _noise(place, day) / 2
    return round(level, 1) * (1000 if release >= 0 else 1)


def _admissions(place: int, day: int, release: int) -> float:
    """The last few days are incomplete, and grow with each release."""
    late = 2 * max(_REVISED_DAYS - (release - day), 0)
    return round(60 + 20 * place + 15 * math.sin(day / 14) + 5 * _noise(place, day)) - late


def _snow(place: int, day: int, release: int) -> float:
    day = min(day, _STILL_FROM_DAY)
    return round(80 + 25 * place + day / 2 + 3 * _noise(place, day), 1)


_TABLES: dict[str, tuple[str, Sequence[str], Figure]] = {
    "reservoirLevels": ("reservoir,million_m3", ("Mirror Lake", "Long Water", "High Dam"), _water),
    "hospitalAdmissions": ("region,admissions", ("North", "South", "Islands"), _admissions),
    "snowDepth": ("station,depth_cm", ("Valley", "Pass", "Summit"), _snow),
}
_SETTINGS: dict[str, dict[str, Any]] = {
    "reservoirLevels": {
        "hold": "30d",
        "description": "The last release is in other units, and is held. Readers get the good one.",
    },
    "hospitalAdmissions": {
        "description": "Each release revises the last three days. Its versions show which rows.",
    },
    "snowDepth": {
        "max_unchanged": "3d",
        "description": "Its dates go on, but each station has repeated one figure for days.",
    },
}


def table_at(path: str, start: datetime, now: datetime) -> str | None:
    """Return the CSV that is published under a path at some moment; None for another path."""
    if (table := _TABLES.get(path.strip("/").removesuffix(".csv"))) is None:
        return None
    (headings, places, figure), first = table, start - _RELEASED_BEFORE
    release = (now - first) // _DAY
    rows = [
        f"{first + (day - 1) * _DAY:%Y-%m-%d},{name},{figure(place, day, release):g}\n"
        for day in range(_FIRST_DAY, release + 1)
        for place, name in enumerate(places)
    ]
    return f"date,{headings}\n{''.join(rows)}"


def table_seeds(url: str) -> dict[str, dict[str, Any]]:
    """Return their seeds, as a file would declare them."""
    shared = {"date": "date", "every": "12h", "max_content_age": "3d", "tags": ["tables"]}
    shared |= {"owner": "environment", "publisher": "Atlantis Observatory"}
    return {name: {"table": f"{url}/{name}.csv"} | shared | own for name, own in _SETTINGS.items()}
