"""The routes for programs, but for those that serve data. Each calls `Project`."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates.moments import iso
from bestbefore.engine.outside import parse_report, take_report
from bestbefore.engine.result import RunResult
from bestbefore.engine.rollback import Restored, roll_back
from bestbefore.engine.run import OneRun
from bestbefore.engine.upkeep import request_run
from bestbefore.errors import Unusable
from bestbefore.loading import Config
from bestbefore.model.seed import Seed
from bestbefore.monitor.alerts import mutes
from bestbefore.monitor.history.timeline import read_history
from bestbefore.runtime.threads import daemons, run_blocking
from bestbefore.verdict.mutes import split_part
from bestbefore.web.site import Site, asked_keys, fields_of, json_reply, seed_of, site_of

_SEVERITIES_THAT_FAIL = {"": (), "critical": ("critical",), "degraded": ("critical", "degraded")}


_CACHE_SECONDS = 1  # seconds, counted from before the store was read
# This server will start it; one is under way already; it is due, for whatever runs the seeds.
RunState = Literal["queued", "running", "due"]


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


class _SeedOrPart(PathConvertor):
    """The rest of a path. A part's name may hold slashes, and line breaks too."""

    regex = r"[\s\S]+"


register_url_convertor("seed_or_part", _SeedOrPart())


def history(request: Request) -> Response:
    """Return a seed's runs, advances, statuses and incidents."""
    site, seed = site_of(request), seed_of(request)
    report = site.report([seed])
    past = read_history(seed, site.config.store, report.at, report.checks[seed.name])
    return json_reply(past.to_dict())


async def report(request: Request) -> Response:
    """Store what an outside job says of its run, and return the seed's new check."""
    site, seed = site_of(request), seed_of(request)
    if not seed.watched:
        raise HTTPException(409, f"bestbefore fetches {seed.name} itself, so it takes no reports")
    fields = await fields_of(request)

    def take() -> Response:
        now = site.server.now()
        take_report(seed, parse_report(seed, fields, now), site.config.store, now)
        request.app.state.recent.forget()
        return json_reply(site.report([seed]).checks[seed.name])

    return await run_in_threadpool(take)


async def mute(request: Request) -> Response:
    """Mute the seeds that match a pattern, or `SEED/PART` (POST), or end that mute (DELETE)."""
    site, pattern = site_of(request), request.path_params["name"]
    if request.method == "DELETE":
        ended, remark = await run_in_threadpool(end_mutes, site, pattern)
        return json_reply({"unmuted": ended} | ({"warning": remark} if remark else {}))
    fields = await fields_of(request)
    duration, note = fields.pop("duration", None), fields.pop("note", "")
    if fields or not isinstance(duration, str) or not isinstance(note, str):
        raise HTTPException(422, 'send {"duration": "2h"}, and a "note" if you like')
    now = site.server.now()
    new, covered = await run_in_threadpool(mutes.mute, site.config, pattern, duration, note, now)
    return json_reply({"until": iso(new.until), "note": new.note, "seeds": covered})


def ask_for_run(site: Site, seed: Seed) -> RunState:
    """Make a seed due, and have the planner look. Raises Unusable for a watched seed."""
    if not request_run(seed, site.config.store, site.server.now()):
        return "running"
    site.server.runs_requested += 1
    return "queued" if site.runs_seeds else "due"


def run_unguarded(site: Site, seed: Seed) -> RunResult:
    """Run a seed with its guards off. Raises a 502 if that publishes nothing, or Unusable."""
    _check_is_ours(seed)
    run = OneRun(seed, site.config.store, site.server.clock)
    result = run_blocking(run.result(accept=True))
    if result.outcome == "busy":
        raise Unusable(f"{seed.name} is running; try again when it has finished")
    if result.outcome != "published":
        raise HTTPException(502, f"{seed.name} was not published: {result.error}")
    return result


def restore(site: Site, seed: Seed, back: int, serial: int | None = None) -> Restored:
    """Serve the copy so many back, which must have `serial` if one is given. Raises Unusable."""
    _check_is_ours(seed)
    return roll_back(seed, back, site.config.store, site.server.now(), serial)


def end_mutes(site: Site, pattern: str) -> tuple[list[str], str | None]:
    """Return the mutes that were ended, and a sentence on any that still covers the seed.

    Raises ConfigError for a name that is not known, and Unusable if only such a mute covers it.
    """
    config = site.config
    ended = mutes.unmute(config, pattern, site.server.now())
    name, part = split_part(pattern)
    seed = config.by_name.get(name)
    if seed is None or not (still := site.report([seed]).checks[name].muted):
        return ended, None
    other = "a pattern or a maintenance window" if part is None else "a mute of the whole seed"
    remark = f"{pattern} stays muted until {still.until}, by {other}"
    if not ended:
        raise Unusable(remark)
    return ended, remark


def _check_is_ours(seed: Seed) -> None:
    if seed.watched:
        raise Unusable(f"{seed.name} is only watched: another program writes its data")


def run(request: Request) -> Response:
    """`POST /api/run/NAME`."""
    return json_reply({"run": ask_for_run(site_of(request), seed_of(request))}, 202)


def accept(request: Request) -> Response:
    """`POST /api/accept/NAME`."""
    result = run_unguarded(site_of(request), seed_of(request))
    request.app.state.recent.forget()
    return json_reply({"records": result.records, "failedParts": result.failed_parts})


async def rollback(request: Request) -> Response:
    """`POST /api/rollback/NAME`, with `{"back": 2}` or no body."""
    seed, fields = seed_of(request), await fields_of(request, may_be_empty=True)
    back: Any = fields.pop("back", 1)
    if fields or type(back) is not int or back < 1:
        raise HTTPException(422, 'send {"back": 2} to go two copies back, or no body for one')
    restored = await run_in_threadpool(restore, site_of(request), seed, back)
    request.app.state.recent.forget()
    fetched_at = iso(restored.fetched_at) if restored.fetched_at else None
    return json_reply(
        {"records": restored.records, "fetchedAt": fetched_at, "warning": restored.warning}
    )
