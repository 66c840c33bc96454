"""`[[import]] opml = …`: a feed reader's list of subscriptions."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bestbefore.config.imports import Imported
from bestbefore.dates.words import counted, listed
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.runtime.logs import one_line
from bestbefore.runtime.payload import MIB, digest
from bestbefore.sources.markup import Element
from bestbefore.sources.xml import parse_xml

_LARGEST_BYTES = 16 * MIB  # some 60,000 feeds; every command reads the list
_DIGEST_CHARS = 6  # enough to tell apart the feeds of one host
_LONGEST_TEXT_CHARS = 200
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)")
_FEED_SCHEME = re.compile(r"^feed:(?://|(?=https?://))", re.IGNORECASE)


def opml_tables(path: Path) -> Imported:
    """Return a seed's table for each distinct feed. One in several folders has all their tags."""
    by_url: dict[str, dict[str, Any]] = {}
    left_out = []
    for outline in _root(path).iter("outline"):
        attributes = _attributes(outline)
        is_feed = attributes.get("type", "").lower() in ("rss", "atom", "include")
        if "xmlurl" not in attributes and (len(outline) or not is_feed):
            continue
        url = _web_url(attributes.get("xmlurl", ""))
        if url is None:
            if attributes.get("xmlurl") or not len(outline):
                left_out.append(repr(_title(outline) or f"line {outline.sourceline}"))
            continue
        table = by_url.setdefault(url, {"feed": url, "max_silence": "auto", "tags": []})
        folders = [_title(folder) for folder in outline.iterancestors("outline")]
        table["tags"] = list(dict.fromkeys(filter(None, [*table["tags"], *reversed(folders)])))
        if title := _title(outline):
            table.setdefault("description", title)

    imported = Imported()
    for url, table in by_url.items():
        name = _name(url, _DIGEST_CHARS)
        imported.tables[_name(url, None) if name in imported.tables else name] = table
    if left_out:
        count = counted(len(left_out), "feed")
        imported.warnings.append(f"left out {count} without an http(s) xmlUrl: {listed(left_out)}")
    elif not by_url:
        imported.warnings.append("it lists no feed")
    return imported


def _root(path: Path) -> Element:
    try:
        with path.open("rb") as file:
            text = Download(file).markup(_LARGEST_BYTES)
        # Readers export `News & Views` and `?a=1&b=2` unescaped, and mean them as written.
        repaired = _BARE_AMPERSAND.sub("&amp;", text).encode(errors="replace")
        root = parse_xml(Download(BytesIO(repaired), encoding="utf-8"))
    except OSError as error:
        raise ConfigError(f"it cannot be read: {error.strerror}") from None
    except FetchError as error:
        raise ConfigError(f"it cannot be read as OPML: {error}") from None
    if root.tag.lower() != "opml":
        raise ConfigError(f"it is no OPML file: it starts with <{root.tag}>, not <opml>")
    for element in root.iter():
        element.tag = element.tag.lower()
    return root


def _attributes(outline: Element) -> dict[str, str]:
    """Return the attributes by their names in lower case, as readers differ in that."""
    return {name.lower(): value.strip() for name, value in outline.items()}


def _title(outline: Element) -> str:
    attributes = _attributes(outline)
    return one_line(attributes.get("text") or attributes.get("title", ""), _LONGEST_TEXT_CHARS)


def _web_url(text: str) -> str | None:
    """Return an http(s) URL in which nothing is a placeholder; None if the text is no such URL."""
    url = _FEED_SCHEME.sub(lambda scheme: "http://" if scheme[0].endswith("/") else "", text)
    try:
        pieces = urlsplit(url)
    except ValueError:
        return None
    if not url.lower().startswith(("http://", "https://")) or not pieces.hostname:
        return None
    return url.replace("{", "%7B").replace("}", "%7D")


def _name(url: str, digest_chars: int | None) -> str:
    """Return a name that depends on the URL alone, and shows only its host."""
    host = (urlsplit(url).hostname or "").removeprefix("www.")
    readable = re.sub(r"[^\w.]+", "-", host).strip(".-")[:100] or "feed"
    return f"{readable}-{digest(url)[:digest_chars]}"
