"""The routes that serve versions. `access.py` keeps them from the readers that `public` lets in."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from bestbefore.engine.changes import Changes, ChangesReply, ListedVersion
from bestbefore.errors import NoData
from bestbefore.project import Wanted
from bestbefore.verdict.mutes import join_part
from bestbefore.web.schema import described, replies
from bestbefore.web.site import NO_STORE, json_reply, seed_of, site_of

WHICH_VERSION = {
    "at": described(str, "The version that was being served at this time."),
    "version": described(int, "The version of this number."),
    "back": described(int, "The version so many before the served one."),
}
_ERRORS = (404, 409, 422, 503)


def asks_for_a_version(request: Request) -> bool:
    return not WHICH_VERSION.keys().isdisjoint(request.query_params)


def wanted_by(request: Request) -> Wanted:
    return Wanted(_number(request, "version"), _time(request, "at"), _number(request, "back"))


def _number(request: Request, name: str) -> int | None:
    if (text := request.query_params.get(name)) is None:
        return None
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise HTTPException(422, f"{name} must be a whole number")
    return int(text)


def _time(request: Request, name: str) -> str | None:
    """Return a time from the query, in which an unescaped `+02:00` has become ` 02:00`."""
    text = request.query_params.get(name)
    return text and re.sub(r"(T[\d:.]+) (\d\d:?\d\d)$", r"\1+\2", text[:100])


@contextmanager
def absent_as_404() -> Iterator[None]:
    try:
        yield
    except NoData as error:
        raise HTTPException(404, str(error)) from None


@replies(list[ListedVersion])
def versions(request: Request) -> Response:
    """Return the versions that are kept of a seed, oldest first."""
    return json_reply(site_of(request).project.versions(seed_of(request).name))


@replies(
    ChangesReply,
    queries={
        "from": described(str, "A version or a time. Default: the one served when `to` came."),
        "to": described(str, "A version or a time. Default: the last version."),
        "csv": described(str, "1 gives CSV."),
    },
    errors=_ERRORS,
)
def changes(request: Request) -> Response:
    """Return the rows that were added, removed and revised from one version to another."""
    found = asked_changes(request)
    if request.query_params.get("csv", "").lower() in ("1", "true"):
        name = f"{seed_of(request).name}-v{found.start}-v{found.end}.csv"
        return StreamingResponse(found.csv_pieces(), 200, _as_download(name), "text/csv")
    return StreamingResponse(found.json_pieces(), 200, NO_STORE, "application/json")


def asked_changes(request: Request) -> Changes:
    ends = (_time(request, name) or None for name in ("from", "to"))
    with absent_as_404():
        return site_of(request).project.changes(seed_of(request).name, *ends)


def _as_download(name: str) -> dict[str, str]:
    return NO_STORE | {
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Content-Disposition": f'attachment; filename="{name}"',
    }


@replies(
    bytes,
    queries=WHICH_VERSION
    | {
        "part": described(str, "Of a seed in parts."),
        "page": described(int, "Of a source with pages."),
    },
    errors=_ERRORS,
    media_type="application/octet-stream",
)
def file(request: Request) -> Response:
    """Return the publisher's file. It always needs the token."""
    name, part = seed_of(request).name, request.query_params.get("part")
    with absent_as_404():
        name = join_part(name, part)
        files = site_of(request).project.files(name, wanted_by(request), _number(request, "page"))
    if len(files) > 1:
        raise HTTPException(
            422, f"that version has {len(files):,} files; pick one with part or page"
        )
    return Response(files[0].content, 200, _as_download(files[0].name), "application/octet-stream")
