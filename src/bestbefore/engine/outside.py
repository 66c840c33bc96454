"""What a job outside bestbefore says of its own run. Its writer's keys are never touched."""

from typing import Any

from bestbefore.data.date_column import DateColumn, Dated
from bestbefore.dates.parser import read_alone
from bestbefore.engine.state import (
    Failed,
    NewCopy,
    Observation,
    SeedState,
    Step,
)
from bestbefore.engine.writes import commit
from bestbefore.errors import ConfigError, StoreError
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import both_ends
from bestbefore.store.keys import own_key, report_lock
from bestbefore.store.leases import BRIEF_LEASE_MS, new_lease, wait_for
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.records import Failure, PublishState, RunRecord

_MOST_RECORDS = 10**14  # more would not be read back from the store


def parse_report(
    seed: Seed, records: Any, newest: Any, oldest: Any, error: Any, now: int
) -> NewCopy | Failed:
    """Return what a report says. Raises ConfigError, with the reason, if it is malformed."""
    if error is not None:
        if not isinstance(error, str) or not error.strip():
            raise ConfigError("error must be text that says what went wrong")
        return Failed(Failure("answer", message=both_ends(error)))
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
        digests=() if stamps or records is None else (str(records),),
        revision=repr((records, stamps)) if stamps or records is not None else None,
    )


def take_report(seed: Seed, report: NewCopy | Failed, store: Store, now: int) -> None:
    """Record a report as the seed's latest run."""
    (seed,) = as_stored([seed], store)
    lease = new_lease(report_lock(seed), now, BRIEF_LEASE_MS)
    keys = [own_key(seed, "run"), own_key(seed, "memory")]
    found = wait_for(lease, keys, store)
    record = decoded(found[0], RunRecord, keys[0])
    memory = decoded(found[1], PublishState, keys[1]) or PublishState()
    meta = record.last.as_meta() if record and record.last.fetched_at else None
    before = SeedState(meta, record, memory)
    progress = before.memory_for(seed).progress
    if isinstance(report, NewCopy) and progress and progress.label:
        report = report._replace(digests=())  # once it has had dates, a new count is no advance
    if not commit(Step(seed, before, Observation(lease.holder, 0, report), now), store, lease, []):
        raise StoreError("the store was too slow to take the report; send it again")
