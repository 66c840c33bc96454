"""`/act/NAME/…`: the pages behind the buttons. A GET asks, and a POST acts and tells the result."""

import asyncio
import re
import time
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates.moments import from_ms, to_ms
from bestbefore.dates.words import counted, published, sentence
from bestbefore.engine.recall import versions_of
from bestbefore.engine.scheduler import last_runs
from bestbefore.errors import ConfigError
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import describe
from bestbefore.verdict.records import RunRecord
from bestbefore.web import api
from bestbefore.web.site import Site, form_of, render, seed_of, site_of

_WAIT_FOR_RUN_SECONDS = 10  # most runs are quicker, and nobody likes to watch a page load longer
_LOOK_EVERY_SECONDS = 0.2


async def run(request: Request) -> Response:
    """Ask for a run, and show how it went if it ends soon."""
    site, seed = site_of(request), seed_of(request)
    before = await run_in_threadpool(_record, site, seed)
    state = (await run_in_threadpool(api.requested_run, site, seed.name)).run
    if state == "due":
        detail = "This server runs no seeds. It will run at the next turn of whatever does."
        return _result(request, f"{seed.name} is now due", detail)
    remark = "A run was under way already, so no other was started." if state == "running" else ""
    deadline = time.monotonic() + _WAIT_FOR_RUN_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
        record = await run_in_threadpool(_record, site, seed)
        if record and (before is None or record.last.id != before.last.id):
            return await run_in_threadpool(_result_of_run, request, record, remark)
    detail = "Its result will be among the runs on the seed's page."
    return _result(request, f"The run of {seed.name} has not ended yet", remark, detail)


def _record(site: Site, seed: Seed) -> RunRecord | None:
    return next((record for _, record in last_runs([seed], site.config.store)), None)


def _result_of_run(request: Request, record: RunRecord, remark: str) -> Response:
    seed, last = seed_of(request), record.last
    if record.failures:
        kept = "The last good copy is still served." if last.outcome == "kept" else ""
        problem = sentence(last.error or "no cause was recorded")
        return _result(request, f"The run of {seed.name} failed", remark, problem, kept)
    reason = site_of(request).project.status(seed.name).checks[seed.name].reason
    done = "The release is held" if last.held else published(last.records, list(record.failing))
    return _result(request, f"Ran {seed.name}", remark, f"{done}.", reason)


async def accept(request: Request) -> Response:
    """Publish the very version that the page showed."""
    seed, form = seed_of(request), await form_of(request)
    asked = api.AcceptRequest(_version_in(form), form.get("part"))
    result = await run_in_threadpool(api.accepted, site_of(request), seed.name, asked)
    done = published(result.records, result.failed_parts)
    return _result(request, f"Accepted {seed.name}", f"{done}.", result.advice or "")


def _version_in(form: dict[str, str]) -> int | None:
    if "version" in form and not re.fullmatch(r"[0-9]{1,9}", form["version"]):
        raise HTTPException(422, "a version is a whole number")
    return int(form["version"]) if "version" in form else None


async def mute(request: Request) -> Response:
    """Ask for how long and why, and mute the seed. A wrong duration brings the form back."""
    site, seed = site_of(request), seed_of(request)
    values: dict[str, Any] = {"seed": seed, "duration": "2h", "note": "", "problem": ""}
    if request.method != "POST":
        return render(request, "mute.html", **values)
    form = await form_of(request)
    duration, note = form.get("duration", "").strip(), form.get("note", "")
    try:
        new = await run_in_threadpool(site.project.mute, seed.name, duration, note)
    except ConfigError as error:
        values |= {"duration": duration, "note": note, "problem": sentence(describe(error))}
        return render(request, "mute.html", 422, **values)
    until = _in_full(to_ms(new.until))
    detail = f"Its alerts are held back until {until}. Its status stays what it is."
    return _result(request, f"Muted {seed.name}", detail, new.note)


async def unmute(request: Request) -> Response:
    """End the seed's own mute."""
    seed = seed_of(request)
    ended, remark = await run_in_threadpool(api.ended_mutes, site_of(request), seed.name)
    if remark:
        return _result(request, f"{seed.name} is still muted", f"Its own mute ended, but {remark}.")
    heading = f"Unmuted {seed.name}" if ended else f"{seed.name} was not muted"
    return _result(request, heading, "Its alerts are sent as usual.")


async def rollback(request: Request) -> Response:
    """Show which version would be served again, and serve that very one once it is confirmed."""
    site, seed = site_of(request), seed_of(request)
    if request.method != "POST":
        version = (await run_in_threadpool(versions_of, seed, site.config.store)).back(1)
        words = _version_words(version.number, version.records, "first seen", version.seen_at)
        return render(
            request, "rollback.html", seed=seed, version=version.number, words_for_it=words
        )
    if (number := _version_in(await form_of(request))) is None:
        raise HTTPException(422, "a rollback must be confirmed on its page")
    restored = await run_in_threadpool(site.project.rollback, seed.name, version=number)
    served = _version_words(number, restored.records, "fetched", restored.fetched_at)
    return _result(
        request,
        f"Rolled {seed.name} back",
        f"It now serves {served}.",
        "The withdrawn content is rejected if it comes again, until you accept it.",
        restored.warning or "",
    )


def _version_words(number: int, records: int | None, verb: str, moment: int | None) -> str:
    when = f", {verb} on {_in_full(moment)}" if moment else ""
    return f"version {number}, of {counted(records or 0, 'record')}{when}"


def _in_full(moment: int) -> str:
    """Return `2 May 2026, 14:16 UTC` for Unix milliseconds."""
    at = from_ms(moment)
    return f"{at.day} {at:%b %Y, %H:%M} UTC"


def _result(request: Request, heading: str, *lines: str) -> Response:
    """Return the page that tells what an action did. Empty lines are left out."""
    request.app.state.recent.forget()
    return render(request, "result.html", name=seed_of(request).name, heading=heading, lines=lines)
