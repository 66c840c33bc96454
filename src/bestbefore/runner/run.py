"""The steps of one run, in order."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import httpx2
from msgspec.structs import replace

from bestbefore.core.due import is_due
from bestbefore.core.envelope import Meta
from bestbefore.core.failure import Failure
from bestbefore.core.payload import MIB
from bestbefore.core.records import Attempt, Failing, Outcome, PublishState, RunRecord
from bestbefore.core.seed import Seed
from bestbefore.core.words import listed
from bestbefore.dates.moments import SECOND, Clock, to_ms
from bestbefore.errors import ConfigError, FetchError, StoreError
from bestbefore.http.client import Routes
from bestbefore.runner.bookkeeping import commit, recorded
from bestbefore.runner.fetching import Fetch
from bestbefore.runner.learning import learn
from bestbefore.runner.merging import Merge
from bestbefore.runner.previous import Previous
from bestbefore.runner.publication import Publication, prepare, upkeep
from bestbefore.runtime.logs import SeedLog, describe, one_line
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, in_thread, run_blocking, within
from bestbefore.stores.leases import lease_on, release, renewed
from bestbefore.stores.protocol import Put, Write
from bestbefore.stores.store import Store, check_arguments

T = TypeVar("T")

_LEAST_TIME_FOR_HOOKS = 30
_SMALL_ANSWER = 20_000  # bytes


@dataclass(frozen=True)
class RunResult:
    """`outcome` is `published`; `kept` (the run failed, and a last good copy stands); `failed`
    (there is none); or `busy` (another run holds the lease). `data` is what is now being served.
    """

    outcome: Outcome
    data: Any = field(default=None, repr=False)
    error: str | None = None
    records: int | None = None
    misconfigured: bool = field(default=False, repr=False)  # these two are for our own commands
    failed_parts: tuple[str, ...] = field(default=(), repr=False)


def run_seed(
    seed: Seed,
    *,
    store: Store,
    clock: Clock | None = None,
    transport: httpx2.AsyncBaseTransport | None = None,
    env: Mapping[str, str] | None = None,
) -> RunResult:
    """Fetch a seed and publish it, or keep its last good copy.

    A failing source or seed gives a result; only an unusable store or a wrong call raises.
    `clock`, `transport` and `env` stand in for the time, the network and the environment.
    """
    return run_blocking(arun_seed(seed, store=store, clock=clock, transport=transport, env=env))


async def arun_seed(
    seed: Seed,
    *,
    store: Store,
    clock: Clock | None = None,
    transport: httpx2.AsyncBaseTransport | None = None,
    env: Mapping[str, str] | None = None,
) -> RunResult:
    """The awaitable twin of `run_seed`."""
    check_arguments(store, seed)
    return await OneRun(seed, store, clock, transport, env).result()


class OneRun:
    """`record` is the seed's record as the run left it or, if it was not due, as it found it.

    A batch of runs lends each a `client`. Its event loop is ours, so may wait for a local store.
    """

    def __init__(
        self,
        seed: Seed,
        store: Store,
        clock: Clock | None = None,
        transport: httpx2.AsyncBaseTransport | None = None,
        env: Mapping[str, str] | None = None,
        client: httpx2.AsyncClient | None = None,
    ) -> None:
        if seed.watched:
            raise ConfigError("it is only watched; give it a source to run it", seed=seed.name)
        self._seed = seed
        self._store = store
        self._secrets = Secrets(os.environ if env is None else env)
        self._routes = Routes(seed, self._secrets, transport, client)
        self._may_block = client is not None and store.backend.is_local
        self._log = SeedLog(seed.name)
        self._now = to_ms(clock() if clock else datetime.now(UTC))  # read once, for all it writes
        self._started = time.monotonic()
        self._lease = lease_on(seed, self._now)
        self.record: RunRecord | None = None

    async def result(self, *, only_if_due: bool = False) -> RunResult:
        """Whether it is due is decided under the lease, so that two schedulers run it once."""
        try:
            keys = Previous.keys(self._seed)
            found = await self._stored(self._store.acquire, self._lease, keys)
            if found is None:
                self._log.debug("another run holds the lease")
                return RunResult("busy")
            previous = Previous(self._seed, found)
            if only_if_due and not is_due(self._seed, previous.record, self._now):
                self.record = previous.record
                await in_thread(release, self._lease, self._store)
                return RunResult("busy", error="another process has just run it")
            with renewed(self._lease, self._store):
                return await self._under_lease(previous)
        except asyncio.CancelledError:
            await in_thread(release, self._lease, self._store)
            raise

    async def _under_lease(self, previous: Previous) -> RunResult:
        fetch = Fetch(self._routes, previous, self._secrets, self._now)
        merge = Merge(self._seed, previous, self._secrets, self._now)
        try:
            raw = await fetch.within(self._time_left())
            publication = await self._prepare(raw, merge, previous)
            publication.memory.validators = fetch.validators(merge.failing)
        except Exception as error:
            return await in_thread(self._keep, previous, error, merge.failing, fetch.turns)
        return await self._stored(self._publish, previous, publication, merge.failing, fetch.turns)

    async def _stored(self, step: Callable[..., T], *arguments: Any) -> T:
        return step(*arguments) if self._may_block else await in_thread(step, *arguments)

    def _time_left(self) -> float:
        """A slow store takes its time out of the fetch's, but never more than half of it."""
        timeout = self._seed.timeout.ms / SECOND
        return max(timeout - (time.monotonic() - self._started), timeout / 2)

    async def _prepare(self, raw: Any, merge: Merge, previous: Previous) -> Publication:
        seconds = max(self._seed.timeout.ms / SECOND, _LEAST_TIME_FOR_HOOKS)
        work = partial(prepare, self._seed, raw, merge, previous, self._secrets, self._now)
        # Only a user's hooks can hang, and only a large answer can take long.
        is_quick = self._seed.origin.hooks_are_ours and 0 < self._routes.received < _SMALL_ANSWER
        try:
            publication = work() if is_quick else await within(seconds, in_thread(work))
        except Overdue:
            raise FetchError(f"checking the data timed out after {seconds:g} seconds") from None
        largest = self._store.backend.largest_value
        for write in publication.writes:
            if isinstance(write, Put) and len(write.value) > largest:
                raise FetchError(
                    f"{write.key} would be {len(write.value) / MIB:.1f} MiB, over the store's limit"
                    f" of {largest // MIB} MiB; store less, or set keep_data = false"
                )
        return publication

    def _publish(
        self,
        previous: Previous,
        publication: Publication,
        failing: dict[str, Failing],
        turns: list[str],
    ) -> RunResult:
        record = self._record(previous, "published", publication.meta, publication.memory)
        record.warnings, record.failing = tuple(publication.warnings), failing
        learn(self._seed, self._store, record, previous.record, publication.memory)
        try:
            if not self._commit(
                publication.writes, record, replace(publication.memory, turns=turns)
            ):
                return self._overtaken()
        except StoreError:
            release(self._lease, self._store)
            raise
        records = publication.meta.record_count
        return RunResult("published", publication.data, None, records, failed_parts=tuple(failing))

    def _keep(
        self, previous: Previous, error: Exception, failing: dict[str, Failing], turns: list[str]
    ) -> RunResult:
        outcome: Outcome = "kept" if previous.envelope else "failed"
        problem = describe(error)
        if failing and problem.startswith("rejected"):
            first = next(iter(failing.values())).error
            problem = one_line(f"{problem}, after {listed(list(failing))} failed: {first}")
        sequel = "the last good copy stands" if previous.envelope else "there is no earlier copy"
        self._log.warning("%s; %s", problem, sequel)
        self._log.debug("it was raised here:", exc_info=error)
        record = self._record(previous, outcome, previous.meta, previous.memory, problem)
        record.last.failure = Failure.of(error, problem)
        record.failing = failing
        gone = [name for name in previous.memory.turns if name not in turns]
        try:
            memory = replace(previous.memory, turns=[*turns, *gone])
            self._commit(upkeep(self._seed, previous), record, memory)
        except StoreError as trouble:
            self._log.warning("the failed run could not be recorded: %s", trouble)
        data = previous.envelope.data() if previous.envelope else None
        misconfigured = isinstance(error, ConfigError)
        return RunResult(outcome, data, problem, previous.meta.record_count, misconfigured)

    def _overtaken(self) -> RunResult:
        problem = "the lease lapsed during the run, so nothing was written"
        self._log.warning(problem)
        return RunResult("busy", error=problem)

    def _record(
        self,
        previous: Previous,
        outcome: Outcome,
        meta: Meta,
        memory: PublishState,
        error: str | None = None,
    ) -> RunRecord:
        took = round((time.monotonic() - self._started) * SECOND)
        attempt = Attempt(self._lease.holder, self._now, outcome, took, error)
        self.record = recorded(self._seed, previous.record, attempt, meta, memory)
        return self.record

    def _commit(self, writes: list[Write], record: RunRecord, memory: PublishState) -> bool:
        return commit(self._seed, self._store, self._lease, writes, record, memory)
