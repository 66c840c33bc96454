"""A file's sheets, as tables of text: out of a gzip or zip file, a workbook, Parquet or a CSV."""

import gzip
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time
from functools import cached_property, partial
from itertools import chain
from lzma import LZMAError
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from bestbefore.data.cells import ColumnName, Row, as_cell, position_of
from bestbefore.data.dataset import Header, RowTable, Table
from bestbefore.errors import FetchError, nearest, require
from bestbefore.fetch.answer import Download
from bestbefore.fetch.formats import GZIP, PARQUET, XLS, ZIP, container_of
from bestbefore.fetch.transfer import check_size
from bestbefore.runtime.payload import MIB
from bestbefore.sources.table.plain_text import HEAD_ROWS, in_tables, text_tables

_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_MAX_CELLS = 10_000_000  # the reader holds a whole sheet in memory
_CELL = re.compile(rb"""\br=["']([A-Za-z]{0,7})(\d{1,12})["']""")
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, LZMAError, zipfile.BadZipFile)


class Sheet:
    """Rows that can be read once. The first that are not blank, `head`, can be looked at before.

    A format that knows its `header` has that as the first row.
    """

    def __init__(self, name: str, tables: Iterator[Table], header: Header | None = None) -> None:
        self.name, self.header = name, header
        self.comments: list[Row] = []  # lines before the `head` that are in no column
        self.separator: str | None = None  # as `Header` has it
        self._tables = tables
        self._seen: list[Table] = []  # those that the head reaches into

    @cached_property
    def head(self) -> list[Row]:
        rows: list[Row] = []
        for table in self._tables:
            self.comments += table.header.above
            self.separator = table.header.separator if self.separator is None else self.separator
            self._seen += [table] if table else []
            rows += table.texts(range(min(len(table), HEAD_ROWS - len(rows))))
            if len(rows) >= HEAD_ROWS:
                break
        return rows

    def tables_from(self, start: int, header: Header) -> Iterator[Table]:
        """Yield the rows from an index of `head` on, under a header."""
        header.separator = self.separator
        for table in chain(self._seen, self._tables):
            if start:
                table, start = (
                    RowTable(table.rows(range(start, len(table)))),
                    max(start - len(table), 0),
                )
            table.header = header
            yield table


def sheets(found: Download, wanted: ColumnName | None, *, of_page: bool = False) -> Iterator[Sheet]:
    """Return the sheets that are not empty, or only the one `wanted`. A CSV is one sheet."""
    if of_page:
        return (sheet for sheet in _page(found, wanted) if sheet.head)
    file = unpacked(found.file, wanted)
    if (container := container_of(file)) == PARQUET:
        from bestbefore.sources.table.parquet import parquet_tables

        header, tables = parquet_tables(file)
        return iter([Sheet("", chain([RowTable([header.headings])], tables), header)])
    if container in (ZIP, XLS):
        return (sheet for sheet in _workbook(file, wanted) if sheet.head)
    sheet = Sheet("", text_tables(replace(found, file=file)))
    return iter([sheet] if sheet.head else [])


def _workbook(file: IO[bytes], wanted: ColumnName | None) -> Iterator[Sheet]:
    require("python_calamine", extra="xlsx")
    from python_calamine import CalamineWorkbook

    check_workbook(file)
    book = _calamine(CalamineWorkbook.from_filelike, file)
    names = book.sheet_names
    for at in _positions(wanted, names):
        rows = _calamine(
            _calamine(
                partial(book.get_sheet_by_name, load_merged_cells=False), names[at]
            ).to_python,
            False,
        )
        yield Sheet(names[at], in_tables(_as_texts(rows)))


def _as_texts(rows: list[list[Any]]) -> Iterator[Row]:
    """A midnight comes as a day, and is made a time again in a column that is mostly of such."""
    times = Counter(at for row in rows for at, cell in enumerate(row) if type(cell) is datetime)
    days = Counter(at for row in rows for at in times if type(row[at]) is date)
    of_times = [at for at in days if times[at] > days[at]]
    for row in rows:
        for at in of_times:
            row[at] = datetime.combine(row[at], time()) if type(row[at]) is date else row[at]
        yield list(map(as_cell, row))


