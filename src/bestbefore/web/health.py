"""`/api/health`."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.web.site import asked_keys, json_reply, site_of

_FAILING = {"": (), "critical": ("critical",), "degraded": ("critical", "degraded")}


def health(request: Request) -> Response:
    site, query = site_of(request), request.query_params
    failing = _FAILING.get(query.get("fail", "").lower())
    if failing is None:
        raise HTTPException(400, "fail must be critical or degraded")
    report = site.report([site.seed(name) for name in asked_keys(request)])
    compact = query.get("compact", "0").lower() not in ("0", "false")
    unwell = report.blind or report.overall in failing
    return json_reply(report.to_json(compact=compact), 503 if unwell else 200)
