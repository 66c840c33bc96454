"""The one guesser: which columns of which candidate hold the date, whatever the format."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import Any
from zoneinfo import available_timezones

from bestbefore.data.cells import TITLE_COLUMN, DateCells, is_day_number, is_gap
from bestbefore.dates.moments import DAY, HOUR, MINUTE, from_ms, zone
from bestbefore.dates.parser import UNITS_BY_SIZE, AmbiguousDate, DateParser, formats_for
from bestbefore.dates.parts import CLOCK, HOURS, NAMES_A_DAY_OF_THE_YEAR, NAMES_HOURS_AND_MINUTES
from bestbefore.dates.periods import WIDEST_ZONE_MS, Stamp
from bestbefore.probe import checks, names
from bestbefore.probe.candidates import Candidate, Choice, Column
from bestbefore.probe.names import OF_A_DATE, SILENT, UNLIKELY, name_score, telling_word
from bestbefore.probe.readings import has_figures, value_of

_AS_LIKELY = 0.85  # of the best score; `updated` beside `created` falls below it
_TRIED_FIRST = 12  # distinct cells; a column with no date among them is passed over
_ONE_MOMENT_MS = 5 * MINUTE  # within which a server stamps all the rows of one answer
# By the unit of a date so far: the headings of numbers that refine it, and the largest such.
_NUMBERED_PARTS = {
    "year": (r".*(month|monat|quarter|qtr|week|woche|period|seas).*|mes|mois|m[mon]?n?|q|kw", 53),
    "month": (r"day|dd|dy|d|tag|jour|d[ií]a|day.?of.?month", 31),
    "day": (r"hh?(\.h)?|hr|he|hour(.?(end|beg|start|of).*)?|stunde|heure|hora|ora|uur", 24),
    "instant": (r"mm|mn|min|minutes?", 59),
}
_SIX_DIGITS = r"(?!(19|20)\d\d(0\d|1[0-2]))\d{6}"  # but no year and month
_EIGHT_DIGITS = r"\d{4}(19|20)\d\d"
# Digits that are read wrongly, or not at all, without a format; and the heading that each needs.
_DIGITS = (
    (r"(19|20)\d{8}", "%Y%m%d%H", ""),
    (r"(19|20)\d{4}", "%G%V", "week|wk|ww"),
    (r"(19|20)\d{5}", "%Y%j", "da[ty]|doy|ddd"),
    (_SIX_DIGITS, "%y%m%d", "dat[eu]|yymmdd"),
    (_SIX_DIGITS, "%d%m%y", "dat[eu]|ddmm"),
    (_SIX_DIGITS, "%m%d%y", "date|^mmdd"),
    (_EIGHT_DIGITS, "%m%d%Y", "date|^mmdd"),
    (_EIGHT_DIGITS, "%d%m%Y", "dat[eau]|fecha|ddmm"),
)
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
        if guesser.says_it_better(other, best):
            best, other.score = other, best.score
    others = [one for one in found if one is not best and not guesser.is_the_same(one, best)]
    others = [one for one in others if one.columns[0].name != TITLE_COLUMN or best.weakness]
    for other in others:
        other.is_rival = _is_rival(other, best, now)
    best.weakness = best.weakness or checks.unread_dates(best, candidates, guesser.parser)
    return [best, *sorted(others, key=lambda one: -max([1, *_starts(one)]) * one.is_rival)]


def _starts(choice: Choice) -> list[int]:
    return [stamp.start for stamp in choice.stamps if stamp]


def _strength(choice: Choice) -> tuple[float, int]:
    """A tenfold number of rows counts as much as a far better name."""
    size = 2 * math.log10(choice.candidate.rows + 1) + has_figures(choice) / 2
    return choice.score + (size if choice.score >= SILENT else 0), choice.candidate.rows


def _is_of_creation(choice: Choice) -> bool:
    """When a row was made is its date only for want of another."""
    return "creat" in choice.columns[0].heading.lower()


def _is_rival(other: Choice, best: Choice, now: int) -> bool:
    if other.candidate.form == "statement":  # a title says when its table was made
        return not (best.candidate.is_table or other.candidate.is_table)
    name, starts = name_score(telling_word(other.columns[0].words)), _starts(best) or [0]
    is_a_time = any(stamp and stamp.unit == "instant" for stamp in other.stamps)
    if other.candidate.rows < 2 <= best.candidate.rows:  # a present reading beside a forecast
        return (
            max(starts) > now + DAY and is_a_time and name >= SILENT and name != names.OF_A_CHANGE
        )
    if other.columns is best.columns:
        return True
    if other.candidate is best.candidate and name >= SILENT:
        if best.candidate.form != "list":  # of one object, either may be the answer's own
            is_dated = (
                is_a_time and "local" not in other.columns[0].heading.lower()
            ) or other.columns[0].heading.lower() == "date"
            if is_dated and best.score < names.OF_CONTENT:
                return True
        elif len(other.columns[0].words) > len(best.columns[0].words):  # of what a row refers to
            return False
        elif (
            len(starts) > 2 and max(starts) - min(starts) <= _ONE_MOMENT_MS and not best.columns[1:]
        ):
            return True
    is_lesser = bool(other.weakness) or _is_of_creation(other) > _is_of_creation(best)
    return other.score >= _AS_LIKELY * best.score and not is_lesser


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
            choice.score = SILENT + any(
                map(self.parser.unit_of, _texts(choice.columns, self.parser))
            )
        choice.settings["date"] = date
        return choice

    def choices(self, candidate: Candidate) -> Iterator[Choice]:
        for column in candidate.columns:
            used = [column]
            for settings in ([] if self.parser.format else _spellings_of(column)) or [{}]:
                parser = DateParser(format=settings.get("date_format", self.parser.format))
                if not (score := _score(column, candidate, parser)):
                    continue
                while not settings and (part := _next_part(used, candidate, parser)):
                    used.append(part)
                is_a_year = used[1:] and checks.unit_of(_texts([column], parser), parser) == "year"
                if is_a_year and name_score(column.heading) >= SILENT:
                    score = max(score, OF_A_DATE + 0.8)
                choice = self._completed(candidate, used, parser, settings)
                choice.score = score + len(used[1:]) / 20 - _is_of_creation(choice) / 10
                choice.weakness = checks.weakness(choice, _texts(used, parser), parser)
                choice.weakness = choice.weakness or self._zone_left_over(choice)
                yield choice

    def _zone_left_over(self, choice: Choice) -> str:
        zones = [one for one in choice.candidate.columns if names.ZONE.fullmatch(one.heading)]
        has_times = any(stamp and stamp.unit == "instant" for stamp in choice.stamps)
        if not (zones and has_times) or "timezone" in choice.settings | self._given:
            return ""
        return (
            ""
            if self._is_placed(choice)
            else f"may be in the zone of {zones[0].name}; give --timezone"
        )

    def _completed(
        self, candidate: Candidate, used: list[Column], parser: DateParser, settings: dict[str, Any]
    ) -> Choice:
        """Return the choice of these columns, with what else it takes to read them."""
        settings, texts = candidate.settings | settings, _texts(used, parser)
        if used[0].name is not None:
            settings["date"] = [one.name for one in used] if used[1:] else used[0].name
            settings |= value_of(candidate, used)
        headings = " ".join(one.heading for one in used)
        local = names.zone_in(headings) or (not names.UNIVERSAL.search(headings) and self._zone)
        if local and checks.unit_of(texts, parser) == "instant" and not _name_a_zone(texts, parser):
            settings["timezone"] = local
        read = map(parser.read, texts)
        stamps = [one[0] or one[1] if isinstance(one, AmbiguousDate) else one for one in read]
        return Choice(settings, candidate, used, formats=_formats(texts, parser), stamps=stamps)

    def _is_placed(self, choice: Choice) -> bool:
        """Return whether its times do not depend on a zone that we would have to know."""
        is_universal = any(names.UNIVERSAL.search(one.heading) for one in choice.columns)
        return is_universal or _name_a_zone(_texts(choice.columns, self.parser), self.parser)

    def says_it_better(self, other: Choice, best: Choice) -> bool:
        """Return whether it has the same dates row by row, in a finer unit or with their zone."""
        name = name_score(telling_word(other.columns[0].words))
        is_plausible = name >= SILENT and name != names.OF_A_CHANGE
        return is_plausible and not other.weakness and self._refines(other, best)

    def is_the_same(self, other: Choice, best: Choice) -> bool:
        """Return whether it is a part of it, a coarser form, or the other end of its intervals."""
        if other.candidate is not best.candidate or other.columns is best.columns:
            return False
        steps = {abs(later - one) // MINUTE for one, later in pairwise(_starts(best))} - {0}
        lengths = {
            round(abs(a.start - b.start) / MINUTE)
            for a, b in _pairs(other, best)
            if a.unit == "instant"
        }
        is_its_end = len(lengths) == 1 and lengths == {min(steps, default=None)}
        return is_its_end or other.columns[0] in best.columns or self._refines(best, other)

    def _refines(self, fine: Choice, coarse: Choice) -> bool:
        if not (pairs := _pairs(fine, coarse)):
            return False
        if pairs[0][0].unit == pairs[0][1].unit == "instant":
            offsets = {round((a.start - b.start) / 60_000) * 60_000 for a, b in pairs}
            are_zones = all(ms % (HOUR // 4) == 0 and abs(ms) <= WIDEST_ZONE_MS for ms in offsets)
            is_placed = self._is_placed(fine) and not self._is_placed(coarse)
            return are_zones and len(offsets) < 3 and is_placed
        within = sum(
            UNITS_BY_SIZE.index(a.unit) < UNITS_BY_SIZE.index(b.unit)
            and b.start - WIDEST_ZONE_MS <= a.start <= b.end + WIDEST_ZONE_MS
            for a, b in pairs
        )
        return 10 * within >= 9 * len(coarse.columns[0].cells)


def _pairs(one: Choice, other: Choice) -> list[tuple[Stamp, Stamp]]:
    rows = zip(one.stamps, other.stamps, strict=False) if one.candidate is other.candidate else ()
    return [(a, b) for a, b in rows if a and b]


def _texts(columns: Sequence[Column], parser: DateParser) -> list[str]:
    """Return each row's date as a run would read it from these columns."""
    cells = DateCells.for_format([one.heading for one in columns], parser.format)
    return [cells.text(list(row)) for row in zip(*(one.cells for one in columns), strict=False)]


