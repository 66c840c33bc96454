"""What the store holds of a seed's inputs: their data, and whether they have advanced."""

from collections.abc import Sequence
from typing import Any

from bestbefore.errors import ConfigError
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.payload import digest
from bestbefore.store.envelope import read_meta
from bestbefore.store.keys import own_key
from bestbefore.store.renaming import as_stored, read_envelope
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.records import Meta, RunRecord


def input_data(seed: Seed, name: str, store: Store) -> Any:
    """Return the stored data of a declared input, or None. A damaged value raises StoreError."""
    if name not in seed.depends_on:
        problem = f"run.input({name!r}) asks for a seed that is not listed here; add it"
        raise ConfigError(problem, seed=seed.name, setting="depends_on")
    known = seed.known_inputs.get(name)
    if known and not known.keep_data:
        problem = f"its input {name!r} has keep_data = false, so there is nothing to read"
        raise ConfigError(problem, seed=seed.name, setting="depends_on")
    source = known or Seed(name)
    envelope = read_envelope(source, store)
    if envelope is None and known is None:
        hint = "if it has another key, put the Seed itself in depends_on"
        SeedLog(seed.name).warning("its input %s has no data at %s; %s", name, source.key, hint)
    return envelope.data() if envelope else None


def input_digests(seeds: Sequence[Seed], store: Store) -> dict[str, str]:
    """Return, for each of these seeds, a digest that changes when one of its inputs advances.

    A run stores the one that it began with. So no two machines' clocks are compared, and an
    advance during the run is not missed.
    """
    inputs = {name: one for seed in seeds for name, one in seed.known_inputs.items()}
    stored = as_stored(list(inputs.values()), store)
    run_keys = [own_key(one, "run") for one in stored]
    values, _ = store.read([*run_keys, *(one.meta_key for one in stored if one.watched)])
    metas = iter(values[len(stored) :])
    marks = {}
    for name, one, key, value in zip(inputs, stored, run_keys, values, strict=False):
        raw_meta = next(metas) if one.watched else None
        meta = read_meta(raw_meta) if isinstance(raw_meta, bytes) else None
        marks[name] = _mark(decoded(value, RunRecord, key), meta)
    return {
        seed.name: digest(repr([marks.get(name) for name in sorted(seed.depends_on)]))[:16]
        for seed in seeds
    }


def _mark(record: RunRecord | None, meta: Meta | None) -> tuple[object, object]:
    """Return what changes when an input advances. `meta` is that of a watched seed's writer."""
    advanced_at = record.last.advanced_at if record else None
    if meta:
        return advanced_at, meta.advanced_at or meta.newest_item_at or meta.record_count
    return advanced_at, None


def has_new_input(record: RunRecord | None, inputs_digest: str) -> bool:
    """Return whether an input has advanced since the last run began, and no host forbids a run."""
    if record is None or (record.last.failure and record.last.failure.retry_after):
        return False
    return record.inputs != inputs_digest
