"""Run, accept, roll back and unmute: what each does, and its route for programs."""

from typing import Any, Literal

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.alerts import mutes
from bestbefore.core.part_mutes import split_part
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import iso
from bestbefore.errors import Unusable
from bestbefore.runner.requests import request_run
from bestbefore.runner.result import RunResult
from bestbefore.runner.rollback import Restored, roll_back
from bestbefore.runner.run import OneRun
from bestbefore.runtime.threads import run_blocking
from bestbefore.web.site import Site, fields_of, json_reply, seed_of, site_of

# This server will start it; one is under way already; it is due, for whatever runs the seeds.
RunState = Literal["queued", "running", "due"]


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
