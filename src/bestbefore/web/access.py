"""Who may ask, and signing in. Writes need the token, as do reads from another machine."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bestbefore.config.hosts import host_name, is_loopback
from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import conceal, one_line
from bestbefore.web.data import FRESHNESS_HEADERS
from bestbefore.web.sessions import is_same_secret, offered_token
from bestbefore.web.site import (
    NO_STORE,
    Site,
    form_of,
    json_reply,
    path_of,
    render,
    site_of,
    wants_page,
)
from bestbefore.web.versions import asks_for_a_version

TOKEN_VARIABLE, READ_TOKEN_VARIABLE = "BESTBEFORE_TOKEN", "BESTBEFORE_READ_TOKEN"
_LONGEST_HOST = 260  # characters, with its port
_FORWARDING_HEADER = re.compile(
    r"forwarded|via|x-forwarded-.*|x-original-(forwarded-for|host)|.*-(real|client|connecting)-ip"
)
_READS = ("GET", "HEAD")
Handler = Callable[[Request], Awaitable[Response]]


@dataclass
class Guard:
    """Middleware that answers 401 to a request that needs the token and lacks it, and 403 to
    one for a host that `hosts` leaves out, and to a form from another site or from a browser
    that has not signed in.
    """

    app: ASGIApp
    site: Site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)  # no route takes anything else
            return
        if path_of(scope) != "/livez" and (problem := self._problem_with_host(scope)):
            await json_reply({"error": problem}, 403)(scope, receive, send)
            return
        await (_refusal(self.site, Request(scope)) or self.app)(scope, receive, send)

    def _problem_with_host(self, scope: Scope) -> str | None:
        """Return why `hosts` refuses the request's `Host`, or None if it does not."""
        config, header = self.site.config, Headers(scope=scope).get("host")
        if config.hosts is None or header is None:
            return None
        host = host_name(header)
        if is_loopback(host) or host in config.hosts or host == config.public_host:
            return None
        shown = repr(one_line(header, _LONGEST_HOST))
        return f"this server does not answer to {shown}; add the name to `hosts` in its file"


def why_reads_are_closed(site: Site, request: Request | None = None) -> str | None:
    """Return why a read needs the token; None if it does not. Without a `request`, why all do.

    A proxy on this machine reaches us through loopback too. And any web page can point its own
    name at loopback, and read what the browser gets there.
    """
    config = site.config
    if site.is_public:
        return None
    if site.token or site.read_token:
        return f"the server has {TOKEN_VARIABLE if site.token else READ_TOKEN_VARIABLE} set"
    if config.public_tags:
        return "only /status is public"
    if site.exposed:
        return "the server listens on more than loopback"
    if config.public_host is not None and not is_loopback(config.public_host):
        return "the server has a public_url on another host"
    if request is None:
        return None
    headers, (address, _) = request.headers, request.scope.get("server") or ("", 0)
    if site.exposed is None and not is_loopback(address):
        return "the request did not come over loopback"
    if not is_loopback(host_name(host := headers.get("host", ""))):
        return f"the request is for the host {one_line(host, _LONGEST_HOST)!r}, not for localhost"
    if name := next(filter(_FORWARDING_HEADER.fullmatch, headers), None):
        return f"the request came through a proxy, as its header {one_line(name, 40)} shows"
    return None


