"""The freshness rules of dbt's `manifest.json`, as the tables of seeds."""

import re
from collections import Counter
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from bestbefore.config.imports import Imported
from bestbefore.errors import ConfigError

_MINUTES_BY_PERIOD = {"minute": 1, "hour": 60, "day": 24 * 60}
_LONGEST_MINUTES = 200 * 365 * 24 * 60  # of any budget
_RUNS_PER_BUDGET = 4
_LONGEST_EVERY_SECONDS = 3600
_LONGEST_NAME = 190  # characters, which leaves room for a suffix
_COLUMN = "max_loaded_at"
_THIS = re.compile(r"\{\{-?\s*this(?:\.(database|schema|identifier|name|table))?\s*-?\}\}")
_JINJA = re.compile(r"\{[{%#]")
_HOW_TO_GET_ONE = "run `dbt parse`, and name the target/manifest.json that it writes"


class _Threshold(msgspec.Struct):
    count: int | None = None
    period: str | None = None


class _Rule(msgspec.Struct):
    warn_after: _Threshold | None = None
    error_after: _Threshold | None = None
    filter: str | None = None


class _Config(msgspec.Struct):
    enabled: bool = True
    meta: dict[str, Any] | None = None
    tags: list[str] | str | None = None


class _Table(msgspec.Struct):
    """An entry of `sources`, in which dbt has merged the layers and rendered the Jinja."""

    source_name: str
    name: str
    package_name: str = ""
    database: str | None = None
    schema: str | None = None
    identifier: str | None = None
    relation_name: str | None = None  # quoted as the project and its adapter ask
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None  # dbt renders this one only when it runs it
    freshness: _Rule | None = None
    description: str | None = None
    source_description: str | None = None
    meta: dict[str, Any] | None = None
    source_meta: dict[str, Any] | None = None
    tags: list[str] | None = None
    config: _Config = msgspec.field(default_factory=_Config)


class _Metadata(msgspec.Struct):
    project_name: str | None = None


class _Manifest(msgspec.Struct):
    metadata: _Metadata
    sources: dict[str, msgspec.Raw]


class _CannotCheck(Exception):
    """Why a table gets no seed."""


def dbt_tables(path: Path, settings: dict[str, Any]) -> Imported:
    """Return a seed's table for each source table with a rule, or raise ConfigError.

    `settings` are the import's others, which the caller lays over each table.
    """
    manifest = _read(path)
    if "sql" not in settings:
        raise ConfigError('it is missing; write sql = "${WAREHOUSE_URL}"', setting="sql")
    found: list[tuple[_Table, dict[str, Any]]] = []
    warnings = []
    for unique_id, raw in manifest.sources.items():
        label = unique_id
        try:
            table = msgspec.json.decode(raw, type=_Table)
            label = _label(table)
            if seed := _seed(table):
                found.append((table, seed))
        except (_CannotCheck, msgspec.ValidationError) as error:
            warnings.append(f"the dbt table {label} is not checked: {error}")
    if not found and not warnings:
        warnings.append("no source table of the dbt project has a freshness rule")

    tables = {}
    names = _names([table for table, _ in found], manifest.metadata.project_name)
    for name, (table, seed) in zip(names, found, strict=True):
        if name != _label(table):
            warnings.append(
                f"the dbt table {_label(table)} of {table.package_name} is the seed {name},"
                " as its own name is taken or cannot name a seed"
            )
        tables[name] = seed
    return Imported(tables, warnings)


def _read(path: Path) -> _Manifest:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=_Manifest)
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = f"is no dbt manifest ({error})"
    raise ConfigError(f"{path.name} {problem}; {_HOW_TO_GET_ONE}", setting="dbt")


def _label(table: _Table) -> str:
    return f"{table.source_name}.{table.name}"


def _names(tables: list[_Table], project: str | None) -> list[str]:
    """Return a different name for each table: `SOURCE.TABLE`, or that with a suffix.

    Where packages use the same name, the project's own table keeps it. A suffix depends on its
    table alone, so that it stays the same from one manifest to the next.
    """
    everywhere = Counter(map(_label, tables))
    in_project = Counter(_label(table) for table in tables if table.package_name == project)
    names = []
    for table in tables:
        label = _label(table)
        name = re.sub(r"^\W|[^\w.:-]", "_", label)[:_LONGEST_NAME]
        rivals = in_project if table.package_name == project else everywhere
        if name != label or rivals[label] > 1:
            identity = repr((table.package_name, table.source_name, table.name))
            name += f"-{sha256(identity.encode()).hexdigest()[:8]}"
        names.append(name)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(f"two dbt tables would be named {repeated[0]}; rename one", setting="dbt")
    return names