def _page(found: Download, wanted: ColumnName | None) -> Iterator[Sheet]:
    """A table goes by its id, or else by its number."""
    from bestbefore.sources.table.pages import page_tables

    tables = page_tables(found)
    ids = [name for name, _ in tables]
    uses = Counter(ids)
    names = [n if n and uses[n] == 1 else str(at) for at, n in enumerate(ids, 1)]
    as_text = [RowTable([], Header(separator=""))]
    chosen = _positions(wanted, names)
    return (Sheet(names[at], chain(as_text, in_tables(tables[at][1]))) for at in chosen)


def _positions(wanted: ColumnName | None, names: list[str]) -> Sequence[int]:
    if wanted is None:
        return range(len(names))
    position = position_of(wanted, names)
    if position is None or position >= len(names):
        raise FetchError(f"there is no sheet {wanted!r}; {nearest(str(wanted), names)}")
    return [position]


def _calamine(function: Any, argument: object) -> Any:
    """Return `function(argument)`, turning any failure of the library into a FetchError."""
    try:
        return function(argument)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt | SystemExit):  # a panic in Rust is no Exception
            raise
        problem = f"the spreadsheet cannot be read ({error}); look for a CSV of it"
        raise FetchError(problem) from None


def unpacked(file: IO[bytes], member: object = None) -> IO[bytes]:
    """Return the table inside a gzip or zip file; any other file, or a workbook, as it is."""
    with _refusing_damage():
        if container_of(file) == GZIP:
            return _unpack_to_file(gzip.GzipFile(fileobj=file, mode="rb"))
        if container_of(file) == ZIP:
            archive = zipfile.ZipFile(file)
            check_size(sum(info.file_size for info in archive.infolist()))
            if not _WORKBOOK_PARTS & set(archive.namelist()):
                return _unpack_to_file(archive.open(_choose_member(archive, member)))
    file.seek(0)
    return file


def _choose_member(archive: zipfile.ZipFile, member: object) -> zipfile.ZipInfo:
    """Return the file named `member`, or else the largest table that is not metadata."""
    files = [i for i in archive.infolist() if not (i.is_dir() or "__MACOSX" in i.filename)]
    if isinstance(member, str) and re.search(r"\.(csv|tsv|txt)$", member, re.IGNORECASE):
        names = [info.filename for info in files]
        files = [info for info in files if info.filename.endswith(member)]
        if not files:
            raise FetchError(f"the archive holds no {member!r}; {nearest(member, names)}")
    if not files:
        raise FetchError("the archive is empty")

    def preference(info: zipfile.ZipInfo) -> tuple[bool, bool, int]:
        name = info.filename.lower()
        is_table = name.endswith((".csv", ".tsv", ".xlsx", ".xls", ".ods"))
        return is_table, "metadata" not in name, info.file_size

    return max(files, key=preference)


def check_workbook(file: IO[bytes]) -> None:
    """Raise FetchError if a sheet spans too many cells.

    A sheet is held as a full rectangle, so two cells far apart could fill the memory.
    """
    if container_of(file) != ZIP:
        return
    with _refusing_damage():
        archive = zipfile.ZipFile(file)
        check_size(sum(info.file_size for info in archive.infolist()))
        for info in archive.infolist():
            rows, columns, tail = 0, 0, b""
            with archive.open(info) as part:  # to its end, where a false size fails the checksum
                while chunk := part.read(MIB):
                    cells = _CELL.findall(tail + chunk)
                    rows = max([rows, *(int(row) for _, row in cells)])
                    columns = max([columns, *map(_column_number, {column for column, _ in cells})])
                    tail = chunk[-30:]
            if rows * columns > _MAX_CELLS:
                raise FetchError(f"a sheet spans over {_MAX_CELLS:,} cells, the limit; use CSV")
    file.seek(0)


def _column_number(letters: bytes) -> int:
    """Return the number of a spreadsheet's column: A is 1, and AA is 27."""
    return _column_number(letters[:-1]) * 26 + (letters[-1] & 31) if letters else 0


def _unpack_to_file(packed: IO[bytes] | gzip.GzipFile) -> IO[bytes]:
    file = SpooledTemporaryFile(8 * MIB)  # noqa: SIM115
    while chunk := packed.read(MIB):
        file.write(chunk)
        check_size(file.tell())
    file.seek(0)
    return file


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise FetchError(f"the archive is truncated or damaged: {error}") from None
