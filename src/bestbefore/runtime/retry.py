"""The one retry policy, for stores and sources alike: what is tried again, and after how long."""

import random

from bestbefore.errors import StoreError

PAUSES = (0.25, 0.6, 1.5)
"""Seconds before the second, third and fourth try, of which jitter takes off up to half."""

LONGEST_RETRY_AFTER = 60  # seconds; a store that asks for more counts as down


class Transient(StoreError):
    """A store's failure that another try may not meet."""

    def __init__(self, problem: str, retry_after: float = 0) -> None:
        self.retry_after = retry_after
        super().__init__(problem)


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def pause(tries: int, retry_after: float = 0) -> float | None:
    """Return the seconds to wait after this many failed tries; None if it is time to give up."""
    if tries > len(PAUSES):
        return None
    return max(PAUSES[tries - 1] * random.uniform(0.5, 1), retry_after)


def retry_after(header: str | None, now: float) -> float:
    """Return the seconds that a Retry-After asks for, as a number or a date; else 0."""
    from email.utils import parsedate_to_datetime

    text = (header or "").strip()
    try:
        if text.replace(".", "", 1).isdecimal():
            return float(text)
        return max(parsedate_to_datetime(text).timestamp() - now, 0)
    except (ValueError, OverflowError):
        return 0
