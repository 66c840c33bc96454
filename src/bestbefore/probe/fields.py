"""How much a field or a column looks like the date of its items."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bestbefore.data.cells import as_cell, is_gap
from bestbefore.dates.moments import DAY, HOUR, from_ms
from bestbefore.dates.parser import DateParser
from bestbefore.model.rhythm import FEWEST_RELEASES

# The first that matches counts. A stamp of the answer itself says nothing of its content.
_NAME_SCORES = {
    r"generat|fetched|retriev|realtime|request|prepared|server|cached|export|extract|^now$": -1,
    r"expir|deadline|birth|valid|next|due\b": 0.5,
    r"updat|modif|edit|chang|revis|(^|_)end": 2,
    r"publi|pubdate|posted|issued|releas|occur|observ": 4,
    r"dat[eau]|fecha|time|period|creat|seen|day|month|year|a[ñn]+[oé]|jahr|zeit": 3,
    r"(^|_)(at|ts|on)$": 3,
}
_DEFAULT_PARSER = DateParser()


@dataclass
class Guess:
    """The likeliest settings for a source, and alternatives that are worth trying."""

    settings: dict[str, Any]
    other_dates: list[Any] = field(default_factory=list)
    items_with_values: str | None = None  # `items`, without those that have no value
    # Where the evidence is weak: sentences that name the candidates and the flag that settles it.
    doubts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Other `items` and `date` that are as likely: a doubt, if their dates differ.
    rivals: list[dict[str, str]] = field(default_factory=list)


def flags_for(settings: Mapping[str, Any]) -> str:
    """Return `items` and `date` as they are given on the command line."""
    names = [name for name in ("items", "date") if name in settings]
    return " ".join(f"--{name} {shlex.quote(settings[name])}" for name in names)


def name_score(name: str) -> float:
    """Return how much a name suggests an item's date: from -1 to 4, and 1 if it says nothing."""
    spaced = re.sub(r"(?<=[a-z])(?=At$)", "_", name)
    scores = (score for words, score in _NAME_SCORES.items() if re.search(words, spaced, re.I))
    return next(scores, 1)


def is_date_name(name: str) -> bool:
    """Return whether a name plainly says that it holds an item's date."""
    return name_score(name) > 2


def date_score(name: str, values: Sequence[Any], parser: DateParser = _DEFAULT_PARSER) -> float:
    """Return how well a field would serve as the items' date, up to 5.

    0 means that it holds no dates. Below 0, it is the time of the answer itself.
    """
    texts = [text for text in map(as_cell, values) if not is_gap(text)]
    dates = [text for text in texts if parser.unit_of(text)]
    # Under a date's name, a placeholder such as `pending` counts once, however often it comes.
    others = len(set(texts) - set(dates)) if is_date_name(name) else len(texts) - len(dates)
    if not dates or len(dates) < 0.6 * (len(dates) + others):
        return 0
    score = name_score(name)
    if all(re.fullmatch(r"[\d.e+]+", text) and text.count(".") < 2 for text in dates):
        # Any large number is an epoch of some unit, so a bare one needs a name, or to be a year.
        years = all(len(text) == 4 for text in dates) and len(dates) >= 0.9 * len(texts) > 2
        if score == 1 and not (years or _are_recent_epochs(name, dates)):
            return 0
        score -= 0.75 * years
    if score < 0:
        return score
    return (score + (len(set(dates)) > 1)) * (0.5 + 0.5 * len(dates) / len(values))


def _are_recent_epochs(name: str, numbers: list[str]) -> bool:
    """Return whether a field with a short name such as `t` holds only recent times."""
    unnamed = len(name) <= 3 and name.lower() != "id"
    return unnamed and all(re.fullmatch(r"1[4-9]\d{8}(\d{3})?(\.\d+)?|20\d{6}", n) for n in numbers)


def best_first(scores: dict[Any, float]) -> list[Any]:
    """Return up to three keys, best first, that score at least half as much as the best."""
    ranked = sorted((key for key in scores if scores[key] > 0), key=lambda key: -scores[key])
    return [key for key in ranked[:3] if scores[key] >= scores[ranked[0]] / 2]


def are_monthly_loads(starts: Sequence[int], written: Sequence[object]) -> bool:
    """Return whether epoch ms on first days are a job's times, and not the months' midnights.

    They are if they are written with a time, such as 03:00, that daylight saving never moves.
    """
    if len(starts) < FEWEST_RELEASES or len({start % DAY for start in starts}) > 1:
        return False
    has_time = all(re.search(r"\d[T ](?!00:00)\d\d:\d\d", str(date)) for date in written)
    return has_time and from_ms(starts[0]).day == 1 and starts[0] % DAY > 0


def implied_period(starts: Sequence[int], unit: str | None) -> str | None:
    """Return "month", "quarter" or "year" if all these epoch ms are first days of one."""
    days = [from_ms(start + 14 * HOUR) for start in starts]  # midnight in any zone but the last
    midnights = len({start % HOUR for start in starts}) == 1 and all(d.day == 1 for d in days)
    if len(days) < 3 or unit not in ("day", "instant") or not midnights:
        return None
    months = {day.month for day in days}
    if len(months) == 1:
        return "year" if months == {1} else None
    return "quarter" if months <= {1, 4, 7, 10} else "month"
