"""The steps of one run, in order, and its result."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import httpx2
import msgspec
from msgspec.structs import replace

from bestbefore.data.date_column import WHOLE
from bestbefore.dates.moments import SECOND, Clock, to_ms
from bestbefore.dates.words import listed
from bestbefore.engine.deciding import Decider, Decision
from bestbefore.engine.due import is_due
from bestbefore.engine.fetching import Fetch, Merge
from bestbefore.engine.previous import Previous, has_new_input, input_digests
from bestbefore.engine.rejected import rejected_writes, sample_of_data
from bestbefore.engine.result import RunResult
from bestbefore.engine.state import Answer, Failed, Fetched, NewCopy, NotModified, Observation, Step
from bestbefore.engine.writes import CopyPlan, commit, drops, holds_in, holds_write, upkeep_writes
from bestbefore.errors import FetchError, OnlyWatched, RequestTooLarge, StoreError, StoreFull
from bestbefore.fetch.answer import AnswerSample
from bestbefore.fetch.client import Routes
from bestbefore.fetch.connections import Connections
from bestbefore.model.deadline import CalendarCopy
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, describe, log, one_line
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, in_stoppable_thread, in_thread, run_blocking, within
from bestbefore.store.keys import lease_on, own_key
from bestbefore.store.protocol import LARGE_BYTES, Drop, Lease, Put, Write
from bestbefore.store.renaming import carry_over
from bestbefore.store.store import Store, WouldWait, check_arguments
from bestbefore.verdict.records import Failure, Outcome, RunRecord

T = TypeVar("T")

_LEAST_SECONDS_FOR_HOOKS = 30  # a short `timeout` is meant for the network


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
    """`record` is the seed's record as the run stored it or, if it was not due, as it found it.

    Runs on an event loop of ours share its `connections`, and may block it for a local store.
    """

    def __init__(
        self,
        seed: Seed,
        store: Store,
        clock: Clock | None = None,
        transport: httpx2.AsyncBaseTransport | None = None,
        env: Mapping[str, str] | None = None,
        connections: Connections | None = None,
    ) -> None:
        if seed.watched:
            raise OnlyWatched(seed.name)
        self._seed = seed
        self._store = store
        self._secrets = Secrets(os.environ if env is None else env, seed.not_secret)
        self._routes = Routes(seed, self._secrets, transport, connections)
        self._may_block = connections is not None and store.backend.is_local
        self._transport = transport
        self._calendar: CalendarCopy | None = None
        self._log = SeedLog(seed.name)
        self._now = to_ms(clock() if clock else datetime.now(UTC))  # read once, for all it writes
        self._started = time.monotonic()
        self._lease = lease_on(seed, self._now)
        self.record: RunRecord | None = None
        self.was_due = True
        self._is_requested = False
        self._inputs_digest = ""

    async def result(self, *, only_if_due: bool = False, accept: bool = False) -> RunResult:
        """Return the result. Due or not is decided under the lease, so two schedulers run once.

        With `accept`, the guards are off.
        """
        self._accept = accept
        if self._seed.was and not await in_thread(carry_over, self._seed, self._store):
            return RunResult("busy")
        try:
            previous = await self._stored(Previous.acquired, self._seed, self._store, self._lease)
            if previous is None:
                self._log.debug("another run holds the lease")
                return RunResult("busy")
            if self._seed.depends_on:
                self._inputs_digest = await self._stored(self._digest_of_inputs)
            if only_if_due and not self._is_due(previous.record):
                self.record, self.was_due = previous.record, False
                await in_thread(self._store.release, self._lease)
                return RunResult("busy", error="another process has just run it")
            self._is_requested = bool(previous.record and previous.record.is_requested)
            if only_if_due and not self._is_requested:  # whoever asks for a run by hand gets one
                self._routes.hold(holds_in(previous.holds, self._now))
            with _renewed(self._lease, self._store):
                return await self._under_lease(previous)
        except asyncio.CancelledError:
            await in_thread(self._store.release, self._lease)
            raise

    def _digest_of_inputs(self) -> str:
        try:
            return input_digests([self._seed], self._store)[self._seed.name]
        except StoreError:
            self._store.release(self._lease)
            raise

    def _is_due(self, record: RunRecord | None) -> bool:
        if self._seed.depends_on and has_new_input(record, self._inputs_digest):
            return True
        return is_due(self._seed, record, self._now)

    async def _under_lease(self, previous: Previous) -> RunResult:
        self._previous = previous
        self._fetch = Fetch(self._routes, previous, self._secrets, self._now)
        self._fetch.known = {} if self._accept else previous.validators_to_send(self._now)
        self._merge = Merge(self._seed, previous, self._secrets, self._now)
        answer = None
        try:
            answer = await self._fetched_beside_calendar()
            decision = await self._decided(answer)
            self._store.check_sizes(decision.writes)
        except Exception as error:
            return await in_thread(self._keep, error, answer)
        size = sum(len(write.value) for write in decision.writes if isinstance(write, Put))
        if self._previous.is_unloaded or size > LARGE_BYTES:
            return await in_thread(self._publish, decision)
        return await self._stored(self._publish, decision)

    async def _stored(self, step: Callable[..., T], *arguments: Any) -> T:
        """Take a step that uses the store and is safe to repeat: in a thread, if it must wait."""
        if self._may_block:
            with suppress(WouldWait), self._store.hurried():
                return step(*arguments)
        return await in_thread(step, *arguments)

    async def _fetched_beside_calendar(self) -> Fetched | NotModified | None:
        """As `_fetched`. The calendar, if there is one, is fetched whether or not that fails."""
        seed, record = self._seed, self._previous.record
        if not (seed.deadline and seed.deadline.ics):
            return await self._fetched()
        from bestbefore.engine.calendar import calendar_for_run

        calendar = calendar_for_run(seed, record, self._now, self._secrets, self._transport)
        data, copy = asyncio.ensure_future(self._fetched()), asyncio.ensure_future(calendar)
        await asyncio.gather(data, copy, return_exceptions=True)
        self._calendar = copy.result()
        return data.result()

    async def _fetched(self) -> Fetched | NotModified | None:
        """Return the seed's answer; or None, if the answers are those of its parts."""
        timeout = self._seed.timeout.ms / SECOND
        # A slow store takes its time out of the fetch's, but never more than half of it.
        seconds = max(timeout - self._elapsed_ms() / SECOND, timeout / 2)
        if self._seed.fetch:
            return await self._fetch.whole(seconds)
        self._merge.answers = await self._fetch.parts(seconds)
        return None

    async def _decided(self, answer: Fetched | NotModified | None) -> Decision:
        seed, sources = self._seed, (self._previous, self._merge, self._secrets)
        decide = Decider(seed, *sources, self._now, self._step, self._accept).decide
        # Only a user's hooks can hang, and only a large or packed answer can take long.
        inline_bytes = seed.source.max_inline_bytes if seed.source and not seed.has_hooks else 0
        is_small = self._routes.first_host and self._routes.received_bytes < inline_bytes
        if is_small and not self._previous.is_unloaded:
            return decide(answer)
        seconds = max(seed.timeout.ms / SECOND, _LEAST_SECONDS_FOR_HOOKS)
        try:
            return await within(seconds, in_stoppable_thread(decide, answer))
        except Overdue:
            raise FetchError(f"checking the data timed out after {seconds:g} seconds") from None

    def _publish(self, decision: Decision) -> RunResult:
        step, failed = decision.step, self._merge.failures
        writes = [
            *decision.writes,
            *rejected_writes(self._seed, failed, self._samples(None), self._now),
        ]
        # A full Redis refuses a script only at its first write, so that must be one that adds.
        first = Put(self._lease.key, self._lease.holder.encode(), self._lease.ms)
        try:
            try:
                is_written = self._commit(step, [first, *decision.copies.writes, *writes])
            except StoreFull:
                if not (decision.copies.kept or self._previous.memory.earlier):
                    raise
                has_room = self._dropped_earlier_copies()
                is_written = has_room and self._commit(step.again(earlier=()), writes)
        except RequestTooLarge as error:
            return self._keep(FetchError(f"{error}; store less, or set keep_data = false"), None)
        except StoreError as error:
            self._keep(error, None)  # a store that is too full for the data may have room for that
            raise
        if is_written:
            records = step.after.meta.record_count if step.after.meta else 0
            return RunResult("published", decision.data, None, records, failed_parts=tuple(failed))
        problem = "the lease lapsed during the run, so nothing was written"
        self._log.warning(problem)
        return RunResult("busy", error=problem)

    def _dropped_earlier_copies(self) -> bool:
        """Make room in a step of its own. Returns False if the lease has lapsed."""
        self._log.warning("the store is full, so no earlier copy is kept")
        memory = self._previous.memory
        writes = drops(memory.earlier)
        memory.earlier = []
        return not writes or self._store.renew(
            self._lease, [*writes, Put(own_key(self._seed, "memory"), msgspec.json.encode(memory))]
        )

    def _samples(self, whole: Answer | None) -> dict[str, AnswerSample]:
        """Return what came for each part: a response or a file, or else what its code returned."""
        samples = dict(self._fetch.samples)
        if isinstance(whole, Fetched) and WHOLE not in samples:
            samples[WHOLE] = sample_of_data(whole.data)
        return samples

    def _keep(self, error: Exception, answer: Answer | None) -> RunResult:
        """Record a failed run, and return its result."""
        previous, failure = self._previous, Failure.of(error, describe(error))
        if failure.kind == "rejected" and (parts := self._merge.failures):
            after = f"after {listed(list(parts))} failed: {next(iter(parts.values())).message}"
            failure = replace(failure, message=one_line(f"{failure.message}, {after}"))
        sequel = "the last good copy stands" if previous.has_copy else "there is no earlier copy"
        self._log.warning("%s; %s", failure.message, sequel)
        self._log.debug("it was raised here:", exc_info=error)
        writes = upkeep_writes(self._seed, previous)
        if isinstance(error, StoreError):
            writes.insert(0, Drop(self._lease.key))  # after which a full Redis takes the record
        else:
            whole = dict.fromkeys(self._seed.parts or [WHOLE], failure)
            writes += rejected_writes(
                self._seed, self._merge.failures or whole, self._samples(answer), self._now
            )
        try:
            self._commit(self._step(Failed(failure)), writes)
        except StoreError as trouble:
            self._log.warning("the failed run could not be recorded: %s", trouble)
            self._store.release(self._lease)
        outcome: Outcome = "kept" if previous.has_copy else "failed"
        data, records = previous.served_data(), previous.meta.record_count
        return RunResult(outcome, data, failure.message, records, failure.kind == "config")

    def _step(self, whole: NewCopy | NotModified | Failed, copies: CopyPlan | None = None) -> Step:
        observation = Observation(
            self._lease.holder,
            self._elapsed_ms(),
            whole,
            dict(self._merge.answers),
            action="accept" if self._accept else "run" if self._is_requested else None,
            inputs=self._inputs_digest,
            calendar=self._calendar,
            host=self._routes.first_host,
            turns=self._fetch.turns,
            validators=self._fetch.validators,
            earlier=copies.kept if copies else (),
        )
        return Step(self._seed, self._previous.state, observation, self._now)

    def _commit(self, step: Step, writes: list[Write]) -> bool:
        if asked := self._routes.new_holds():
            writes = [*writes, holds_write(self._store, asked, self._now + self._elapsed_ms())]
        self.record = commit(step, self._store, self._lease, writes)
        return self.record is not None

    def _elapsed_ms(self) -> int:
        return round((time.monotonic() - self._started) * SECOND)


@contextmanager
def _renewed(lease: Lease, store: Store) -> Iterator[None]:
    """Keep the lease alive for as long as the block runs."""
    task = asyncio.create_task(_renew(lease, store))
    try:
        yield
    finally:
        task.cancel()


async def _renew(lease: Lease, store: Store) -> None:
    while True:
        await asyncio.sleep(lease.ms / SECOND / 3)
        try:
            if not await in_thread(store.renew, lease):
                log.warning("%s has lapsed, so its run will write nothing", lease.key)
                return
        except StoreError as error:
            log.warning("%s could not be renewed: %s", lease.key, error)
