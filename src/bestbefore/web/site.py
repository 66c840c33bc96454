"""What the routes share: the configuration, the clock, and replies. Pages escape all they print."""

import asyncio
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.config import Config
from bestbefore.dates import words
from bestbefore.dates.moments import iso
from bestbefore.errors import FetchError, StoreError, nearest
from bestbefore.fetch.formats import parse_json
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report, read_data_sets
from bestbefore.monitor.sweeper import ServerState
from bestbefore.project import Project
from bestbefore.runtime.logs import describe, log
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.threads import daemons
from bestbefore.verdict.check import SEVERITY
from bestbefore.web import views
from bestbefore.web.board import Boards
from bestbefore.web.payloads import SharedPayloads
from bestbefore.web.schema import described
from bestbefore.web.sessions import Sessions

T = TypeVar("T")
Body = TypeVar("Body", bound=msgspec.Struct)

KEYS = described(str, "Only these seeds, separated by commas.")
NO_STORE = {"Cache-Control": "no-store"}
_LARGEST_BODY_BYTES = MIB  # a report or a mute is a few fields
_MOST_WAITING = 3
_MOST_KEPT = 256  # none is larger than a page
_HEADERS = NO_STORE | {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own forms would send `Origin: null`
}
_templates = Environment(
    loader=PackageLoader("bestbefore.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(views=views, words=words, iso=iso, SEVERITY=SEVERITY)
_templates.filters["prose"] = views.prose


class Kept:
    """The last few results that were costly to make. They are made one at a time."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Future[Any]] = {}
        self._changing, self._making = threading.Lock(), threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T], seconds: float | None = None) -> T:
        """Return what is kept under a key, or else what `make` returns. An error is not kept.

        After `seconds` it raises TimeoutError, and the making goes on for the next call. If a few
        others are still to be made, it raises that at once.
        """

        with self._changing:
            if (future := self._results.pop(key, None)) is None:
                waiting = sum(not one.done() for one in self._results.values())
                if seconds and waiting >= _MOST_WAITING:
                    raise TimeoutError
                future = daemons.submit(self._in_turn, make)
            self._results[key] = future
            if len(self._results) > _MOST_KEPT:
                self._results.pop(next(iter(self._results)))
        if future.exception(seconds):
            self.forget(key)
        return cast(T, future.result())

    def _in_turn(self, make: Callable[[], T]) -> T:
        with self._making:
            return make()

    def forget(self, key: Hashable) -> None:
        with self._changing:
            if key in self._results and self._results[key].done():
                del self._results[key]


@dataclass
class Site:
    server: ServerState
    token: str = ""
    exposed: bool | None = False  # it listens on more than loopback; None if mounted in an app
    public: bool = False  # whatever the file says
    payloads: SharedPayloads = field(default_factory=SharedPayloads)
    read_token: str = ""
    link_key: str = ""  # signs a browser in, where there is no token
    runs_seeds: bool = True  # itself or through workers; not with --no-run
    titles: Kept = field(default_factory=Kept)
    statuses: Kept = field(default_factory=Kept)
    previews: Kept = field(default_factory=Kept)
    comparing: threading.Lock = field(default_factory=threading.Lock)  # it takes much memory
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    sessions: Sessions = field(init=False)
    boards: Boards = field(init=False)

    def __post_init__(self) -> None:
        self.sessions = Sessions(self.server.clock)
        self.boards = Boards(self.server)
        if self.exposed is not False:
            self.server.note_exposed()

    @property
    def config(self) -> Config:
        return self.server.config

    def seed(self, name: str) -> Seed:
        """Return the seed of that name, or raise a 404."""
        if (seed := self.config.by_name.get(name)) is None:
            raise HTTPException(404, f"there is no seed {name[:200]!r}")
        return seed

    @property
    def project(self) -> Project:
        return Project.of_server(self.server)

    def reason_of(self, report: Report, name: str) -> str:
        """Return a seed's reason, in which a portal's data sets go by their titles."""
        seed, check = report.seeds[name], report.checks[name]
        if not (seed.declares_budgets and check.stale_parts):
            return check.reason
        named = tuple(part for part in check.stale_parts if words.clipped(part) in check.reason)

        def titles() -> dict[str, str]:
            found = self.data_sets(seed)
            return {p: str(title) for p in named if (title := found.get(p, {}).get("title"))}

        key = seed.key, report.facts[name].etag, named
        return views.with_titles(check.reason, self.titles.get(key, titles))

    def data_sets(self, seed: Seed) -> dict[str, dict[str, Any]]:
        """Return a portal's list. If it is unreadable, the pages show the parts without titles."""
        try:
            return read_data_sets(seed, self.config.store)
        except StoreError as error:
            log.error("%s", error)
            return {}

    @property
    def is_public(self) -> bool:
        return self.public or self.config.public


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def path_of(request: Mapping[str, Any]) -> str:
    """Return the path of a request, or of its scope, without the prefix that we are mounted at."""
    path, prefix = request["path"], request.get("root_path", "").rstrip("/")
    return str(path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path)


def seed_of(request: Request) -> Seed:
    """Return the seed that the path names, or raise a 404."""
    return site_of(request).seed(request.path_params["name"])


def wants_page(request: Request) -> bool:
    """Return whether a browser will show the reply to a person."""
    return "text/html" in request.headers.get("accept", "")


async def _bytes_of(request: Request) -> bytes:
    """Return a request's body, or raise a 413."""
    body = bytearray()
    announced = request.headers.get("content-length", "")
    if not (too_large := announced.isdecimal() and int(announced) > _LARGEST_BODY_BYTES):
        async for chunk in request.stream():
            body += chunk
            if too_large := len(body) > _LARGEST_BODY_BYTES:
                break
    if too_large:
        raise HTTPException(413, "the body is larger than 1 MiB, the limit")
    return bytes(body)


async def form_of(request: Request) -> dict[str, str]:
    """Return the fields of a posted form, or raise a 413."""
    if not hasattr(request.state, "form"):  # the body can be read only once
        request.state.form = dict(parse_qsl((await _bytes_of(request)).decode(errors="replace")))
    return dict(request.state.form)


async def body_of(request: Request, kind: type[Body], *, may_be_empty: bool = False) -> Body:
    """Return the JSON object in a request's body as its type, or raise a 400, 413 or 422."""
    body = await _bytes_of(request)
    if may_be_empty and not body:
        return kind()
    try:
        fields = parse_json(body)
    except (FetchError, ValueError) as error:
        raise HTTPException(400, f"the body is not JSON: {describe(error)}") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, "the body must be a JSON object")
    for name in fields.keys() - (known := kind.__struct_encode_fields__):
        raise HTTPException(422, f"there is no field {name[:100]!r}; {nearest(name[:100], known)}")
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"the body is wrong: {error}") from None


