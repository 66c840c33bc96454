"""Calling a seed's fetch function, or those of its parts, each within its time."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Container
from typing import Any

from bestbefore.core.records import Validator
from bestbefore.core.seed import Seed
from bestbefore.dates.column import WHOLE
from bestbefore.dates.moments import SECOND, from_ms
from bestbefore.errors import FetchError
from bestbefore.http.client import Http, Routes
from bestbefore.http.conditional import Conditional, Unchanged
from bestbefore.runner.context import Run, call
from bestbefore.runner.previous import Previous
from bestbefore.runtime.logs import SeedLog
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, run_blocking, within

PARTS_AT_ONCE = 32


class Fetch:
    """`turns` is the order of the parts, least recently tried first; fetching updates it."""

    def __init__(self, routes: Routes, previous: Previous, secrets: Secrets, now: int) -> None:
        seed = self._seed = routes.seed
        self._previous = previous
        self._secrets = secrets
        self._now = now
        self._routes = routes
        self._conditionals: dict[str, Conditional] = {}
        tried = [name for name in previous.memory.turns if name in seed.parts]
        self.turns = [*(name for name in seed.parts if name not in tried), *tried]

    async def within(self, seconds: float) -> Any:
        """The data, or Unchanged; or, by part, those or the exception that it raised."""
        try:
            if self._seed.fetch is None:
                return await self._parts(time.monotonic() + seconds)
            log = SeedLog(self._seed.name)
            return await self._call(WHOLE, Http(self._routes, seconds, log), seconds, log)
        finally:
            await self._routes.close()

    async def _parts(self, deadline: float) -> dict[str, Any]:
        answers: dict[str, Any] = {}
        crowded_out = set()
        waiting = deque(self.turns)

        async def work() -> None:
            while waiting:
                # Its share leaves as much for each round of parts that must still follow it.
                seconds = (deadline - time.monotonic()) / math.ceil(len(waiting) / PARTS_AT_ONCE)
                name = waiting.popleft()
                log = SeedLog(f"{self._seed.name}/{name}")
                http = Http(self._routes, seconds, log)
                try:
                    answers[name] = await self._call(name, http, seconds, log)
                except Exception as error:
                    answers[name] = error
                if http.crowded_out and not http.sent:
                    crowded_out.add(name)

        await asyncio.gather(*(work() for _ in range(min(PARTS_AT_ONCE, len(waiting)))))
        self.turns.sort(key=lambda name: name not in crowded_out)
        return answers

    async def _call(self, part: str, http: Http, seconds: float, log: SeedLog) -> Any:
        conditional = Conditional(self._previous.validators.get(part), self._now)
        self._conditionals[part] = conditional
        run = Run(http, from_ms(self._now), log, self._secrets, self._previous, conditional)
        try:
            return await within(seconds, call(self._seed.fetch or self._seed.parts[part], run))
        except Unchanged as unchanged:
            return unchanged
        except Overdue:
            raise FetchError(f"the fetch timed out (timeout: {self._seed.timeout})") from None

    def validators(self, failed: Container[str]) -> dict[str, Validator]:
        """Those of the answers that were accepted."""
        found = self._conditionals.items()
        return {part: c.validator for part, c in found if c.validator and part not in failed}


def fetch_once(
    seed: Seed, fetch: Callable[[Run], Awaitable[Any]], secrets: Secrets, now: int | None = None
) -> Any:
    """Call a function as the seed's fetch would be, with no store and no past."""

    async def awaited(run: Run) -> Any:
        return await fetch(run)

    nothing = Previous(seed, [None] * len(Previous.keys(seed)))
    routes = Routes(seed.replace(fetch=awaited), secrets, None)
    once = Fetch(routes, nothing, secrets, now or int(time.time() * SECOND))
    return run_blocking(once.within(seed.timeout.ms / SECOND))
