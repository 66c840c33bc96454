"""Who is signed in. Sessions are kept in memory, so they end when the server does."""

import secrets
from base64 import b64decode
from hashlib import sha256
from hmac import compare_digest
from typing import NamedTuple
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from bestbefore.dates.moments import HOUR, SECOND, Clock, to_ms

_LIFETIME_MS = 7 * 24 * HOUR  # a turn on call
_MOST_SESSIONS = 1000  # past this the oldest ends, a reader's before any other


class _Session(NamedTuple):
    ends: int  # epoch milliseconds
    key: str
    may_act: bool  # False for one that began with the read token


class Sessions:
    """A session is a random value in a cookie, and a random key. Neither tells of the token.

    The cookie lets a browser read. It cannot act alone, since browsers send it to the servers on
    every port of a host. A form must bring the key too, which the page keeps in the storage of its
    own origin, and which we hand out only once.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._open: dict[bytes, _Session] = {}  # by the digest of the cookie, oldest first

    def is_signed_in(self, request: Request) -> bool:
        return self._of(request) is not None

    def may_act(self, request: Request) -> bool:
        return (session := self._of(request)) is not None and session.may_act

    def has_key(self, request: Request, key: str) -> bool:
        """Return whether this is the key of the request's session."""
        session = self._of(request)
        return session is not None and is_same_secret(key.encode(), session.key)

    def _of(self, request: Request) -> _Session | None:
        session = self._open.get(_digest_of_cookie(request))
        return session if session and session.ends > to_ms(self._clock()) else None

    def begin(self, request: Request, reply: RedirectResponse, *, may_act: bool) -> None:
        """Sign the request's browser in: by a cookie, and a key after the `#` of the redirect."""
        value, key = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        ends = to_ms(self._clock()) + _LIFETIME_MS
        self._open[sha256(value.encode()).digest()] = _Session(ends, key, may_act)
        if len(self._open) > _MOST_SESSIONS:
            readers = (cookie for cookie, one in self._open.items() if not one.may_act)
            del self._open[next(readers, next(iter(self._open)))]
        reply.headers["location"] += f"#session-key={key}"
        origin = request.headers.get("origin", "")  # tells of TLS that ends at a proxy
        reply.set_cookie(
            _cookie_name(request),
            value,
            max_age=_LIFETIME_MS // SECOND,
            secure=request.url.scheme == "https" or origin.startswith("https://"),
            path=_cookie_path(request),
            httponly=True,
            samesite="lax",  # so that the link in an alert opens signed in
        )

    def end(self, request: Request, reply: Response) -> None:
        """Sign the request's browser out. A copy of its cookie is of no use either."""
        self._open.pop(_digest_of_cookie(request), None)
        reply.delete_cookie(_cookie_name(request), _cookie_path(request))


def is_same_secret(offered: bytes, secret: str) -> bool:
    """Return whether there is a secret and this is it, in a time that does not tell how close."""
    return bool(secret) and compare_digest(offered, secret.encode())


def offered_token(request: Request, *, allow_basic: bool) -> bytes:
    """Return the bearer in `Authorization` or, if allowed, the password; empty if it has none."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    offered = given.strip().encode("latin-1")
    if scheme.lower() == "basic" and allow_basic:
        try:
            return b64decode(offered).partition(b":")[2]
        except ValueError:
            return b""
    return offered if scheme.lower() == "bearer" else b""


def _cookie_name(request: Request) -> str:
    """Return a name with the server's port in it, as the ports of a host share their cookies."""
    _, port = request.scope.get("server") or ("", "")
    return f"bestbefore-session-{port}"


def _cookie_path(request: Request) -> str:
    """Return the prefix that we are mounted at, so that the app around us gets no cookie."""
    return quote(request.scope.get("root_path") or "/")


def _digest_of_cookie(request: Request) -> bytes:
    return sha256(request.cookies.get(_cookie_name(request), "").encode()).digest()
