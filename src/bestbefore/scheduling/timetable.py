"""When each seed is next due, as the store has it."""

from collections.abc import Sequence

from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import MINUTE
from bestbefore.loading import Config
from bestbefore.stores.keys import own_key
from bestbefore.stores.store import Store, decoded

Queue = list[tuple[int, str]]  # a heap of due times and names

_REREAD = MINUTE  # to learn of a seed that was forgotten, or run by hand


def last_runs(seeds: Sequence[Seed], store: Store) -> list[tuple[Seed, RunRecord | None]]:
    """Those that we fetch, each with its record."""
    fetched = [seed for seed in seeds if not seed.watched]
    values, _ = store.read([own_key(seed, "run") for seed in fetched])
    return [
        (s, decoded(v, RunRecord, own_key(s, "run"))) for s, v in zip(fetched, values, strict=True)
    ]


class Timetable:
    def __init__(self) -> None:
        self._config: Config | None = None
        self._read_at = 0

    def news(self, config: Config, now: int) -> list[tuple[Seed, RunRecord | None]] | None:
        """Every seed's last run; or None, if they were read lately for this same file."""
        if config is self._config and 0 <= now - self._read_at < _REREAD:
            return None
        runs = last_runs(config.seeds, config.store)
        self._config, self._read_at = config, now
        return runs
