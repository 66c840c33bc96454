"""What a job outside bestbefore says of its own run. Its writer's keys are never touched."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from bestbefore.core.envelope import Meta
from bestbefore.core.progress import Content, Extent, follow
from bestbefore.core.records import Attempt, PublishState, RunRecord
from bestbefore.core.seed import Seed
from bestbefore.dates.column import WHOLE, Column, Dated
from bestbefore.dates.moments import SECOND
from bestbefore.dates.single import read_alone
from bestbefore.errors import ConfigError, StoreError, nearest
from bestbefore.runner.bookkeeping import advance_noted, commit, recorded
from bestbefore.runner.learning import learn
from bestbefore.runtime.logs import one_line
from bestbefore.stores.keys import own_key, report_lock
from bestbefore.stores.leases import new_lease, wait_for
from bestbefore.stores.protocol import Write
from bestbefore.stores.store import Store, decoded

_FIELDS = ("recordCount", "newestItemAt", "oldestItemAt", "error")
_MOST_RECORDS = 10**14


class OutsideReport(NamedTuple):
    records: int | None
    dates: list[Dated]
    error: str | None


def parse_report(seed: Seed, fields: dict[str, Any], now: int) -> OutsideReport:
    """Raises ConfigError, with the reason, for a report that is malformed."""
    for name in fields.keys() - _FIELDS:
        raise ConfigError(f"there is no field {name[:100]!r}; {nearest(name[:100], _FIELDS)}")
    records, newest, oldest, error = map(fields.get, _FIELDS)
    if error is not None:
        if not isinstance(error, str) or not error.strip():
            raise ConfigError("error must be text that says what went wrong")
        return OutsideReport(None, [], one_line(error))
    if records is None and newest is None:
        raise ConfigError("send recordCount or newestItemAt, or error if the job failed")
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
    return OutsideReport(records, [Dated(newest), Dated(oldest)], None)


def take_report(seed: Seed, told: OutsideReport, store: Store, now: int) -> None:
    lease = new_lease(report_lock(seed), now, 10 * SECOND)
    keys = [own_key(seed, "run"), own_key(seed, "memory")]
    found = wait_for(lease, keys, store)
    earlier = decoded(found[0], RunRecord, keys[0])
    memory = decoded(found[1], PublishState, keys[1]) or PublishState()
    writes: list[Write] = []
    if told.error:
        last = earlier.last if earlier else Attempt("", now, "failed")
        meta = Meta(last.fetched_at, last.records, "", last.newest_item_at, last.oldest_item_at)
        attempt = Attempt(lease.holder, now, "kept" if last.fetched_at else "failed", 0, told.error)
        record = recorded(seed, earlier, attempt, meta, memory)
    else:
        memory = memory if memory.source == seed.fingerprint() else PublishState(seed.fingerprint())
        column = Column(seed.date_parser, now)
        column.extend(told.dates)
        reading = column.readings(memory.readings)[WHOLE]
        meta = Meta(now, told.records, "", reading.newest, reading.oldest)
        dated = reading.label or (memory.progress and memory.progress.label)
        extent = Extent(told.records or 0, reading.oldest, reading.newest)
        content = Content(extent, reading.label, None if dated else str(told.records))
        progress = follow(memory.progress, content, now)
        memory = replace(memory, progress=progress, readings={WHOLE: [reading]})
        record = recorded(seed, earlier, Attempt(lease.holder, now, "published"), meta, memory)
        record.warnings = tuple(progress.warnings(content)) if seed.opted_in else ()
        learn(seed, store, record, earlier, memory)
        writes = advance_noted(seed, progress, meta)
    if not commit(seed, store, lease, writes, record, memory):
        raise StoreError("the store was too slow to take the report; send it again")
