"""Dates that are read one way by rule, and could mean something else: `25-06-11`, `III 2024`."""

import re

from bestbefore.dates.moments import from_ms
from bestbefore.dates.parser import ROMAN_QUARTERS, ROMAN_WITH_YEAR, DateParser

_NO_DAY_AT_THE_END = re.compile(r"\D*\d\d?([-/.])\d\d?\1(00|3[2-9]|[4-9]\d)(?!\d)")


class OtherMeanings:
    """Watches one column, in which a single date can settle the matter. `now` is in epoch ms."""

    def __init__(self, parser: DateParser, now: int) -> None:
        self._parser = parser
        self._next_year = from_ms(now).year % 100 + 1  # a forecast may reach that far
        self._short_year: str | None = None  # an example
        self._is_year_last = False
        self._firsts: set[str] = set()  # the numbers at the two ends of such dates
        self._lasts: set[str] = set()
        self._roman: str | None = None  # an example
        self._are_months = parser.period is not None  # or they are what `period` says

    def note(self, text: str) -> None:
        """Take a readable date into account."""
        if self._parser.may_start_with_year(text):
            self._short_year = self._short_year or text
            first, _, last = re.findall(r"\d+", text)[:3]
            self._is_year_last |= int(first) > self._next_year
            self._firsts.add(first)
            self._lasts.add(last)
        elif _NO_DAY_AT_THE_END.match(text):
            self._is_year_last = True
        elif found := ROMAN_WITH_YEAR.fullmatch(text):
            self._roman = self._roman or text
            self._are_months |= found["numeral"].upper() not in ROMAN_QUARTERS

    def may_be_reversed(self, is_month_first: bool) -> bool:
        """Return whether the year may come first, and the last number changes as a day would."""
        return self._fits_two_orders(is_month_first) and len(self._lasts) > len(self._firsts)

    def _fits_two_orders(self, is_month_first: bool) -> bool:
        return bool(self._short_year) and not (self._is_year_last or is_month_first)

    def warnings(self, is_month_first: bool) -> list[str]:
        """Return a sentence for each meaning that the column has not ruled out."""
        found = []
        if self._fits_two_orders(is_month_first):
            mark = re.findall(r"\d([-/.])", self._short_year or "")[0]
            year_last, year_first = mark.join(["%d", "%m", "%y"]), mark.join(["%y", "%m", "%d"])
            found.append(
                f"Dates such as {self._short_year!r} may have the year first or last, so none"
                f' counts; set date_format = "{year_first}" or "{year_last}".'
                if self.may_be_reversed(is_month_first)
                else f"Dates such as {self._short_year!r} were read with the year last; set"
                f' date_format = "{year_last}" if that is right, or "{year_first}".'
            )
        if self._roman and not self._are_months:
            found.append(
                f"Dates such as {self._roman!r} were read as months; set period = "
                '"month" if that is right, or "quarter".'
            )
        return found
