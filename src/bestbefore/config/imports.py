"""The `[[import]]` tables: seeds that a dbt manifest or a feed reader's OPML list declares."""

import os
import re
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bestbefore.config.alerting import numbered_tables
from bestbefore.config.file import FilesRead
from bestbefore.config.seeds import Verbatim, laid_over
from bestbefore.dates.words import counted, listed
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import Download
from bestbefore.model import declaration as valid
from bestbefore.model.kinds import refuse_unknown, source_class
from bestbefore.model.seed import FILE_SETTINGS
from bestbefore.runtime.logs import one_line
from bestbefore.runtime.payload import MIB, digest
from bestbefore.runtime.secrets import Secrets
from bestbefore.sources.markup import Element
from bestbefore.sources.xml import parse_xml

_KINDS = ("dbt", "opml")
_PROSE = ("description", "owner", "publisher", "runbook")
_LARGEST_BYTES = 16 * MIB  # some 60,000 feeds; every command reads the list
_DIGEST_CHARS = 6  # enough to tell apart the feeds of one host
_LONGEST_TEXT_CHARS = 200
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)")
_FEED_SCHEME = re.compile(r"^feed:(?://|(?=https?://))", re.IGNORECASE)


@dataclass
class Imported:
    """`tables` are seeds' tables by name, as they would be typed, before the import's other
    settings are laid over them. Each of the `warnings` is one short line on what was left out.
    """

    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_imports(value: object, folder: Path, secrets: Secrets, watch: FilesRead) -> Imported:
    """Return the seeds' tables of all of a file's imports, each with its import's settings."""
    whole = Imported()
    for number, table in numbered_tables("import", value):
        try:
            imported = _read_import(table, folder, secrets, watch)
            if twice := sorted(imported.tables.keys() & whole.tables.keys()):
                problem = f"an earlier import has {twice[0]!r} too"
                raise ConfigError(f'{problem}; give one of them a prefix = "other.", say')
        except ConfigError as error:
            setting = ".".join(filter(None, [f"import[{number}]", error.setting]))
            raise ConfigError(error.problem, seed=error.seed, setting=setting) from None
        whole.tables |= imported.tables
        whole.warnings += imported.warnings
    return whole


def _read_import(
    given: dict[str, Any], folder: Path, secrets: Secrets, watch: FilesRead
) -> Imported:
    kinds = [kind for kind in _KINDS if kind in given]
    if len(kinds) != 1:
        raise ConfigError('it names one file: dbt = "target/manifest.json", or opml = "feeds.opml"')
    (kind,) = kinds
    source = "sql" if kind == "dbt" else "feed"
    known = (kind, "prefix", *FILE_SETTINGS, "keep_data", *source_class(source).settings)
    refuse_unknown(given, (*known, "sql") if kind == "dbt" else known, None)
    settings = {setting: v for setting, v in given.items() if setting not in (kind, "prefix")}
    prefix = valid.text(given["prefix"]) if "prefix" in given else ""
    place = valid.text(given[kind]).strip()
    if "://" in place:
        raise ConfigError("it must be a path; download the file first", setting=kind)
    path = watch.file(folder / os.path.expanduser(secrets.expand(place)))
    try:
        imported = _tables_in(kind, path, settings)
    except ConfigError as error:
        problem = error.problem if path.name in error.problem else f"{place}: {error.problem}"
        raise ConfigError(problem, seed=error.seed, setting=error.setting or kind) from None
    tables = {
        prefix + name: laid_over(_verbatim(table), settings)
        for name, table in imported.tables.items()
    }
    return Imported(tables, [f"{place}: {warning}" for warning in imported.warnings])


def _tables_in(kind: str, path: Path, settings: dict[str, Any]) -> Imported:
    if kind == "dbt":
        from bestbefore.config.dbt import dbt_tables

        imported: Imported = dbt_tables(path, settings)
        return imported

    return opml_tables(path)


def _verbatim(table: dict[str, Any]) -> dict[str, Any]:
    return table | {setting: Verbatim(table[setting]) for setting in _PROSE if setting in table}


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
