"""The steps of one run, in order, and its result."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import httpx2
from msgspec.structs import replace

from bestbefore.data.date_column import WHOLE
from bestbefore.dates.moments import SECOND, Clock, to_ms
from bestbefore.dates.words import listed
from bestbefore.engine.contents import CandidateCopy
from bestbefore.engine.deciding import Decider
from bestbefore.engine.due import is_due
from bestbefore.engine.fetching import Fetch, Merge
from bestbefore.engine.previous import Previous, has_new_input, input_digests
from bestbefore.engine.recall import served_data
from bestbefore.engine.rejected import rejected_writes, sample_of_data
from bestbefore.engine.result import RunResult, Unloaded
from bestbefore.engine.state import Answer, Failed, Fetched, NewCopy, NotModified, Observation, Step
from bestbefore.engine.versioning import Plan, Room, Versioning
from bestbefore.engine.writes import (
    commit,
    expiry_write,
    holds_in,
    holds_write,
    publish_writes,
    upkeep_writes,
)
from bestbefore.errors import FetchError, OnlyWatched, RequestTooLarge, StoreError, StoreFull
from bestbefore.fetch.client import Routes
from bestbefore.fetch.connections import Connections
from bestbefore.model.deadline import CalendarCopy
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, describe, log, one_line
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import (
    Overdue,
    daemons,
    in_stoppable_thread,
    in_thread,
    run_blocking,
    within,
)
from bestbefore.store.keys import lease_on
from bestbefore.store.protocol import LARGE_BYTES, Drop, Lease, Put, PutVersion, Write
from bestbefore.store.renaming import carry_over
from bestbefore.store.store import Store, WouldWait, check_arguments, outlasting_outages
from bestbefore.verdict.broken_releases import broken_releases, sentences_for
from bestbefore.verdict.records import Failure, Outcome, RunRecord

T = TypeVar("T")

_MOST_COMPARED_INLINE_BYTES = 20_000  # more would hold up the other runs of the event loop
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
    with daemons.in_use():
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

    async def result(
        self, *, only_if_due: bool = False, accept: bool = False, is_patient: bool = False
    ) -> RunResult:
        """Return the result. Due or not is decided under the lease, so two schedulers run once.

        With `accept`, the guards are off. If it `is_patient`, and the store goes away once it has
        begun, it waits for that as long as its lease could last.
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
            patience_seconds = self._lease.ms / SECOND if is_patient else 0
            with outlasting_outages(patience_seconds), _renewed(self._lease, self._store):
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
        self._versioning = Versioning(
            self._seed, previous, self._merge, self._secrets, self._store, self._now
        )
        decider, is_reviewing = Decider(self._versioning, self._step, self._accept), False
        answer = candidate = None
        try:
            answer = await self._fetched_beside_calendar()
            self._note_still_held({WHOLE: answer} if answer is not None else self._merge.answers)
            if not isinstance(answer, NotModified):
                candidate = await self._checked(decider.decide, answer, self._is_small)
                is_reviewing = True
                candidate = await self._reviewed(decider, candidate)
                is_reviewing = False
            step = candidate.step if candidate else self._step(NotModified())
            writes = self._publish_writes(step, candidate)
            self._store.check_sizes(writes)
        except Exception as error:
            result = await in_thread(self._keep, error, answer)
            if is_reviewing and isinstance(error, StoreError):  # as when a publish fails for it
                raise
            return result
        is_quick = self._is_quick(candidate, writes)
        del writes
        return await (self._stored if is_quick else in_thread)(self._publish, step, candidate)

    def _note_still_held(self, answers: Mapping[str, Answer]) -> None:
        """While an answer is held, the validators are its own, so an unchanged one is that one."""
        for part, findings in self._previous.held.items():
            if isinstance(answers.get(part), NotModified):
                self._versioning.held[part] = findings

    def _is_quick(self, candidate: CandidateCopy | None, writes: list[Write]) -> bool:
        """Return whether a publish is so little work that it may hold up the event loop."""
        previous, size = self._previous, sum(len(w.value) for w in writes if isinstance(w, Put))
        if previous.is_unloaded or previous.is_only_a_version or self._versioning.refused():
            return False
        if candidate is None or candidate.new.digests == previous.memory.digests:
            return size <= LARGE_BYTES
        answers = [candidate.whole] if candidate.whole else self._merge.fresh().values()
        files = sum(len(file.content) for answer in answers for file in answer.files)
        return max(size, files, previous.memory.payload_size) <= _MOST_COMPARED_INLINE_BYTES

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

    @property
    def _is_small(self) -> bool:
        """Only a user's hooks can hang, and only a large or packed answer can take long."""
        seed, routes = self._seed, self._routes
        inline_bytes = seed.source.max_inline_bytes if seed.source and not seed.has_hooks else 0
        is_small = bool(routes.first_host) and routes.received_bytes < inline_bytes
        return is_small and not self._previous.is_unloaded

    async def _reviewed(self, decider: Decider, candidate: CandidateCopy) -> CandidateCopy | None:
        if self._seed.source is None:
            return candidate
        previous, is_inline = self._previous, self._is_small
        if decider.needs_versions(candidate):
            await self._stored(lambda: self._versioning.stored)
            is_inline &= previous.memory.payload_size <= _MOST_COMPARED_INLINE_BYTES
            is_inline &= not (previous.record and previous.record.open)  # which may read more
        return await self._checked(decider.review, candidate, is_inline)

    async def _checked(self, check: Callable[[Any], T], given: Any, is_inline: bool) -> T:
        if is_inline:
            return check(given)
        seconds = max(self._seed.timeout.ms / SECOND, _LEAST_SECONDS_FOR_HOOKS)
        try:
            return await within(seconds, in_stoppable_thread(check, given))
        except Overdue:
            raise FetchError(f"checking the data timed out after {seconds:g} seconds") from None

    def _publish_writes(self, step: Step, candidate: CandidateCopy | None) -> list[Write]:
        payloads = candidate.payloads if candidate else None
        return publish_writes(self._seed, step.after, payloads, self._previous, self._merge)

    def _publish(self, step: Step, candidate: CandidateCopy | None) -> RunResult:
        try:
            is_written = self._commit_making_room(step, candidate)
        except FetchError as error:
            return self._keep(error, None)
        except RequestTooLarge as error:
            return self._keep(FetchError(f"{error}; store less, or set keep_data = false"), None)
        except StoreError as error:
            self._keep(error, None)  # a store that is too full for the data may have room for that
            raise
        if not (is_written and self.record):
            problem = "the lease lapsed during the run, so nothing was written"
            self._log.warning(problem)
            return RunResult("busy", error=problem)
        last = self.record.last
        if not self._seed.keep_data:
            data = None
        elif candidate is None:
            data = self._previous.served_data()
        elif candidate.payloads.data == b"null":
            data = Unloaded(partial(served_data, self._seed, self._store))
        else:
            data = candidate.payloads.public
        failed = tuple(self._merge.failures)
        broken = broken_releases(self._seed, self.record, self._now)
        if last.held:
            self._log.warning("it is held, as %s; the last good copy stands", last.held)
        return RunResult(
            last.outcome,
            data,
            None,
            last.records,
            failed_parts=failed,
            version=last.version,
            changes=last.changes,
            remark=sentences_for(self._seed, broken, self._now),
        )

    def _commit_making_room(self, step: Step, candidate: CandidateCopy | None) -> bool:
        """Where the store is full, earlier versions give way, and then the new one.

        They go in the very write that publishes, so a publish that fails all the same costs none.
        """
        room = Room.ALL
        while True:
            plan = self._versioning.plan(candidate, is_published=True, room=room)
            try:
                try:
                    return self._commit_plan(step, candidate, plan)
                except StoreFull:
                    needed_bytes = self._added_bytes(candidate, plan)
                    for smaller, is_enough in self._versioning.giving_way(
                        plan, candidate, needed_bytes
                    ):
                        with suppress(StoreFull):
                            return self._commit_plan(
                                step, candidate, smaller, has_made_room=is_enough
                            )
                    raise
            except (StoreFull, RequestTooLarge):
                if not (room and any(isinstance(write, PutVersion) for write in plan.writes)):
                    raise
                room = Room(room - 1)

    def _added_bytes(self, candidate: CandidateCopy | None, plan: Plan) -> int:
        """Return about how much more the store will hold."""
        served = [
            w.version
            for w in plan.writes
            if isinstance(w, PutVersion) and w.version.state == "served"
        ]
        growth = (
            len(candidate.payloads.data) - self._previous.memory.payload_size if candidate else 0
        )
        return max(growth, 0) + sum(version.size for version in served)

    def _commit_plan(
        self,
        step: Step,
        candidate: CandidateCopy | None,
        plan: Plan,
        *,
        has_made_room: bool = False,
    ) -> bool:
        if self._accept:
            plan.versioned.pointers.withdrawn = {}
        step = step.with_versions(plan.versioned)
        writes = [
            *plan.writes,
            *self._publish_writes(step, candidate),
            *self._rejected_writes(self._merge.failures, None),
            expiry_write(self._seed),
        ]
        if not has_made_room:  # a full Redis refuses a script only if its first write adds
            writes.insert(0, Put(self._lease.key, self._lease.holder.encode(), self._lease.ms))
        return self._commit(step, writes)

    def _rejected_writes(
        self, failures: Mapping[str, Failure], whole: Answer | None
    ) -> list[Write]:
        """A sample is of a response or a file, or else of what the seed's code returned."""
        samples = dict(self._fetch.samples)
        if isinstance(whole, Fetched) and WHOLE not in samples:
            samples[WHOLE] = sample_of_data(whole.data)
        versions = {
            p: self._versioning.number_for(p, d) for p, d in self._versioning.refused().items()
        }
        return rejected_writes(self._seed, failures, samples, versions, self._now)

    def _keep(self, error: Exception, answer: Answer | None) -> RunResult:
        """Record a failed run, and return its result."""
        previous, failure = self._previous, Failure.of(error, describe(error))
        if failure.kind == "rejected" and (parts := self._merge.failures):
            after = f"after {listed(list(parts))} failed: {next(iter(parts.values())).message}"
            failure = replace(failure, message=one_line(f"{failure.message}, {after}"))
        sequel = "the last good copy stands" if previous.has_copy else "there is no earlier copy"
        self._log.warning("%s; %s", failure.message, sequel)
        self._log.debug_traceback(error)
        writes = upkeep_writes(self._seed, previous)
        if isinstance(error, StoreError):
            writes.insert(0, Drop(self._lease.key))  # after which a full Redis takes the record
        else:
            whole = dict.fromkeys(self._seed.parts or [WHOLE], failure)
            writes += self._rejected_writes(self._merge.failures or whole, answer)
        writes.append(expiry_write(self._seed, has_copy=previous.has_copy))
        try:
            self._commit_failure(self._step(Failed(failure)), writes)
        except StoreError as trouble:
            self._log.warning("the failed run could not be recorded: %s", trouble)
            self._store.release(self._lease)
        outcome: Outcome = "kept" if previous.has_copy else "failed"
        data, records = previous.served_data(), previous.meta.record_count
        return RunResult(outcome, data, failure.message, records, failure.kind == "config")

    def _commit_failure(self, step: Step, writes: list[Write]) -> None:
        """What a guard has refused becomes a version, if the store has room for that."""
        versioning = self._versioning
        if versioning.refused():
            try:
                versioned, added = versioning.plan(None, is_published=False)
                self._commit(step.with_versions(versioned), [*added, *writes])
                return
            except (StoreFull, RequestTooLarge) as error:
                self._log.warning("the rejected answer is not kept as a version: %s", error)
                versioned, _ = versioning.plan(None, is_published=False, room=Room.NO_VERSION)
                step = step.with_versions(versioned)
        self._commit(step, writes)

    def _step(self, whole: NewCopy | NotModified | Failed) -> Step:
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
            held=self._versioning.held,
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
