"""What a source sent, and what its reader has to say of it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO

from msgspec import Struct

from bestbefore.runtime.encoding import as_text, fits

UNDECLARED_ENCODING = (
    "some bytes of the answer are not UTF-8, and were read as Windows-1252; "
    "set `encoding` to say what it is"
)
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

    `encoding` is the seed's setting, or else what the byte order mark or the header declares.
    """

    file: IO[bytes]
    content_type: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    remarks: Remarks = field(default_factory=Remarks)
    encoding: str | None = None
    url: str = field(default="", repr=False)  # that answered, after any redirects

    def text(self) -> str:
        """Return the whole answer as text, with a warning if its encoding had to be assumed."""
        self.file.seek(0)
        content = self.file.read()
        if self.encoding is None and not fits(content, "utf-8"):
            self.remarks.warn(UNDECLARED_ENCODING)
        return as_text(content, self.encoding)

    def size(self) -> int:
        """Return the length in bytes, and rewind the file."""
        size = self.file.seek(0, os.SEEK_END)
        self.file.seek(0)
        return size
