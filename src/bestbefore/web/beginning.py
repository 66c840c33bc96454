"""A server that waits for its file, and says how to begin."""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.config import Config
from bestbefore.config.file import FilesRead
from bestbefore.dates.moments import iso
from bestbefore.engine.workers import open_broker
from bestbefore.monitor.service import in_the_background
from bestbefore.monitor.sweeper import ServerState
from bestbefore.runtime.logs import describe, log
from bestbefore.store.store import Store
from bestbefore.web.site import Site, json_reply, path_of, render

_LOOK_EVERY_SECONDS = 0.5  # as often as a running server looks for changes
_NEED_NO_FILE = ("/livez", "/static/", "/openapi.json", "/sign-")  # how their paths start


class WaitingState(ServerState):
    """Has no seeds until `reload` finds a usable file at `path`. `store` overrides the file's."""

    def __init__(self, path: Path, store: Store | None, run: bool) -> None:
        watch = FilesRead()
        watch.stamps[path] = errno.ENOENT  # so that a file made this very moment is a change
        nothing = Config(path, {}, os.environ, watch)
        if store is not None:
            nothing.use_store(store)
        self._run = run
        super().__init__(nothing)
        self.is_waiting = True

    def _adopt(self, config: Config) -> None:
        if self.is_waiting and self._run:
            open_broker(config)  # a wrong one is a mistake in the file, as it is at a usual start
        super()._adopt(config)
        self.is_waiting = False


@contextmanager
def once_configured(server: ServerState, *, run: bool) -> Iterator[None]:
    """As `in_the_background`, from the moment that a waiting server has taken up its file."""
    stopping = threading.Event()

    def wait_then_work() -> None:
        while not stopping.wait(_LOOK_EVERY_SECONDS):
            try:
                if server.is_waiting:
                    server.reload()
                    continue
                server.note("Starting", None)
                with in_the_background(server, run=run):
                    stopping.wait()
            except Exception as error:
                log.debug("Starting met a bug", exc_info=True)
                server.note("Starting", describe(error))

    thread = threading.Thread(target=wait_then_work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@dataclass
class HowToBegin:
    """Middleware that answers for a waiting server, so that no route judges an empty fleet."""

    app: ASGIApp
    site: Site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_waiting = self.site.server.is_waiting and scope["type"] == "http"
        if is_waiting and not path_of(scope).startswith(_NEED_NO_FILE):
            await self._reply(Request(scope))(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _reply(self, request: Request) -> Response:
        """Return the page for `/` and for a browser; else a 503 that says what is missing."""
        server, path = self.site.server, path_of(request)
        file = server.config.path
        is_browser = "text/html" in request.headers.get("accept", "")
        if path == "/" or (is_browser and not path.startswith("/api/")):
            status = 200 if path == "/" else 503
            return render(request, "begin.html", status, file=file, folder=server.config.folder)
        problem = f"nothing is watched yet: the server waits for a usable {file}"
        document = {"overall": "critical", "cause": "config", "error": problem}
        return json_reply(document | {"checkedAt": iso(server.now())}, 503)
