"""The one guesser: which columns of which candidate hold the date, whatever the format."""

import math
import re
from collections.abc import Iterator
from typing import Any
from zoneinfo import available_timezones

from bestbefore.data.cells import TITLE_COLUMN, is_day_number, is_gap
from bestbefore.dates.parser import AmbiguousDate, DateParser
from bestbefore.probe import checks, names, rivals
from bestbefore.probe.candidates import Candidate, Choice, Column
from bestbefore.probe.date_columns import (
    TRIED_FIRST,
    date_texts,
    formats_of,
    next_part,
    spellings_of,
)
from bestbefore.probe.names import OF_A_DATE, SILENT, UNLIKELY, name_score, telling_word
from bestbefore.probe.readings import has_figures, value_of

_SURELY_A_TIME = re.compile(r"1[4-9]\d{8}(\d{3})?(\.\d+)?")
_DAY_IN_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?")


def choices_in(candidates: list[Candidate], given: dict[str, Any], now: int) -> list[Choice]:
    """Return the ways to date a source, the likeliest first. With a `date`, they are its places.

    Next come the rivals, the latest first. `now` is in epoch ms.
    """
    guesser = _Guesser(given, candidates)
    if "date" in given:
        return sorted(map(guesser.as_given, candidates), key=_strength, reverse=True)
    found = [choice for candidate in candidates for choice in guesser.choices(candidate)]
    if not (found := sorted(found, key=_strength, reverse=True)):
        return []
    best = found[0]
    for other in found[1:]:
        if rivals.says_it_better(other, best):
            best, other.score = other, best.score
    others = [one for one in found if one is not best and not rivals.is_the_same(one, best)]
    others = [one for one in others if one.columns[0].name != TITLE_COLUMN or best.weakness]
    for other in others:
        other.is_rival = rivals.is_rival(other, best, now)
    best.weakness = best.weakness or checks.unread_dates(best, candidates, guesser.parser)
    return [best, *sorted(others, key=lambda one: -max([1, *one.starts]) * one.is_rival)]


def _strength(choice: Choice) -> tuple[float, int]:
    """A tenfold number of rows counts as much as a far better name."""
    size = 2 * math.log10(choice.candidate.rows + 1) + has_figures(choice) / 2
    return choice.score + (size if choice.score >= SILENT else 0), choice.candidate.rows


class _Guesser:
    def __init__(self, given: dict[str, Any], candidates: list[Candidate]) -> None:
        self._given, self.parser = given, DateParser(format=given.get("date_format"))
        objects = (one for one in candidates if one.form != "list")
        zones = (
            c.cells[0] for one in objects for c in one.columns if names.ZONE.fullmatch(c.heading)
        )
        self._zone = next(
            (one for one in zones if "/" in one and one in available_timezones()), None
        )

    def as_given(self, candidate: Candidate) -> Choice:
        date = self._given["date"]
        named = [candidate.named(name) for name in (date if isinstance(date, list) else [date])]
        choice = Choice(dict(candidate.settings), candidate)
        if None not in named:
            choice = self._completed(candidate, list(filter(None, named)), self.parser, {})
            choice.score = SILENT + any(map(self.parser.unit_of, choice.texts))
        choice.settings["date"] = date
        return choice

    def choices(self, candidate: Candidate) -> Iterator[Choice]:
        for column in candidate.columns:
            used = [column]
            for settings in ([] if self.parser.format else spellings_of(column)) or [{}]:
                parser = DateParser(format=settings.get("date_format", self.parser.format))
                if not (score := _score(column, candidate, parser)):
                    continue
                while not settings and (part := next_part(used, candidate, parser)):
                    used.append(part)
                is_a_year = (
                    used[1:] and checks.unit_of(date_texts([column], parser), parser) == "year"
                )
                if is_a_year and name_score(column.heading) >= SILENT:
                    score = max(score, OF_A_DATE + 0.8)
                choice = self._completed(candidate, used, parser, settings)
                choice.score = score + len(used[1:]) / 20 - choice.is_of_creation / 10
                choice.weakness = checks.weakness(choice, parser, self._given)
                yield choice

    def _completed(
        self, candidate: Candidate, used: list[Column], parser: DateParser, settings: dict[str, Any]
    ) -> Choice:
        """Return the choice of these columns, with what else it takes to read them."""
        settings, texts = candidate.settings | settings, date_texts(used, parser)
        if used[0].name is not None:
            settings["date"] = [one.name for one in used] if used[1:] else used[0].name
            settings |= value_of(candidate, used)
        headings, has_zones = " ".join(one.heading for one in used), parser.finds_zones_in(texts)
        is_universal = bool(names.UNIVERSAL.search(headings))
        local = names.zone_in(headings) or (not is_universal and self._zone)
        if local and not has_zones and checks.unit_of(texts, parser) == "instant":
            settings["timezone"] = local
        choice = Choice(settings, candidate, used, texts=texts, is_placed=is_universal or has_zones)
        read = map(parser.read, texts)
        choice.stamps = [
            one[0] or one[1] if isinstance(one, AmbiguousDate) else one for one in read
        ]
        choice.formats = formats_of(texts, parser)
        return choice


