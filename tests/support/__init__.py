"""What many tests share: a clock, a publisher on loopback, and the recorded data."""

import csv
import json
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from bestbefore import Seed
from bestbefore.store.protocol import Drop, Lease, Put

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
NOW = datetime(2026, 5, 4, 14, 16, 47, tzinfo=UTC)


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"the recorded data is not beside the checkout: shared/{path}")
    return SHARED / path


def manifest(folder):
    """A manifest's rows as test parameters."""
    path = SHARED / folder / "MANIFEST.tsv"
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(f"shared/{folder} is absent"))]
    rows = csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in rows]


def at(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def ms(moment):
    return round((at(moment) if isinstance(moment, str) else moment).timestamp() * 1000)


def end_of(day):
    return ms(day) + 86_400_000 - 1


class Clock:
    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **length):
        self.now += timedelta(**length)

    def ago(self, **length):
        return (self.now - timedelta(**length)).isoformat()


class Upstream:
    """A fetch function whose next answer, or exception, a test sets."""

    def __init__(self, answer=None):
        self.answer = answer
        self.calls = 0

    async def __call__(self, run):
        self.calls += 1
        if isinstance(self.answer, BaseException):
            raise self.answer
        return self.answer


def dated_seed(upstream, name="news", **settings):
    """A seed whose data is a list of dates."""
    budgets = {"max_silence", "max_part_age"} & settings.keys()
    defaults = {"content_dates": list} | ({} if budgets else {"max_content_age": "9d"})
    return Seed(name, fetch=upstream, **defaults | settings)


def put(store, values):
    """Write as another program would. None deletes a key."""
    lease = Lease("test-lock", "test", 60_000)
    store.acquire(lease)
    encoded = {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in values.items()}
    writes = [Drop(k) if v is None else Put(k, v.encode()) for k, v in encoded.items()]
    assert store.commit(lease, writes)


def stored(store, key):
    (value,), _ = store.read([key])
    return value and json.loads(value)


def rss(*items):
    """A feed of (title, date) pairs."""
    entries = "".join(f"<item><title>{t}</title><pubDate>{d}</pubDate></item>" for t, d in items)
    return f'<rss version="2.0"><channel><title>Made up</title>{entries}</channel></rss>'


class Reply(NamedTuple):
    body: object = b""
    status: int = 200
    headers: dict | None = None


class Publisher:
    """A real HTTP server. `routes` maps a part of the path to a body, a Reply, or a function
    that gets the request and returns either; None from it means that it wrote its own answer.
    """

    def __init__(self):
        self.routes = {}
        self.requests = []
        self.closing = threading.Event()

    def answer(self, request):
        request.body = request.rfile.read(int(request.headers.get("content-length", 0)))
        self.requests.append(request)
        matches = (reply for part, reply in self.routes.items() if part in request.path)
        reply = next(matches, Reply("no such page", 404))
        if callable(reply) and (reply := reply(request)) is None:
            return
        body, status, headers = reply if isinstance(reply, Reply) else Reply(reply)
        body = body.read_bytes() if isinstance(body, Path) else body
        body = json.dumps(body) if isinstance(body, dict | list) else body
        body = body.encode() if isinstance(body, str) else body
        request.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            request.send_header(name, str(value))
        request.end_headers()
        request.wfile.write(body)

    def hang(self, request):
        self.closing.wait()

    @contextmanager
    def serving(self, tls=None):
        """`tls` has the files of a certificate and its key."""
        publisher = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                publisher.answer(self)

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        with Server(("127.0.0.1", 0), Handler) as server:
            if tls:
                (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*tls)
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            self.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
            try:
                yield self
            finally:
                self.closing.set()
                server.shutdown()
