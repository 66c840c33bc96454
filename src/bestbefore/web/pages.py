"""From a template to a response. All that a template prints is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates import words
from bestbefore.dates.moments import iso
from bestbefore.verdict.check import SEVERITY
from bestbefore.web import views
from bestbefore.web.site import NO_STORE, site_of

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


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Return a page, or an image for an `.svg` template, with the security headers."""
    server = site_of(request).server
    root = "../" * (request.url.path.count("/") - 1) or "./"  # so that a proxy may add a prefix
    values["signed_in"] = site_of(request).sessions.is_signed_in(request)
    # A refusal, or the answer to a form, is not there to be fetched again.
    values.setdefault("refreshes", request.method == "GET" and not 400 <= status < 500)
    values["overview_query"] = request.query_params if request.url.path == "/" else {}
    text = _templates.get_template(template).render(
        root=root, now=server.now(), troubles=server.troubles, **values
    )
    kind = "image/svg+xml" if template.endswith(".svg") else "text/html"
    # A page that frames ours could trick a person into pressing its buttons.
    framing = {"X-Frame-Options": "SAMEORIGIN"} if values["signed_in"] else {}
    return Response(text, status, _HEADERS | framing, kind)
