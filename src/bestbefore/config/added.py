"""What a seed that is added on the page may be. That is checked when it is saved, and whenever it
is loaded, as whoever can write to the store must not get to run code or read files.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec

from bestbefore.config.credentials import Credentials
from bestbefore.errors import ConfigError, nearest
from bestbefore.model.kinds import KINDS, refuse_unknown, source_class
from bestbefore.model.seed import FILE_SETTINGS, Origin, Seed, seed_with

KINDS_ON_THE_PAGE = ("feed", "json", "xml", "html", "table", "portal", "files")
HOW_IT_IS_READ = (
    *("items", "date", "value", "where", "group_by", "sheet", "layout", "filter", "encoding"),
    *("pages", "max_pages", "check_total", "look_back", "date_format", "timezone", "period"),
    *("missing", "row_key", "ignore", "timeout"),
)
_ALLOWED = (
    *(*KINDS_ON_THE_PAGE, *HOW_IT_IS_READ, "every", "cron", "request_interval", "conditional"),
    *("max_stale", "max_content_age", "max_part_age", "max_silence", "max_unchanged", "min_ahead"),
    *("due", "grace", "early", "met_by", "calendar", "min_records", "allow_empty", "escalate"),
    *("hold", "tolerate", "require", "reject", "keep", "keep_size", "keep_data"),
    *("owner", "description", "runbook", "publisher", "tags", "page_on_stale_content"),
)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_LARGEST_TABLE_BYTES = 10_000  # every sweep reads them all
_IN_A_FILE = "declare this seed in a file instead"


def check_url(url: object) -> None:
    """Raise ConfigError unless this is one web address, without a variable or a credential."""
    if not (isinstance(url, str) and re.fullmatch(r"(?i)https?://[^/?#\s]*\w.*", url)):
        raise ConfigError("give an address that starts with http:// or https://")
    try:
        urlsplit(url)
    except ValueError as error:
        raise ConfigError(f"the address is not valid ({error})") from None
    if "${" in url:
        raise ConfigError(f"an address with a variable cannot be added here; {_IN_A_FILE}")
    if holds_credential(url):
        raise ConfigError(
            "the address holds a credential, and the store keeps none; `bestbefore add` puts"
            " it in a variable"
        )


def holds_credential(url: str) -> bool:
    credentials = Credentials("source", {})
    credentials.out_of("url", {"url": url})
    return bool(credentials.wanted or re.match(r"\w+://[^/?#]*@", url))


def check_settings(table: Mapping[str, Any]) -> None:
    """Raise ConfigError if a table has a setting that the page may not give."""
    for setting, value in table.items():
        if setting not in _ALLOWED:
            of_sources = (name for kind in KINDS for name in source_class(kind).settings)
            if setting in (*FILE_SETTINGS, *KINDS, *of_sources, "use", "validate"):
                raise ConfigError(f"it cannot be set on the page; {_IN_A_FILE}", setting=setting)
            raise ConfigError(f"there is no setting {setting!r}; {nearest(setting, _ALLOWED)}")
        if holds_nothing(value):
            raise ConfigError("it has an empty value, or one that is no number", setting=setting)
        if setting in KINDS_ON_THE_PAGE:
            check_url(value)
        elif b"${" in msgspec.json.encode(value) or (setting == "due" and isinstance(value, dict)):
            problem = f"a variable or a calendar file cannot be given on the page; {_IN_A_FILE}"
            raise ConfigError(problem, setting=setting)
    if len(msgspec.json.encode(table)) > _LARGEST_TABLE_BYTES:
        raise ConfigError(f"its settings are over {_LARGEST_TABLE_BYTES:,} bytes, the limit")


def holds_nothing(value: Any) -> bool:
    """Return whether a value is or holds JSON's null, which TOML cannot write."""
    within = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(holds_nothing, within))


def kind_in(table: Mapping[str, Any]) -> str:
    """Return the setting that holds a table's address."""
    if len(kinds := [kind for kind in KINDS_ON_THE_PAGE if kind in table]) != 1:
        raise ConfigError(f"it needs one address, in one of {', '.join(KINDS_ON_THE_PAGE)}")
    return kinds[0]


def added_seed(name: str, table: Mapping[str, Any], origin: Origin, taken: Collection[str]) -> Seed:
    """Return the seed that a table declares, or raise ConfigError. `taken` is from `in_use_by`."""
    if not _NAME.fullmatch(name):
        hint = "use up to 100 letters, digits and _ . -, and begin with a letter or a digit"
        raise ConfigError(f"{name[:100]!r} cannot name a seed here; {hint}")
    check_settings(table)
    own = source_class(kind := kind_in(table)).settings
    refuse_unknown(table, (*FILE_SETTINGS, kind, *own, "keep_data"), None, {})
    seed = seed_with(origin, name, dict(table))
    if any(key in taken for key in (seed.key, seed.meta_key)):
        raise ConfigError(f"a seed in a file uses the name or the keys of {name}; choose another")
    return seed


def in_use_by(declared: list[Seed]) -> set[str]:
    """Return the keys of some seeds, with those of their former names."""
    seeds = [*declared, *(seed.former() for seed in declared if seed.was)]
    return {key for seed in seeds for key in (seed.key, seed.meta_key)}
