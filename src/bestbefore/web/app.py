"""The application: its routes, and what becomes of their errors."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from bestbefore.dates.moments import iso
from bestbefore.errors import ConfigError, OnlyWatched, StoreError, Unusable
from bestbefore.monitor.sweeper import ServerState
from bestbefore.runtime.logs import describe, log, one_line
from bestbefore.store.keys import MUTES_KEY
from bestbefore.web import (
    access,
    api,
    data,
    forms,
    metrics,
    overview,
    schema,
    scorecard,
    seed_page,
    versions,
)
from bestbefore.web.access import CrossOriginReads, Guard
from bestbefore.web.beginning import HowToBegin
from bestbefore.web.site import NO_STORE, Site, json_reply, path_of, render, site_of, wants_page


def openapi(request: Request) -> Response:
    prefix = request.scope.get("root_path")
    return json_reply(schema.document(ROUTES) | ({"servers": [{"url": prefix}]} if prefix else {}))


@schema.replies(str, media_type="text/plain", errors=())
async def livez(request: Request) -> Response:
    """Say that the process answers."""
    return PlainTextResponse("ok\n", headers=NO_STORE)


def pulse(request: Request) -> Response:
    """Say that the store answers, to a page that is not drawn again."""
    site_of(request).config.store.value(MUTES_KEY)
    return Response(status_code=204, headers=NO_STORE)


ROUTES = [
    Route("/api/health", api.health),
    Route("/api/bootstrap", data.bootstrap),
    Route("/api/data/{name}", data.data),
    Route("/api/health/v1/list-disease-outbreaks", data.outbreaks),
    Route("/api/versions/{name}", versions.versions),
    Route("/api/changes/{name}", versions.changes),
    Route("/api/file/{name}", versions.file),
    Route("/api/history/{name}", api.history),
    Route("/api/scorecard", scorecard.scorecard),
    Route("/api/report/{name}", api.report, methods=["POST"]),
    Route("/api/mute/{name:seed_or_part}", api.mute, methods=["POST"]),
    Route("/api/mute/{name:seed_or_part}", api.unmute, methods=["DELETE"]),
    Route("/api/run/{name}", api.run, methods=["POST"]),
    Route("/api/accept/{name}", api.accept, methods=["POST"]),
    Route("/api/rollback/{name}", api.rollback, methods=["POST"]),
    Route("/", overview.overview),
    Route("/scorecard", scorecard.scorecard_page),
    Route("/seeds/{name}", seed_page.seed_page),
    Route("/badge/{name}.svg", seed_page.badge),
    Route("/metrics", metrics.metrics),
    Route("/livez", livez),
    Route("/openapi.json", openapi),
]
# What the dashboard's buttons lead to. Programs use the routes above.
_FORMS = [
    Route("/pulse", pulse),
    Route("/sign-in", access.sign_in, methods=["GET", "POST"]),
    Route("/sign-out", access.sign_out, methods=["POST"]),
    Route("/act/{name}/run", access.acting(forms.run), methods=["POST"]),
    Route("/act/{name}/accept", access.acting(forms.accept), methods=["POST"]),
    Route("/act/{name}/unmute", access.acting(forms.unmute), methods=["POST"]),
    Route("/act/{name}/mute", access.acting(forms.mute), methods=["GET", "POST"]),
    Route("/act/{name}/rollback", access.acting(forms.rollback), methods=["GET", "POST"]),
]


def create_app(site: Site) -> Starlette:
    """Return the ASGI application for a site."""
    app = Starlette(
        routes=[
            *ROUTES,
            *_FORMS,
            Mount("/static", StaticFiles(packages=[("bestbefore.web", "static")])),
        ],
        middleware=[
            Middleware(CrossOriginReads, site),
            Middleware(Guard, site),
            Middleware(HowToBegin, site),
        ],
        exception_handlers={
            HTTPException: _refused,
            ConfigError: lambda request, error: _refusal(request, 422, describe(error)),
            OnlyWatched: lambda request, error: _refusal(request, 409, describe(error)),
            Unusable: lambda request, error: _refusal(request, 409, describe(error)),
            ClientDisconnect: lambda request, error: json_reply({"error": "no whole body"}, 400),
            StoreError: _store_is_down,
        },
    )
    app.state.site, app.state.recent = site, api.Recent()
    return app


def app_to_mount(server: ServerState, *, public: bool) -> Starlette:
    """Return the application for a program that does the listening, and the running, itself."""
    token = access.token_in(server.env)
    return create_app(Site(server, token, exposed=None, public=public, runs_seeds=False))


def _is_page(request: Request) -> bool:
    """Return whether an error is told as a page: at a page's address, or to a browser."""
    path = path_of(request)
    if path in ("/", "/scorecard", "/pulse") or path.startswith(("/seeds/", "/act/")):
        return True
    return wants_page(request) and not path.startswith("/api/")


def _refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    reply = _refusal(request, error.status_code, one_line(error.detail))
    reply.headers.update(error.headers or {})
    return reply


def _refusal(request: Request, status: int, detail: str) -> Response:
    """Return a refusal as a page for a person, or as JSON for a program."""
    if not _is_page(request):
        return json_reply({"error": detail}, status)
    if path_of(request).startswith("/act/") and status != 404:
        name, heading = request.path_params.get("name", ""), "That could not be done"
        return render(request, "result.html", status, name=name, heading=heading, lines=[detail])
    if status == 404 and not request.path_params:
        detail = "There is no page at this address."
    heading = "Not found" if status == 404 else "That cannot be shown"
    return render(request, "problem.html", status, heading=heading, detail=detail)


def _store_is_down(request: Request, error: Exception) -> Response:
    """Log a store's failure, and return it as a 503."""
    log.error("%s", error)
    if _is_page(request):
        detail = f"Nothing can be assessed, because {describe(error)}"
        heading = "The store cannot be read"
        return render(request, "problem.html", 503, heading=heading, detail=detail)
    now = iso(site_of(request).server.now())
    document = {"overall": "critical", "cause": "store", "error": describe(error), "checkedAt": now}
    return json_reply(document, 503)
