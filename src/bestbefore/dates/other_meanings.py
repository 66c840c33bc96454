"""Dates that are read one way by rule, and could mean something else: `25-06-11`, `III 2024`."""

import re

from bestbefore.dates.moments import from_ms
from bestbefore.dates.parser import ROMAN_QUARTERS, ROMAN_WITH_YEAR, DateParser


class OtherMeanings:
    """Watches one column, in which a single date can settle the matter. `now` is in epoch ms."""

    def __init__(self, parser: DateParser, now: int) -> None:
        self._parser = parser
        self._next_year = from_ms(now).year % 100 + 1  # a forecast may reach that far
        self._short_year: str | None = None  # an example
        self._is_year_last = False
        self._roman: str | None = None  # an example
        self._are_months = parser.period is not None  # or they are what `period` says

    def note(self, text: str) -> None:
        """Take a readable date into account."""
        if self._parser.may_start_with_year(text):
            self._short_year = self._short_year or text
            self._is_year_last |= int(re.findall(r"\d\d", text)[0]) > self._next_year
        elif found := ROMAN_WITH_YEAR.fullmatch(text):
            self._roman = self._roman or text
            self._are_months |= found["numeral"].upper() not in ROMAN_QUARTERS

    def warnings(self, is_month_first: bool) -> list[str]:
        """Return a sentence for each meaning that the column has not ruled out."""
        found = []
        if self._short_year and not (self._is_year_last or is_month_first):
            found.append(
                f"Dates such as {self._short_year!r} were read with the year last; set"
                ' date_format = "%d-%m-%y" if that is right, or "%y-%m-%d".'
            )
        if self._roman and not self._are_months:
            found.append(
                f"Dates such as {self._roman!r} were read as months; set period = "
                '"month" if that is right, or "quarter".'
            )
        return found
