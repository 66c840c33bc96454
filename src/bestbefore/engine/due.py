"""When a seed's next run is due. It follows from the record of its last one, and nothing else.

Moments are epoch milliseconds.
"""

from zlib import crc32

from bestbefore.dates.moments import CLOCK_TOLERANCE_MS, HOUR, MINUTE, SECOND
from bestbefore.model.schedule import Every
from bestbefore.model.seed import Seed
from bestbefore.verdict.records import RunRecord

_FIRST_RETRY_MS = 15 * SECOND  # enough for a server to restart
_LONGEST_RETRY_MS = 30 * MINUTE  # so that a daily seed recovers soon after its source does
_MOST_JITTER_MS = 30 * SECOND  # spreads a large fleet, and is small beside any budget
_BEFORE_OPENING_MS = 5 * SECOND  # so that what came before a window is not seen within it
_FIRST_LATE_PAUSE_MS, _LONGEST_LATE_PAUSE_MS = 5 * MINUTE, HOUR  # most late data is only just late


def due_at(seed: Seed, record: RunRecord | None, now: int) -> int:
    """Return when the next run is due. However many were missed, one makes up for them.

    It is 0 for a seed that has never run, or whose last run a wrong clock dated in the future.
    """
    if record is None or record.last.at > now + CLOCK_TOLERANCE_MS:
        return 0
    last = record.last
    if record.is_requested or record.is_of_other_settings(seed):
        return last.at
    regular = seed.schedule.after(last.at)
    if seed.deadline or record.held:
        regular = min(regular, _exact_run(seed, record) or regular)
    if not record.failures or (last.failure and last.failure.waits_for_its_turn):
        return regular
    ended = last.at + last.duration_ms
    retry = min(regular, ended + retry_pause_ms(record.failures))
    return max(retry, ended + _retry_after_ms(record)) if _retry_after_ms(record) else retry


def next_run_at(seed: Seed, record: RunRecord | None, now: int) -> int | None:
    """Return `due_at`, or `now` if that has passed; None for a watched seed, which we never run."""
    return None if seed.watched else max(due_at(seed, record, now), now)


def _exact_run(seed: Seed, record: RunRecord) -> int | None:
    """Return the next moment at which a run must come, and no sooner: a deadline, a hold's end."""
    ends = (seed.hold_ends(part, findings.since) for part, findings in record.held.items())
    moments = [_deadline_run(seed, record), *(end for end in ends if end > record.last.at)]
    return min(filter(None, moments), default=None)


def _deadline_run(seed: Seed, record: RunRecord) -> int | None:
    """Return when a deadline next needs a run, since we see an arrival only when we run.

    That is as a window opens, at its due moment, when the grace ends, and often while it is late.
    """
    if seed.deadline is None or record.arrival is None:
        return None
    deadline, last = seed.deadline.of(record.calendar), record.last.at
    if (pending := deadline.pending(record.arrival)) is None:
        return None
    end = pending.due + deadline.grace_ms
    moments = [pending.opens - _BEFORE_OPENING_MS, pending.due, end]
    if last >= end:
        pause = min(max((last - end) // 4, _FIRST_LATE_PAUSE_MS), _LONGEST_LATE_PAUSE_MS)
        moments = [last + pause, next(deadline.moments_after(last), last + pause)]
    return min(moment for moment in moments if moment > last)


def retry_pause_ms(failures: int) -> int:
    """Return the pause after so many failures in a row. It doubles with each, up to a limit."""
    return min(_FIRST_RETRY_MS << (failures - 1), _LONGEST_RETRY_MS)


def jittered(seed: Seed, record: RunRecord | None, now: int) -> int:
    """Return a moment just after `due_at`, so that seeds with one schedule spread out.

    Every process arrives at the same moment.
    """
    due = due_at(seed, record, now)
    if record is None or not due or due == _exact_run(seed, record):
        return due
    return due + crc32(f"{seed.name} {due}".encode()) % (_leeway_ms(record, due) + 1)


def is_due(seed: Seed, record: RunRecord | None, now: int) -> bool:
    """Return whether a run may start now.

    An interval has some slack, as cron's call an hour after the last may come a moment short of
    the hour. A pause that the host asked for has none.
    """
    due = due_at(seed, record, now)
    if record and due == _exact_run(seed, record):
        return due <= now
    if record and due and isinstance(seed.schedule, Every) and not _retry_after_ms(record):
        due -= _leeway_ms(record, due)
    return due <= now


def _retry_after_ms(record: RunRecord) -> int:
    """Return the pause that the host asked for when the whole run failed, or 0."""
    return record.last.failure.retry_after if record.last.failure else 0


def _leeway_ms(record: RunRecord, due: int) -> int:
    """Return how far a run may start from its due moment: 5% of the wait, up to a limit."""
    return min((due - record.last.at) // 20, _MOST_JITTER_MS)
