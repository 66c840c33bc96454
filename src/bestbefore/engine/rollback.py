"""Serving an earlier copy again, with its own dates, in one step under the seed's lease."""

from typing import NamedTuple

from msgspec.json import encode
from msgspec.structs import replace

from bestbefore.data.date_column import WHOLE
from bestbefore.data.digests import content_digest
from bestbefore.dates.moments import iso
from bestbefore.engine.previous import Previous
from bestbefore.engine.writes import drops, keys_of, nth_earlier, was_recorded
from bestbefore.errors import IsRunning, OnlyWatched, Unusable
from bestbefore.model.seed import Seed
from bestbefore.store.envelope import Envelope, meta_ttl
from bestbefore.store.keys import earlier_key, lease_on, own_key
from bestbefore.store.protocol import Append, Drop, Put, Value, Write
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, envelope_in
from bestbefore.verdict.records import (
    HISTORY_LIMIT,
    Attempt,
    EarlierCopy,
    Meta,
    PublishState,
    RunRecord,
)

_MOST_WITHDRAWN = 20  # digests for each part; every run reads and writes them


class Restored(NamedTuple):
    """The copy that is served again. `warning` is set if it is already past `max_stale`."""

    fetched_at: int | None
    records: int | None
    warning: str | None


def roll_back(seed: Seed, back: int, store: Store, now: int, serial: int | None = None) -> Restored:
    """Serve the copy so many back, and withdraw those after it.

    Raises Unusable if there is no such copy, it lacks the `serial` given, or a run holds the lease.
    """
    if seed.watched:
        raise OnlyWatched(seed.name)
    (seed,) = as_stored([seed], store)
    lease = lease_on(seed, now)
    if (found := store.acquire(lease, Previous.keys(seed))) is None:
        raise IsRunning(seed.name)
    with store.released_on_error(lease):
        served = Previous(seed, found)
        if serial is not None and nth_earlier(seed, served.memory.earlier, back).serial != serial:
            raise Unusable(f"the copies of {seed.name} have changed since you looked; look again")
        attempt = Attempt(lease.holder, now, "kept", action="rollback")
        restored, writes = _restoring(seed, served, back, store, attempt)
    if not (store.commit(lease, writes) or was_recorded(seed, store, lease)):
        raise Unusable("the lease lapsed during the rollback, so nothing was changed; try again")
    since = restored.meta.fetched_at
    warning = None
    if since is None or now - since > seed.max_stale.span(since):
        warning = (
            f"That copy is past max_stale ({seed.max_stale}), so {seed.name} is STALE_SEED until a"
            " run publishes other content."
        )
    return Restored(since, restored.meta.record_count, warning)


def earlier_envelope(seed: Seed, back: int, store: Store) -> Envelope:
    """Return the copy so many back. Raises Unusable if there is none."""
    (seed,) = as_stored([seed], store)
    key = earlier_key(_stored_copy(seed, back, store).serial, seed.key)
    if (envelope := envelope_in(store.value(key), key)) is None:
        raise Unusable(f"that copy of {seed.name} has expired")
    return envelope


def latest_earlier_copy(seed: Seed, store: Store) -> tuple[int, Meta]:
    """Return the serial and the meta of the copy one back. Raises Unusable if there is none."""
    (seed,) = as_stored([seed], store)
    copy = _stored_copy(seed, 1, store)
    earlier, _ = _read_usable(seed, copy, store)
    return copy.serial, earlier.meta


def _stored_copy(seed: Seed, back: int, store: Store) -> EarlierCopy:
    """Return the entry for the copy so many back. Raises Unusable if there is none."""
    memory = store.record(own_key(seed, "memory"), PublishState)
    return nth_earlier(seed, memory.earlier if memory else [], back)


