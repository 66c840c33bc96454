"""The routes about one seed's past, and what outside jobs have to say."""

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.service.history import read_history
from bestbefore.service.outside import take_report, understood
from bestbefore.web.site import fields_of, json_reply, seed_of, site_of


def history(request: Request) -> Response:
    site = site_of(request)
    return json_reply(read_history(seed_of(request), site.config.store, site.live.now()).to_dict())


async def report(request: Request) -> Response:
    site, seed = site_of(request), seed_of(request)
    if not seed.watched:
        raise HTTPException(409, f"bestbefore fetches {seed.name} itself, so it takes no reports")
    fields = await fields_of(request)

    def take() -> Response:
        now = site.live.now()
        take_report(seed, understood(seed, fields, now), site.config.store, now)
        return json_reply(site.report([seed]).checks[seed.name])

    return await run_in_threadpool(take)