def _seed(table: _Table) -> dict[str, Any] | None:
    """Return the seed's settings; None if the table has no rule, so that dbt leaves it too."""
    rule = table.freshness
    if rule is None or not table.config.enabled:
        return None
    warn, error = _minutes(rule.warn_after), _minutes(rule.error_after)
    if not (warn or error):
        if any(half not in (None, _Threshold()) for half in (rule.warn_after, rule.error_after)):
            raise _CannotCheck("its threshold needs both `count` and `period`")
        return None
    budget = min(minutes for minutes in (warn, error) if minutes)
    seed: dict[str, Any] = {
        "query": _query(table, rule),
        "date": _COLUMN,
        "timezone": "UTC",
        "empty_is_stale": True,
        "max_content_age": f"{budget}m",
        "tolerate": "all",  # so that the verdict is dbt's
        "every": f"{min(budget * 60 // _RUNS_PER_BUDGET, _LONGEST_EVERY_SECONDS)}s",
    }
    if error:
        seed["escalate"] = f"{error - budget}m" if error > budget else True
    return seed | _labels(table)


def _minutes(threshold: _Threshold | None) -> int | None:
    """Return a threshold in minutes, at least one; None if it is unset, or half set."""
    if threshold is None or threshold.count is None or threshold.period is None:
        return None
    if threshold.period not in _MINUTES_BY_PERIOD:
        raise _CannotCheck(f"its period {threshold.period!r} is not minute, hour or day")
    minutes = threshold.count * _MINUTES_BY_PERIOD[threshold.period]
    if not 0 <= minutes <= _LONGEST_MINUTES:
        raise _CannotCheck(f"its count {threshold.count} is below zero or over 200 years")
    return max(minutes, 1)


def _query(table: _Table, rule: _Rule) -> str:
    """Return the query that dbt would run. Its pieces end their lines, as one may be a comment."""
    if table.loaded_at_query:
        if _JINJA.search(_THIS.sub("", table.loaded_at_query)):
            raise _CannotCheck("its loaded_at_query holds Jinja other than {{ this }}")
        inner = _THIS.sub(lambda found: _this(table, found[1]), table.loaded_at_query)
        return (
            f"with source_query as (\n{inner.strip().rstrip(';')}\n)\n"
            f"select (select * from source_query) as {_COLUMN}"
        )
    if not table.loaded_at_field:
        raise _CannotCheck("it has neither loaded_at_field nor loaded_at_query; add one")
    query = f"select max({table.loaded_at_field}\n) as {_COLUMN} from {_this(table, None)}"
    return f"{query}\nwhere {rule.filter}" if rule.filter else query


def _this(table: _Table, attribute: str | None) -> str:
    """Return what `{{ this }}` stands for, or `{{ this.ATTRIBUTE }}`."""
    parts = {None: table.relation_name, "database": table.database, "schema": table.schema}
    if not (text := parts.get(attribute, table.identifier)):
        raise _CannotCheck(f"the manifest lacks its {attribute or 'relation_name'}")
    return text


def _labels(table: _Table) -> dict[str, Any]:
    """Return those of `owner`, `description` and `tags` that the table or its source has."""
    meta = (table.source_meta or {}) | (table.meta or {}) | (table.config.meta or {})
    more_tags = table.config.tags or []
    tags = [*(table.tags or []), *([more_tags] if isinstance(more_tags, str) else more_tags)]
    labels = {
        "owner": _one_line(_owner(meta.get("owner"))),
        "description": _one_line(table.description or table.source_description or ""),
        "tags": list(dict.fromkeys(tag for tag in tags if tag.strip())),
    }
    return {setting: value for setting, value in labels.items() if value}


def _owner(value: object) -> str:
    """Return the name in `meta.owner`, which is free-form: a text, `{name, email}` or a list."""
    if isinstance(value, list):
        return _owner(value[0]) if value else ""
    if isinstance(value, dict):
        return _owner(value.get("name") or value.get("email"))
    return "" if value is None else str(value)


def _one_line(text: str) -> str:
    return " ".join(text.split())
