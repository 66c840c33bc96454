"""JSON as we accept it from sources and write it to the store, within the stated limits."""

import re
from hashlib import blake2b
from typing import Any

import msgspec

from bestbefore.errors import FetchError

MAX_DEPTH = 200  # levels; well within what recursive parsers and encoders can take
MIB = 1024 * 1024

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STRING = re.compile(rb'"[^"]*"')
_BRACKETS = bytes.maketrans(b"{}", b"[]")


def encode(data: object) -> bytes:
    """Return data as JSON. Raise TypeError if it has no such form, FetchError if too deep."""
    try:
        encoded = msgspec.json.encode(data)
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"the data cannot be stored as JSON: {error}") from None
    check_nesting(encoded)
    return encoded


def decode(encoded: bytes) -> Any:
    return msgspec.json.decode(encoded)


def check_nesting(encoded: bytes) -> None:
    """Refuse JSON that is nested too deeply, without parsing it."""
    if encoded.count(b"[") + encoded.count(b"{") <= MAX_DEPTH:
        return
    has_escapes = b"\\" in encoded
    unescaped = encoded.replace(b"\\\\", b"").replace(b'\\"', b"") if has_escapes else encoded
    skeleton = unescaped.translate(_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = _STRING.sub(b"", skeleton)
    for _ in range(MAX_DEPTH):  # each pass peels off the innermost level
        brackets, before = brackets.replace(b"[]", b""), brackets
        if len(brackets) == len(before):
            break
    if b"[]" in brackets or b"[" * (MAX_DEPTH + 1) in brackets:
        raise _too_deep()


def _too_deep() -> FetchError:
    return FetchError(f"the JSON is nested more than {MAX_DEPTH} levels deep, which is the limit")


def digest(content: str | bytes) -> str:
    """Return a hash of 20 hex digits. Digests are stored, so this must never change."""
    raw = content.encode(errors="replace") if isinstance(content, str) else content
    return blake2b(raw, digest_size=10).hexdigest()
