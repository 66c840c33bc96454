"""The application: its routes, and what becomes of their errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.dates.moments import iso
from bestbefore.errors import ConfigError, OnlyWatched, StoreError, Unusable
from bestbefore.monitor.sweeper import ServerState
from bestbefore.runtime.logs import describe, log, one_line
from bestbefore.verdict.mutes import split_part
from bestbefore.web import (
    access,
    adding,
    api,
    data,
    forms,
    metrics,
    overview,
    schema,
    scorecard,
    seed_page,
    status_page,
    version_pages,
    versions,
)
from bestbefore.web.access import CrossOriginReads, Guard
from bestbefore.web.beginning import HowToBegin
from bestbefore.web.site import (
    NO_STORE,
    Site,
    asked_keys,
    json_reply,
    path_of,
    render,
    site_of,
    wants_page,
)


def openapi(request: Request) -> Response:
    prefix = request.scope.get("root_path")
    return json_reply(schema.document(ROUTES) | ({"servers": [{"url": prefix}]} if prefix else {}))


@schema.replies(str, media_type="text/plain", errors=())
async def livez(request: Request) -> Response:
    """Say that the process answers."""
    return PlainTextResponse("ok\n", headers=NO_STORE)


@dataclass
class FindsAddedSeeds:
    """Middleware for a route: if the request names a seed that no file declares, ask the store."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        site, names = site_of(request), asked_keys(request)
        names += [name] if (name := request.path_params.get("name")) else []
        if not site.config.declares(split_part(name)[0] for name in names):
            await run_in_threadpool(site.server.read_added)
        await self.app(scope, receive, send)


def _route(path: str, endpoint: Callable[[Request], Any], *methods: str) -> Route:
    return Route(path, endpoint, methods=methods or None, middleware=[Middleware(FindsAddedSeeds)])


def pulse(request: Request) -> Response:
    """Say that the store answers, to a page that is not drawn again."""
    site_of(request).server.read_added()
    return Response(status_code=204, headers=NO_STORE)


ROUTES = [
    _route("/api/health", api.health),
    _route("/api/bootstrap", data.bootstrap),
    _route("/api/data/{name}", data.data),
    _route("/api/health/v1/list-disease-outbreaks", data.outbreaks),
    _route("/api/versions/{name}", versions.versions),
    _route("/api/changes/{name}", versions.changes),
    _route("/api/file/{name}", versions.file),
    _route("/api/history/{name}", api.history),
    _route("/api/scorecard", scorecard.scorecard),
    _route("/api/report/{name}", api.report, "POST"),
    _route("/api/mute/{name:seed_or_part}", api.mute, "POST"),
    _route("/api/mute/{name:seed_or_part}", api.unmute, "DELETE"),
    _route("/api/run/{name}", api.run, "POST"),
    _route("/api/accept/{name}", api.accept, "POST"),
    _route("/api/rollback/{name}", api.rollback, "POST"),
    _route("/", overview.overview),
    _route("/scorecard", scorecard.scorecard_page),
    _route("/seeds/{name}", seed_page.seed_page),
    Route("/badge/{name}.svg", seed_page.badge),
    _route("/metrics", metrics.metrics),
    Route("/livez", livez),
    _route("/openapi.json", openapi),
]
# What the dashboard's links and buttons lead to. Programs use the routes above.
_FOR_PEOPLE = [
    Route("/pulse", pulse),
    Route("/status", status_page.status_page),
    _route("/seeds/{name}/versions", version_pages.versions_page),
    _route("/seeds/{name}/versions/{number:int}", version_pages.files_page),
    _route("/seeds/{name}/changes", version_pages.changes_page),
    _route("/act/add", access.acting(adding.add), "GET", "POST"),
    _route("/act/{name}/edit", access.acting(adding.edit), "GET", "POST"),
    _route("/act/{name}/remove", access.acting(adding.remove), "GET", "POST"),
    Route("/sign-in", access.sign_in, methods=["GET", "POST"]),
    Route("/sign-out", access.sign_out, methods=["POST"]),
    _route("/act/{name}/run", access.acting(forms.run), "POST"),
    _route("/act/{name}/accept", access.acting(forms.accept), "POST"),
    _route("/act/{name}/unmute", access.acting(forms.unmute), "POST"),
    _route("/act/{name}/mute", access.acting(forms.mute), "GET", "POST"),
    _route("/act/{name}/rollback", access.acting(forms.rollback), "GET", "POST"),
]


def create_app(site: Site) -> Starlette:
    """Return the ASGI application for a site."""
    app = Starlette(
        routes=[
            *ROUTES,
            *_FOR_PEOPLE,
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
    token, read_token = access.tokens_in(server.env)
    return create_app(Site(server, token, None, public, read_token=read_token, runs_seeds=False))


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
