"""Signing a browser in, by the token or by the link that `serve` prints; and out again."""

from collections.abc import Awaitable, Callable
from functools import wraps
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from bestbefore.web.pages import render
from bestbefore.web.sessions import is_same_secret, offered_token
from bestbefore.web.site import NO_STORE, form_of, site_of

Handler = Callable[[Request], Awaitable[Response]]


async def sign_in(request: Request) -> Response:
    """`/sign-in`: the form, its post, and the link. `?seed=NAME` is the page to go on to."""
    site, seed = site_of(request), request.query_params.get("seed", "")
    if request.method == "POST":
        typed = (await form_of(request)).get("token", "").strip()
        if not (is_same_secret(typed.encode(), site.token) or _has_given_password(request)):
            return sign_in_page(request, 403, seed, "That is not this server's token.")
    elif "key" not in request.query_params:
        return sign_in_page(request, 200, seed)
    elif not is_same_secret(request.query_params["key"].encode(), site.link_key):
        problem = "That link does not work: each one ends with the server that printed it."
        return sign_in_page(request, 403, seed, problem)
    onward = f"seeds/{quote(seed, safe='')}" if seed in site.config.by_name else "./"
    reply = RedirectResponse(onward, 303, NO_STORE)
    site.sessions.begin(request, reply)
    return reply


async def sign_out(request: Request) -> Response:
    site = site_of(request)
    needs_token = site.token and not site.config.public  # so the overview would only ask for it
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
            name=request.path_params["name"],
            action=request.url.path.rpartition("/")[2].replace("rollback", "roll back"),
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
        has_link=bool(site.link_key),
        has_given_password=_has_given_password(request),
    )


def _has_given_password(request: Request) -> bool:
    """Return whether the browser sends the token already, so that it need not be typed again."""
    return is_same_secret(offered_token(request, allow_basic=True), site_of(request).token)
