"""`/act/NAME/…`: the pages behind the buttons. A GET asks, and a POST acts and tells the result."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates.moments import iso, to_ms
from bestbefore.dates.words import counted, listed, published, sentence
from bestbefore.engine.recall import versions_of
from bestbefore.engine.scheduler import last_runs
from bestbefore.errors import ConfigError
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import describe
from bestbefore.verdict.broken_releases import broken_releases
from bestbefore.verdict.mutes import join_part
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
    """Publish the very version that the page showed. To ask for that twice is no mistake."""
    site, seed, form = site_of(request), seed_of(request), await form_of(request)
    asked = api.AcceptRequest(_version_in(form), form.get("part"))

    def act() -> Response:
        if asked.version and _is_accepted(site, seed, asked.version):
            detail = f"Version {asked.version} has been accepted already."
            return _result(request, f"Accepted {seed.name}", detail)
        result = api.accepted(site, seed.name, asked)
        done = published(result.records, result.failed_parts)
        done += f", as version {result.version}" if result.version else ""
        return _result(request, f"Accepted {seed.name}", f"{done}.", result.advice or "")

    return await one_at_a_time(site, act)


def _is_accepted(site: Site, seed: Seed, number: int) -> bool:
    """Return whether a version is served, or its parts are, and no finding is open."""
    version = versions_of(seed, site.config.store).numbered(number)
    is_in_use = version.state == "served" or (version.state == "earlier" and version.parts)
    broken = broken_releases(seed, _record(site, seed), site.server.now())
    return bool(is_in_use) and not any(one.findings.version == number for one in broken)


def _version_in(form: Mapping[str, str]) -> int | None:
    if "version" in form and not re.fullmatch(r"[0-9]{1,9}", form["version"]):
        raise HTTPException(422, "a version is a whole number")
    return int(form["version"]) if "version" in form else None


async def mute(request: Request) -> Response:
    """Ask for how long and why, and mute the seed or `?part=`. A mistake brings the form back."""
    site, form = site_of(request), await form_of(request)
    name = join_part(seed_of(request).name, request.query_params.get("part"))
    duration, note = form.get("duration", "").strip(), form.get("note", "")
    shown = {"seed": seed_of(request), "name": name, "note": note}
    if request.method != "POST":
        return render(request, "mute.html", 200, **shown, duration="2h", problem="")
    try:
        new = await run_in_threadpool(site.project.mute, name, duration, note)
    except ConfigError as error:
        problem = sentence(describe(error))
        return render(request, "mute.html", 422, **shown, duration=duration, problem=problem)
    detail = f"Its alerts are held back until {iso(to_ms(new.until))}. Its status stays what it is."
    return _result(request, f"Muted {name}", detail, new.note)


async def unmute(request: Request) -> Response:
    """End the seed's own mute, or that of `?part=`."""
    site, seed = site_of(request), seed_of(request)
    name = join_part(seed.name, request.query_params.get("part"))
    ended, remark = await run_in_threadpool(api.ended_mutes, site, name)
    if remark:
        return _result(request, f"{name} is still muted", f"Its own mute ended, but {remark}.")
    detail = "Its alerts are sent as usual."
    if name == seed.name:
        report = await run_in_threadpool(site.project.status, name)
        if parts := report.checks[name].muted_parts:
            detail = f"These parts are still muted, and send no alert: {listed(parts)}."
    return _result(request, f"Unmuted {name}" if ended else f"{name} was not muted", detail)


async def rollback(request: Request) -> Response:
    """Show `?version=`, or the one before the served one; and serve it once that is confirmed."""
    site, seed, is_confirmed = site_of(request), seed_of(request), request.method == "POST"
    number = _version_in(await form_of(request) if is_confirmed else request.query_params)
    if is_confirmed and number is None:
        raise HTTPException(422, "a rollback must be confirmed on its page")

    def act() -> Response:
        versions, heading = versions_of(seed, site.config.store), f"Rolled {seed.name} back"
        version = versions.back(1) if number is None else versions.numbered(number)
        words = _version_words(version.number, version.records, "first seen", version.seen_at)
        if version.state == "served":
            return _result(request, f"{seed.name} serves that version", f"It serves {words}.")
        if not is_confirmed:
            return render(request, "rollback.html", seed=seed, version=version, words_for_it=words)
        restored = site.project.rollback(seed.name, version=number)
        served = _version_words(version.number, restored.records, "fetched", restored.fetched_at)
        stays_out = "The withdrawn content is rejected if it comes again, until you accept it."
        remarks = stays_out if restored.has_withdrawn else "", restored.warning or ""
        return _result(request, heading, f"It now serves {served}.", *remarks)

    return await one_at_a_time(site, act)


async def one_at_a_time(site: Site, act: Callable[[], Response]) -> Response:
    """Act in a thread. The second of a double click waits, and so finds the first one done."""
    async with site.changing:
        return await run_in_threadpool(act)


def _version_words(number: int, records: int | None, verb: str, moment: int | None) -> str:
    when = f", {verb} on {iso(moment)}" if moment else ""
    return f"version {number}, of {counted(records or 0, 'record')}{when}"


def _result(request: Request, heading: str, *lines: str) -> Response:
    """Return the page that tells what an action did. Empty lines are left out."""
    request.app.state.recent.forget()
    return render(request, "result.html", name=seed_of(request).name, heading=heading, lines=lines)
