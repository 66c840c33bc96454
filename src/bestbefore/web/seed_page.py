"""A seed's page and its badge."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.core.due import due_at
from bestbefore.core.envelope import Envelope
from bestbefore.core.seed import Seed
from bestbefore.errors import StoreError
from bestbefore.history.timeline import read_history
from bestbefore.runtime.logs import describe, log, redact
from bestbefore.stores.protocol import Large
from bestbefore.stores.store import Store, envelope_in
from bestbefore.web import views
from bestbefore.web.pages import render
from bestbefore.web.past import Past
from bestbefore.web.plots import Chart
from bestbefore.web.site import seed_of, site_of

_GLIMPSE_LINES = 60  # about a screenful


def seed_page(request: Request) -> Response:
    """`/seeds/NAME`: one seed's gauges, plots, parts, incidents, runs and data."""
    site, seed = site_of(request), seed_of(request)
    report = site.report([seed])
    check, facts = report.checks[seed.name], report.facts[seed.name]
    history = read_history(seed, site.config.store, report.at, check)
    return render(
        request,
        "seed.html",
        seed=seed,
        check=check,
        readings=report.readings(seed.name),
        history=history,
        past=Past(history, request.query_params, report.at),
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
