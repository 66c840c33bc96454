"""Small conversions that several payloads need."""

from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any


def iso(moment: datetime) -> str:
    """Return a time as JavaScript writes it: `2026-07-21T06:00:00.000Z`."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms(moment: datetime) -> int:
    """Return epoch milliseconds."""
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def from_ms(epoch_ms: int) -> datetime:
    return datetime.fromtimestamp(epoch_ms / 1000, UTC)


def link(url: object) -> str:
    """Return the URL if a page may safely link to it, or else ""."""
    return url if isinstance(url, str) and url.startswith(("https://", "http://")) else ""


def number(value: Any) -> float | None:
    """Return a finite number, or None for whatever marks a gap: null, `.`, `#N/A`, `NaN`."""
    try:
        found = float(value)
    except (TypeError, ValueError):
        return None
    return found if isfinite(found) else None
