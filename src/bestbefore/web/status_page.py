"""`/status`: the page that anyone may see, under `public = { tags = … }`.

The template gets only what strangers may know, so it cannot show more by mistake.
"""

from functools import partial
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates.moments import SECOND
from bestbefore.errors import StoreError
from bestbefore.model.seed import Seed
from bestbefore.monitor.history.timeline import read_history
from bestbefore.monitor.report import Report, report_on
from bestbefore.runtime.logs import describe, log
from bestbefore.verdict.check import RANK
from bestbefore.web import views
from bestbefore.web.site import Site, render, site_of
from bestbefore.web.views import Page

_SEEDS_PER_PAGE, _INCIDENTS_SHOWN = 25, 5
_WAIT_SECONDS = 8  # less than an open page waits
_SHARED_FOR_MS = 2 * SECOND  # so that many readers cost the store no more than one


class PublicRow(NamedTuple):
    name: str
    description: str
    look: str
    status: str
    run_age_min: int | None
    content_age_min: int | None
    incidents: list[tuple[int, int | None]]  # the latest first: from when, until when
    incident_count: int


class PublicStatus(NamedTuple):
    rows: list[PublicRow]
    page: Page
    troubled: int
    look: str
    made_at: int  # epoch ms


def status_page(request: Request) -> Response:
    site, number = site_of(request), request.query_params.get("page", "")
    if not site.config.public_tags:
        raise HTTPException(404, 'there is no status page; set public = { tags = ["public"] }')
    seeds = list(filter(site.config.is_on_the_status_page, site.config.seeds))
    page = Page.asked(number, len(seeds), _SEEDS_PER_PAGE)
    key, make = (id(site.config), page), partial(_status, site, seeds, page)
    try:
        status = site.statuses.get(key, make, _WAIT_SECONDS)
        if not 0 <= site.server.now() - status.made_at < _SHARED_FOR_MS:
            site.statuses.forget(key)
            status = site.statuses.get(key, make, _WAIT_SECONDS)
    except (StoreError, TimeoutError) as error:
        log.error("the status page has no report: %s", describe(error))
        return render(request, "status.html", 503, public=None)
    return render(request, "status.html", public=status)


def _status(site: Site, seeds: list[Seed], page: Page) -> PublicStatus:
    if not seeds:
        return PublicStatus([], page, 0, "waiting", site.server.now())
    report = report_on(site.config, seeds, site.server.clock())
    names = sorted(report.checks, key=lambda n: (-RANK[report.checks[n].severity], n.lower()))
    troubled, look = views.trouble_among(report.checks.values())
    rows = [_row(site, report, name) for name in page.of(names)]
    return PublicStatus(rows, page, troubled, look, site.server.now())


def _row(site: Site, report: Report, name: str) -> PublicRow:
    seed, check = report.seeds[name], report.checks[name]
    incidents = read_history(seed, site.config.store, report.at, check).incidents
    return PublicRow(
        name,
        seed.description or "",
        views.look(check),
        views.status_words(check, report.readings(name)),
        check.seed_age_min,
        check.content_age_min if isinstance(check.content_age_min, int) else None,
        [(one.start, one.end) for one in reversed(incidents[-_INCIDENTS_SHOWN:])],
        len(incidents),
    )
