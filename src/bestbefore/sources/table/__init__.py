"""`table`: CSV, TSV, aligned text, spreadsheets, Parquet and the tables of a web page."""

from typing import ClassVar

from bestbefore.data.dataset import Dataset
from bestbefore.errors import ConfigError, FetchError, nearest
from bestbefore.fetch.answer import SAMPLE_BYTES, Download
from bestbefore.fetch.formats import TABLE, is_page, not_a
from bestbefore.model import declaration as valid
from bestbefore.model.declaration import Declaration
from bestbefore.model.seed import Seed
from bestbefore.runtime.encoding import as_text
from bestbefore.runtime.payload import MAX_KEPT_BYTES, too_much_to_keep
from bestbefore.sources.source import Checks, FileSource

LAYOUTS = ("long", "wide", "grid")


def _layout(value: object) -> str:
    if (name := valid.text(value).lower()) not in LAYOUTS:
        raise ConfigError(f"{value!r} is not a layout; {nearest(name, LAYOUTS)}")
    return name


class TableSource(FileSource):
    settings: ClassVar[Checks] = FileSource.settings | {"sheet": valid.column, "layout": _layout}

    def __init__(self, kind: str, seed: Seed, declared: Declaration) -> None:
        super().__init__(kind, seed, declared)
        self._layout = self.given.get("layout", "long")
        self.has_dates |= self._layout != "long"
        if self._layout != "long" and "value" in self.given:
            problem = f"every cell of a {self._layout} table is one; try `where`"
            raise declared.error("value", problem)

    def read(self, found: Download) -> Dataset:
        """Return the rows of `sheet`, or else of the first sheet with the columns asked for."""
        from bestbefore.sources.table.layouts import SheetMismatch, find_layout
        from bestbefore.sources.table.sheets import sheets

        needs_json = self.seed.keep_data and not self.rules.may_outgrow_json
        if needs_json and not self.rules.where and found.size() > MAX_KEPT_BYTES:
            raise too_much_to_keep()
        mismatches: list[FetchError] = []
        # Unless something names its table, a page is likelier an error in the place of a file.
        is_named = "sheet" in self.given or any(isinstance(n, str) for n in self.rules.named())
        start = as_text(found.start(SAMPLE_BYTES)) if is_named else ""
        if of_page := is_page(start):
            mismatches += [] if "sheet" in self.given else [not_a(TABLE, start)]
        for sheet in sheets(found, self.given.get("sheet"), of_page=of_page):
            if sheet.header and self._layout == "long":
                sheet.header.check(self.rules.named())
                return Dataset(sheet.tables_from(1, sheet.header))
            try:
                layout = find_layout(sheet.head, self._layout, self.rules, self.seed.date_parser)
                return layout.dataset(sheet, self.rules, self.seed.date_parser)
            except SheetMismatch as mismatch:
                mismatches.append(mismatch)
        raise mismatches[0] if mismatches else FetchError("the table is empty")
