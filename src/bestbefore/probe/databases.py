"""Which tables a database has, and which of their columns hold dates."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from bestbefore.runtime.credentials import VARIABLE
from bestbefore.sources.sql_pool import connected

_TIMEOUT_SECONDS = 150  # a seed's default
_OTHER_SCHEMES = (
    *("http", "https", "ftp", "ftps", "sftp", "file", "feed", "webcal"),
    *("s3", "s3a", "gs", "az", "abfs", "abfss"),
)
_SYSTEM_SCHEMAS = frozenset(("information_schema", "mysql", "performance_schema", "sys"))
# SQLite keeps dates as text or numbers, so there the name must tell.
_DATE_NAME = re.compile(
    r"(?i:(^|_)(at|on|ts|date|day|time|datetime|timestamp|created|updated|modified)$|^date_)|[a-z](At|Date|Time)$"
)


class DatabaseTable(NamedTuple):
    """A table or a view. `query` selects the newest value of its first date column, if any."""

    name: str
    dates: list[str]
    query: str | None


def is_database(source: str) -> bool:
    """Return whether a source, with its variables filled in, is a URL of SQLAlchemy's kind."""
    url = VARIABLE.sub(lambda found: os.environ.get(found[1], ""), source).strip()
    scheme = re.match(r"([a-z][\w+]*)://", url.lower())
    return scheme is not None and scheme[1] not in _OTHER_SCHEMES


def tables_of(address: str) -> list[DatabaseTable]:
    """Return the tables and views of every schema, those with date columns first."""
    tables = []
    with connected(address, Path(), time.monotonic() + _TIMEOUT_SECONDS) as connection:
        from sqlalchemy import Date, DateTime, inspect
        from sqlalchemy.engine import ObjectKind

        inspector, quote = inspect(connection), connection.dialect.identifier_preparer.quote
        for schema in set(inspector.get_schema_names()) - _SYSTEM_SCHEMAS:
            prefix = "" if schema == inspector.default_schema_name else f"{quote(schema)}."
            found = inspector.get_multi_columns(schema, kind=ObjectKind.ANY)
            for (_, table), columns in found.items():
                typed = [c["name"] for c in columns if isinstance(c["type"], Date | DateTime)]
                named = [c["name"] for c in columns if _DATE_NAME.search(c["name"])]
                name, dates = prefix + quote(table), list(dict.fromkeys(typed + named))
                query = f"select max({quote(dates[0])}) as newest from {name}" if dates else None
                tables.append(DatabaseTable(name, dates, query))
    return sorted(tables, key=lambda table: (not table.dates, table.name))
