"""Turning bytes into text. Nothing is guessed: text that declares no encoding is UTF-8."""

import codecs
import json
import re
from contextlib import suppress

from bestbefore.errors import ConfigError

STRAY_BYTES = "bestbefore.stray_bytes"
"""For `errors=`: a byte that does not fit the encoding is read as Windows-1252, on its own.

Excel and Notepad save Windows-1252 without saying so, and "replace" would lose its accents. Taking
the whole text for Windows-1252 would let one stray byte spoil every accent of a text in UTF-8.
"""

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
# What is sent under these labels is often in the larger encoding that contains them.
_SUPERSETS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(STRAY_BYTES, _as_western)


def as_text(content: bytes, encoding: str | None = None) -> str:
    """Return the text, without its byte order mark."""
    return content.decode(encoding or encoding_of(content), STRAY_BYTES).removeprefix("\ufeff")


def encoding_of(start: bytes) -> str:
    """Return the Unicode encoding that the first four bytes show: "utf-8" if they show none."""
    return json.detect_encoding(start)


def declared_encoding(start: bytes, content_type: str) -> str | None:
    """Return the encoding that a body's byte order mark declares, or else its Content-Type."""
    if (marked := encoding_of(start)) != "utf-8":
        return marked
    charset = _CHARSET.search(content_type)
    return codec_named(charset[1]) if charset else None


def codec_named(label: str) -> str | None:
    """Return Python's name for the encoding of text under a label; None if it is unknown."""
    with suppress(LookupError, ValueError):
        b"a".decode(label, STRAY_BYTES)  # refuses codecs that are not for text, such as "zip"
        name = codecs.lookup(label).name
        return None if "escape" in name else _SUPERSETS.get(name, name)
    return None


def fits(content: bytes, encoding: str) -> bool:
    """Return whether every byte is valid in an encoding."""
    try:
        content.decode(encoding)
    except UnicodeError:
        return False
    return True


def encoding_setting(value: object) -> str:
    """Return the checked value of `encoding`."""
    if not isinstance(value, str) or not (name := codec_named(value)):
        raise ConfigError(f'{value!r} is no known encoding; write one such as "windows-1251"')
    return name
