"""The routes for programs, but for those that serve data. Each calls `Project`."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.config import Config
from bestbefore.dates.moments import iso, to_ms
from bestbefore.errors import IsRunning
from bestbefore.monitor.history.timeline import HistoryReply
from bestbefore.monitor.report import ReportReply
from bestbefore.project import Unmuting
from bestbefore.runtime.threads import daemons
from bestbefore.verdict.check import Check
from bestbefore.verdict.mutes import join_part
from bestbefore.web.schema import described, replies
from bestbefore.web.site import KEYS, Site, asked_keys, body_of, json_reply, seed_of, site_of

_SEVERITIES_THAT_FAIL = {"": (), "critical": ("critical",), "degraded": ("critical", "degraded")}


_CACHE_SECONDS = 1  # seconds, counted from before the store was read
_OF_AN_ACTION = (404, 409, 503)  # the errors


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
    report = site.project.status(*(site.seed(name).name for name in names))
    return _Answer(begun, config, report.to_json(compact=compact), report.overall, report.blind)


@replies(
    ReportReply,
    queries={
        "keys": KEYS,
        "compact": described(str, "1 gives `problems` in place of `checks`."),
        "fail": described(Literal["critical", "degraded"], "Makes this verdict a 503."),
    },
    errors=(400, 404, 503),
)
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


@replies(HistoryReply)
def history(request: Request) -> Response:
    """Return a seed's runs, advances, statuses, incidents and mutes, oldest first."""
    return json_reply(site_of(request).project.history(seed_of(request).name).to_dict())


class JobReport(Struct, rename="camel", forbid_unknown_fields=True):
    """An outside job's run. Dates may be in any spelling, or epoch numbers."""

    record_count: Annotated[int, Meta(ge=0)] | None = None
    newest_item_at: str | int | float | None = None
    oldest_item_at: str | int | float | None = None
    error: str | None = None


@replies(Check, body=JobReport, needs_body=False, errors=_OF_AN_ACTION)
async def report(request: Request) -> Response:
    """Store what an outside job says of its run, and return the new check. Nothing: it ran."""
    project, name = site_of(request).project, seed_of(request).name
    job = await body_of(request, JobReport, may_be_empty=True)

    def take() -> Response:
        newest, oldest = job.newest_item_at, job.oldest_item_at
        project.report(name, job.record_count, newest, job.error, oldest=oldest)
        request.app.state.recent.forget()
        return json_reply(project.status(name).checks[name])

    return await run_in_threadpool(take)


class MuteRequest(Struct, forbid_unknown_fields=True):
    duration: Annotated[str, Meta(examples=["2h"])]
    note: str = ""


class MuteReply(Struct):
    until: str
    note: str
    seeds: int


@replies(MuteReply, body=MuteRequest)
async def mute(request: Request) -> Response:
    """Mute a seed, a pattern or SEED/PART."""
    project, asked = site_of(request).project, await body_of(request, MuteRequest)
    name = request.path_params["name"]
    new = await run_in_threadpool(project.mute, name, asked.duration, asked.note)
    return json_reply(MuteReply(iso(to_ms(new.until)), new.note, new.seeds))


class UnmuteReply(Struct, omit_defaults=True):
    unmuted: list[str]
    warning: str | None = None


@replies(UnmuteReply, errors=(*_OF_AN_ACTION, 422))
def unmute(request: Request) -> Response:
    """End a mute."""
    return json_reply(UnmuteReply(*ended_mutes(site_of(request), request.path_params["name"])))


def ended_mutes(site: Site, name: str) -> Unmuting:
    """Return the result of an unmute. Raises a 409 if there was only another mute to end."""
    result = site.project.unmute(name)
    if result.warning and not result.ended:
        raise HTTPException(409, result.warning)
    return result


class RunRequestReply(Struct):
    """This server will start it; one is under way already; it is due, for whatever runs seeds."""

    run: Literal["queued", "running", "due"]


@replies(RunRequestReply, status=202, errors=_OF_AN_ACTION)
def run(request: Request) -> Response:
    """Ask for a run."""
    return json_reply(requested_run(site_of(request), seed_of(request).name), 202)


def requested_run(site: Site, name: str) -> RunRequestReply:
    """Make a seed due, and have the planner look."""
    if not site.project.request_run(name):
        return RunRequestReply("running")
    site.server.runs_requested += 1
    return RunRequestReply("queued" if site.runs_seeds else "due")


class AcceptRequest(Struct, forbid_unknown_fields=True):
    """Without a `version`, it is the one that came last."""

    version: int | None = None
    part: str | None = None


class AcceptReply(Struct, rename="camel"):
    records: int | None
    failed_parts: tuple[str, ...]
    version: int | None
    advice: str | UnsetType = UNSET


@replies(AcceptReply, body=AcceptRequest, needs_body=False, errors=(*_OF_AN_ACTION, 502))
async def accept(request: Request) -> Response:
    """Publish a held or rejected version; else end the open findings, or run without guards."""
    name, asked = seed_of(request).name, await body_of(request, AcceptRequest, may_be_empty=True)
    reply = await run_in_threadpool(accepted, site_of(request), name, asked)
    request.app.state.recent.forget()
    return json_reply(reply)


def accepted(site: Site, name: str, asked: AcceptRequest) -> AcceptReply:
    """Return what an accept has published. Raises a 409 or a 502 if that is nothing."""
    result = site.project.accept(join_part(name, asked.part), asked.version)
    if result.outcome == "busy":
        raise IsRunning(name)
    if result.outcome != "published":
        raise HTTPException(502, f"{name} was not published: {result.error}")
    return AcceptReply(result.records, result.failed_parts, result.version, result.remark or UNSET)


class RollbackRequest(Struct, forbid_unknown_fields=True):
    back: Annotated[int, Meta(ge=1)] | None = None
    version: int | None = None
    part: str | None = None


class RollbackReply(Struct, rename="camel"):
    records: int | None
    fetched_at: str | None
    warning: str | None
    version: int


@replies(RollbackReply, body=RollbackRequest, needs_body=False, errors=_OF_AN_ACTION)
async def rollback(request: Request) -> Response:
    """Serve an earlier version again; by default, the one before the served one."""
    name, asked = seed_of(request).name, await body_of(request, RollbackRequest, may_be_empty=True)
    if asked.back and asked.version is not None:
        raise HTTPException(422, "give back or version, not both")
    which = join_part(name, asked.part), asked.back or 1, asked.version
    restored = await run_in_threadpool(site_of(request).project.rollback, *which)
    request.app.state.recent.forget()
    fetched_at = iso(restored.fetched_at) if restored.fetched_at else None
    return json_reply(
        RollbackReply(restored.records, fetched_at, restored.warning, restored.version)
    )
