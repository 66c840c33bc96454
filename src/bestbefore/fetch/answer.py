"""What a source sent, and what its reader has to say of it."""

import gzip
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import IO

from msgspec import Struct

from bestbefore.dates.words import counted
from bestbefore.errors import FetchError
from bestbefore.fetch.formats import GZIP, container_of
from bestbefore.runtime.encoding import declared_encodings, encoding_of
from bestbefore.runtime.payload import MIB

SAMPLE_BYTES = 64 * 1024
_MARGIN_BYTES = 8 * 1024  # so that a secret which straddles the cut is still recognised


@dataclass
class Remarks:
    """What a reader noticed in an answer that it accepted. It stays with the published copy.

    `warnings` are sentences for the check. `doubt` is a clause that says why the answer's newest
    date may not be the publisher's, such as "the answer has more pages". With one, stale content
    has the cause `fetch`, and the reason tells of it.
    """

    warnings: list[str] = field(default_factory=list)
    doubt: str | None = None
    detected_encoding: str | None = None  # where the answer is in none that it declares

    def warn(self, warning: str) -> None:
        """Add a warning, once however often the answer is read."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    def doubt_the_rest(self, why: str) -> None:
        """Set the doubt for an answer that may lack items. `why` is a clause."""
        self.doubt = f"{why}, and newer items may be among the rest"


class AnswerSample(Struct, omit_defaults=True):
    """The start of an answer, kept in case it is not published. `size` is its whole length."""

    start: bytes
    size: int
    status: int | None = None
    headers: Mapping[str, str] = {}

    @classmethod
    def of(
        cls, file: IO[bytes], status: int | None = None, headers: Mapping[str, str] = {}
    ) -> "AnswerSample":
        """Return the sample of a body, which is left rewound."""
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        start = file.read(SAMPLE_BYTES + _MARGIN_BYTES)
        file.seek(0)
        return cls(start, size, status, headers)


@dataclass
class Download:
    """An answer as an open file, which whoever receives it closes. Header names are lower case.

    `encoding` is the seed's setting, which overrides what the answer declares.
    """

    file: IO[bytes]
    content_type: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    remarks: Remarks = field(default_factory=Remarks)
    encoding: str | None = None
    url: str = field(default="", repr=False)  # that answered, after any redirects

    def text_encoding(self, *, is_markup: bool = False) -> str:
        """Return the encoding to read it in, with a warning if that had to be detected."""
        if self.encoding:
            return self.encoding
        declared = declared_encodings(self.start(SAMPLE_BYTES), self.content_type, is_markup)
        encoding, broken = encoding_of(self.file, declared)
        if broken:
            letters = counted(broken, "letter")
            self.remarks.warn(f"{letters} cannot be read as {encoding.upper()}, and became \ufffd")
        if encoding not in declared:
            self.remarks.detected_encoding = encoding
            self.remarks.warn(
                f"the answer is not in {declared[0].upper()}, and was read as {encoding}; set"
                f' encoding = "{encoding}" if its letters look right, or else the right one'
            )
        return encoding

    def text(self, *, is_markup: bool = False) -> str:
        """Return the whole answer as text. Markup may declare its own encoding."""
        encoding = self.text_encoding(is_markup=is_markup)
        return self.start(-1).decode(encoding, "replace").removeprefix("\ufeff")

    def markup(self, largest_bytes: int) -> str:
        """Return XML or HTML as text, unpacked if gzipped. Raise FetchError if it is too large."""
        is_packed = container_of(self.file) == GZIP
        try:
            file = gzip.GzipFile(fileobj=self.file, mode="rb") if is_packed else self.file
            content = file.read(largest_bytes + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise FetchError(f"the gzip file is truncated or damaged: {error}") from None
        if len(content) > largest_bytes:
            raise FetchError(f"the document is larger than {largest_bytes // MIB} MiB, the limit")
        return replace(self, file=BytesIO(content)).text(is_markup=True)

    def start(self, size: int) -> bytes:
        """Return the first so many bytes, or all for -1, and rewind the file."""
        self.file.seek(0)
        content = self.file.read(size)
        self.file.seek(0)
        return content

    def size(self) -> int:
        """Return the length in bytes, and rewind the file."""
        size = self.file.seek(0, os.SEEK_END)
        self.file.seek(0)
        return size
