"""Keeps a planner in step with the file and the store."""

from collections.abc import Iterator, Sequence

from bestbefore.config import Config
from bestbefore.dates.moments import MINUTE, SECOND
from bestbefore.engine.inputs import has_new_input, input_digests
from bestbefore.engine.planner import Planner
from bestbefore.model.graph import dependents_by_input
from bestbefore.model.seed import Seed
from bestbefore.store.keys import own_key
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store, decoded
from bestbefore.verdict.records import RunRecord

_REREAD_MS = MINUTE  # to learn of a seed that was forgotten, or run by hand
_INPUTS_REREAD_MS = 5 * SECOND  # to learn of an input that another program has advanced


def last_runs(seeds: Sequence[Seed], store: Store) -> list[tuple[Seed, RunRecord | None]]:
    """Return the seeds that are not merely watched, each with the record of its last run."""
    fetched = [seed for seed in seeds if not seed.watched]
    if not fetched:
        return []
    values, _ = store.read([own_key(seed, "run") for seed in as_stored(fetched, store)])
    return [
        (s, decoded(v, RunRecord, own_key(s, "run"))) for s, v in zip(fetched, values, strict=True)
    ]


def outdated(seeds: Sequence[Seed], store: Store) -> list[tuple[Seed, RunRecord]]:
    """Return the seeds whose inputs have advanced since their last run, each with its record."""
    dependents = [seed for seed in seeds if seed.depends_on and not seed.watched]
    if not dependents:
        return []
    runs, digests = last_runs(dependents, store), input_digests(dependents, store)
    return [(s, last) for s, last in runs if last and has_new_input(last, digests[s.name])]


class Timetable(Planner):
    """A planner that reads its seeds' records for itself."""

    def __init__(self) -> None:
        super().__init__()
        self._config: Config | None = None
        self._read_at = self._inputs_read_at = 0
        self._runs_requested = 0
        self._dependents: dict[str, list[Seed]] = {}  # by input
        self._unchecked: set[str] = set()  # the dependents whose inputs may have advanced

    def refresh(self, config: Config, now: int, runs_requested: int = 0) -> None:
        """Plan afresh if the file or the count of requested runs has changed, a minute has passed
        or the clock was set back.
        """
        has_changed = config is not self._config or runs_requested != self._runs_requested
        if has_changed or not 0 <= now - self._read_at < _REREAD_MS:
            self.plan(last_runs(config.seeds, config.store), now)
            self._runs_requested = runs_requested
            self._config, self._read_at = config, now
            self._dependents, self._inputs_read_at = dependents_by_input(config.seeds), 0
        if not 0 <= now - self._inputs_read_at < _INPUTS_REREAD_MS:
            self._unchecked = {s.name for seeds in self._dependents.values() for s in seeds}
            self._inputs_read_at = now
        self._check_inputs(now)

    def finished(self, name: str, record: RunRecord | None, now: int) -> None:
        super().finished(name, record, now)
        self._unchecked.update(seed.name for seed in self._dependents.get(name, ()))
        if name in self._seeds and self._seeds[name].depends_on:
            self._unchecked.add(name)  # its own inputs may have advanced while it ran

    def needs_store(self) -> bool:
        """Return whether `ready` would read from the store."""
        return bool(self._unchecked)

    def ready(self, now: int) -> Iterator[Seed]:
        self._check_inputs(now)
        return super().ready(now)

    def _check_inputs(self, now: int) -> None:
        if self._config and self._unchecked:
            seeds = [self._seeds[name] for name in sorted(self._unchecked) if name in self._seeds]
            for seed, record in outdated(seeds, self._config.store):
                self.input_advanced(seed.name, record, now)
            self._unchecked = set()
