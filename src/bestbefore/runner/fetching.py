"""Calling a seed's fetch function within its time."""

import asyncio
from typing import Any

import httpx2

from bestbefore.core.errors import FetchError
from bestbefore.core.moments import from_ms
from bestbefore.core.seed import Seed
from bestbefore.runner.context import Run, SeedLog, call
from bestbefore.runner.http import Http
from bestbefore.runner.previous import Previous
from bestbefore.runner.secrets import Secrets
from bestbefore.runner.threads import Overdue, within
from bestbefore.runner.transfer import new_client


class Fetch:
    def __init__(
        self,
        seed: Seed,
        previous: Previous,
        secrets: Secrets,
        now: int,
        transport: httpx2.AsyncBaseTransport | None,
    ) -> None:
        self._seed = seed
        self._previous = previous
        self._secrets = secrets
        self._now = now
        self._transport = transport

    async def within(self, seconds: float) -> Any:
        seed = self._seed
        assert seed.fetch
        async with new_client(self._transport) as client:
            http = Http(client, seed.origin.mirror, asyncio.get_running_loop().time() + seconds)
            run = Run(http, from_ms(self._now), SeedLog(seed.name), self._secrets, self._previous)
            try:
                return await within(seconds, call(seed.fetch, run))
            except Overdue:
                raise FetchError(f"the fetch timed out after {seed.timeout}") from None
