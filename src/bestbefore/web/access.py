"""Who may ask: writes always need the token, and reads do on an address that others can reach."""

from base64 import b64decode
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.config.hosts import host_name, is_loopback
from bestbefore.runtime.logs import log, one_line
from bestbefore.web.site import Site, json_reply

TOKEN_VARIABLE = "BESTBEFORE_TOKEN"
_LONGEST_HOST = 260  # characters, with its port


class Guard:
    """Middleware that answers 401 to a request that needs the token and lacks it, and 403 to
    one for a host that `hosts` leaves out.
    """

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site
        self._has_given_notice = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        site, reads = self._site, scope.get("method", "GET") in ("GET", "HEAD")
        if scope.get("path") != "/livez" and (problem := self._problem_with_host(scope)):
            await json_reply({"error": problem}, 403)(scope, receive, send)
            return
        is_open = not site.exposed or site.config.public or scope.get("path") == "/livez"
        if (reads and is_open) or self._has_token(Request(scope), reads):
            await self._app(scope, receive, send)
            return
        problem = f"send the header Authorization: Bearer, with the server's {TOKEN_VARIABLE}"
        if not site.token:
            problem = f"the server was started without {TOKEN_VARIABLE}, which this needs"
        reply = json_reply({"error": problem}, 401)
        browser = reads and "text/html" in Request(scope).headers.get("accept", "")
        reply.headers["WWW-Authenticate"] = f'{"Basic" if browser else "Bearer"} realm="bestbefore"'
        await reply(scope, receive, send)

    def _problem_with_host(self, scope: Scope) -> str | None:
        """Return why the request's `Host` is refused, or None if it is served.

        Any web page can point its own name at loopback, and then read what a browser gets there.
        """
        config, header = self._site.config, Headers(scope=scope).get("host")
        if header is None:  # a browser always sends one
            return None
        host = host_name(header)
        if is_loopback(host) or host in (config.hosts or ()):
            return None
        if (own := config.url("public_url")) and host == host_name(own.split("/")[2]):
            return None
        shown = repr(one_line(header, _LONGEST_HOST))
        if config.hosts is not None:
            return f"this server does not answer to {shown}; add the name to `hosts` in its file"
        if not self._has_given_notice:
            self._has_given_notice = True
            log.warning(
                "served a request for the host %s; set `hosts` to refuse other names", shown
            )
        return None

    def _has_token(self, request: Request, reads: bool) -> bool:
        """Return whether the request carries the token: as a bearer, or to read as a password."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        offered = given.strip().encode("latin-1")
        # A browser sends it as a password. That is no good for writes: it would do so for any site.
        if scheme.lower() == "basic" and reads:
            try:
                offered = b64decode(offered).partition(b":")[2]
            except ValueError:
                return False
        elif scheme.lower() != "bearer":
            return False
        return bool(self._site.token) and compare_digest(offered, self._site.token.encode())
