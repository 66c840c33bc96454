"""Getting at a table that is gzipped or zipped, without unpacking more than the limit allows."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from tempfile import SpooledTemporaryFile
from typing import IO

from bestbefore.errors import FetchError, nearest
from bestbefore.fetch.transfer import check_size
from bestbefore.runtime.payload import MIB

_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_MAX_CELLS = 10_000_000  # the reader holds a whole sheet in memory
_CELL = re.compile(rb"""\br=["']([A-Za-z]{0,7})(\d{1,12})["']""")
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, LZMAError, zipfile.BadZipFile)


def starts_with(file: IO[bytes], *marks: bytes) -> bool:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start.startswith(marks)


def unpacked(file: IO[bytes], member: object = None) -> IO[bytes]:
    """Return the table inside a gzip or zip file; any other file, or a workbook, as it is."""
    with _refusing_damage():
        if starts_with(file, b"\x1f\x8b"):
            return _unpack_to_file(gzip.GzipFile(fileobj=file, mode="rb"))
        if starts_with(file, b"PK\x03\x04"):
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
    if not starts_with(file, b"PK\x03\x04"):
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
                    columns = max(
                        [columns, *map(_column_number, {letters for letters, _ in cells})]
                    )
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
