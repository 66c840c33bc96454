"""Turning bytes into text: by the encoding that is declared, or else the one that chardet finds."""

import codecs
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from typing import IO

from bestbefore.errors import ConfigError

_CHUNK_BYTES = 128 * 1024
_LEAST_CONFIDENCE = 0.02  # below it lie a few accents, which are most often Windows-1252's
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_IN_MARKUP = re.compile(
    rb"""<(?:meta|\?xml)\s[^<>]{0,200}(?:charset|encoding)\s*=["' ]*([\w.:-]+)""", re.IGNORECASE
)
# What is sent under these labels is often in the larger encoding that contains them.
_SUPERSETS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


def as_text(content: bytes, content_type: str = "") -> str:
    """Return the text, without its byte order mark."""
    encoding, _ = encoding_of(BytesIO(content), declared_encodings(content, content_type))
    return content.decode(encoding, "replace").removeprefix("\ufeff")


def declared_encodings(start: bytes, content_type: str = "", is_markup: bool = False) -> list[str]:
    """Return what a byte order mark, a header and a document's own start declare; or UTF-8."""
    if (marked := json.detect_encoding(start)) != "utf-8":
        return [marked.removesuffix("-sig")]
    charset = _CHARSET.search(content_type)
    declared = [charset and _codec_named(charset[1])]
    if own := is_markup and _IN_MARKUP.search(start, 0, 64 * 1024):
        name = _codec_named(own[1].decode()) or ""
        declared.append(None if name.startswith(("utf-16", "utf-32")) else name)  # it was ASCII
    return list(filter(None, declared)) or ["utf-8"]


def encoding_of(file: IO[bytes], declared: Iterable[str]) -> tuple[str, int]:
    """Return the first of the `declared` encodings that a file is in, or else the one detected.

    With it comes the number of broken letters. A few among sound ones, as where a summary was cut,
    do not make it another encoding.
    """
    for encoding in declared:
        sound, broken, misfit = _letters(file, encoding)
        if broken <= sound:
            return encoding, broken
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect_all(misfit, True, max_bytes=len(misfit), encoding_era=era)
    odds = {_codec_named(one["encoding"] or ""): one["confidence"] for one in reversed(found)}
    best = _codec_named(found[0]["encoding"] or "")
    is_clear = odds[best] >= max(_LEAST_CONFIDENCE, 2 * odds.get("cp1252", 0))
    return best if best and is_clear else "cp1252", 0


def _letters(file: IO[bytes], encoding: str) -> tuple[int, int, bytes]:
    """Count the sound and the broken letters beyond ASCII; and return a piece with a broken one."""
    decoder, sound, broken, misfit = codecs.getincrementaldecoder(encoding)("replace"), 0, 0, b""
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES):
        if not (text := decoder.decode(chunk)).isascii():
            own = max(text.count("\ufffd") - chunk.count("\ufffd".encode()), 0)
            sound += len(text) - len(text.encode("ascii", "ignore")) - own
            broken, misfit = broken + own, misfit or (chunk if own else b"")
    file.seek(0)
    return sound, broken, misfit


def _codec_named(label: str) -> str | None:
    """Return Python's name for the encoding of text under a label; None if it is unknown."""
    with suppress(LookupError, ValueError):
        b"a".decode(label, "replace")  # refuses codecs that are not for text, such as "zip"
        name = codecs.lookup(label).name
        return None if "escape" in name else _SUPERSETS.get(name, name)
    return None


def encoding_setting(value: object) -> str:
    """Return the checked value of `encoding`."""
    if not isinstance(value, str) or not (name := _codec_named(value)):
        raise ConfigError(f'{value!r} is no known encoding; write one such as "windows-1251"')
    return name
