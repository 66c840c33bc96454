"""A new seed's name, and its table as the text of a file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from bestbefore.errors import ConfigError

_PLAIN_WORDS = re.compile(r"(www|api|feeds?|rss|atom|index|data|v?\d+|xml|json|csv|com|org|net)")


def name_after(source: str) -> str:
    """Return a seed's name from a file's name, or from a URL's site and last telling words."""
    try:
        url = urlsplit(re.sub(r"\$\{\w+\}|\{today[^{}]*\}|\d{4}-?\d\d-?\d\d", "", source))
    except ValueError:
        raise ConfigError("the URL is not valid; correct it") from None
    site = re.findall(r"[a-z][a-z0-9]+", (url.hostname or "").rpartition(".")[0])
    last = re.findall(r"[a-z0-9]{1,15}\b", Path(url.path).stem.lower().replace("_", "-"))
    last = [] if len(Path(url.path).stem) > 30 else last
    words = [w for w in (*site[-1:], *last) if not _PLAIN_WORDS.fullmatch(w)] or last
    return "-".join(dict.fromkeys(words)) or "source"


def seed_as_toml(
    name: str, table: Mapping[str, Any], notes: Mapping[str, Sequence[str]] = {}
) -> str:
    return f"[seeds.{tomlkit.key(name).as_string()}]\n{as_toml(table, notes)}"


def as_toml(table: Mapping[str, Any], notes: Mapping[str, Sequence[str]] = {}) -> str:
    """Return a line for each setting, with the `notes` on it as comments above."""
    lines = []
    for setting, value in table.items():
        lines += [f"# {note}" for note in notes.get(setting, ())]
        item = tomlkit.inline_table() if isinstance(value, dict) else tomlkit.item(value)
        if isinstance(value, dict):
            item.update(value)
        lines.append(f"{tomlkit.key(setting).as_string()} = {item.as_string()}")
    return "".join(f"{line}\n" for line in lines)
