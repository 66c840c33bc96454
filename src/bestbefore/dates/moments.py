"""Instants. Inside bestbefore they are epoch milliseconds, as in the store."""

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

Clock = Callable[[], datetime]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_SECONDS = [f"{second:02}Z" for second in range(60)]
_MILLISECOND = timedelta(milliseconds=1)


def to_ms(moment: datetime) -> int:
    if moment.tzinfo is None:
        raise ConfigError(f"{moment} names no time zone; give it one, such as tzinfo=UTC")
    return (moment - _EPOCH) // _MILLISECOND


def from_ms(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def iso(ms: int) -> str:
    """`2026-05-04T14:16:47Z`."""
    return _iso_minute(ms // MINUTE) + _ISO_SECONDS[ms // SECOND % 60]


@lru_cache(maxsize=16384)  # a sweep writes two times for each seed, most of them close together
def _iso_minute(minute: int) -> str:
    return from_ms(minute * MINUTE).isoformat()[:17]


def parse_iso(text: str) -> int:
    return to_ms(datetime.fromisoformat(text))


def minutes(ms: int) -> int:
    """Whole minutes, rounded half up."""
    return (ms + MINUTE // 2) // MINUTE


def age(since: int | None, now: int) -> int | None:
    """Minutes since an instant; None if there is none, or it lies too far ahead to believe."""
    if since is None or since > now + SKEW:
        return None
    return (now - since + MINUTE // 2) // MINUTE if since < now else 0


def zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = nearest(name, available_timezones())
        raise ConfigError(f"{name!r} is not a time zone; {hint}") from None
