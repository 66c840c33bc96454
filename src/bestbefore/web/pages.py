"""The dashboard and the badges, rendered here. All that a template prints is escaped."""

from collections import Counter
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.alerts.outbox import undelivered
from bestbefore.core import words
from bestbefore.core.check import SEVERITY
from bestbefore.dates.moments import iso
from bestbefore.web import views
from bestbefore.web.site import NO_STORE, site_of

_ROWS_PER_PAGE = 200  # few enough for a browser to redraw at each refresh
_HEADERS = NO_STORE | {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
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
    text = _templates.get_template(template).render(
        root=root, now=server.now(), troubles=server.troubles, **values
    )
    kind = "image/svg+xml" if template.endswith(".svg") else "text/html"
    return Response(text, status, _HEADERS, kind)


def overview(request: Request) -> Response:
    """`/`: the seeds that match `q` and `show`, worst first, a page at a time."""
    site, query = site_of(request), request.query_params
    config = site.config
    report = site.report(config.seeds)
    search, show = query.get("q", "").strip(), query.get("show", "")
    found = []
    for name, check in report.worst_first():
        seed = config.by_name[name]
        text = f"{name} {' '.join(seed.tags)} {check.status} {check.cause or ''}".lower()
        if show in ("", check.severity) and all(term in text for term in search.lower().split()):
            found.append((seed, check))
    pages = max(-(-len(found) // _ROWS_PER_PAGE), 1)
    asked = query.get("page", "")[:9]
    page = min(max(int(asked), 1), pages) if asked.isdecimal() else 1

    def link(**changes: object) -> str:
        fields = {"q": search, "show": show} | changes
        return f"?{urlencode({name: value for name, value in fields.items() if value})}"

    rows = found[(page - 1) * _ROWS_PER_PAGE : page * _ROWS_PER_PAGE]
    values: dict[str, Any] = {
        "overall": report.overall,
        "undelivered": undelivered(config.store, config.targets) if config.targets else [],
        "counts": Counter(check.severity for check in report.checks.values()),
        "rows": [(seed, check, report.readings(seed.name)) for seed, check in rows],
    }
    paging = {"search": search, "show": show, "page": page, "pages": pages, "link": link}
    return render(request, "overview.html", 503 if report.blind else 200, **values | paging)
