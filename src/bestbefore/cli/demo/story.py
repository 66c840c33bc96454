"""The story, in six scenes. Only the clock and the publisher are stand-ins."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from bestbefore.cli.demo.tables import table_at, table_seeds
from bestbefore.config import Config
from bestbefore.engine.run import run_seed
from bestbefore.monitor.report import Report, health, read
from bestbefore.project import Project
from bestbefore.runtime.logs import log

_INCIDENT = datetime(2026, 5, 4, 14, 16, 47, tzinfo=UTC)
_REFUSAL = "<!doctype html><title>Are you a robot? (made up)</title>"


class Scene(NamedTuple):
    title: str
    setting: str
    report: Report
    moral: str


def scenes() -> Iterator[Scene]:
    yield from _of_two_clocks()
    yield from _of_the_data()


def _of_the_data() -> Iterator[Scene]:
    now = _INCIDENT
    with serving(lambda path: (200, table_at(path, _INCIDENT, now) or "")) as url:
        document = {"store": "sqlite:///:memory:", "seeds": table_seeds(url)}
        with Project(Config(Path("demo.toml"), document, {}), clock=lambda: now) as project:
            for days in (2, 1, 0):
                now = _INCIDENT - timedelta(days=days)
                project.run_all()
            yield Scene(
                "A broken release, and a revision",
                "Two daily tables come on time. One is suddenly in other units.",
                project.status("reservoirLevels", "hospitalAdmissions"),
                "The broken one is held, and readers get the last good version. The other only"
                f" revised some rows ({project.changes('hospitalAdmissions').text}), as it does"
                " each day, and is served.",
            )
            yield Scene(
                "Figures that stand still",
                "A third table has a new row each day, with the same figures as the day before.",
                project.status("snowDepth"),
                "Its dates are fresh, and its measurements are not.",
            )


def _of_two_clocks() -> Iterator[Scene]:
    publisher = Publisher(newest=_INCIDENT - timedelta(days=11))
    with serving(publisher.reply) as mirror:
        document = {
            "store": "sqlite:///:memory:",
            "mirror": mirror,
            "seeds": {"diseaseOutbreaks": {"use": "disease_outbreaks"}},
        }
        config = Config(Path("demo.toml"), document, {})
        (seed,), store = config.seeds, config.store

        def run(at: datetime) -> Report:
            run_seed(seed, store=store, clock=lambda: at - timedelta(minutes=12))
            return health([seed], store=store, at=at)

        with store:
            yield Scene(
                "Healthy",
                "The job runs, and the publisher posted this morning.",
                run(publisher.newest + timedelta(hours=5)),
                "Both clocks are within their budgets.",
            )
            yield Scene(
                "A fresh job, with stale content",
                "Eleven days later the job still succeeds, but the publisher has posted nothing.",
                run(_INCIDENT),
                "A monitor that only asks whether the job ran says OK here. This is the"
                " publisher's doing, so it is degraded: worth a message, and not a page.",
            )
            yield Scene(
                "A dead job",
                "Then the job stops running, and three days pass.",
                health([seed], store=store, at=_INCIDENT + timedelta(days=3)),
                "This one is ours to fix, so it is critical.",
            )
            publisher.newest = _INCIDENT + timedelta(days=3)
            run(publisher.newest + timedelta(hours=1))
            publisher.broken = True
            report = run(publisher.newest + timedelta(hours=7))
            yield Scene(
                "A rejected fetch",
                "The job is back and the publisher posts again. Six hours on, every source turns"
                " us away with a bot check.",
                report,
                f"The last good copy is kept: all {len(read(seed, store=store)['outbreaks'])}"
                " records are still served, with their true dates.",
            )


class Publisher:
    """Serves 50 made-up reports, the latest dated `newest`; or a refusal, if `broken`."""

    def __init__(self, newest: datetime) -> None:
        self.newest = newest
        self.broken = False

    def answer(self, path: str) -> str:
        if self.broken:
            return _REFUSAL
        older = self.newest - timedelta(days=3)
        if "who.int" in path:
            notices = [
                {
                    "Title": f"Made-up fever {number} - Atlantis",
                    "ItemDefaultUrl": f"/made-up-{number}",
                    "PublicationDateAndTime": (self.newest - timedelta(days=number)).isoformat(),
                }
                for number in range(47)
            ]
            return json.dumps({"value": notices})
        if "disease_tracker" in path:
            alert = 'Alert_ID:"1",diseases:"Made-up pox",place_name:"Lilliput"'
            alert += f',date:"{older:%m/%d/%Y}"'
            return f"var a=[{{{alert}}}];"
        place = "Ruritania" if "cdc.gov" in path else "Erewhon"
        item = f"<title>Made-up virus - {place}</title><pubDate>{format_datetime(older)}</pubDate>"
        return f'<rss version="2.0"><channel><item>{item}</item></channel></rss>'

    def reply(self, path: str) -> tuple[int, str]:
        """Return the status and the body."""
        return 403 if self.broken else 200, self.answer(path)


@contextmanager
def serving(reply: Callable[[str], tuple[int, str]]) -> Iterator[str]:
    """Yield the server's URL. `reply` gets a request's path, and returns the status and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, text = reply(self.path)
            body = text.encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            log.debug(format, *args)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
