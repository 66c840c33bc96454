"""The executor of `run` and `check --run`: each seed once, in one event loop."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

import httpx2

from bestbefore.core.seed import Seed
from bestbefore.errors import ConfigError, StoreError
from bestbefore.http.transfer import new_client
from bestbefore.loading import Config
from bestbefore.runner.result import RunResult
from bestbefore.runner.run import OneRun
from bestbefore.scheduling.planner import Planner

ShowProgress = Callable[[int, list[str]], None]  # gets the number done, and the names under way


async def run_batch(
    seeds: Sequence[Seed], config: Config, show: ShowProgress, *, only_if_due: bool
) -> dict[str, RunResult]:
    """Return each seed's result, without its data. Hosts share `concurrency` slots evenly.

    Inputs run first. With `only_if_due`, a dependent that turns out not to be due has no result.
    If the store fails, the runs under way finish, no more start, and StoreError is raised.
    """
    results: dict[str, RunResult] = {}
    errors: list[StoreError] = []
    # Without records all are due, and while time stands still none is slow: no slot is kept free.
    planner = Planner(config.concurrency)
    planner.plan([(seed, None) for seed in seeds], now=0)

    run_ended = asyncio.Event()

    async def next_seed() -> Seed | None:
        """Return a seed to run, once one is ready; None if no more will be."""
        while not errors:
            seed = next(planner.ready(now=0), None)
            if seed or not planner.running or planner.next_due() is None:
                return seed
            run_ended.clear()
            await run_ended.wait()
        return None

    async def fill_one_slot() -> None:
        async with _shared_client() as client:
            while seed := await next_seed():
                show(len(results), list(planner.running))
                try:
                    run = OneRun(seed, config.store, client=client)
                    result = await run.result(only_if_due=only_if_due)
                    if run.was_due or not seed.depends_on:
                        results[seed.name] = replace(result, data=None)
                except StoreError as error:
                    errors.append(error)
                planner.retire(seed.name, now=0)
                run_ended.set()
                show(len(results), list(planner.running))

    await asyncio.gather(*(fill_one_slot() for _ in range(min(config.concurrency, len(seeds)))))
    if errors:
        raise errors[0]
    return {seed.name: results[seed.name] for seed in seeds if seed.name in results}


def _shared_client() -> AbstractAsyncContextManager[httpx2.AsyncClient | None]:
    """Return a client through which one run's connection serves the next, if one can be made."""
    try:
        return new_client(None, None)
    except ConfigError:
        return nullcontext()  # each run that makes a request meets the error, and records it
