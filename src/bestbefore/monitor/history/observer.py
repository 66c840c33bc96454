"""Turning a series of reports into history: changes of status, and when we were looking."""

import msgspec

from bestbefore.config import Config
from bestbefore.dates.moments import DAY, SECOND
from bestbefore.monitor.history.deadlines import deadline_writes
from bestbefore.monitor.history.logbook import Logbook, Standing
from bestbefore.monitor.history.portals import portal_writes
from bestbefore.monitor.report import Report
from bestbefore.store.keys import SEED_NAMES_KEY, own_key
from bestbefore.store.protocol import Append, Put, Write
from bestbefore.store.store import Store
from bestbefore.verdict.records import HISTORY_LIMIT, NOT_OBSERVED, Attempt, Change

_FORGET_AFTER_MS = 7 * DAY  # for a seed that has left the file, and may yet be put back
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
            was = (before.status, before.cause, before.escalated) if before else ("OK", None, False)
            escalated = check.severity == "critical" and check.is_escalated
            if was != (check.status, check.cause, escalated) or name in new:
                change = Change(now, check.status, check.cause, check.reason, escalated)
                seed = config.by_name[name]
                is_blank = check.status == "EMPTY" and report.facts[name].is_blank
                change.before_first_run = is_blank and not seed.watched
                writes.append(_entry(own_key(seed, "changes"), change))
                book.standings[name] = Standing(check.status, now, now, check.cause, escalated)
                if check.status == "OK":
                    del book.standings[name]
            elif before:
                before.since, before.seen = min(before.since, now), now
        book.standings = {
            n: s for n, s in book.standings.items() if now - s.seen < _FORGET_AFTER_MS
        }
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
