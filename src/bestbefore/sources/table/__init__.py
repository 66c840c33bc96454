"""`table`: CSV, TSV, aligned text, spreadsheets and Parquet, as statistics offices export them."""

from functools import partial
from pathlib import Path
from typing import Any

from bestbefore.data.cells import DateCells, column, match_key
from bestbefore.errors import ConfigError, FetchError, nearest
from bestbefore.fetch.answer import Download
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.sources.rows import RowCollector, RowSource, too_much_to_keep
from bestbefore.sources.source import MAX_KEPT_BYTES, FileSource
from bestbefore.sources.table.blocks import Block

LAYOUTS = ("long", "wide", "grid")


class TableSource(RowSource, FileSource):
    kind = "table"
    settings = (*FileSource.settings, "sheet", "layout", "date", "value", "where", "group_by")

    def __init__(self, declared: Declaration, folder: Path) -> None:
        super().__init__(declared, folder)
        self.sheet = declared.get("sheet", column)
        self.layout = declared.get("layout", _layout) or "long"
        self.where = declared.get("where", _conditions) or {}
        self._allow_empty = declared.given.get("allow_empty")
        self.has_dates = bool(self.date) or self.layout != "long"
        if self.layout != "long" and self.value:
            problem = f"every cell of a {self.layout} table is one; try `where`"
            raise declared.error("value", problem)

    def read(self, found: Download, now: int, deadline: float) -> dict[str, Any]:
        """Return the rows of `sheet`, or else of the first sheet with the columns asked for."""
        from bestbefore.fetch.paging import remark_on_a_cap
        from bestbefore.sources.table.cells import ColumnSheet, sheets
        from bestbefore.sources.table.layouts import SheetMismatch, find_layout

        if self.keep_data and not self.where and found.size() > MAX_KEPT_BYTES:
            raise too_much_to_keep()
        mismatches = []
        for sheet in sheets(found, self.sheet):
            if self.layout == "long" and isinstance(sheet, ColumnSheet):
                collector = RowCollector(self, sheet.headings, now, deadline)
                sheet.collect(self, self.where, collector)
                return self._result(collector, found)
            try:
                table = find_layout(sheet.head, self, self.layout, self.where)
            except SheetMismatch as mismatch:
                mismatches.append(mismatch)
                continue
            collector = RowCollector(self, table.headings, now, deadline, sheet.head[: table.start])
            rows, ends = 0, list[Block]()  # the first block and the last
            for block in sheet.blocks_from(table.start):
                collector.check_time()
                table.collect(block, collector)
                rows, ends = rows + len(block), [*ends[:1], block]
            if table.date and not (self.paging or table.periods):
                remark_on_a_cap(found, rows, partial(_dates_in, ends, table.date), self.parser)
            return self._result(collector, found)
        raise mismatches[0] if mismatches else FetchError("the table is empty")

    def join(self, pages: list[Any]) -> dict[str, Any]:
        """Return the rows, dates and counts of all pages, which must have the same headings."""
        first, *others = [page for page in pages if page["count"]] or pages
        for page in others:
            if page["headings"] != first["headings"]:
                raise FetchError("the pages have different headings")
            for name in ("rows", "count", "dated"):
                first[name] += page[name]
            for group, texts in page["dates"].items():
                first["dates"][group] = [*first["dates"].get(group, ()), *texts]
            for name, filled in page["filled"].items():
                first["filled"][name] += filled
            first["digest"] = f"{int(first['digest'], 16) + int(page['digest'], 16):x}"
        return dict(first)

    def _result(self, collector: RowCollector, found: Download) -> dict[str, Any]:
        if self.where and not collector.count and not self._allow_empty:
            raise FetchError("no row with a date and a value matches `where`")
        collector.report(found.remarks)
        return collector.result()


def _dates_in(blocks: list[Block], date: DateCells) -> list[str]:
    return [text for block in blocks for text in date.texts(block.column)]


def _layout(value: object) -> str:
    if (name := valid.text(value).lower()) not in LAYOUTS:
        raise ConfigError(f"{value!r} is not a layout; {nearest(name, LAYOUTS)}")
    return name


def _conditions(value: object) -> dict[str, set[str]]:
    """Return the setting `where`: for each column, the match keys of the values wanted."""
    if not isinstance(value, dict):
        raise ConfigError('it must be a table of columns and values, such as { geo = "DE" }')
    listed = {name: one if isinstance(one, list) else [one] for name, one in value.items()}
    return {name: {match_key(str(one)) for one in wanted} for name, wanted in listed.items()}
