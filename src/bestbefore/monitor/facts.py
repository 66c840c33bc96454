"""What the store holds about seeds, read in one batch and without their payloads."""

from collections.abc import Sequence

from bestbefore.model.alerting import Mute
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import both_ends
from bestbefore.store.damage import marks_in
from bestbefore.store.envelope import NO_DATA, header_in, meta_from, read_meta, unwrap
from bestbefore.store.keys import DAMAGED_KEY, MUTES_KEY, own_key, run_lock
from bestbefore.store.protocol import LIST_SIZE, Large, Size, Unreadable, Value
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, decoded, decoded_each
from bestbefore.verdict.judge import Facts
from bestbefore.verdict.records import Attempt, RunRecord, WatchRecord

_NO_DATA_SIZES = frozenset(map(len, NO_DATA))


def gather(seeds: Sequence[Seed], store: Store) -> tuple[list[Facts], dict[str, Mute]]:
    """Return each seed's facts, in the order of `seeds`, and the mutes by pattern."""
    seeds = as_stored(seeds, store)
    meta_keys, run_keys, data_keys, watch_keys = [], [], [], {}
    for place, seed in enumerate(seeds):
        meta_keys.append(seed.meta_key)
        run_keys.append(own_key(seed, "run"))
        data_keys.append(seed.key)
        if seed.deadline and seed.watched:
            watch_keys[place] = own_key(seed, "watch")
    keys = [*meta_keys, *run_keys, *watch_keys.values(), DAMAGED_KEY, MUTES_KEY]
    values, sizes = store.read(keys, data_keys)
    mutes = decoded(values.pop(), dict[str, Mute], MUTES_KEY) or {}
    damaged = marks_in(values.pop())
    records = decoded_each(values[len(seeds) : 2 * len(seeds)], RunRecord, run_keys)
    facts = list(map(_facts, seeds, values, records, sizes))
    for (place, key), value in zip(watch_keys.items(), values[2 * len(seeds) :], strict=True):
        facts[place].watch = decoded(value, WatchRecord, key)

    for seed, found in zip(seeds, facts, strict=True) if damaged else ():
        if found.has_data and found.meta and damaged.get(seed.key) == (found.meta.fetched_at or 0):
            found.garbled = f"its data, {seed.key}, was unreadable when it was last asked for"

    # Without a meta, or at the size of a "no data" mark, only the payload itself can tell.
    metas = values[: len(seeds)]
    if all(metas) and _NO_DATA_SIZES.isdisjoint(sizes):
        return facts, mutes
    unclear = [
        (seed, found, size)
        for seed, found, meta, size in zip(seeds, facts, metas, sizes, strict=True)
        if meta is None or size in _NO_DATA_SIZES
    ]
    _look_into_payloads(
        [(s, f) for s, f, size in unclear if f.has_data and size != LIST_SIZE and not f.reported],
        store,
    )
    _look_for_first_runs([(s, f) for s, f, _ in unclear if f.is_blank and not s.watched], store)
    return facts, mutes


def _facts(seed: Seed, meta: Value, record: RunRecord | Unreadable | None, size: Size) -> Facts:
    """Return what a seed's stored meta, run record and payload size say."""
    if not (meta is None or isinstance(meta, bytes)):
        return Facts(unreadable=meta.reason)
    if not isinstance(size, int):
        return Facts(unreadable=size.reason)
    facts, found = Facts(size != 0), None
    if meta is not None:
        facts.meta = found = read_meta(meta)
        if found is None:
            facts.garbled = f"its meta, {seed.meta_key}, is not a JSON object"
        elif found.error:
            found.error = both_ends(found.error)
    if isinstance(record, RunRecord):
        facts.record, last = record, record.last
        if seed.watched:
            _take_report(facts, last)
        elif last.outcome == "failed" and size and found and (found.fetched_at or 0) <= last.at:
            facts.garbled = f"its data, {seed.key}, was unreadable at the last run"
    elif record is not None:
        facts.warning = "The record of its last run is unreadable."
    return facts


def _take_report(facts: Facts, last: Attempt) -> None:
    """Update a watched seed's facts from what its job reported, unless its meta is later."""
    if facts.meta and (facts.meta.fetched_at or 0) > last.at:
        facts.record = None
        return
    if last.fetched_at or facts.meta is None:
        facts.meta = last.as_meta()
    facts.meta.error = last.error
    facts.has_data |= last.fetched_at is not None
    facts.reported = True


def _look_into_payloads(unclear: list[tuple[Seed, Facts]], store: Store) -> None:
    """Update these facts from the seeds' payloads. Of a large one, only the ends are read."""
    if not unclear:
        return
    payloads = store.peek([seed.key for seed, _ in unclear])
    for (seed, facts), payload in zip(unclear, payloads, strict=True):
        if not isinstance(payload, Large):
            _consult_envelope(facts, payload)
        elif header := header_in(payload.head):
            facts.meta = meta_from(header)
        elif b'"_seed"' in payload.head + payload.tail:  # a header that is long, or comes last
            _consult_envelope(facts, store.value(seed.key))


def _consult_envelope(facts: Facts, value: Value) -> None:
    """Update the facts from a payload that may be a "no data" mark, or has no meta."""
    if isinstance(value, Unreadable):
        facts.unreadable = value.reason
        return
    try:
        envelope = unwrap(value or b"")
    except ValueError as error:
        facts.garbled = f"its data is unreadable: {error}"
        return
    facts.has_data = envelope is not None
    if envelope and envelope.header and facts.meta is None:
        facts.meta = meta_from(envelope.header)


def _look_for_first_runs(blank: list[tuple[Seed, Facts]], store: Store) -> None:
    """Note in the facts of seeds with nothing stored whether a run holds their lease."""
    if not blank:
        return
    holders, _ = store.read([run_lock(seed) for seed, _ in blank])
    for (_, facts), holder in zip(blank, holders, strict=True):
        facts.is_running = isinstance(holder, bytes)