def _restoring(
    seed: Seed, served: Previous, back: int, store: Store, attempt: Attempt
) -> tuple[Previous, list[Write]]:
    """Return the earlier state, and the writes that bring it back."""
    copies = served.memory.earlier
    restored, values = _read_usable(seed, nth_earlier(seed, copies, back), store)
    undone = [served, *(_read(seed, copy, store)[0] for copy in copies[: back - 1])]
    memory = replace(
        restored.memory,
        earlier=copies[back:],
        withdrawn=_withdrawn(seed, undone, restored),
        validators={},
        extra_keys=served.memory.extra_keys,
    )
    attempt.tell_of(restored.meta)
    attempt.advanced_at = memory.progress.advanced_at if memory.progress else None
    values[own_key(seed, "memory")] = encode(memory)
    values[own_key(seed, "run")] = encode(_record(served, restored, attempt))
    ttls = dict.fromkeys([own_key(seed, "parts"), own_key(seed, "memory"), own_key(seed, "run")])
    ttls[seed.meta_key] = meta_ttl(seed.ttl_ms)
    writes = drops(copies[:back])  # first, so that a full store has room
    for key, value in values.items():
        ttl = ttls.get(key, seed.ttl_ms)
        writes.append(Put(key, value, ttl) if isinstance(value, bytes) else Drop(key))
    return restored, [*writes, Append(own_key(seed, "runs"), encode(attempt), HISTORY_LIMIT)]


def _read(seed: Seed, copy: EarlierCopy, store: Store) -> tuple[Previous, dict[str, Value]]:
    """Return an earlier copy's state, and its values by the keys that they came from."""
    values = dict(zip(copy.keys, store.read(keys_of(copy))[0], strict=True))
    return Previous(seed, [values.get(key) for key in Previous.keys(seed)]), values


def _read_usable(seed: Seed, copy: EarlierCopy, store: Store) -> tuple[Previous, dict[str, Value]]:
    """As `_read`, but raises Unusable if the copy's data is gone."""
    state, values = _read(seed, copy, store)
    if state.envelope is None:
        raise Unusable(f"that copy of {seed.name} has expired, or is unreadable")
    return state, values


def _record(served: Previous, restored: Previous, rollback: Attempt) -> RunRecord:
    """Return the record of the latest run, with the clocks and remarks of the restored copy."""
    old, record = restored.record or RunRecord(rollback), served.record or RunRecord(rollback)
    run = record.last
    last = replace(rollback, id=run.id, at=run.at, duration_ms=run.duration_ms, action=None)
    last.outcome = "kept" if record.failures else "published"
    last.error, last.failure = run.error, run.failure
    note = f"It was rolled back to this copy at {iso(rollback.at)}."
    return replace(
        record,
        last=last,
        warnings=(*old.warnings, note),
        arrival=old.arrival,
        etag=old.etag,
        doubts=old.doubts,
        is_undated=old.is_undated,
        advance_seen=old.advance_seen,
        learnt=old.learnt,
    )


def _withdrawn(seed: Seed, undone: list[Previous], restored: Previous) -> dict[str, list[str]]:
    """Return the digests that may not be published again, by part."""
    withdrawn, good = dict(undone[0].memory.withdrawn), _digests(seed, restored)
    for state in undone:
        for part, digests in _digests(seed, state).items():
            withdrawn[part] = [*digests, *withdrawn.get(part, ())][:_MOST_WITHDRAWN]
    return {p: [d for d in own if d not in good.get(p, ())] for p, own in withdrawn.items()}


def _digests(seed: Seed, state: Previous) -> dict[str, list[str]]:
    """Return for each part the digest of its data, and any of just the rows with a value."""
    if seed.parts:
        copies = {name: bytes(copy.data) for name, copy in (state.copies() or {}).items()}
    else:
        copies = {WHOLE: state.envelope.payload} if state.envelope else {}
    of_rows = {part: [one.digest] for part, one in state.memory.outlines.items() if one.digest}
    return {p: [content_digest(seed.ignore, c, p), *of_rows.get(p, ())] for p, c in copies.items()}
