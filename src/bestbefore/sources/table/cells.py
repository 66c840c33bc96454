"""A file's sheets, as rows of text. Empty rows are left out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import IO, Any

from bestbefore.data.cells import ColumnName, Row, as_cell, position_of
from bestbefore.errors import FetchError, nearest, require
from bestbefore.fetch.answer import Download
from bestbefore.sources.rows import RowCollector, RowSource
from bestbefore.sources.table.archives import check_workbook, starts_with, unpacked
from bestbefore.sources.table.blocks import HEAD_ROWS, Block, RowBlock, in_blocks
from bestbefore.sources.table.delimited import text_blocks


class Sheet:
    """Rows that can be read once. The first of them, `head`, can be looked at beforehand."""

    def __init__(self, name: str, blocks: Iterator[Block]) -> None:
        self.name = name
        self._blocks = blocks
        self._seen: list[Row] = []  # the rows of the blocks that the head reaches into

    @cached_property
    def head(self) -> list[Row]:
        for block in self._blocks:
            self._seen += block.rows()
            if len(self._seen) >= HEAD_ROWS:
                break
        return self._seen[:HEAD_ROWS]

    def blocks_from(self, start: int) -> Iterator[Block]:
        """Return the rows from an index of `head` on."""
        return chain([RowBlock(self.head[start:] + self._seen[HEAD_ROWS:])], self._blocks)


class ColumnSheet(Sheet, ABC):
    """A sheet that knows its headings, and can read some columns without the others."""

    headings: Row

    @abstractmethod
    def collect(self, source: RowSource, where: dict[str, set[str]], into: RowCollector) -> None:
        """Add the rows that count to a collector, for a table with a date in each row."""


def sheets(found: Download, wanted: ColumnName | None) -> Iterator[Sheet]:
    """Return the sheets that are not empty, or only the one `wanted`. A CSV is one sheet."""
    file = unpacked(found.file, wanted)
    if starts_with(file, b"PAR1\x15", b"PAR1\x00"):
        require("pyarrow", extra="parquet")
        from bestbefore.sources.table.parquet import ParquetSheet

        return iter([ParquetSheet(file)])
    is_workbook = starts_with(file, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    every = _workbook(file, wanted) if is_workbook else [Sheet("", text_blocks(file, found))]
    return (sheet for sheet in every if sheet.head)


def _workbook(file: IO[bytes], wanted: ColumnName | None) -> Iterator[Sheet]:
    require("python_calamine", extra="xlsx")
    from python_calamine import CalamineWorkbook

    check_workbook(file)
    book = _calamine(CalamineWorkbook.from_filelike, file)
    names = book.sheet_names
    if wanted is not None:
        position = position_of(wanted, names)
        if position is None or position >= len(names):
            raise FetchError(f"there is no sheet {wanted!r}; {nearest(str(wanted), names)}")
        names = [names[position]]
    for name in names:
        rows = _calamine(_calamine(book.get_sheet_by_name, name).to_python, False)
        yield Sheet(name, in_blocks([as_cell(cell) for cell in row] for row in rows))


def _calamine(function: Any, argument: object) -> Any:
    """Return `function(argument)`, turning any failure of the library into a FetchError."""
    try:
        return function(argument)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt | SystemExit):  # a panic in Rust is no Exception
            raise
        raise FetchError(f"the spreadsheet cannot be read: {error}") from None
