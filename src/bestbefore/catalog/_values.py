"""Small conversions that several payloads need."""

from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any


def iso(moment: datetime) -> str:
    """As JavaScript writes it: `2026-07-21T06:00:00.000Z`."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms(moment: datetime) -> int:
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def link(url: object) -> str:
    """The URL if it is one that a page may safely link to; otherwise nothing."""
    return url if isinstance(url, str) and url.startswith(("https://", "http://")) else ""


def number(value: Any) -> float | None:
    """None for whatever marks a gap: null, `.`, `#N/A`, `NaN`."""
    try:
        found = float(value)
    except (TypeError, ValueError):
        return None
    return found if isfinite(found) else None