def _score(column: Column, candidate: Candidate, parser: DateParser) -> float:
    """Return how well a column would serve as the date, up to 5; or 0 if it holds none."""
    texts = [text for text in date_texts([column], parser) if not is_gap(text)]
    distinct = list(dict.fromkeys(texts))
    if not any(map(parser.unit_of, distinct[:TRIED_FIRST] + distinct[-2:])):
        return 0
    known = set(filter(parser.unit_of, distinct))
    dates, name = [text for text in texts if text in known], telling_word(column.words)
    score = name_score(name)
    if names.OF_A_RELEASE.search(name) and any(
        names.is_main_value(c.heading) for c in candidate.columns
    ):
        score = names.OF_A_CHANGE  # a figure has a period of its own
    # Under a date's name, a placeholder such as `pending` counts once, however often it comes.
    others = len(distinct) - len(known) if score >= OF_A_DATE else len(texts) - len(dates)
    if len(dates) < 1.5 * others or (score < 2 and any(map(is_day_number, column.cells))):
        return 0
    if all(re.fullmatch(r"[\d.e+]+", text) and text.count(".") < 2 for text in known):
        # Any large number is an epoch of some unit, so a bare one needs a name, or a telling form.
        are_years = all(len(text) == 4 for text in known) and len(dates) >= 0.9 * len(texts) > 2
        are_days = all(map(_DAY_IN_DIGITS.fullmatch, known)) and len(known) > 2
        if score == SILENT and not (are_years or are_days):
            if not all(_SURELY_A_TIME.fullmatch(t) or _DAY_IN_DIGITS.fullmatch(t) for t in known):
                return 0
            is_unnamed = (len(name) <= 3 and name.lower() != "id") or str(column.name)[-1] == "]"
            score = SILENT if is_unnamed else UNLIKELY
        if are_years and score >= SILENT:
            score = score - 0.75 if len(known) > 1 else SILENT
    if all(map(is_day_number, column.cells)) and not names.PLAIN_DATE.search(name):
        score = min(score, names.OF_A_CHANGE)
    if candidate.rows < 2 and any(map(names.ABOUT_THE_ANSWER.search, column.words[:-1])):
        score = min(score, UNLIKELY)
    if name_score(name) < SILENT or score == UNLIKELY:
        return score
    if candidate.form != "list":
        return _score_alone(score, column, parser.unit_of(dates[0]) == "instant")
    return (score + (len(known) > 1)) * (0.5 + 0.5 * len(dates) / len(column.cells))


def _score_alone(score: float, column: Column, is_a_time: bool) -> float:
    """One object is dated by its own time, or that of its update, before a day that it mentions."""
    if len(column.words) == 1 and column.heading in ("timestamp", "time", "ts"):
        score = SILENT + 0.5  # beside another date, it is likelier the answer's own
    score = OF_A_DATE if score == names.OF_A_CHANGE else score
    return score + 0.6 * (is_a_time and score <= OF_A_DATE)
