"""Calling a seed's fetch function, or those of its parts, each within its time."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from bestbefore.data.date_column import WHOLE
from bestbefore.data.shape import fields_of
from bestbefore.dates.moments import from_ms
from bestbefore.engine.parts import part_failed
from bestbefore.engine.places import only_downloads
from bestbefore.engine.previous import Previous
from bestbefore.engine.state import Answer, Fetched, NotModified
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import AnswerSample, Remarks
from bestbefore.fetch.client import Http, Routes
from bestbefore.fetch.conditional import Conditional, Unchanged
from bestbefore.fetch.run import Run, call, timed_out
from bestbefore.runtime.logs import SeedLog, one_line
from bestbefore.runtime.secrets import Secrets, without_credentials
from bestbefore.runtime.threads import Overdue, cancelled_after, within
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
            sample = run.sample or http.sample
            return self._fetched(data, run.remarks, sample.size if sample else 0)
        except Unchanged:
            return NotModified()
        except FetchError as error:
            if not self._seed.keep_data:
                error.drop_quote()
            raise
        except Overdue:
            raise timed_out(self._seed) from None
        finally:
            if sample := run.sample or http.sample:
                self.samples[part] = sample
            if conditional.validator:
                self.validators[part] = conditional.validator

    def _fetched(self, answer: Any, remarks: Remarks, size: int) -> Fetched:
        """Return what a fetch function gave, which for a source is its `Content`."""
        seed, outline = self._seed, Outline()
        warnings, doubt = remarks.warnings, remarks.doubt
        content = answer if seed.source else None
        if content:
            outline.records, doubt = content.records, content.doubt or doubt
            outline.fields = fields_of(content.shape, without_credentials)
            outline.items = content.dates.items() if seed.parts else []
            if seed.reads_dates:
                warnings = warnings + content.dates.warnings()
                doubt = doubt or content.dates.doubt()
        outline.warnings, outline.doubt = list(map(one_line, warnings)), doubt and one_line(doubt)
        return Fetched(content.data if content else answer, outline, size, content)
