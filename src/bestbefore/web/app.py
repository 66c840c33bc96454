"""The application: its routes, and what becomes of their errors."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bestbefore.core.errors import StoreError
from bestbefore.core.moments import iso, to_ms
from bestbefore.logs import describe, log
from bestbefore.web import data, health
from bestbefore.web.site import Site, json_reply, site_of

ROUTES = [
    Route("/api/health", health.health),
    Route("/api/bootstrap", data.bootstrap),
    Route("/api/data/{name}", data.data),
    Route("/api/health/v1/list-disease-outbreaks", data.outbreaks),
]


def create_app(site: Site) -> Starlette:
    handlers = {HTTPException: _refused, StoreError: _store_is_down}
    app = Starlette(routes=ROUTES, exception_handlers=handlers)
    app.state.site = site
    return app


def _refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    reply = json_reply({"error": error.detail}, error.status_code)
    reply.headers.update(error.headers or {})
    return reply


def _store_is_down(request: Request, error: Exception) -> Response:
    log.error("%s", error)
    now = iso(to_ms(site_of(request).clock()))
    document = {"overall": "critical", "cause": "store", "error": describe(error), "checkedAt": now}
    return json_reply(document, 503)
