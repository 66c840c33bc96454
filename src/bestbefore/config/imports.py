"""The `[[import]]` tables: seeds that another program's file declares."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bestbefore.config.file import FilesRead
from bestbefore.config.seeds import Verbatim, laid_over, refuse_unknown
from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid
from bestbefore.model.kinds import source_class
from bestbefore.model.seed import FILE_SETTINGS
from bestbefore.runtime.secrets import Secrets

_KINDS = ("dbt", "opml")
_PROSE = ("description", "owner", "publisher", "runbook")


@dataclass
class Imported:
    """`tables` are seeds' tables by name, as they would be typed, before the import's other
    settings are laid over them. Each of the `warnings` is one short line on what was left out.
    """

    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_imports(value: object, folder: Path, secrets: Secrets, watch: FilesRead) -> Imported:
    """Return the seeds' tables of all of a file's imports, each with its import's settings."""
    if not isinstance(value, list) or not all(isinstance(table, dict) for table in value):
        problem = "give each a table of its own, in double brackets: [[import]]"
        raise ConfigError(problem, setting="import")
    whole = Imported()
    for number, table in enumerate(value, 1):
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
    from bestbefore.config.opml import opml_tables

    return opml_tables(path)


def _verbatim(table: dict[str, Any]) -> dict[str, Any]:
    return table | {setting: Verbatim(table[setting]) for setting in _PROSE if setting in table}