def _refusal(site: Site, request: Request) -> Response | None:
    """Return the reply to a request that may not go on, or None if it may."""
    path, reads = path_of(request), request.method in ("GET", "HEAD")
    is_form = path in ("/sign-in", "/sign-out") or path.startswith("/act/")
    if is_form and not reads and not _is_from_our_page(site, request):
        lines = ["That form was not sent from this dashboard."]
        return render(request, "result.html", 403, name="", heading="Nothing was done", lines=lines)
    if path in ("/livez", "/sign-in", "/sign-out") or path.startswith("/static/"):
        return None
    if is_form:
        if site.sessions.may_act(request):
            return None
        problem = "" if reads else "Nothing was done, as you are not signed in."
        if site.sessions.is_signed_in(request):
            problem = "Nothing was done, as you signed in with the read token, which cannot act."
        return sign_in_page(request, 403, path.split("/")[2], problem)
    if reads and _is_on_the_status_page(site, path):
        return None
    why = why_reads_are_closed(site, request) if reads else "this request acts"
    why = why or _why_versions_are_closed(site, request)
    if why is None or (reads and is_known(site, request)):
        return None
    # A password or a cookie is no good for writes: a browser would send it for any site.
    if is_same_secret(bearer := offered_token(request, allow_basic=False), site.token):
        return None
    if is_same_secret(bearer, site.read_token):
        return json_reply({"error": f"the read token cannot act; send {TOKEN_VARIABLE}"}, 403)
    return _token_is_needed(site, request, why, reads=reads)


def is_known(site: Site, request: Request) -> bool:
    """Return whether a request may read everything: it is signed in, or brings either token."""
    offered = offered_token(request, allow_basic=True)
    has_token = any(is_same_secret(offered, token) for token in (site.token, site.read_token))
    return has_token or site.sessions.is_signed_in(request)


def _is_on_the_status_page(site: Site, path: str) -> bool:
    """Return whether a path is that page, or the badge of one of its seeds."""
    if found := re.fullmatch(r"/badge/(.+)\.svg", path):
        seed = site.config.by_name.get(found[1])
        return seed is not None and site.config.is_on_the_status_page(seed)
    return path == "/status" and bool(site.config.public_tags)


def _is_for_versions(request: Request) -> bool:
    path = path_of(request)
    is_for_one = path.startswith("/api/data/") and asks_for_a_version(request)
    is_a_page = re.match(r"/seeds/[^/]*/(versions|changes)", path) is not None
    return (
        is_for_one
        or is_a_page
        or path.startswith(("/api/versions/", "/api/changes/", "/api/file/"))
    )


def _why_versions_are_closed(site: Site, request: Request) -> str | None:
    """Return why a read needs the token, though other reads may not."""
    if path_of(request).startswith("/api/file/"):
        return "a file may hold more than the seed lets through"
    if site.is_public and _is_for_versions(request):
        return "old versions may hold withdrawn content, and public = true does not open them"
    return None


def may_see_versions(site: Site, request: Request) -> bool:
    """Return whether a page, which the request may read, may show content that is not served."""
    return is_known(site, request) or not site.is_public


def _token_is_needed(site: Site, request: Request, why: str, *, reads: bool) -> Response:
    """Return a 401 that says what would let the request in.

    A browser asks for the token as a password, and shows the sign-in page if it gets none.
    """
    is_browser = reads and wants_page(request)
    remedy = f"start the server with {TOKEN_VARIABLE} set, and send that"
    if has_token := site.token or (reads and site.read_token):
        variable = TOKEN_VARIABLE if site.token else READ_TOKEN_VARIABLE
        remedy = "give it here" if is_browser else f"send Authorization: Bearer ${variable}"
    if reads and not (_is_for_versions(request) or site.config.public_tags):
        how = (
            "use app(public=True)"
            if site.exposed is None
            else "set public = true in the server's file"
        )
        remedy += f", or {how} to let anyone read"
    problem = f"a token is needed, as {why}; {remedy}"
    if is_browser:
        seed = path_of(request).partition("/seeds/")[2].partition("/")[0]
        reply = sign_in_page(request, 401, seed, f"A{problem[1:]}.")
    else:
        reply = json_reply({"error": problem}, 401)
    scheme = "Basic" if is_browser and has_token else "Bearer"
    reply.headers["WWW-Authenticate"] = f'{scheme} realm="bestbefore"'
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


@dataclass
class CrossOriginReads:
    """Middleware that follows the present `cors`, which a reload may change."""

    app: ASGIApp
    site: Site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, origins = self.app, self.site.config.cors
        is_read = scope.get("method") in (*_READS, "OPTIONS")
        if origins and is_read and path_of(scope).startswith("/api/"):
            # Credentials stay off, so that no other site reads with a visitor's sign-in.
            app = CORSMiddleware(
                app,
                allow_origins=origins,
                allow_methods=_READS,
                allow_headers=("Authorization", "If-None-Match"),
                expose_headers=(*FRESHNESS_HEADERS, "ETag"),
            )
        await app(scope, receive, send)


