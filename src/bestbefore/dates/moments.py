"""Instants. Inside bestbefore they are epoch milliseconds, as in the store."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from bestbefore.errors import ConfigError, nearest

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MONTH = 30 * DAY
YEAR = 365 * DAY

SKEW = HOUR
"""How far ahead of our clock an instant may lie and still be believed."""

CLOCK_TOLERANCE_MS = MINUTE
"""How far the clocks of machines that share a store may disagree."""

Clock = Callable[[], datetime]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_SECONDS = [f"{second:02}Z" for second in range(60)]
_MILLISECOND = timedelta(milliseconds=1)


def to_ms(moment: datetime) -> int:
    """Return epoch ms. Raise ConfigError for a datetime without a zone."""
    if moment.tzinfo is None:
        raise ConfigError(f"{moment} names no time zone; give it one, such as tzinfo=UTC")
    return (moment - EPOCH) // _MILLISECOND


def wall_ms() -> int:
    """Return the machine's own time, for what no injected clock governs, such as a lease's name."""
    return round(time.time() * SECOND)


def from_ms(ms: int) -> datetime:
    """Return the datetime, in UTC, of an epoch ms."""
    return EPOCH + ms * _MILLISECOND


def iso(ms: int) -> str:
    """Return an epoch ms as text, to the second: `2026-05-04T14:16:47Z`."""
    return _iso_minute(ms // MINUTE) + _ISO_SECONDS[ms // SECOND % 60]


@lru_cache(maxsize=16384)  # a sweep writes two times for each seed, most of them close together
def _iso_minute(minute: int) -> str:
    return from_ms(minute * MINUTE).isoformat()[:17]


def parse_iso(text: str) -> int:
    """Return the epoch ms of an ISO 8601 time that names its zone."""
    return to_ms(datetime.fromisoformat(text))


def minutes(ms: int) -> int:
    """Return a length in whole minutes, rounded half up."""
    return (ms + MINUTE // 2) // MINUTE


def age(since: int | None, now: int) -> int | None:
    """Return the minutes since an epoch ms; None without one, or if it is over SKEW ahead."""
    if since is None or since > now + SKEW:
        return None
    return (now - since + MINUTE // 2) // MINUTE if since < now else 0


def zone(name: str) -> tzinfo:
    """Return the IANA zone of this name, or raise ConfigError."""
    if name.upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = nearest(name, available_timezones())
        raise ConfigError(f"{name!r} is not a time zone; {hint}") from None
