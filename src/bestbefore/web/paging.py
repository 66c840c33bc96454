"""A long list, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

ROWS_PER_PAGE = 200  # few enough for a browser to redraw at each refresh
_MOST_DIGITS = 9  # of a page's number; no list is longer


@dataclass(frozen=True)
class Page:
    """One page of a list of `total` rows. Its `number` counts from 1."""

    number: int
    count: int
    total: int

    @classmethod
    def asked(cls, number: str, total: int) -> "Page":
        """Return the page of that number, or the nearest one; the first if it is no number."""
        count, digits = max(-(-total // ROWS_PER_PAGE), 1), number[:_MOST_DIGITS]
        return cls(min(max(int(digits), 1), count) if digits.isdecimal() else 1, count, total)

    @property
    def start(self) -> int:
        return (self.number - 1) * ROWS_PER_PAGE

    @property
    def end(self) -> int:
        return min(self.number * ROWS_PER_PAGE, self.total)

    def of(self, rows: Sequence[T]) -> Sequence[T]:
        """Return the rows that are on this page."""
        return rows[self.start : self.end]