def tokens_in(env: Mapping[str, str] | None) -> tuple[str, str]:
    """Return the server's token and its read token, or "". They are redacted from now on."""
    tokens = []
    for variable in (TOKEN_VARIABLE, READ_TOKEN_VARIABLE):
        tokens.append((os.environ if env is None else env).get(variable, "").strip())
        conceal(tokens[-1], variable)
    if tokens[0] and tokens[0] == tokens[1]:
        raise ConfigError(f"{READ_TOKEN_VARIABLE} is the same as {TOKEN_VARIABLE}, so it could act")
    return tokens[0], tokens[1]


async def sign_in(request: Request) -> Response:
    """`/sign-in`: the form, its post, and the link. `?seed=` names the next page, or is `add`."""
    site, seed = site_of(request), request.query_params.get("seed", "")
    may_act = True
    if request.method == "POST":
        typed = (await form_of(request)).get("token", "").strip().encode()
        may_act = is_same_secret(typed, site.token) or (not typed and _has_given_password(request))
        if not (may_act or is_same_secret(typed, site.read_token)):
            return sign_in_page(request, 403, seed, "That is not this server's token.")
    elif "key" not in request.query_params:
        return sign_in_page(request, 200, seed)
    elif not is_same_secret(request.query_params["key"].encode(), site.link_key):
        problem = "That link does not work: each one ends with the server that printed it."
        return sign_in_page(request, 403, seed, problem)
    onward = f"seeds/{quote(seed, safe='')}" if seed in site.config.by_name else "./"
    onward = "act/add" if (seed, onward, may_act) == ("add", "./", True) else onward
    reply = RedirectResponse(onward, 303, NO_STORE)
    site.sessions.begin(request, reply, may_act=may_act)
    return reply


async def sign_out(request: Request) -> Response:
    site = site_of(request)
    needs_token = why_reads_are_closed(site)  # so the overview would only ask for it
    reply = RedirectResponse("sign-in" if needs_token else "./", 303, NO_STORE)
    site.sessions.end(request, reply)
    return reply


def acting(handler: Handler) -> Handler:
    """Return a form's handler, guarded so that the session's cookie alone cannot post to it.

    Without the session's key, as in a browser without JavaScript, it asks for the token.
    """

    @wraps(handler)
    async def guarded(request: Request) -> Response:
        if request.method != "POST":
            return await handler(request)
        site, fields = site_of(request), await form_of(request)
        key, typed = fields.pop("session-key", ""), fields.pop("token", "").strip()
        secret = site.token or site.link_key
        given = typed if site.token else typed.rpartition("key=")[2]  # the whole link will do
        has_secret = is_same_secret(given.encode(), secret) or _has_given_password(request)
        if has_secret or site.sessions.has_key(request, key):
            return await handler(request)
        return render(
            request,
            "confirm.html",
            403,
            name=request.path_params.get("name", ""),
            action=path_of(request).rpartition("/")[2].replace("rollback", "roll back"),
            fields=fields,
            has_token=bool(site.token),
            was_wrong=bool(typed),
        )

    return guarded


def sign_in_page(request: Request, status: int, seed: str = "", problem: str = "") -> Response:
    """Return the form. It tells nothing of the seeds or the server's troubles."""
    site = site_of(request)
    return render(
        request,
        "sign_in.html",
        status,
        seed_name=seed,
        problem=problem,
        has_token=bool(site.token),
        has_read_token=bool(site.read_token),
        has_link=bool(site.link_key),
        has_status_page=bool(site.config.public_tags),
        has_given_password=_has_given_password(request),
    )


def _has_given_password(request: Request) -> bool:
    """Return whether the browser sends the token already, so that it need not be typed again."""
    return is_same_secret(offered_token(request, allow_basic=True), site_of(request).token)
