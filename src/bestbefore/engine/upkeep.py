"""Changes to a seed's state that are no run of ours: a request, a forget, a job's report."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, cast

import msgspec
from msgspec.json import encode
from msgspec.structs import replace

from bestbefore.data.date_column import DateColumn, Dated
from bestbefore.dates.parser import read_alone
from bestbefore.engine.previous import Previous, keeps_part_copies
from bestbefore.engine.state import Failed, NewCopy, Observation, SeedState, Step
from bestbefore.engine.writes import commit
from bestbefore.errors import ConfigError, IsRunning, OnlyWatched, StoreError, nearest
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import both_ends
from bestbefore.store.envelope import meta_ttl, mirror_of, wrap
from bestbefore.store.keys import (
    BRIEF_LEASE_MS,
    keys_written_by_runs,
    lease_on,
    new_lease,
    own_key,
    report_lock,
    run_lock,
)
from bestbefore.store.protocol import Drop, Put, Write
from bestbefore.store.renaming import as_stored, carry_over
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.records import Failure, PublishState, RunRecord

_MOST_RECORDS = 10**14  # more would not be read back from the store


def request_run(seed: Seed, store: Store, now: int) -> bool:
    """Make a seed due until it has run. Return False, and change nothing, if it is running."""
    if seed.watched:
        raise OnlyWatched(seed.name)
    (seed,) = as_stored([seed], store)
    key, lease = own_key(seed, "run"), new_lease(run_lock(seed), now, BRIEF_LEASE_MS)
    if (found := store.acquire(lease, [key])) is None:
        return False
    if (record := decoded(found[0], RunRecord, key)) is None:  # it has never run, so it is due
        store.release(lease)
        return True
    requested = encode(replace(record, requested_after=record.last.id))
    if not store.commit(lease, [Put(key, requested)]) and store.value(key) != requested:
        raise StoreError("the store was too slow to take the request; try again")
    return True


def forget(seed: Seed, part: str | None, store: Store, now: int) -> None:
    """Drop what is stored for a seed, or for one of its parts. A watched seed's data stays."""
    lease = lease_on(seed, now)
    if not carry_over(seed, store) or (found := store.acquire(lease, Previous.keys(seed))) is None:
        raise IsRunning(seed.name)
    with store.released_on_error(lease):
        stored = Previous(seed, found)
        writes = _seed_writes(seed, stored) if part is None else _part_writes(seed, part, stored)
    # An earlier try may have gone through, with only its reply lost.
    first = cast(Put | Drop, writes[0])
    expected = first.value if isinstance(first, Put) else None
    if not store.commit(lease, writes) and store.value(first.key) != expected:
        raise IsRunning(seed.name)


def _seed_writes(seed: Seed, previous: Previous) -> list[Write]:
    data = [seed.key, seed.meta_key, *previous.memory.extra_keys]
    keys = [*keys_written_by_runs(seed), *([own_key(seed, "watch")] if seed.watched else data)]
    return list(map(Drop, keys))


def _part_writes(seed: Seed, part: str, previous: Previous) -> list[Write]:
    envelope, parts = previous.envelope, previous.meta.parts or {}
    if seed.watched:
        raise ConfigError("it is only watched, so its parts are its writer's", seed=seed.name)
    if part not in parts or not (envelope and envelope.header):
        raise ConfigError(f"it has no stored part {part!r}; {nearest(part, parts)}", seed=seed.name)
    header = envelope.header | {"parts": _without(envelope.header["parts"], part)}
    ttl = seed.ttl_ms
    writes: list[Write] = [
        Put(seed.meta_key, mirror_of(header), meta_ttl(ttl)),
        Put(seed.key, wrap(header, envelope.payload), ttl),
    ]
    if keeps_part_copies(seed) and (copies := previous.copies()):
        writes.append(Put(own_key(seed, "parts"), msgspec.json.encode(_without(copies, part))))
    if previous.record:
        record = replace(previous.record, failing=_without(previous.record.failing, part))
        writes.append(Put(own_key(seed, "run"), msgspec.json.encode(record)))
    return writes


def _without(table: Mapping[str, object], name: str) -> dict[str, object]:
    return {other: value for other, value in table.items() if other != name}


def parse_report(
    seed: Seed, records: Any, newest: Any, oldest: Any, error: Any, now: int
) -> NewCopy | Failed:
    """Return what a report says. Raises ConfigError, with the reason, if it is malformed."""
    if error is not None:
        if not isinstance(error, str) or not error.strip():
            raise ConfigError("error must be text that says what went wrong")
        return Failed(Failure("answer", message=both_ends(error)))
    if isinstance(records, Integral) and not isinstance(records, bool):
        records = int(records)  # it may be NumPy's
    if records is not None and (type(records) is not int or not 0 <= records < _MOST_RECORDS):
        raise ConfigError("recordCount must be a whole number, 0 or more")
    if oldest is not None and newest is None:
        raise ConfigError("oldestItemAt needs newestItemAt beside it")
    stamps = []
    for name, value in (("newestItemAt", newest), ("oldestItemAt", oldest)):
        if value is not None:
            stamp = read_alone(value, seed.date_parser)
            if stamp is None or stamp.opens > now:
                fault = "lies in the future" if stamp else "is not a date"
                raise ConfigError(f"{name} {fault}: {str(value)[:100]!r}")
            stamps.append(stamp)
    if stamps and stamps[-1].start > stamps[0].end:
        raise ConfigError("oldestItemAt is later than newestItemAt")
    column = DateColumn(seed.date_parser, now)
    column.extend([Dated(newest), Dated(oldest)])
    return NewCopy(
        records=records,
        dates=column,
        position=None if stamps or records is None else str(records),
        revision=repr((records, stamps)) if stamps or records is not None else None,
    )


def take_report(seed: Seed, report: NewCopy | Failed, store: Store, now: int) -> None:
    """Record a report as the seed's latest run."""
    (seed,) = as_stored([seed], store)
    lease = new_lease(report_lock(seed), now, BRIEF_LEASE_MS)
    keys = [own_key(seed, "run"), own_key(seed, "memory")]
    found = store.wait_for(lease, keys)
    record = decoded(found[0], RunRecord, keys[0])
    memory = decoded(found[1], PublishState, keys[1]) or PublishState()
    meta = record.last.as_meta() if record and record.last.fetched_at else None
    before = SeedState(meta, record, memory)
    progress = before.memory_for(seed).progress
    if isinstance(report, NewCopy) and progress and progress.label:
        report = report._replace(position=None)  # once it has had dates, a new count is no advance
    if not commit(Step(seed, before, Observation(lease.holder, 0, report), now), store, lease, []):
        raise StoreError("the store was too slow to take the report; send it again")
