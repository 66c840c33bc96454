"""Keeps a planner in step with the file and the store."""

from collections.abc import Sequence

from bestbefore.core.records import RunRecord
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import MINUTE
from bestbefore.loading import Config
from bestbefore.scheduling.planner import Planner
from bestbefore.stores.keys import own_key
from bestbefore.stores.renaming import as_stored
from bestbefore.stores.store import Store, decoded

_REREAD_MS = MINUTE  # to learn of a seed that was forgotten, or run by hand


def last_runs(seeds: Sequence[Seed], store: Store) -> list[tuple[Seed, RunRecord | None]]:
    """Return the seeds that are not merely watched, each with the record of its last run."""
    fetched = [seed for seed in seeds if not seed.watched]
    values, _ = store.read([own_key(seed, "run") for seed in as_stored(fetched, store)])
    return [
        (s, decoded(v, RunRecord, own_key(s, "run"))) for s, v in zip(fetched, values, strict=True)
    ]


class Timetable(Planner):
    """A planner that reads its seeds' records for itself."""

    _config: Config | None = None
    _read_at = 0

    def refresh(self, config: Config, now: int) -> None:
        """Plan afresh if the file has changed, a minute has passed or the clock was set back."""
        if config is not self._config or not 0 <= now - self._read_at < _REREAD_MS:
            self.plan(last_runs(config.seeds, config.store), now)
            self._config, self._read_at = config, now
