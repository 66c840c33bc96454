"""Reading from the store when each seed last ran."""

from collections.abc import Sequence

from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.stores.store import Store, decoded


def last_runs(seeds: Sequence[Seed], store: Store) -> list[tuple[Seed, RunRecord | None]]:
    """Those that we fetch, each with its record."""
    fetched = [seed for seed in seeds if not seed.watched]
    keys = [seed.run_key for seed in fetched]
    values, _ = store.read(keys)
    records = (decoded(value, RunRecord, key) for key, value in zip(keys, values, strict=True))
    return list(zip(fetched, records, strict=True))
