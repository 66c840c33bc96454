"""Who is signed in. Sessions are kept in memory, so they end when the server does."""

import secrets
from base64 import b64decode
from hashlib import sha256
from hmac import compare_digest

from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates.moments import HOUR, SECOND, Clock, to_ms

_LIFETIME_MS = 7 * 24 * HOUR  # a turn on call
_MOST_SESSIONS = 1000  # past this, the oldest ends


class Sessions:
    """A session is a random value in a cookie. It tells nothing of the token."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._ends: dict[bytes, int] = {}  # by the digest of the cookie, oldest first

    def is_signed_in(self, request: Request) -> bool:
        return self._ends.get(_digest_of_cookie(request), 0) > to_ms(self._clock())

    def begin(self, request: Request, reply: Response) -> None:
        """Sign the request's browser in, by a cookie on the reply."""
        value = secrets.token_urlsafe(32)
        self._ends[sha256(value.encode()).digest()] = to_ms(self._clock()) + _LIFETIME_MS
        if len(self._ends) > _MOST_SESSIONS:
            del self._ends[next(iter(self._ends))]
        origin = request.headers.get("origin", "")  # tells of TLS that ends at a proxy
        reply.set_cookie(
            _cookie_name(request),
            value,
            max_age=_LIFETIME_MS // SECOND,
            secure=request.url.scheme == "https" or origin.startswith("https://"),
            httponly=True,
            samesite="lax",  # so that the link in an alert opens signed in
        )

    def end(self, request: Request, reply: Response) -> None:
        """Sign the request's browser out. A copy of its cookie is of no use either."""
        self._ends.pop(_digest_of_cookie(request), None)
        reply.delete_cookie(_cookie_name(request))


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


def _digest_of_cookie(request: Request) -> bytes:
    return sha256(request.cookies.get(_cookie_name(request), "").encode()).digest()
