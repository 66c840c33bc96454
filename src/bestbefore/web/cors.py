"""Lets the pages of the origins in `cors` read the API. They can never act, or read a page."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.web.data import FRESHNESS_HEADERS
from bestbefore.web.site import Site

_READS = ("GET", "HEAD")


class CrossOriginReads:
    """Middleware that follows the present `cors`, which a reload may change."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, origins = self._app, self._site.config.cors
        is_read = scope.get("method") in (*_READS, "OPTIONS")
        if origins and is_read and scope["path"].startswith("/api/"):
            # Credentials stay off, so that no other site reads with a visitor's sign-in.
            app = CORSMiddleware(
                app,
                allow_origins=origins,
                allow_methods=_READS,
                allow_headers=("Authorization", "If-None-Match"),
                expose_headers=(*FRESHNESS_HEADERS, "ETag"),
            )
        await app(scope, receive, send)
