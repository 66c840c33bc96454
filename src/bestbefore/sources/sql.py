"""`sql`: a query through SQLAlchemy, in a transaction that can neither write nor linger."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bestbefore.core import declaration as valid
from bestbefore.core.declaration import Declaration
from bestbefore.dates.moments import to_ms
from bestbefore.errors import ConfigError, FetchError, nearest, require
from bestbefore.runtime.logs import conceal
from bestbefore.sources.columns import ColumnName, DateColumns, position_of
from bestbefore.sources.rows import RowCollector, RowSource
from bestbefore.sources.source import group_name
from bestbefore.sources.values import as_cell, is_gap

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, CursorResult

    from bestbefore.runner.context import Run

_READ_ONLY = {
    "postgresql": ("SET TRANSACTION READ ONLY", "SET LOCAL statement_timeout = {ms}"),
    "mysql": ("START TRANSACTION READ ONLY",),
    "mariadb": ("START TRANSACTION READ ONLY",),
    "oracle": ("SET TRANSACTION READ ONLY",),
}


class SqlSource(RowSource):
    kind = "sql"
    settings = ("query", "date", "value", "group_by")
    keeps_data_by_default = False

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        if not (query := declared.get("query", valid.text)):
            raise declared.error("query", 'it is missing; write query = "select …"')
        self._query = query.strip().rstrip(";")

    def place(self, value: object) -> str:
        if not isinstance(value, str) or not ("://" in value or "${" in value):
            raise ConfigError('it must be a database URL, such as "sqlite:///shop.db"')
        return value.strip()

    async def fetch(self, place: str, run: "Run") -> dict[str, Any]:
        from bestbefore.runtime.threads import in_thread

        require("sqlalchemy", extra="sql")
        collector = await in_thread(
            self._run_query, run.secrets.expand(place), to_ms(run.now), run.http.deadline
        )
        collector.report(run.remarks)
        return collector.result()

    def _run_query(self, address: str, now: int, deadline: float) -> RowCollector:
        from sqlalchemy import NullPool, create_engine, exc

        try:
            engine = create_engine(self._url(address, deadline), poolclass=NullPool)
        except (exc.ArgumentError, ValueError):  # not quoted: it may hold a password
            raise ConfigError("it is no URL that SQLAlchemy knows", setting="sql") from None
        except ImportError as error:
            raise ConfigError(f"its driver is missing: {error}", setting="sql") from None
        try:
            with engine.connect() as connection:  # which rolls back at its end
                _make_read_only(connection, deadline)
                options = {"stream_results": True, "no_parameters": True}
                result = connection.exec_driver_sql(self._query, execution_options=options)
                return self._collect(result, now, deadline)
        except exc.SQLAlchemyError as error:
            late = "timed out" if time.monotonic() >= deadline else "failed"
            raise FetchError(f"the query {late}: {getattr(error, 'orig', error)}") from None

    def _url(self, address: str, deadline: float) -> "URL":
        """Return the URL to connect to: read-only for SQLite, with a timeout for PostgreSQL."""
        from sqlalchemy import make_url

        url = make_url(address)
        conceal(url.password or "", "DATABASE_PASSWORD")
        if url.drivername == "postgres":
            url = url.set(drivername="postgresql")
        if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
            file = (self.folder / Path(url.database).expanduser()).absolute().as_uri()
            return url.set(database=file, query={"uri": "true", "mode": "ro"})
        if url.get_backend_name() == "postgresql" and "psycopg" in url.get_driver_name():
            seconds = str(max(int(deadline - time.monotonic()), 2))
            return url.set(query={"connect_timeout": seconds, **url.query})
        return url

    def _collect(self, result: "CursorResult[Any]", now: int, deadline: float) -> RowCollector:
        headings = list(result.keys())
        date = DateColumns([_find(name, headings) for name in self.date], headings)
        value = _find(self.value, headings) if self.value else None
        group = _find(self.group_by, headings) if self.group_by else None
        collector = RowCollector(self, headings, now, deadline)
        for batch in result.partitions(1000):
            collector.check_time()
            if len(batch) == 1 and not collector.count and _sums_up_nothing(batch[0], date):
                continue
            for row in batch:
                if value is None or not is_gap(as_cell(row[value])):
                    text = date.text(list(map(as_cell, row))) if self.date else ""
                    name = None if group is None else as_cell(row[group])
                    dated = collector.add_date(text, name)
                    if text and not dated:
                        collector.add_unreadable(text)
                    if not dated and name is not None:
                        collector.add_group(group_name(name))
                    collector.add_row([_as_json(cell) for cell in row], dated)
        return collector


def _sums_up_nothing(row: Sequence[Any], date: DateColumns) -> bool:
    """Return whether a row is what `max(at)`, perhaps beside `count(*)`, gives for no rows."""
    if not date.positions:
        return all(value is None for value in row)
    return all(row[at] is None for at in date.positions) and all(v in (None, 0) for v in row)


def _make_read_only(connection: "Connection", deadline: float) -> None:
    """Forbid writes, and have the query stopped at the deadline, where the database can."""
    dialect = connection.dialect.name
    for statement in _READ_ONLY.get(dialect, ()):
        left_ms = max(int((deadline - time.monotonic()) * 1000), 1)  # 0 would mean no limit
        connection.exec_driver_sql(statement.format(ms=left_ms))
    if dialect == "sqlite":
        import sqlite3

        database: Any = connection.connection.driver_connection
        database.execute("PRAGMA query_only = ON")
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO make files
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)


def _find(name: ColumnName, headings: Sequence[str]) -> int:
    """Return a column's index from 0, or raise ConfigError."""
    position = position_of(name, headings)
    if position is None or position >= len(headings):
        raise ConfigError(f"the query gives no column {name!r}; {nearest(str(name), headings)}")
    return position


def _as_json(value: object) -> object:
    is_json = value is None or isinstance(value, str | int | float | list | dict)
    return value if is_json else as_cell(value)
