"""The routes about one seed: its history, an outside job's report on it, and its mute."""

from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.alerts import mutes
from bestbefore.dates.moments import iso
from bestbefore.history.timeline import read_history
from bestbefore.runner.outside import parse_report, take_report
from bestbefore.web.actions import end_mutes
from bestbefore.web.site import fields_of, json_reply, seed_of, site_of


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
