"""Calling a seed's fetch function, or those of its parts, each within its time."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any, cast

from bestbefore.dates.column import WHOLE
from bestbefore.dates.moments import SECOND, from_ms
from bestbefore.engine.parts import part_failed
from bestbefore.engine.places import only_downloads
from bestbefore.engine.previous import Previous
from bestbefore.engine.state import Answer, Fetched, NotModified
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import AnswerSample
from bestbefore.fetch.client import Http, Routes
from bestbefore.fetch.conditional import Conditional, Unchanged
from bestbefore.fetch.run import Run, call
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import SeedLog, one_line
from bestbefore.runtime.secrets import Secrets
from bestbefore.runtime.threads import Overdue, cancelled_after, run_blocking, within
from bestbefore.verdict.records import Outline, Validator

PARTS_AT_ONCE = 32  # as many as the seeds that a process runs at once by default


class Fetch:
    """`turns` is the order of the parts, least recently tried first; fetching updates it."""

    def __init__(self, routes: Routes, previous: Previous, secrets: Secrets, now: int) -> None:
        seed = self._seed = routes.seed
        self._previous = previous
        self._secrets = secrets
        secrets.begin_run()
        self._now = now
        self._routes = routes
        self._within = cancelled_after if only_downloads(seed) else within
        self.validators: dict[str, Validator] = {}  # by part, of the answers that came
        self.samples: dict[str, AnswerSample] = {}  # likewise
        self.known: Mapping[str, Validator] = {}  # the validators that may be sent
        tried = [name for name in previous.memory.turns if name in seed.parts]
        self.turns = [*(name for name in seed.parts if name not in tried), *tried]

    async def whole(self, seconds: float) -> Fetched | NotModified:
        """Return the answer of a seed without parts, or raise what its function raised."""
        async with aclosing(self._routes):
            return await self._call(WHOLE, Http(self._routes, seconds, SeedLog(self._seed.name)))

    async def parts(self, seconds: float) -> dict[str, Answer]:
        """Return each part's answer."""
        answers: dict[str, Answer] = {}
        crowded_out = set()
        waiting, deadline = deque(self.turns), time.monotonic() + seconds

        async def work() -> None:
            while waiting:
                # Its share leaves as much for each round of parts that must still follow it.
                share = (deadline - time.monotonic()) / math.ceil(len(waiting) / PARTS_AT_ONCE)
                name = waiting.popleft()
                http = Http(self._routes, share, SeedLog(f"{self._seed.name}/{name}"))
                try:
                    answers[name] = await self._call(name, http)
                except Exception as error:
                    answers[name] = part_failed(self._seed, name, error)
                if http.crowded_out and not http.sent:
                    crowded_out.add(name)

        async with aclosing(self._routes):
            await asyncio.gather(*(work() for _ in range(min(PARTS_AT_ONCE, len(waiting)))))
        self.turns.sort(key=lambda name: name not in crowded_out)
        return {name: answers[name] for name in self._seed.parts}

    async def _call(self, part: str, http: Http) -> Fetched | NotModified:
        conditional = Conditional(self.known.get(part), self._now)
        run = Run(http, from_ms(self._now), http.log, self._secrets, self._previous, conditional)
        fetch = self._seed.fetch or self._seed.parts[part]
        try:
            data = await self._within(http.seconds, call(fetch, run))
            sample, remarks = run.sample or http.sample, run.remarks
            outline = Outline(
                warnings=list(map(one_line, remarks.warnings)),
                doubt=remarks.doubt and one_line(remarks.doubt),
            )
            return Fetched(data, outline, sample.size if sample else 0)
        except Unchanged:
            return NotModified()
        except FetchError as error:
            if not self._seed.origin.keep_data:
                error.drop_quote()
            raise
        except Overdue:
            raise FetchError(f"the fetch timed out (timeout: {self._seed.timeout})") from None
        finally:
            if sample := run.sample or http.sample:
                self.samples[part] = sample
            if conditional.validator:
                self.validators[part] = conditional.validator


def fetch_once(
    seed: Seed, fetch: Callable[[Run], Awaitable[Any]], secrets: Secrets, now: int | None = None
) -> Any:
    """Return what a function gives when called as the seed's fetch, with no store and no past."""

    async def awaited(run: Run) -> Any:
        return await fetch(run)

    routes = Routes(seed.replace(fetch=awaited), secrets)
    once = Fetch(routes, Previous(seed), secrets, now or int(time.time() * SECOND))
    return cast(Fetched, run_blocking(once.whole(seed.timeout.ms / SECOND))).data
