"""What sweeps keep of deadlines: each due moment that was met, or that its publisher missed."""

from collections.abc import Iterator
from itertools import takewhile

import msgspec
from msgspec import UNSET, Struct

from bestbefore.model.deadline import Deadline
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.logbook import LEDGER_LIMIT, Awaited, Logbook
from bestbefore.monitor.report import Report
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Append, Write


class Settled(Struct, array_like=True, gc=False):
    """A due moment, by the end of its grace in epoch milliseconds."""

    at: int
    met: bool


def deadline_writes(seeds: list[Seed], report: Report, book: Logbook) -> list[Write]:
    """Bring the logbook up to date, and return the writes for the moments that are now settled."""
    writes: list[Write] = []
    before, book.awaited = book.awaited, {}
    for seed in seeds:
        if seed.deadline is None:
            continue
        check, facts = report.checks[seed.name], report.facts[seed.name]
        awaited = book.awaited[seed.name] = before.get(seed.name) or Awaited()
        if check.due_at is UNSET or not facts.has_data:
            continue
        is_late = isinstance(check.late_min, int)
        if is_late or check.due_at != awaited.due:
            holder = facts.watch if seed.watched else facts.record
            deadline = seed.deadline.of(holder.calendar if holder else None)
            # A moment whose grace ended before this unbroken series of sweeps was not observed.
            after = max(awaited.settled, book.observed[-1][0] - deadline.grace_ms - 1)
            outcomes = dict(_by_arrival(seed, deadline, report, awaited, after))
            if is_late and check.cause == "publisher":
                outcomes.update(_missed(seed, deadline, report, after))
            for due, met in outcomes.items():
                entry = msgspec.json.encode(Settled(due + deadline.grace_ms, met))
                writes.append(Append(own_key(seed, "deadlines"), entry, LEDGER_LIMIT))
            awaited.settled = max([awaited.settled, *outcomes])
        awaited.due, awaited.is_late = check.due_at, is_late
    return writes


def _by_arrival(
    seed: Seed, deadline: Deadline, report: Report, awaited: Awaited, after: int
) -> Iterator[tuple[int, bool]]:
    """Yield (due moment, whether it was met) for those that a new arrival has settled."""
    record, pending = report.facts[seed.name].record, report.checks[seed.name].due_at
    if awaited.due is None or awaited.due == pending:
        return
    if next(deadline.moments_after(awaited.due - 1), None) != awaited.due:
        return  # the moment was moved or cancelled
    if not (seed.watched or (record and record.arrival and record.arrival.seen)):
        return  # a first run is no arrival
    reading = next(r for r in report.readings(seed.name) if r.kind.budget_field == "due_at")
    arrived = reading.since or report.at
    for due in deadline.moments_after(max(after, awaited.due - 1)):
        if reading.due is not None and due >= reading.due:
            return
        if arrived <= due + deadline.grace_ms:
            yield due, True
        elif seed.watched:  # its writer has dated the arrival
            if reading.kind.of_content and not awaited.is_late:
                yield due, False
        elif due == awaited.due and not awaited.is_late:  # the first run after the grace found it
            yield due, True


def _missed(seed: Seed, deadline: Deadline, report: Report, after: int) -> dict[int, bool]:
    """Return False for each moment after whose grace we have asked, and found nothing new."""
    record, first = report.facts[seed.name].record, report.checks[seed.name].due_at
    assert isinstance(first, int)
    asked = record.last.at if record and not seed.watched else report.at
    moments = deadline.moments_after(max(after, first - 1))
    return dict.fromkeys(takewhile(lambda due: due + deadline.grace_ms <= asked, moments), False)
