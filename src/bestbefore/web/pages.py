"""The dashboard and the badges, rendered here. All that a template prints is escaped."""

from collections import Counter
from typing import Any
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.alerts.outbox import undelivered
from bestbefore.core import words
from bestbefore.core.check import SEVERITY
from bestbefore.core.due import due_at
from bestbefore.core.envelope import Envelope
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import iso
from bestbefore.errors import StoreError
from bestbefore.history.timeline import read_history
from bestbefore.runtime.logs import describe, log, redact
from bestbefore.stores.protocol import Large
from bestbefore.stores.store import Store, envelope_in
from bestbefore.web import views
from bestbefore.web.plots import Chart
from bestbefore.web.site import NO_STORE, seed_of, site_of

_ROWS_PER_PAGE = 200  # few enough for a browser to redraw at each refresh
_GLIMPSE_LINES = 60  # about a screenful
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


def seed_page(request: Request) -> Response:
    """`/seeds/NAME`: one seed's gauges, plots, parts, incidents, runs and data."""
    site, seed = site_of(request), seed_of(request)
    report = site.report([seed])
    check, facts = report.checks[seed.name], report.facts[seed.name]
    history = read_history(seed, site.config.store, report.at)
    return render(
        request,
        "seed.html",
        seed=seed,
        check=check,
        readings=report.readings(seed.name),
        history=history,
        chart=Chart(history, report.readings(seed.name), facts.meta, report.at),
        due=None if seed.watched else max(due_at(seed, facts.record, report.at), report.at),
        glimpse=_glimpse(seed, site.config.store),
    )


def _glimpse(seed: Seed, store: Store) -> str:
    """Return the first lines of a seed's data, redacted; or why they could not be read."""
    try:
        (value,) = store.peek([seed.key])
        if isinstance(value, Large):
            start = value.head.partition(b',"data":')[2] or value.head
            envelope: Envelope | None = Envelope(None, start)
        else:
            envelope = envelope_in(value, seed.key)
    except StoreError as error:
        return describe(error)
    if not (envelope and envelope.is_kept):
        return ""
    shown = envelope.payload if isinstance(value, Large) else msgspec.json.format(envelope.payload)
    lines = shown[:20_000].decode(errors="replace").split("\n")
    cut = [line if len(line) < 300 else f"{line[:300]}…" for line in lines[:_GLIMPSE_LINES]]
    return redact("\n".join([*cut, "…"] if len(lines) > _GLIMPSE_LINES else cut))


def badge(request: Request) -> Response:
    """`/badge/NAME.svg`: the status in words, and the content's age."""
    seed = seed_of(request)
    try:
        report = site_of(request).report([seed])
    except StoreError as error:
        log.error("%s", error)
        return render(request, "badge.svg", 503, name=seed.name, text="unknown", severity="")
    check, readings = report.checks[seed.name], report.readings(seed.name)
    text = views.status_words(check, readings).lower()
    shown = [r for r in readings if r.kind.on_badge and check.status in ("OK", r.kind.status)]
    for reading in sorted(shown, key=lambda reading: not reading.spent)[:1]:
        text += f" · {brief}" if (brief := reading.kind.brief(reading)) else ""
    return render(request, "badge.svg", name=seed.name, text=text, severity=check.severity)
