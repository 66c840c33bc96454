"""The route of the scorecard."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.errors import ConfigError
from bestbefore.history.scorecard import DEFAULT_BY, DEFAULT_SINCE, Scorecard, read_scorecard
from bestbefore.runtime.logs import describe
from bestbefore.web.site import json_reply, site_of


def asked_scorecard(request: Request) -> Scorecard:
    """Return the scorecard that `?since=&by=` asks for, or raise a 400."""
    site, query = site_of(request), request.query_params
    since, by = query.get("since") or DEFAULT_SINCE, query.get("by") or DEFAULT_BY
    try:
        return read_scorecard(site.config.seeds, site.config.store, site.server.now(), since, by)
    except ConfigError as error:
        raise HTTPException(400, describe(error)) from None


def scorecard(request: Request) -> Response:
    return json_reply(asked_scorecard(request).to_dict())
