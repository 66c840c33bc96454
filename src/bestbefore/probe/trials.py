"""Trying the guesser's choices on the whole answer, and doubting the first where they disagree."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bestbefore.dates.moments import DAY, HOUR, from_ms
from bestbefore.dates.periods import WIDEST_ZONE_MS
from bestbefore.errors import ConfigError, FetchError
from bestbefore.model.declaration import columns
from bestbefore.model.rhythm import FEWEST_RELEASES
from bestbefore.probe import checks, readings, rivals
from bestbefore.probe.candidates import Candidate, Choice
from bestbefore.probe.names import OF_THE_ANSWER, SILENT, name_score
from bestbefore.probe.survey import Survey

_MOST_TRIED = 5  # each reads the whole answer
_MOST_ROWS_LOOKED_AT = 1_000_000  # which are then held in memory
_JUST_NOW_MS = HOUR // 4

Measure = Callable[[dict[str, Any], bool], Survey]
"""Returns what some settings make of the answer; given True, with its rows."""


class Trials:
    """For one answer. What is `given` is never guessed. `now` is in epoch ms."""

    def __init__(self, measure: Measure, given: dict[str, Any], now: int) -> None:
        self._measure, self._given, self._now = measure, given, now

    def undated(self, candidates: list[Candidate]) -> Survey:
        """Return the survey of the longest list, in which a stamp of the answer is no change."""
        rows = [
            one for one in candidates if one.form != "statement" and "layout" not in one.settings
        ]
        longest = max(
            rows, key=lambda one: (one.form == "list", one.rows), default=Candidate({}, [])
        )
        settings = dict(longest.settings)
        outer = (column for one in rows if one.form != "list" for column in one.columns)
        if stamps := [one.name for one in outer if name_score(one.heading) == OF_THE_ANSWER]:
            settings["ignore"] = [name.replace("@", "").replace("/", ".") for name in stamps]
        return self.completed(self._measure(settings | self._given, False))

    def dated(self, choices: list[Choice]) -> Survey:
        """Return the survey for the first choice that can be read, with its doubts."""
        tried, errors = list[tuple[Choice, Survey]](), list[tuple[Choice, Exception]]()
        is_given = "date" in self._given
        for choice in choices[:_MOST_TRIED]:
            try:
                tried += self._tried(choice)
            except (ConfigError, FetchError) as error:
                errors.append((choice, error))
                if not (tried or is_given):
                    raise
            if is_given and tried and (tried[-1][1].dated or tried[-1][1].ahead_ms):
                tried = [pair for pair in tried if pair[0].candidate is choice.candidate]
                break
        if not tried:
            raise errors[0][1]
        (best, survey), *others = tried
        survey = self.completed(self._with_period(survey), best)
        best.newest = survey.newest
        differing = [one for one, own in others if rivals.differs(one, own, best, survey)]
        survey.choices = [best, *differing]
        if any(one.respells(best) for one in differing):
            survey.reasons.append("Its dates could be day- or month-first, which date_format says.")
        elif is_given:
            survey.choices = [best]
        elif any(rivals.casts_doubt(one, best, survey) for one in differing):
            survey.reasons.append("Several dates are as likely, and they disagree.")
        survey.reasons += [
            f"{one.flags()} cannot be read ({error})." for one, error in errors if one.is_rival
        ]
        if not is_given and (weakness := self._weakness(best, survey)):
            survey.reasons.append(f"The likeliest date ({best.flags()}) {weakness}.")
        if survey.kind == "json" and any("items" in one.settings for one in survey.choices):
            for one in survey.choices:  # the whole document needs a name to be chosen
                one.settings = {"items": "@"} | one.settings
        if survey.reasons and not self._given.keys() & {"date", "value", "layout"}:
            survey.choices.append(Choice({}))
        if best.columns and best.candidate.form != "list" and not survey.reasons:
            whole = "page" if survey.kind == "html" else "answer"
            survey.warnings.append(
                f"It is one date for the whole {whole}; check that it moves only with the content."
            )
        return survey

    def _tried(self, choice: Choice) -> list[tuple[Choice, Survey]]:
        """Return a choice with its survey; or one for each format that its dates may have."""
        try:
            survey = self._measure(choice.settings | self._given, False)
        except ConfigError:
            if not choice.formats:
                raise
            each = (choice.settings | {"date_format": one} for one in choice.formats)
            return [
                p for own in each for p in self._tried(replace(choice, settings=own, formats=()))
            ]
        choice.newest = survey.newest
        return [(choice, survey)]

    def _weakness(self, best: Choice, survey: Survey) -> str:
        if survey.records and not (survey.newest or survey.ahead_ms):
            if survey.dated:
                return "has only dates from before 1970, which cannot say how recent it is"
            return "gives no usable date; it may need another --date, or its --timezone"
        is_now = abs(self._now - (survey.newest or 0)) < _JUST_NOW_MS and survey.unit == "instant"
        if is_now and best.candidate.form == "statement" and survey.kind == "html":
            return "is the present moment, and may be when the page was rendered"
        if best.weakness or not (best.columns and "date" in best.settings):
            return best.weakness
        is_named = name_score(best.columns[0].heading) > SILENT or survey.ahead_ms
        if not is_named and 2 * survey.dated < survey.records:
            return f"is in only {survey.dated:,} of {survey.records:,} rows"
        is_nested = "[]" in best.settings.get("items", "")  # so its series is named above it
        return "" if is_nested else checks.repeated_rows(survey.table, survey.unit)

    def _with_period(self, survey: Survey) -> Survey:
        period = None if "period" in survey.settings else _implied_period(survey)
        return self._measure(survey.settings | {"period": period}, False) if period else survey

    def completed(self, survey: Survey, choice: Choice | None = None) -> Survey:
        """Return the survey with its rows, and the settings that follow from them."""
        if not 0 < survey.records <= _MOST_ROWS_LOOKED_AT:
            return survey
        survey = survey if survey.table else self._measure(survey.settings, True)
        if survey.kind in ("feed", "files"):
            return survey
        if survey.table and (missing := readings.stand_ins(survey.table, self._now)):
            survey = self._measure(survey.settings | {"missing": missing}, True)
        if survey.table and choice and "date" in choice.settings and "value" not in self._given:
            value = readings.of_series(survey.table, choice, self._now)
            settings = survey.settings | value
            narrow = survey if settings == survey.settings else self._measure(settings, True)
            survey = narrow if narrow.newest and narrow.newest != survey.newest else survey
        if (table := survey.table) is None:
            return survey
        assert survey.seed.source
        key = readings.row_key(table, survey.seed.source.has_dates)
        values = map(table.rows.named, columns(survey.settings.get("value", [])))
        if survey.kind != "sql" and key and set(key).isdisjoint(values):  # a reading is no name
            survey.settings["row_key"] = key
        if "group_by" in survey.settings or survey.ahead_ms or not survey.newest:
            return survey
        name = readings.group_by(table, survey.newest) or ""
        for path in (name, f'"{name}"', f"@{name}", name.replace(".", "/")) if name else ():
            with suppress(ConfigError, FetchError):  # each kind has its own way to name a column
                self._measure(survey.settings | {"group_by": path}, False)
                survey.settings["group_by"] = path
                break
        return survey


def _implied_period(survey: Survey) -> str | None:
    """Return "month", "quarter" or "year" if all its dates are the first days of such.

    They are a job's times instead if written with a time that daylight saving never moves: 03:00.
    """
    starts = survey.releases
    days = [from_ms(start + WIDEST_ZONE_MS) for start in starts]  # of midnight in nearly any zone
    midnights = len({start % HOUR for start in starts}) == 1 and all(d.day == 1 for d in days)
    is_one_a_month = len({day.date() for day in days}) == len(days)
    if len(days) < 3 or survey.unit not in ("day", "instant") or not (midnights and is_one_a_month):
        return None
    if len(months := {day.month for day in days}) == 1:
        return "year" if months == {1} else None
    if months <= {1, 4, 7, 10}:
        return "quarter"
    is_fixed = len(starts) >= FEWEST_RELEASES and len({start % DAY for start in starts}) == 1
    has_time = all(re.search(r"\d[T ](?!00:00)\d\d:\d\d", str(date)) for date in survey.written)
    is_a_jobs_time = is_fixed and has_time and from_ms(starts[0]).day == 1 and starts[0] % DAY
    return None if is_a_jobs_time else "month"
