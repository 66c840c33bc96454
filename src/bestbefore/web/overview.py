"""The overview: every seed's verdict, with dependents under their root cause."""

from starlette.requests import Request
from starlette.responses import Response

from bestbefore.monitor.alerts.outbox import undelivered
from bestbefore.web.board import Filters, is_shown_as_swept
from bestbefore.web.site import render, site_of
from bestbefore.web.views import Page


def overview(request: Request) -> Response:
    """`/`: the seeds that the query selects, the longest overdue first, a page at a time."""
    site, selection = site_of(request), Filters.asked(request.query_params)
    site.server.read_added()  # which also shows a store that has died since the last sweep
    config = site.config
    board = site.boards.current(config)
    listing = board.listing(selection)
    return render(
        request,
        "overview.html",
        503 if board.is_blind else 200,
        board=board,
        swept_at=board.report.at if is_shown_as_swept(config) else None,
        undelivered=undelivered(config.store, config.targets) if config.targets else [],
        selection=selection,
        refused=list(filter(None, config.not_watched)),
        reason_of=site.reason_of,
        listing=listing,
        page=Page.asked(request.query_params.get("page", ""), len(listing.rows)),
    )
