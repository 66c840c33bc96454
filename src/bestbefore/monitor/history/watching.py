"""What sweeps do for a watched seed with a deadline: fetch its calendar, and note its arrivals."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from bestbefore.config import Config
from bestbefore.data.digests import unordered_digest, without_ignored
from bestbefore.dates.moments import MINUTE, from_ms
from bestbefore.engine.calendar import copy_for, fetched_copy, is_local, needs_fetch
from bestbefore.errors import StoreError
from bestbefore.model.deadline import CalendarCopy
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report, assess
from bestbefore.runtime.logs import log
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import run_blocking
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Put, Write
from bestbefore.store.renaming import read_envelope
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.clocks.deadline import watched_arrival
from bestbefore.verdict.records import Meta, WatchRecord

_FETCHES_AT_ONCE = 8
_REREAD_FILE_MS = MINUTE  # so that an edit shows soon, without a parse in every sweep


class Calendars:
    """Fetches run outside the sweep's lease, and the next sweep stores what they brought."""

    def __init__(self) -> None:
        self._fetched: dict[str, CalendarCopy] = {}  # by seed

    def fetches(self, config: Config, now: int) -> Callable[[], None] | None:
        """Return the work of fetching the calendars that need it; None if none does."""
        seeds = _with_calendars(config)
        if not seeds:
            return None
        report = assess(seeds, seeds, config.store, from_ms(now))
        lead_ms = 2 * config.sweep_every.ms + MINUTE  # so that it is stored before the miss
        wanted = []
        for seed in seeds:
            assert seed.deadline
            copy = self._latest(seed, report.facts[seed.name].watch)
            due = report.checks[seed.name].due_at
            last_look = due + seed.deadline.grace_ms - lead_ms if isinstance(due, int) else None
            if copy and is_local(seed, Secrets(os.environ)):
                last_look = copy.tried_at + _REREAD_FILE_MS
            if needs_fetch(copy, now, last_look):
                wanted.append((seed, copy))
        return partial(self._fetch, wanted, now) if wanted else None

    def writes(self, config: Config, store: Store) -> list[Write]:
        """Return the writes that store new copies, and drop those read under other settings."""
        seeds = _with_calendars(config)
        if not seeds:
            return []
        keys = [own_key(seed, "watch") for seed in seeds]
        writes: list[Write] = []
        for seed, key, value in zip(seeds, keys, store.read(keys)[0], strict=True):
            watch = decoded(value, WatchRecord, key) or WatchRecord()
            if (latest := self._latest(seed, watch)) != watch.calendar:
                writes.append(Put(key, msgspec.json.encode(replace(watch, calendar=latest))))
        return writes

    def _latest(self, seed: Seed, watch: WatchRecord | None) -> CalendarCopy | None:
        """Return the later of our copy and the stored one, which may be another instance's."""
        stored = copy_for(seed, watch.calendar if watch else None)
        copies = filter(None, [stored, copy_for(seed, self._fetched.get(seed.name))])
        return max(copies, key=lambda copy: copy.tried_at, default=None)

    def _fetch(self, wanted: list[tuple[Seed, CalendarCopy | None]], now: int) -> None:
        async def work() -> None:
            while wanted:
                seed, old = wanted.pop()
                self._fetched[seed.name] = await fetched_copy(seed, old, now, Secrets(os.environ))

        async def together() -> None:
            await asyncio.gather(*(work() for _ in range(_FETCHES_AT_ONCE)))

        run_blocking(together())


def _with_calendars(config: Config) -> list[Seed]:
    return [seed for seed in config.seeds if seed.watched and seed.deadline and seed.deadline.ics]


def arrival_writes(config: Config, report: Report) -> list[Write]:
    """Return the writes that record what has arrived since the last sweep."""
    writes: list[Write] = []
    for seed in config.seeds:
        facts = report.facts[seed.name]
        if not (seed.watched and seed.deadline and facts.meta) or facts.reported:
            continue
        before = facts.watch or WatchRecord()
        arrival = watched_arrival(seed, before, facts.meta, report.at)
        watch = replace(before, arrival=arrival, looked_at=facts.meta.fetched_at)
        if seed.met_by == "change":
            watch = _with_changes(seed, watch, facts.meta, config.store, report.at)
        if watch != before:
            writes.append(Put(own_key(seed, "watch"), msgspec.json.encode(watch)))
    return writes


def _with_changes(
    seed: Seed, watch: WatchRecord, meta: Meta, store: Store, now: int
) -> WatchRecord:
    """Return the watch with a changed payload as its arrival. Each publish is read once."""
    if watch.revision and watch.published_at == meta.fetched_at:
        return watch
    try:
        envelope = read_envelope(seed, store)
    except StoreError as error:
        log.warning("%s could not be compared with its last publish: %s", seed.name, error)
        return watch
    if envelope is None:
        return watch
    revision = unordered_digest(without_ignored(seed.ignore, envelope.payload, bool(meta.parts))[0])
    arrival = watch.arrival
    if arrival and watch.revision not in (None, revision):
        arrival = replace(arrival, at=min(meta.fetched_at or now, now), seen=True)
    return replace(watch, arrival=arrival, revision=revision, published_at=meta.fetched_at)
