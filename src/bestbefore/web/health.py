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

_FAILING = {"": (), "critical": ("critical",), "degraded": ("critical", "degraded")}


_OLDEST = 1  # seconds, counted from before the store was read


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
        self._answer = self._making = None

    async def get(self, site: Site) -> _Answer:
        answer = self._answer
        age = site.server.clock().timestamp() - answer.begun if answer else _OLDEST
        usable = answer is not None and answer.config is site.config and 0 <= age < _OLDEST
        if answer and usable and age < _OLDEST / 2:
            return answer
        if (making := self._making) is None:  # in good time, so that a busy server never waits
            making = self._making = daemons.submit(_answer, site, (), True)
            making.add_done_callback(self._made)
        return answer if answer and usable else await asyncio.shield(asyncio.wrap_future(making))

    def _made(self, making: Future[_Answer]) -> None:
        if making is self._making:
            self._answer, self._making = None if making.exception() else making.result(), None


def _answer(site: Site, names: Sequence[str], compact: bool) -> _Answer:
    begun, config = site.server.clock().timestamp(), site.config
    report = site.report([site.seed(name) for name in names])
    return _Answer(begun, config, report.to_json(compact=compact), report.overall, report.blind)


async def health(request: Request) -> Response:
    site, query = site_of(request), request.query_params
    failing = _FAILING.get(query.get("fail", "").lower())
    if failing is None:
        raise HTTPException(400, "fail must be critical or degraded")
    names, compact = asked_keys(request), query.get("compact", "0").lower() not in ("0", "false")
    if compact and not names:
        answer = await request.app.state.recent.get(site)
    else:
        answer = await run_in_threadpool(_answer, site, names, compact)
    return json_reply(answer.body, 503 if answer.blind or answer.overall in failing else 200)
