"""When a seed's next run is due. It follows from the record of its last one, and nothing else."""

from zlib import crc32

from bestbefore.core.records import RunRecord
from bestbefore.core.schedule import Every
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import MINUTE, SECOND, SKEW

_FIRST_RETRY, _LONGEST_RETRY = 15 * SECOND, 30 * MINUTE
_MOST_JITTER = 30 * SECOND


def due_at(seed: Seed, record: RunRecord | None, now: int) -> int:
    """However many runs were missed, one makes up for them."""
    if record is None or record.last.at > now + SKEW:
        return 0
    last = record.last
    regular = seed.schedule.after(last.at)
    if not record.failures and record.source == seed.fingerprint():
        return regular
    doublings = min(record.failures - 1, 10) if record.source == seed.fingerprint() else 0
    pause: int = min(_FIRST_RETRY * 2**doublings, _LONGEST_RETRY)
    return min(regular, last.at + last.duration_ms + pause)


def jittered(seed: Seed, record: RunRecord | None, now: int) -> int:
    """A little later, so that seeds with one schedule spread out. Every instance agrees on it."""
    due = due_at(seed, record, now)
    if record is None or not due:
        return due
    return due + crc32(f"{seed.name} {due}".encode()) % (_leeway(record, due) + 1)


def is_due(seed: Seed, record: RunRecord | None, now: int) -> bool:
    """With some slack: cron's call an hour after the last may come a moment short of the hour."""
    due = due_at(seed, record, now)
    if record and due and isinstance(seed.schedule, Every):
        due -= _leeway(record, due)
    return due <= now


def _leeway(record: RunRecord, due: int) -> int:
    return min((due - record.last.at) // 20, _MOST_JITTER)
