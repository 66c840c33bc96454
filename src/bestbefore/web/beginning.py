"""A server that waits for its file, and says how to begin."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.config import Config, empty_config
from bestbefore.dates.moments import iso
from bestbefore.engine.workers import open_broker
from bestbefore.monitor.service import in_the_background
from bestbefore.monitor.sweeper import ServerState
from bestbefore.runtime.logs import describe, log
from bestbefore.store.store import Store
from bestbefore.web.site import Site, json_reply, path_of, render

_LOOK_EVERY_SECONDS = 0.5  # as often as a running server looks for changes
_LOOKS_FOR_EACH_AT_THE_STORE = 20  # as often as it sweeps
_NEED_NO_FILE = ("/livez", "/static/", "/openapi.json", "/sign-", "/act/add")  # how paths start


class WaitingState(ServerState):
    """Has no seeds until there is a usable file at `path`, or one is added on the page.

    `store` overrides the file's.
    """

    def __init__(self, path: Path, store: Store | None, run: bool) -> None:
        self._run = run
        super().__init__(empty_config(path, store, os.environ))
        self.is_waiting = True

    def _adopt(self, config: Config) -> None:
        if self.is_waiting and self._run:
            open_broker(config)  # a wrong one is a mistake in the file, as it is at a usual start
        super()._adopt(config)
        self.is_waiting = self.is_waiting and not (config.seeds or config.added)


@contextmanager
def once_configured(server: ServerState, *, run: bool) -> Iterator[None]:
    """As `in_the_background`, from the moment that a waiting server has taken up its file."""
    stopping, looks = threading.Event(), count()

    def wait_then_work() -> None:
        while not stopping.wait(_LOOK_EVERY_SECONDS):
            try:
                if server.is_waiting:
                    server.reload()
                    if next(looks) % _LOOKS_FOR_EACH_AT_THE_STORE == 0:
                        server.read_added()
                        server.note("Starting", None)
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
