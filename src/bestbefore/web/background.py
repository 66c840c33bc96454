"""The threads behind `serve`; and a server that waits for its file, and says how to begin."""

import errno
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.config import Config
from bestbefore.config.file import FilesRead
from bestbefore.dates.moments import MINUTE, SECOND, iso
from bestbefore.engine.scheduler import Scheduler
from bestbefore.engine.workers import Dispatcher, open_broker
from bestbefore.errors import BestBeforeError
from bestbefore.monitor.alerts import senders
from bestbefore.monitor.sweeper import ServerState, Sweeper
from bestbefore.runtime.logs import describe, log
from bestbefore.store.store import Store
from bestbefore.web.site import Site, json_reply, render

_MOST_MISSED_SWEEPS = 6  # in a row, before the time counts as not observed
_AFTER_A_FAILURE_SECONDS = 2  # spares a store that is struggling
_TIME_TO_FINISH_SECONDS = 5  # for runs under way; a container is killed 10 s after SIGTERM
_LOOK_EVERY_SECONDS = 0.5  # as often as a running server looks for changes
_NEED_NO_FILE = ("/livez", "/static/", "/openapi.json", "/sign-")  # how their paths start


@contextmanager
def in_the_background(site: Site) -> Iterator[None]:
    """Sweep, reload the file and, if the site runs seeds, schedule them while the block lasts."""
    server, run, stopping = site.server, site.runs_seeds, threading.Event()
    broker = open_broker(server.config) if run else None
    if broker:
        log.info("runs are handed to workers, through %s", broker.name)
    scheduler = Dispatcher(server, broker) if broker else Scheduler(server)
    max_gap_ms = _longest_observed_gap_ms(server.config.sweep_every.ms)
    sweeper = Sweeper(server, max_gap_ms, is_lasting=True)

    def reload() -> float:
        server.reload()
        return 0.5

    def sweep() -> float:
        began, config = time.thread_time(), server.config
        try:
            report = sweeper.sweep_without_waiting()
        except Exception:
            site.boards.forget()
            raise
        for_a_large_fleet = 10 * (time.thread_time() - began)
        pause = max(server.config.sweep_every.ms / SECOND, for_a_large_fleet)
        sweeper.observer.max_gap_ms = _longest_observed_gap_ms(round(pause * SECOND))
        if report:
            site.boards.note_sweep(config, report)
        return pause

    def repeat(subject: str, turn: Callable[[], float], wake: threading.Event) -> None:
        """Call `turn` until we stop, pausing for the seconds that it returns or until woken."""
        while not stopping.is_set():
            try:
                pause = turn()
                server.note(subject, None)
            except Exception as error:
                if not isinstance(error, BestBeforeError):
                    log.exception("%s met a bug", subject)
                server.note(subject, describe(error))
                pause = _AFTER_A_FAILURE_SECONDS
            if wake.wait(pause) and wake is not stopping:
                wake.clear()

    def started(subject: str, turn: Callable[[], float], wake: threading.Event) -> threading.Thread:
        thread = threading.Thread(target=repeat, args=(subject, turn, wake), daemon=True)
        thread.start()
        return thread

    threads = [started("The sweep", sweep, stopping), started("Reloading", reload, stopping)]
    if run:
        threads.append(started("The scheduler", scheduler.tick, scheduler.wake))
    try:
        yield
    finally:
        stopping.set()
        scheduler.wake.set()
        for thread in threads:
            thread.join(2)
        scheduler.finish(_TIME_TO_FINISH_SECONDS)
        sweeper.finish(senders.SEND_DEADLINE_SECONDS)


def _longest_observed_gap_ms(pause_ms: int) -> int:
    """Return how far apart sweeps with this pause may lie, and have watched the time between."""
    return max(MINUTE, _MOST_MISSED_SWEEPS * pause_ms)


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
def once_configured(site: Site) -> Iterator[None]:
    """As `in_the_background`, from the moment that a waiting server has taken up its file."""
    server, stopping = site.server, threading.Event()

    def wait_then_work() -> None:
        while not stopping.wait(_LOOK_EVERY_SECONDS):
            try:
                if server.is_waiting:
                    server.reload()
                    continue
                server.note("Starting", None)
                with in_the_background(site):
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
        if is_waiting and not scope["path"].startswith(_NEED_NO_FILE):
            await self._reply(Request(scope))(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _reply(self, request: Request) -> Response:
        """Return the page for `/` and for a browser; else a 503 that says what is missing."""
        server, path = self.site.server, request.url.path
        file = server.config.path
        is_browser = "text/html" in request.headers.get("accept", "")
        if path == "/" or (is_browser and not path.startswith("/api/")):
            status = 200 if path == "/" else 503
            return render(request, "begin.html", status, file=file, folder=server.config.folder)
        problem = f"nothing is watched yet: the server waits for a usable {file}"
        document = {"overall": "critical", "cause": "config", "error": problem}
        return json_reply(document | {"checkedAt": iso(server.now())}, 503)
