"""`/api/health`."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.loading import Config
from bestbefore.runtime.threads import daemons
from bestbefore.web.site import Site, asked_keys, json_reply, site_of

_SEVERITIES_THAT_FAIL = {"": (), "critical": ("critical",), "degraded": ("critical", "degraded")}


_CACHE_SECONDS = 1  # seconds, counted from before the store was read


class _Answer(NamedTuple):
    begun: float
    config: Config
    body: bytes
    overall: str
    blind: bool


class Recent:
    """The compact report that uptime monitors poll, shared by all who ask within a second."""

    def __init__(self) -> None:
        self._answer: _Answer | None = None
        self._making: Future[_Answer] | None = None

    def forget(self) -> None:
        """Drop the shared report, so that the next request sees what was just written."""
        self._answer = self._making = None

    async def get(self, site: Site) -> _Answer:
        """Return a report under a second old. From half a second on, the next is made meanwhile."""
        answer = self._answer
        age = site.server.clock().timestamp() - answer.begun if answer else _CACHE_SECONDS
        usable = answer is not None and answer.config is site.config and 0 <= age < _CACHE_SECONDS
        if answer and usable and age < _CACHE_SECONDS / 2:
            return answer
        if (making := self._making) is None:  # in good time, so that a busy server never waits
            making = self._making = daemons.submit(_answer, site, (), True)
            making.add_done_callback(self._made)
        return answer if answer and usable else await asyncio.shield(asyncio.wrap_future(making))

    def _made(self, making: Future[_Answer]) -> None:
        """Keep a finished report, unless it was forgotten while it was being made."""
        if making is self._making:
            self._answer, self._making = None if making.exception() else making.result(), None


def _answer(site: Site, names: Sequence[str], compact: bool) -> _Answer:
    """Return the encoded report on these seeds, or on all if none is named."""
    begun, config = site.server.clock().timestamp(), site.config
    report = site.report([site.seed(name) for name in names])
    return _Answer(begun, config, report.to_json(compact=compact), report.overall, report.blind)


async def health(request: Request) -> Response:
    """Return the report; with 503 if no seed could be assessed, or `fail` names its verdict."""
    site, query = site_of(request), request.query_params
    failing = _SEVERITIES_THAT_FAIL.get(query.get("fail", "").lower())
    if failing is None:
        raise HTTPException(400, "fail must be critical or degraded")
    names, compact = asked_keys(request), query.get("compact", "0").lower() not in ("0", "false")
    if compact and not names:
        answer = await request.app.state.recent.get(site)
    else:
        answer = await run_in_threadpool(_answer, site, names, compact)
    return json_reply(answer.body, 503 if answer.blind or answer.overall in failing else 200)
