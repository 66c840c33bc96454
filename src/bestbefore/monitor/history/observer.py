"""Turning a series of reports into history: changes of status, deadlines, and when we looked."""

from collections.abc import Iterator
from itertools import takewhile

import msgspec
from msgspec import UNSET, Struct

from bestbefore.config import Config
from bestbefore.dates.moments import DAY, SECOND
from bestbefore.model.deadline import Deadline
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.logbook import LEDGER_LIMIT, Awaited, Logbook, Standing
from bestbefore.monitor.history.portals import portal_writes
from bestbefore.monitor.report import Report
from bestbefore.store.keys import SEED_NAMES_KEY, own_key
from bestbefore.store.protocol import Append, Put, Write
from bestbefore.store.store import Store
from bestbefore.verdict.records import HISTORY_LIMIT, NOT_OBSERVED, Attempt, Change

_FORGET_AFTER_MS = 7 * DAY  # for a seed that has left the file, and may yet be put back
_WELL = ("OK", None, False, False)
_WRITERS_DELAY_MS = 30 * SECOND  # between another program's `fetchedAt` and its write


class Observer:
    """Sweeps that lie at most `max_gap_ms` apart count as having watched the time between."""

    def __init__(self, max_gap_ms: int) -> None:
        self.max_gap_ms = max_gap_ms
        self._recorded_config: Config | None = None
        self._publishes: dict[str, int] = {}

    def observe(self, config: Config, report: Report, book: Logbook, store: Store) -> list[Write]:
        """Bring the logbook up to date, and return what goes into the seeds' own histories."""
        now = report.at
        if book.observed and book.observed[-1][1] > now:  # a sweep had its clock ahead
            book.observed = [(start, min(end, now)) for start, end in book.observed if start <= now]
        last = book.observed[-1][1] if book.observed else 0
        new, writes = self._newcomers(config, store, now)
        for name, check in report.checks.items():
            before = book.standings.get(name)
            was = (
                (before.status, before.cause, before.escalated, before.is_broken)
                if before
                else _WELL
            )
            escalated = check.severity == "critical" and check.is_escalated
            is_broken = bool(check.findings)
            if was != (check.status, check.cause, escalated, is_broken) or name in new:
                change = Change(now, check.status, check.cause, check.reason, escalated)
                seed, change.is_broken = config.by_name[name], is_broken
                is_blank = check.status == "EMPTY" and report.facts[name].is_blank
                change.before_first_run = is_blank and not seed.watched
                writes.append(_entry(own_key(seed, "changes"), change))
                book.standings[name] = Standing(
                    check.status, now, now, check.cause, escalated, is_broken
                )
                if check.status == "OK":
                    del book.standings[name]
            elif before:
                before.since, before.seen = min(before.since, now), now
        standings = book.standings.items()
        book.standings = {name: one for name, one in standings if now - one.seen < _FORGET_AFTER_MS}
        if book.observed and now - last <= self.max_gap_ms:
            book.observed[-1] = book.observed[-1][0], now
        else:
            book.observed = [*book.observed, (now, now)][-HISTORY_LIMIT:]
        writes += deadline_writes(config.seeds, report, book)
        writes += portal_writes(config.seeds, report, book, config.store)
        return writes + self._seen_runs(config, report, last - _WRITERS_DELAY_MS, new)

    def note_stored(self, config: Config) -> None:
        """Note that the writes of `observe` went through."""
        self._recorded_config = config

    def _newcomers(self, config: Config, store: Store, now: int) -> tuple[set[str], list[Write]]:
        """Return the seeds that are new to the file, and the writes that record who came and
        left.
        """
        if config is self._recorded_config:
            return set(), []
        known = store.record(SEED_NAMES_KEY, dict[str, str]) or {}
        present = {seed.name: own_key(seed, "changes") for seed in config.seeds}
        if known == present:
            return set(), []
        writes: list[Write] = [Put(SEED_NAMES_KEY, msgspec.json.encode(present))]
        for seed in config.seeds:  # a renamed seed has neither come nor left
            if seed.was in known and seed.name not in known:
                del known[seed.was]
                known[seed.name] = present[seed.name]
        left = set(known.values()) - set(present.values())
        writes += [_entry(key, Change(now, NOT_OBSERVED)) for key in left]
        return {name for name, key in present.items() if known.get(name) != key}, writes

    def _seen_runs(self, config: Config, report: Report, since: int, new: set[str]) -> list[Write]:
        """Return a run for each new publish of a watched seed, whose writer keeps no history."""
        writes: list[Write] = []
        for seed in config.seeds:
            facts = report.facts[seed.name]
            if not (seed.watched and facts.meta and facts.meta.fetched_at) or facts.reported:
                continue
            meta, at = facts.meta, facts.meta.fetched_at
            if self._publishes.get(seed.name) != at and (at > since or seed.name in new):
                self._publishes[seed.name] = at
                run = Attempt(f"seen-{at}", at, "published", 0, None, meta.record_count, at)
                run.newest_item_at, run.advanced_at = meta.newest_item_at, meta.advanced_at
                writes.append(_entry(own_key(seed, "runs"), run))
        return writes


def _entry(key: str, entry: object) -> Append:
    return Append(key, msgspec.json.encode(entry), HISTORY_LIMIT)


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
