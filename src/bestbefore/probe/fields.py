"""How much a field or a column looks like the date of its items."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bestbefore.dates.moments import HOUR, from_ms
from bestbefore.dates.parser import DateParser
from bestbefore.sources.columns import as_cell, is_gap

# The first that matches counts. A stamp of the answer itself says nothing of its content.
_NAMES = [
    (re.compile(words, re.IGNORECASE), worth)
    for words, worth in (
        (
            r"generat|fetched|retriev|realtime|request|prepared|server|cached|export|extract|^now$",
            -1,
        ),
        (r"expir|deadline|birth|valid|next|due\b", 0.5),
        (r"updat|modif|edit|chang|revis|(^|_)end", 2),
        (r"publi|pubdate|posted|issued|releas|occur|observ", 4),
        (
            r"dat[eau]|fecha|time|period|creat|seen|day|month|year|a[ñn]+[oé]|jahr|zeit|(^|_)(at|ts|on)$",
            3,
        ),
    )
]
_PLAIN = DateParser()


@dataclass
class Guess:
    settings: dict[str, Any]
    other_dates: list[Any] = field(default_factory=list)
    other_values: list[Any] = field(default_factory=list)  # in case the first was discontinued
    narrower: str | None = None  # `items`, without those that have no value


def name_worth(name: str) -> float:
    spaced = re.sub(r"(?<=[a-z])(?=At$)", "_", name)
    return next((worth for words, worth in _NAMES if words.search(spaced)), 1)


def likeness(name: str, values: Sequence[Any], spelling: DateParser = _PLAIN) -> float:
    """0 for what holds no dates; below 0 for a stamp of the answer."""
    texts = [text for text in map(as_cell, values) if not is_gap(text)]
    dates = [text for text in texts if spelling.unit_of(text)]
    if not dates or len(dates) < 0.6 * len(texts):
        return 0
    worth = name_worth(name)
    if all(re.fullmatch(r"[\d.e+]+", text) and text.count(".") < 2 for text in dates):
        # Any large number is an epoch of some unit, so a bare one needs a name, or to be a year.
        years = all(len(text) == 4 for text in dates) and len(dates) >= 0.9 * len(texts) > 2
        if worth == 1 and not (years or _are_recent_epochs(name, dates)):
            return 0
        worth -= 0.75 * years
    if worth < 0:
        return worth
    return (worth + (len(set(dates)) > 1)) * (0.5 + 0.5 * len(dates) / len(values))


def _are_recent_epochs(name: str, numbers: list[str]) -> bool:
    unnamed = len(name) <= 3 and name.lower() != "id"
    return unnamed and all(re.fullmatch(r"1[4-9]\d{8}(\d{3})?(\.\d+)?|20\d{6}", n) for n in numbers)


def best_first(scores: dict[Any, float]) -> list[Any]:
    """The best, and any that come near it."""
    ranked = sorted((key for key in scores if scores[key] > 0), key=lambda key: -scores[key])
    return [key for key in ranked[:3] if scores[key] >= scores[ranked[0]] / 2]


def first_days_of(starts: Sequence[int], unit: str | None) -> str | None:
    """The period that dates stand for, if they are all first days."""
    days = [from_ms(start + 14 * HOUR) for start in starts]  # midnight in any zone but the last
    midnights = len({start % HOUR for start in starts}) == 1 and all(d.day == 1 for d in days)
    if len(days) < 3 or unit not in ("day", "instant") or not midnights:
        return None
    months = {day.month for day in days}
    if len(months) == 1:
        return "year" if months == {1} else None
    return "quarter" if months <= {1, 4, 7, 10} else "month"
