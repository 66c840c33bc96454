"""`sql`: the rows of a query."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bestbefore.data.cells import ColumnName, DateCells, as_cell, is_gap, position_of
from bestbefore.dates.moments import to_ms
from bestbefore.errors import ConfigError, nearest
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.sources.rows import RowCollector, RowSource
from bestbefore.sources.source import group_name
from bestbefore.sources.sql_pool import connected

if TYPE_CHECKING:
    from sqlalchemy import CursorResult

    from bestbefore.fetch.run import Run


class SqlSource(RowSource):
    kind = "sql"
    settings = ("query", "date", "value", "group_by", "empty_is_stale")
    keeps_data_by_default = False

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        if not (query := declared.get("query", valid.text)):
            raise declared.error("query", 'it is missing; write query = "select …"')
        self._query = query.strip().rstrip(";")
        self.empty_is_stale = bool(declared.get("empty_is_stale", valid.flag))
        if self.empty_is_stale:
            if "max_content_age" not in declared.given:
                raise declared.error("empty_is_stale", 'it needs max_content_age = "1d", say')
            if declared.given.setdefault("allow_empty", True) is False:
                raise declared.error("empty_is_stale", "remove it, or `allow_empty = false`")

    def place(self, value: object) -> str:
        if not isinstance(value, str) or not ("://" in value or "${" in value):
            raise ConfigError('it must be a database URL, such as "sqlite:///shop.db"')
        return value.strip()

    async def fetch(self, place: str, run: "Run") -> dict[str, Any]:
        from bestbefore.runtime.threads import in_thread

        collector = await in_thread(
            self._run_query, run.secrets.expand(place), to_ms(run.now), run.http.deadline
        )
        collector.report(run.remarks)
        return collector.result()

    def _run_query(self, address: str, now: int, deadline: float) -> RowCollector:
        with connected(address, self.folder, deadline) as connection:
            options = {"stream_results": True, "no_parameters": True}
            with connection.exec_driver_sql(self._query, execution_options=options) as result:
                return self._collect(result, now, deadline)

    def _collect(self, result: "CursorResult[Any]", now: int, deadline: float) -> RowCollector:
        headings = list(result.keys())
        date = DateCells([_find(name, headings) for name in self.date], headings)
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


def _sums_up_nothing(row: Sequence[Any], date: DateCells) -> bool:
    """Return whether a row is what `max(at)`, perhaps beside `count(*)`, gives for no rows."""
    if not date.positions:
        return all(value is None for value in row)
    return all(row[at] is None for at in date.positions) and all(v in (None, 0) for v in row)


def _find(name: ColumnName, headings: Sequence[str]) -> int:
    """Return a column's index from 0, or raise ConfigError."""
    position = position_of(name, headings)
    if position is None or position >= len(headings):
        raise ConfigError(f"the query gives no column {name!r}; {nearest(str(name), headings)}")
    return position


def _as_json(value: object) -> object:
    is_json = value is None or isinstance(value, str | int | float | list | dict)
    return value if is_json else as_cell(value)