def asked_keys(request: Request) -> list[str]:
    """Return the seed names in `?keys=a,b`, each once."""
    names = ",".join(request.query_params.getlist("keys")).split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


def json_reply(document: object, status: int = 200) -> Response:
    """Return a response that no cache keeps. `document` may be JSON that is already encoded."""
    body = document if isinstance(document, bytes) else msgspec.json.encode(document)
    return Response(body, status, NO_STORE, "application/json")


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Return a page, or an image for an `.svg` template, with the security headers."""
    server = site_of(request).server
    root = "../" * (path_of(request).count("/") - 1) or "./"  # so that a proxy may add a prefix
    sessions = site_of(request).sessions
    values |= {"signed_in": sessions.is_signed_in(request), "may_act": sessions.may_act(request)}
    # A refusal, or the answer to a form, is not there to be fetched again.
    values.setdefault("refreshes", request.method == "GET" and not 400 <= status < 500)
    values["overview_query"] = request.query_params if path_of(request) == "/" else {}
    text = _templates.get_template(template).render(
        root=root, now=server.now(), troubles=server.troubles, **values
    )
    kind = "image/svg+xml" if template.endswith(".svg") else "text/html"
    # A page that frames ours could trick a person into pressing its buttons.
    framing = {"X-Frame-Options": "SAMEORIGIN"} if values["signed_in"] else {}
    return Response(text, status, _HEADERS | framing, kind)
