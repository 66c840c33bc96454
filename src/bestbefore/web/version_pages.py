"""The timeline of a seed's versions, and the rows that changed between two."""

from itertools import islice
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from bestbefore.engine.changes import (
    ChangedRow,
    Changes,
    RowChange,
    cell_text,
    listed_versions,
    where_they_differ,
)
from bestbefore.engine.recall import versions_of
from bestbefore.web import views
from bestbefore.web.access import is_known
from bestbefore.web.site import render, seed_of, site_of
from bestbefore.web.versions import absent_as_404, asked_changes
from bestbefore.web.views import Page

_PER_PAGE = 25  # versions, or rows
_MOST_COLUMNS, _MOST_KEY_COLUMNS = 10, 3
_CHANGES: tuple[RowChange, ...] = "revised", "added", "removed"


def versions_page(request: Request) -> Response:
    """`/seeds/NAME/versions`: the latest first."""
    site, seed = site_of(request), seed_of(request)
    versions = versions_of(seed, site.config.store)
    listed = listed_versions(seed, versions)[::-1]
    page = Page.asked(request.query_params.get("page", ""), len(listed), _PER_PAGE)
    return render(
        request,
        "versions.html",
        seed=seed,
        versions=page.of(listed),
        kept=versions.by_number,
        unreadable=versions.unreadable,
        why_none="" if listed else versions.what_is_kept(),
        may_download=is_known(site, request),
        page=page,
        link=_link_to,
    )


def files_page(request: Request) -> Response:
    """`/seeds/NAME/versions/N`: a link for each part and page of a version with several files."""
    seed, number = seed_of(request), request.path_params["number"]
    versions = versions_of(seed, site_of(request).config.store)
    with absent_as_404():
        answers = versions.read(versions.numbered(number)).contents().answers
    files = [(part, at + 1) for part, own in answers.items() for at in range(len(own.files))]
    page = Page.asked(request.query_params.get("page", ""), len(files), 4 * _PER_PAGE)
    shown = {"seed": seed, "number": number, "files": page.of(files), "page": page}
    return render(request, "files.html", 200, refreshes=False, link=_link_to, **shown)


def _link_to(page: int) -> str:
    return f"?page={page}"


class ShownCell(NamedTuple):
    text: str
    was: str | None = None  # if it was revised


class ChangeTable(NamedTuple):
    """One page of one kind of change."""

    change: RowChange
    page: Page
    headings: list[str]
    rows: list[list[ShownCell]]
    hides_revisions: bool


def changes_page(request: Request) -> Response:
    """`/seeds/NAME/changes`: takes `from` and `to` as the route does, `show` and `page`."""
    query = request.query_params
    with site_of(request).comparing:
        found = asked_changes(request)
        counts = {change: getattr(found, change) for change in _CHANGES}
        asked = [one for one in _CHANGES if one == query.get("show")]
        change = (asked or [one for one in _CHANGES if counts[one]] or _CHANGES)[0]
        table = _table(found, change, Page.asked(query.get("page", ""), counts[change], _PER_PAGE))

    def link(**changes: object) -> str:
        return f"?{urlencode({'from': found.start, 'to': found.end, 'show': change} | changes)}"

    return render(
        request,
        "changes.html",
        refreshes=False,  # versions do not change
        seed=seed_of(request),
        found=found,
        counts=counts,
        table=table,
        link=link,
    )


def _table(found: Changes, change: RowChange, page: Page) -> ChangeTable:
    """Of many columns, it has the first of the key, then the revised ones, then the rest."""
    rows = list(islice(found.rows(change, page.start), page.size))
    revised = [name for row in rows for name in row.columns]
    wanted = dict.fromkeys([*(found.key or ())[:_MOST_KEY_COLUMNS], *revised, *found.columns])
    shown = set(names := list(islice(wanted, _MOST_COLUMNS)))
    cells = [
        [
            *[ShownCell(views.cell(row.part))] * found.is_in_parts,
            *(_cell(row, name) for name in names),
        ]
        for row in rows
    ]
    headings = [*["Part"] * found.is_in_parts, *map(views.heading, names)]
    return ChangeTable(change, page, headings, cells, not shown.issuperset(revised))


def _cell(row: ChangedRow, name: str) -> ShownCell:
    value = (row.new or row.old or {}).get(name)
    if name not in row.columns:
        return ShownCell(views.cell(cell_text(value)))
    was, text = where_they_differ((row.old or {}).get(name), value, views.CELL_CHARS)
    return ShownCell(views.cell(text), views.cell(was))
