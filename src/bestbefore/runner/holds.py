"""The hosts that have asked, by `Retry-After`, to be left alone. All seeds share the list."""

from msgspec.json import encode

from bestbefore.dates.moments import MINUTE
from bestbefore.stores.keys import HOLDS_KEY
from bestbefore.stores.protocol import Put, Value
from bestbefore.stores.store import Store, decoded

_CLOCK_TOLERANCE_MS = MINUTE  # a hold that begins further ahead was set by a wrong clock


def holds_in(value: Value, now: int) -> dict[str, int]:
    """Return the milliseconds that are left of each hold, by `host_id`."""
    spans = decoded(value, dict[str, tuple[int, int]], HOLDS_KEY) or {}
    return {
        host: until - now
        for host, (since, until) in spans.items()
        if since - _CLOCK_TOLERANCE_MS <= now < until
    }


def holds_write(store: Store, asked: dict[str, int], now: int) -> Put:
    """Return the write that adds holds of so many milliseconds to those that are stored."""
    (value,), _ = store.read([HOLDS_KEY])  # again, since other runs may have added theirs
    holds = holds_in(value, now) | asked
    return Put(HOLDS_KEY, encode({host: (now, now + ms) for host, ms in holds.items()}))