def _score(column: Column, candidate: Candidate, parser: DateParser) -> float:
    """Return how well a column would serve as the date, up to 5; or 0 if it holds none."""
    texts = [text for text in _texts([column], parser) if not is_gap(text)]
    distinct = list(dict.fromkeys(texts))
    if not any(map(parser.unit_of, distinct[:_TRIED_FIRST] + distinct[-2:])):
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


def _spellings_of(column: Column) -> list[dict[str, Any]]:
    """Return each `date_format` or `period` that fits a column of codes."""
    cells, found = {cell for cell in column.cells if not is_gap(cell)}, []
    if {cell[-2:] for cell in cells if re.fullmatch(r"\d{4}KW\d\d", cell)} == {
        "01",
        "02",
        "03",
        "04",
    }:
        return [{"period": "quarter"}]
    for form, date_format, heading in _DIGITS if cells else ():
        is_long = len(cells) > 60 and "V" not in date_format
        is_told = is_long or re.search(heading, column.heading, re.IGNORECASE)
        fits = is_told and all(re.fullmatch(form, cell) for cell in cells)
        if fits and all(map(DateParser(format=date_format).unit_of, cells)):
            found.append({"date_format": date_format})
    return found


def _next_part(used: list[Column], candidate: Candidate, parser: DateParser) -> Column | None:
    """Return the column that makes a date finer, or gives its zone: the nearest on its right."""
    texts, at = _texts(used, parser), candidate.columns.index(used[-1])
    unit = checks.unit_of(texts, parser, midnight_is_a_day=not used[1:])
    dated = sum(map(bool, map(parser.unit_of, texts)))
    for part in (*candidate.columns[at + 1 :], *reversed(candidate.columns[:at])):
        cells = {cell for cell in part.cells if not is_gap(cell)}
        if part in used or not cells or part.words[:-2] != used[0].words[:-2]:
            continue
        is_next = candidate.columns[at + 1 : at + 2] == [part]
        if unit == "instant" and (
            names.ZONE.fullmatch(part.heading) or part.heading.lower() == "zone"
        ):
            joined = _texts([*used, part], parser)
            if not _name_a_zone(texts, parser) and _name_a_zone(joined, parser):
                return part
        elif _may_refine(unit, used, part, cells, is_next):
            joined = _texts([*used, part], parser)
            if not any(map(parser.unit_of, joined[:_TRIED_FIRST])):
                continue
            units = list(map(parser.unit_of, joined))
            finer = UNITS_BY_SIZE[: max(UNITS_BY_SIZE.index(unit), 1)]
            least = (
                0.5 if unit == "year" else 0.98
            )  # a year's own figure may stand among its months
            if sum(one in finer for one in units) > least * dated:
                return part
    return None


