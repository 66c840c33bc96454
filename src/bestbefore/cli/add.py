"""`add`: write a source into the file."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from bestbefore import catalog
from bestbefore.cli.common import COMMON, Common, say
from bestbefore.cli.probe import (
    GUESSED,
    Settings,
    ask_which,
    look,
    print_survey,
    print_tables,
)
from bestbefore.config import Config
from bestbefore.config.credentials import Credentials
from bestbefore.config.file import append, parse_toml, read_file
from bestbefore.config.writing import as_toml, name_after, seed_as_toml
from bestbefore.dates.words import counted
from bestbefore.errors import ConfigError, StoreError, Unusable, nearest
from bestbefore.probe.budgets import proposed
from bestbefore.runtime.encoding import as_text
from bestbefore.runtime.logs import describe, redact
from bestbefore.store import open_store
from bestbefore.store.added import added_in, read_added

WAREHOUSE_VARIABLE = "WAREHOUSE_URL"

_START_BYTES = 64 * 1024  # each kind of file says what it is well before this
_OPML = re.compile(
    r"\s*(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*|<!DOCTYPE[^>]*>\s*)*<opml\b", re.I | re.S
)
_DBT_ARTIFACT = re.compile(r'"dbt_schema_version"\s*:\s*"[^"]*?dbt\\?/([\w-]+)')
_DBT_SOURCES = re.compile(r"^sources\s*:", re.MULTILINE)
_PARSE_FIRST = "run `dbt parse` in its project, and then `bestbefore add target/manifest.json`"


def add(
    source: str,
    /,
    *,
    name: str | None = None,
    settings: Settings = GUESSED,
    common: Common = COMMON,
) -> None:
    """Probe a source, and add it to the file with explicit settings and a content budget.

    Args:
        source: Whatever `probe` takes, a built-in seed's name, a dbt manifest or an OPML file.
        name: What to call the seed. Default: after the source.
    """
    path = common.config
    before = read_file(path) if path.exists() else ""
    config = Config(path, parse_toml(before, path), os.environ)
    if source not in catalog.NAMES and not settings.kind and (imported := import_for(source)):
        if name or settings.given():
            raise ConfigError("an import takes no options; add it, and put settings in its table")
        _add_import(path, before, imported, len(config.seeds))
        return
    notes: dict[str, list[str]] = {}
    if source in catalog.NAMES:
        name = _unused_name(name or catalog.built_in(source).name, config, common)
        table, wanted = {"use": source} | settings.given(), {}
    elif re.fullmatch(r"\w+", source) and not (settings.kind or Path(source).exists()):
        raise ConfigError(f"{source!r} is no file or built-in; {nearest(source, catalog.NAMES)}")
    elif settings.lack_a_query_for(source):
        common.start_logging()
        print_tables(source, json=False)
        raise ConfigError("nothing was added, as a database needs --query")
    else:
        name = _unused_name(name or name_after(source), config, common)
        asks = sys.stdin.isatty() and sys.stdout.isatty()
        survey = look(source, settings, common, ask_which if asks else None)
        if not survey.records:
            raise Unusable("it has no records, so there is nothing to go by")
        if not (asks and survey.doubts):  # or else it has been shown
            print_survey(survey)
            say()
        if survey.doubts:
            doubts = " ".join(survey.doubts)
            raise ConfigError(f"nothing was added, as it would be a guess. {doubts}")
        budgets, notes = proposed(survey)
        credentials = Credentials(name, os.environ)
        table = budgets | credentials.out_of(survey.kind, survey.settings)
        table = {setting: table[setting] for setting in (*survey.settings, *budgets)}
        table[survey.kind] = _from_folder(table[survey.kind], path.absolute().parent)
        wanted = credentials.wanted

    _write(path, before, seed_as_toml(name, table, notes))
    for variable, what in wanted.items():
        say(f"Its {what} is not in the file: export {variable}.", "yellow")
    say(f"Next: bestbefore run {name} && bestbefore status")


def _add_import(path: Path, before: str, table: dict[str, Any], seeds_before: int) -> None:
    kind = next(iter(table))
    table[kind] = _from_folder(table[kind], path.absolute().parent)
    if any(one.get(kind) == table[kind] for one in parse_toml(before, path).get("import", [])):
        raise ConfigError(f"{path} imports {table[kind]} already, and follows its changes")
    config = _write(path, before, "[[import]]\n" + as_toml(table))
    say(f"It brings {counted(len(config.seeds) - seeds_before, 'seed')}.")
    for warning in config.warnings:
        say(warning, "yellow")
    if kind == "dbt":
        example = "postgresql://USER:PASSWORD@HOST/DATABASE"
        say(f"The database is not in the file: export {WAREHOUSE_VARIABLE}={example}", "yellow")
    say("Next: bestbefore run && bestbefore status")


def _write(path: Path, before: str, text: str) -> Config:
    """Add a table to the file, unless that makes it invalid, and return what it then declares."""
    line_ends = len(before) - len(before.rstrip("\n"))
    blank_line = "\n" * max(2 - line_ends, 0)
    addition = (blank_line if before else "") + text
    config = Config(path, parse_toml(before + addition, path), os.environ)
    append(path, addition)
    say(f"Added to {path}:\n", "bold")
    say(redact(text))
    return config


def _unused_name(name: str, config: Config, common: Common) -> str:
    """A seed in the file would take the place, and the data, of one that was added on the page."""
    try:
        with open_store(common.store) if common.store else config.store as store:
            added = added_in(read_added(store))
    except (ConfigError, StoreError) as error:
        say(f"The store cannot say which seeds were added on the page: {describe(error)}", "yellow")
        added = {}
    if name in config.by_name or name in added:
        where = "" if name in config.by_name else ", from the dashboard"
        raise ConfigError(f"there is a seed {name!r} already{where}; choose another --name")
    return name


def _from_folder(place: Any, folder: Path) -> Any:
    """Return a place with its relative path restated to start from the file's folder."""
    if not isinstance(place, str) or folder == Path.cwd():
        return place
    scheme, path = re.findall(r"^((?:sqlite|duckdb):///)?(.*)", place, re.DOTALL)[0]
    is_relative = not re.search(r"://|^[~$]", path) and not Path(path).is_absolute()
    return scheme + os.path.relpath(path, folder) if is_relative else place


def import_for(source: str) -> dict[str, Any] | None:
    """Return the `[[import]]` table for a dbt manifest or an OPML file; None for another source.

    Raises ConfigError for a file of dbt's that is not its manifest.
    """
    suffix = Path(source).suffix.lower()
    if "://" in source:
        if suffix == ".opml":
            raise ConfigError("an OPML list is imported from a file; download it, and add that")
        return None
    try:
        with Path(source).expanduser().open("rb") as file:
            start = as_text(file.read(_START_BYTES))
    except (OSError, ValueError, RuntimeError):  # a folder, glob or command; probing says the rest
        return None
    if suffix == ".opml" or _OPML.match(start):
        return {"opml": source}
    if suffix in (".yml", ".yaml") and _DBT_SOURCES.search(start):
        raise ConfigError(f"{source} has dbt's sources before dbt has read them; {_PARSE_FIRST}")
    if start.lstrip().startswith("{") and (artifact := _DBT_ARTIFACT.search(start)):
        if artifact[1] == "manifest":
            return {"dbt": source, "sql": f"${{{WAREHOUSE_VARIABLE}}}"}
        raise ConfigError(f"{source} is from dbt, but it is no manifest; {_PARSE_FIRST}")
    return None
