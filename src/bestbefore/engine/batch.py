"""The executor of `run` and `check --run`: each seed once, in one event loop."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import replace

from bestbefore.engine.planner import Planner
from bestbefore.engine.result import RunResult
from bestbefore.engine.run import OneRun
from bestbefore.errors import StoreError
from bestbefore.fetch.connections import Connections
from bestbefore.model.seed import Seed

NewRun = Callable[[Seed, Connections], OneRun]
ShowProgress = Callable[[int, Iterable[str]], None]  # gets the number done, and those under way


async def run_batch(
    seeds: Sequence[Seed],
    new_run: NewRun,
    concurrency: int,
    show: ShowProgress,
    *,
    only_if_due: bool,
) -> dict[str, RunResult]:
    """Return each seed's result, without its data. Hosts share `concurrency` slots evenly.

    Inputs run first. With `only_if_due`, a dependent that turns out not to be due has no result.
    If the store fails, the runs under way finish, no more start, and StoreError is raised.
    """
    results: dict[str, RunResult] = {}
    errors: list[StoreError] = []
    # Without records all are due, and while time stands still none is slow: no slot is kept free.
    planner = Planner(concurrency)
    planner.plan([(seed, None) for seed in seeds], now=0)
    connections, run_ended = Connections(), asyncio.Event()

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
        while seed := await next_seed():
            show(len(results), planner.running)
            try:
                run = new_run(seed, connections)
                result = await run.result(only_if_due=only_if_due)
                if run.was_due or not seed.depends_on:
                    results[seed.name] = replace(result, data=None)
            except StoreError as error:
                errors.append(error)
            planner.retire(seed.name, now=0)
            run_ended.set()
            show(len(results), planner.running)

    async with aclosing(connections):
        await asyncio.gather(*(fill_one_slot() for _ in range(min(concurrency, len(seeds)))))
    if errors:
        raise errors[0]
    return {seed.name: results[seed.name] for seed in seeds if seed.name in results}
