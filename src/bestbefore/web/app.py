"""The application: its routes, and what becomes of their errors."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from bestbefore.dates.moments import iso
from bestbefore.errors import ConfigError, StoreError
from bestbefore.runtime.logs import describe, log, one_line
from bestbefore.web import (
    data,
    health,
    metrics,
    overview,
    pages,
    schema,
    scorecard,
    seed_page,
    seeds,
)
from bestbefore.web.access import Guard
from bestbefore.web.beginning import HowToBegin
from bestbefore.web.cors import CrossOriginReads
from bestbefore.web.site import NO_STORE, Site, json_reply, site_of


async def livez(request: Request) -> Response:
    return PlainTextResponse("ok\n", headers=NO_STORE)


ROUTES = [
    Route("/api/health", health.health),
    Route("/api/bootstrap", data.bootstrap),
    Route("/api/data/{name}", data.data),
    Route("/api/health/v1/list-disease-outbreaks", data.outbreaks),
    Route("/api/history/{name}", seeds.history),
    Route("/api/scorecard", scorecard.scorecard),
    Route("/api/report/{name}", seeds.report, methods=["POST"]),
    Route("/api/mute/{name:seed_or_part}", seeds.mute, methods=["POST", "DELETE"]),
    Route("/", overview.overview),
    Route("/scorecard", scorecard.scorecard_page),
    Route("/seeds/{name}", seed_page.seed_page),
    Route("/badge/{name}.svg", seed_page.badge),
    Route("/metrics", metrics.metrics),
    Route("/livez", livez),
    Route("/openapi.json", schema.openapi),
]


def create_app(site: Site) -> Starlette:
    """Return the ASGI application for a site."""
    app = Starlette(
        routes=[*ROUTES, Mount("/static", StaticFiles(packages=[("bestbefore.web", "static")]))],
        middleware=[
            Middleware(CrossOriginReads, site),
            Middleware(Guard, site),
            Middleware(HowToBegin, site),
        ],
        exception_handlers={
            HTTPException: _refused,
            ConfigError: lambda request, error: json_reply({"error": describe(error)}, 422),
            ClientDisconnect: lambda request, error: json_reply({"error": "no whole body"}, 400),
            StoreError: _store_is_down,
        },
    )
    app.state.site, app.state.recent = site, health.Recent()
    return app


def _is_page(request: Request) -> bool:
    return request.url.path in ("/", "/scorecard") or request.url.path.startswith("/seeds/")


def _refused(request: Request, error: Exception) -> Response:
    """Return a refusal as JSON; a missing page gets a page."""
    assert isinstance(error, HTTPException)
    status, detail = error.status_code, one_line(error.detail)
    if _is_page(request) and status == 404:
        return pages.render(request, "problem.html", status, heading="Not found", detail=detail)
    reply = json_reply({"error": detail}, status)
    reply.headers.update(error.headers or {})
    return reply


def _store_is_down(request: Request, error: Exception) -> Response:
    """Log a store's failure, and return it as a 503."""
    log.error("%s", error)
    if _is_page(request):
        detail = f"Nothing can be assessed, because {describe(error)}"
        heading = "The store cannot be read"
        return pages.render(request, "problem.html", 503, heading=heading, detail=detail)
    now = iso(site_of(request).server.now())
    document = {"overall": "critical", "cause": "store", "error": describe(error), "checkedAt": now}
    return json_reply(document, 503)