def _may_refine(
    unit: str, used: list[Column], part: Column, cells: set[str], is_next: bool
) -> bool:
    headings, largest = _NUMBERED_PARTS.get(unit, ("(?!)", 0))
    is_named = bool(re.fullmatch(headings, part.heading, re.IGNORECASE))
    is_a_time = unit == "day" and names.is_time_of(part.heading, used[0].heading)
    if not all(re.fullmatch(r"\d{1,6}(\.\d+)?", cell) for cell in cells):
        if unit == "day" and is_named and all(map(HOURS.fullmatch, cells)):
            return True
        if unit == "day":
            return (is_a_time or (is_next and not part.heading)) and any(map(CLOCK.search, cells))
        are_names = all(re.fullmatch(r"\D+\d{0,2}|\d\d?\D+", cell) for cell in cells)
        return unit == "year" and are_names and (is_named or _are_parts_of_a_year(frozenset(cells)))
    most = max(map(float, cells))
    if unit == "instant":  # minutes follow an hour that has none
        return is_named and is_next and most <= largest and max(map(len, used[-1].cells)) < 3
    if unit == "year" and NAMES_A_DAY_OF_THE_YEAR.search(part.heading):
        return True
    if is_a_time and (NAMES_HOURS_AND_MINUTES.search(part.heading) or min(map(len, cells)) > 2):
        return True
    if not (part.heading or used[0].heading):  # then only its place and range tell
        repeats = len(set(zip(*(one.cells for one in used), strict=False))) < len(part.cells) / 2
        largest = 12 if unit == "year" else largest
        return is_next and repeats and largest / 2.5 < most <= largest  # 1 to 4 may be quarters
    return is_named and most <= largest and (is_next or part.heading.lower() not in ("mm", "m"))


