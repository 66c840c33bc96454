"""Who may ask: writes always need the token, and reads do on an address that others can reach."""

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.config.hosts import host_name, is_loopback
from bestbefore.runtime.logs import log, one_line
from bestbefore.web.pages import render
from bestbefore.web.sessions import is_same_secret, offered_token
from bestbefore.web.sign_in import sign_in_page
from bestbefore.web.site import Site, json_reply, wants_page

TOKEN_VARIABLE = "BESTBEFORE_TOKEN"
_LONGEST_HOST = 260  # characters, with its port


class Guard:
    """Middleware that answers 401 to a request that needs the token and lacks it, and 403 to
    one for a host that `hosts` leaves out, and to a form from another site or from a browser
    that has not signed in.
    """

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site
        self._has_given_notice = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)  # no route takes anything else
            return
        if scope.get("path") != "/livez" and (problem := self._problem_with_host(scope)):
            await json_reply({"error": problem}, 403)(scope, receive, send)
            return
        await (_refusal(self._site, Request(scope)) or self._app)(scope, receive, send)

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


def _refusal(site: Site, request: Request) -> Response | None:
    """Return the reply to a request that may not go on, or None if it may."""
    path, reads = request.scope["path"], request.method in ("GET", "HEAD")
    is_form = path in ("/sign-in", "/sign-out") or path.startswith("/act/")
    if is_form and not reads and not _is_from_our_page(site, request):
        lines = ["That form was not sent from this dashboard."]
        return render(request, "result.html", 403, name="", heading="Nothing was done", lines=lines)
    if path in ("/livez", "/sign-in", "/sign-out") or path.startswith("/static/"):
        return None
    if is_form:
        if site.sessions.is_signed_in(request):
            return None
        problem = "" if reads else "Nothing was done, as you are not signed in."
        return sign_in_page(request, 403, path.split("/")[2], problem)
    if reads and (not site.exposed or site.config.public or site.sessions.is_signed_in(request)):
        return None
    # A password or a cookie is no good for writes: a browser would send it for any site.
    if is_same_secret(offered_token(request, allow_basic=reads), site.token):
        return None
    return _token_is_needed(site, request, is_browser=reads and wants_page(request))


def _token_is_needed(site: Site, request: Request, *, is_browser: bool) -> Response:
    """Return a 401. A browser asks for a password, and shows the sign-in page if it gets none."""
    if is_browser:
        reply = sign_in_page(request, 401, request.scope["path"].partition("/seeds/")[2])
    elif site.token:
        problem = f"send the header Authorization: Bearer, with the server's {TOKEN_VARIABLE}"
        reply = json_reply({"error": problem}, 401)
    else:
        problem = f"the server was started without {TOKEN_VARIABLE}, which this needs"
        reply = json_reply({"error": problem}, 401)
    reply.headers["WWW-Authenticate"] = f'{"Basic" if is_browser else "Bearer"} realm="bestbefore"'
    return reply


def _is_from_our_page(site: Site, request: Request) -> bool:
    """Return whether the browser says that a page of this very origin sent the request.

    SameSite is not enough, as another port or subdomain is the same site. Browsers send
    `Sec-Fetch-Site` only over HTTPS and to loopback; elsewhere `Origin` decides.
    """
    if sender := request.headers.get("sec-fetch-site"):
        return sender == "same-origin"
    ours = [f"{request.url.scheme}://{request.headers.get('host')}"]
    if public_url := site.config.url("public_url"):
        ours.append("/".join(public_url.split("/")[:3]))
    return request.headers.get("origin") in ours
