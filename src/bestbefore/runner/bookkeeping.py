"""The record of a run, written in the same step as whatever else the run leaves."""

import msgspec
from msgspec.structs import replace

from bestbefore.core.envelope import Meta
from bestbefore.core.progress import Progress
from bestbefore.core.records import HISTORY_LIMIT, Advance, Attempt, PublishState, RunRecord
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import SECOND
from bestbefore.stores.keys import own_key
from bestbefore.stores.protocol import Append, Lease, Put, Write
from bestbefore.stores.store import Store

_RECENT_RUNS = 20


def recorded(
    seed: Seed, earlier: RunRecord | None, attempt: Attempt, served: Meta, memory: PublishState
) -> RunRecord:
    """The record after an attempt, with the clocks of the copy that is now being served."""
    attempt = replace(
        attempt,
        records=served.record_count,
        fetched_at=served.fetched_at,
        newest_item_at=served.newest_item_at,
        oldest_item_at=served.oldest_item_at,
        advanced_at=memory.progress.advanced_at if memory.progress else None,
    )
    record = (earlier or RunRecord(attempt)).followed_by(attempt)
    record.advance_seen = memory.progress is not None and memory.progress.seen
    record.source, record.settings = seed.fingerprint(), seed.settings_digest()
    return record


def _limit(seed: Seed) -> int:
    """Runs that are seconds apart say little each, and would only churn the store."""
    return HISTORY_LIMIT if seed.schedule.two_runs().ms >= 20 * SECOND else HISTORY_LIMIT // 10


def advance_noted(seed: Seed, progress: Progress, meta: Meta) -> list[Write]:
    if not progress.seen or progress.advanced_at != meta.fetched_at:
        return []
    advance = msgspec.json.encode(Advance(progress.advanced_at, meta.newest_item_at))
    return [Append(own_key(seed, "advances"), advance, _limit(seed))]


def commit(
    seed: Seed,
    store: Store,
    lease: Lease,
    writes: list[Write],
    record: RunRecord,
    memory: PublishState,
) -> bool:
    """False if the lease has lapsed, and nothing was written."""
    history = own_key(seed, "runs")
    bookkeeping: list[Write] = [
        Put(own_key(seed, "run"), msgspec.json.encode(record)),
        Put(own_key(seed, "memory"), msgspec.json.encode(memory)),
        Append(history, msgspec.json.encode(record.last), _limit(seed)),
    ]
    if store.commit(lease, [*writes, *bookkeeping]):
        return True
    # The lease is gone too if an earlier try went through and only its reply was lost.
    recent = store.entries(history, Attempt, _RECENT_RUNS)
    return any(attempt.id == lease.holder for attempt in recent)
