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
from bestbefore.core.due import due_at
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import iso
from bestbefore.errors import StoreError
from bestbefore.history.timeline import read_history
from bestbefore.report import read_envelope
from bestbefore.runtime.logs import describe, log, redact
from bestbefore.stores.store import Store
from bestbefore.web import views
from bestbefore.web.plots import Chart
from bestbefore.web.site import NO_STORE, seed_of, site_of

_ROWS = 200
_GLIMPSE_BYTES, _GLIMPSE_LINES = 2_000_000, 60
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
_templates.globals.update(views=views, words=words, iso=iso)


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    server = site_of(request).server
    root = "../" * (request.url.path.count("/") - 1) or "./"  # so that a proxy may add a prefix
    text = _templates.get_template(template).render(
        root=root, now=server.now(), troubles=server.troubles, **values
    )
    kind = "image/svg+xml" if template.endswith(".svg") else "text/html"
    return Response(text, status, _HEADERS, kind)


def overview(request: Request) -> Response:
    site, query = site_of(request), request.query_params
    config = site.config
    report = site.report(config.seeds)
    search, show = query.get("q", "").strip(), query.get("show", "")
    terms = search.lower().split()
    found = [
        (seed, check)
        for name, check in report.worst_first()
        if show in ("", check.severity)
        and (seed := config.by_name[name])
        and all(
            term in f"{name} {' '.join(seed.tags)} {check.status} {check.cause or ''}".lower()
            for term in terms
        )
    ]
    pages = max(-(-len(found) // _ROWS), 1)
    asked = query.get("page", "")[:9]
    page = min(max(int(asked), 1), pages) if asked.isdecimal() else 1

    def link(**changes: object) -> str:
        fields = {"q": search, "show": show} | changes
        return f"?{urlencode({name: value for name, value in fields.items() if value})}"

    return render(
        request,
        "overview.html",
        503 if report.blind else 200,
        overall=report.overall,
        undelivered=undelivered(config.store, config.targets) if config.targets else [],
        counts=Counter(check.severity for check in report.checks.values()),
        rows=found[(page - 1) * _ROWS : page * _ROWS],
        search=search,
        show=show,
        page=page,
        pages=pages,
        link=link,
    )


def seed_page(request: Request) -> Response:
    site, seed = site_of(request), seed_of(request)
    report = site.report([seed])
    check, facts = report.checks[seed.name], report.facts[seed.name]
    history = read_history(seed, site.config.store, report.at)
    return render(
        request,
        "seed.html",
        seed=seed,
        check=check,
        history=history,
        chart=Chart(history, check, facts, report.at),
        due=None if seed.watched else max(due_at(seed, facts.record, report.at), report.at),
        glimpse=_glimpse(seed, site.config.store),
    )


def _glimpse(seed: Seed, store: Store) -> str:
    try:
        envelope = read_envelope(seed, store)
    except StoreError as error:
        return describe(error)
    if not (envelope and envelope.is_kept):
        return ""
    payload = envelope.payload
    shown = msgspec.json.format(payload) if len(payload) < _GLIMPSE_BYTES else payload
    lines = shown[:20_000].decode(errors="replace").split("\n")
    cut = [line if len(line) < 300 else f"{line[:300]}…" for line in lines[:_GLIMPSE_LINES]]
    return redact("\n".join([*cut, "…"] if len(lines) > _GLIMPSE_LINES else cut))


def badge(request: Request) -> Response:
    seed = seed_of(request)
    try:
        check = site_of(request).report([seed]).checks[seed.name]
    except StoreError as error:
        log.error("%s", error)
        return render(request, "badge.svg", 503, name=seed.name, text="unknown", severity="")
    text = views.status_words(check).lower()
    if isinstance(check.content_age_min, int) and check.status in ("OK", "STALE_CONTENT"):
        text += f" · {words.briefly(check.content_age_min)}"
    return render(request, "badge.svg", name=seed.name, text=text, severity=check.severity)