@lru_cache(maxsize=512)
def _are_parts_of_a_year(cells: frozenset[str]) -> bool:
    """Return whether over two are such as `Mar` or `Q1`. A lone `X` is no October."""
    units = (DateParser().unit_of(f"2000 {cell}") for cell in cells)
    return sum(unit not in (None, "year") for unit in units) > max(2, len(cells) / 2)


def _name_a_zone(texts: list[str], parser: DateParser) -> bool:
    """Return whether these times are the same in whatever zone they are read."""
    zones: tuple[tzinfo, ...] = UTC, zone("Asia/Tokyo")
    here, there = ([replace(parser, zone=one).read(text) for text in texts] for one in zones)
    return here == there and any(here)


def _formats(texts: list[str], parser: DateParser) -> Sequence[str]:
    """Return the formats that dates such as `03/04/2024` may have; just one if they show it.

    With dots the day comes first. So it does, or the month, if that gives three days in a row;
    unless the other order gives the first days of months.
    """
    if not (example := next(filter(re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d").match, texts), None)):
        return ()
    formats = formats_for(example.split()[0])
    if "." in example[:3]:
        return formats[:1]
    read = (one for one in map(parser.read, texts) if one)  # 03/03 is the same in both orders
    pairs = (one if isinstance(one, AmbiguousDate) else (one, one) for one in read)
    both = list(filter(all, pairs))
    for order in (0, 1):
        days, others = (
            sorted({stamp.start // DAY for one in both if (stamp := one[at])})
            for at in (order, 1 - order)
        )
        steps = "".join("+" if later - day == 1 else " " for day, later in pairwise(days))
        if "++" in steps and any(from_ms(day * DAY).day != 1 for day in others):
            return [formats[order]]
    return formats
