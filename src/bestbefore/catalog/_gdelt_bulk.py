"""The newest file of GDELT's Global Knowledge Graph (GKG): a quarter of an hour's articles."""

import asyncio
import html
import re
import zipfile
import zlib
from datetime import datetime, timedelta
from hashlib import md5
from io import BytesIO, TextIOWrapper
from typing import TYPE_CHECKING, Any, NamedTuple

from bestbefore import FetchError
from bestbefore.catalog._values import link, number

if TYPE_CHECKING:
    from bestbefore import Run

FOLDER = "http://data.gdeltproject.org/gdeltv2"
MOST_UNPACKED_BYTES = 512 * 2**20  # several times a busy quarter of an hour

# Size, MD5 and URL. Of the URL we take only the file's name.
_LISTED = re.compile(r"^\d+ ([0-9a-f]{32}) \S*/([0-9]{14}\.gkg\.csv\.zip)\s*$", re.MULTILINE)
_TITLE = re.compile(r"<PAGE_TITLE>([^<]*)</PAGE_TITLE>")
_PUBLISHED = re.compile(r"<PAGE_PRECISEPUBTIMESTAMP>([0-9]{14})<")
_COLUMNS = 27
_DATE, _SOURCE, _URL, _THEMES, _TONE, _IMAGE, _EXTRAS = 1, 3, 4, 8, 15, 18, 26


class Entry(NamedTuple):
    article: dict[str, Any]  # in the form that is published
    themes: list[str]  # one for each mention
    seen: str  # when GDELT saw it, as the API's `seendate`


async def newest_entries(run: "Run") -> list[Entry]:
    """Return the newest file's articles. All the parts of a run share one download."""
    async with run.shared.setdefault("gkg lock", asyncio.Lock()):
        if "gkg" not in run.shared:
            try:
                run.shared["gkg"] = await _download(run)
            except FetchError as error:
                run.shared["gkg"] = error
    outcome: list[Entry] | FetchError = run.shared["gkg"]
    if isinstance(outcome, FetchError):
        raise outcome
    return outcome


async def _download(run: "Run") -> list[Entry]:
    listed = _LISTED.search((await run.http.get(f"{FOLDER}/lastupdate.txt")).text)
    if listed is None:
        raise FetchError("lastupdate.txt names no GKG file")
    checksum, name = listed.groups()
    try:
        packed = (await run.http.get(f"{FOLDER}/{name}")).content
    except FetchError as error:
        if error.status != 404:
            raise
        # It is named before it is there. The one before has only the zip's own checksum.
        earlier = datetime.strptime(name[:14], "%Y%m%d%H%M%S") - timedelta(minutes=15)
        checksum, name = None, f"{earlier:%Y%m%d%H%M%S}{name[14:]}"
        packed = (await run.http.get(f"{FOLDER}/{name}")).content
    if checksum and md5(packed, usedforsecurity=False).hexdigest() != checksum:
        raise FetchError(f"{name} does not have the checksum that lastupdate.txt gives")
    try:
        return await asyncio.to_thread(_entries, packed, name)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise FetchError(f"{name} cannot be unpacked: {error}") from error


def _entries(packed: bytes, name: str) -> list[Entry]:
    with zipfile.ZipFile(BytesIO(packed)) as archive:
        member = archive.getinfo(name.removesuffix(".zip"))
        if member.file_size > MOST_UNPACKED_BYTES:
            raise FetchError(f"{name} unpacks to more than {MOST_UNPACKED_BYTES:,} bytes")
        with TextIOWrapper(archive.open(member), "utf-8", "replace", newline="\n") as lines:
            entries = [entry for line in lines if (entry := _entry(line.split("\t")))]
    if not entries:
        raise FetchError(f"{name} has no row of {_COLUMNS} columns with a date, a URL and a title")
    return entries


def _entry(row: list[str]) -> Entry | None:
    """Return a row's article, or None unless it is a dated web page with a title."""
    if len(row) != _COLUMNS or not re.fullmatch("[0-9]{14}", row[_DATE]):
        return None
    title, published = _TITLE.search(row[_EXTRAS]), _PUBLISHED.search(row[_EXTRAS])
    if not (title and link(row[_URL])):
        return None
    article = {
        "title": html.unescape(title[1]).strip(),
        "url": row[_URL],
        "source": row[_SOURCE],
        "date": _as_seendate(min(published[1], row[_DATE]) if published else row[_DATE]),
        "image": link(row[_IMAGE]),
        "language": "English",  # translated articles are in other files
        "tone": number(row[_TONE].partition(",")[0]) or 0,
    }
    themes = [mention.partition(",")[0] for mention in row[_THEMES].split(";")]
    return Entry(article, themes, _as_seendate(row[_DATE]))


def _as_seendate(digits: str) -> str:
    return f"{digits[:8]}T{digits[8:]}Z"
