"""The scorecard, as JSON and as a page."""

from datetime import date, timedelta
from typing import Literal
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.dates.moments import from_ms
from bestbefore.errors import ConfigError
from bestbefore.monitor.history.scorecard import (
    GROUPINGS,
    UNGROUPED,
    Scorecard,
    ScorecardReply,
    ScoreRow,
)
from bestbefore.project import DEFAULT_BY, DEFAULT_SINCE
from bestbefore.runtime.logs import describe
from bestbefore.web.schema import described, replies
from bestbefore.web.site import json_reply, render, site_of
from bestbefore.web.views import Page


def asked_scorecard(request: Request) -> Scorecard:
    """Return the scorecard that `?since=&by=` asks for, or raise a 400."""
    site, query = site_of(request), request.query_params
    since, by = query.get("since") or DEFAULT_SINCE, query.get("by") or DEFAULT_BY
    try:
        return site.project.scorecard(since=since, by=by)
    except ConfigError as error:
        raise HTTPException(400, describe(error)) from None


@replies(
    ScorecardReply,
    queries={
        "since": described(str, "How far to look back, or a month. Default: 30d."),
        "by": described(Literal[tuple(GROUPINGS)], "What a row stands for. Default: seed."),
    },
    errors=(400, 503),
)
def scorecard(request: Request) -> Response:
    """Return who was late, how often and for how long, worst first."""
    return json_reply(asked_scorecard(request).to_dict())


def scorecard_page(request: Request) -> Response:
    """`/scorecard`: the rows, worst first, and a plot of them all or of the one in `?row=`."""
    query = request.query_params
    try:
        card = asked_scorecard(request)
    except HTTPException as error:
        heading = "There is no such scorecard"
        return render(request, "problem.html", 400, heading=heading, detail=error.detail)
    entries = card.entries()
    page = Page.asked(query.get("page", ""), len(entries))
    chosen = next((row for row in card.rows if row.name == query.get("row")), None)
    since = query.get("since") or DEFAULT_SINCE

    def link(**changes: object) -> str:
        fields = {"since": since, "by": card.by, "row": chosen and chosen.name} | changes
        return f"?{urlencode({name: value for name, value in fields.items() if value})}"

    return render(
        request,
        "scorecard.html",
        refreshes=False,  # it reads every seed's history, and changes slowly
        card=card,
        since=since,
        groupings=GROUPINGS,
        chosen=chosen,
        asked_row=query.get("row", ""),
        days=_daily_shares(chosen or card.total, card.end - 1),
        rows={row.name: row for row in card.rows},
        UNGROUPED=UNGROUPED,
        entries=page.of(entries),
        page=page,
        link=link,
    )


def _daily_shares(row: ScoreRow, end: int) -> list[tuple[date, float | None]]:
    """Return each UTC day from the first that counts, with its fresh share; None for a gap."""
    shares = {date.fromisoformat(day["day"]): day["freshShare"] for day in row.days()}
    if not shares:
        return []
    first = min(shares)
    days = [first + timedelta(days=n) for n in range((from_ms(end).date() - first).days + 1)]
    return [(day, shares.get(day)) for day in days]
