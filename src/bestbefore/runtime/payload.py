"""JSON as we accept it and store it, within the stated limits; and the digest of stored bytes."""

import json
import re
import sys
from datetime import date
from hashlib import blake2b
from typing import Any

import msgspec

from bestbefore.errors import FetchError

MAX_DEPTH = 200  # levels; well within what recursive parsers and encoders can take
MIB = 1024 * 1024
MAX_KEPT_BYTES = 64 * MIB  # no store takes more

_BINARY = (bytes, bytearray, memoryview)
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


def too_much_to_keep() -> FetchError:
    problem = (
        "the rows are over 64 MiB as JSON, which is the limit where no file can stand for them"
    )
    return FetchError(f"{problem}; store fewer, or set keep_data = false")


def storable(data: Any) -> Any:
    """Return a user's data in the types that JSON has. Raises TypeError if it has no such form.

    A data frame becomes a list of its rows, and NumPy's and pandas' values become Python's.
    """
    converted = []

    def convert(value: Any) -> Any:
        converted.append(True)
        return _plain(value)

    try:
        plain = msgspec.to_builtins(data, enc_hook=convert, builtin_types=_BINARY)
        json.dumps(plain, default=_plain, skipkeys=True)  # which meets the bytes, at any depth
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"the data cannot be stored as JSON: {error}") from None
    return decode(encode(plain)) if converted else data


def _plain(value: Any) -> Any:
    """Return what stands in JSON for a value that msgspec does not know."""
    if isinstance(value, _BINARY):
        raise TypeError("it holds bytes; decode or parse them, or return them as base64 text")
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Period):
            return str(value)
        if isinstance(value, pandas.DataFrame | pandas.Series):
            return _rows_of(value)
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns"):
        import pyarrow

        return pyarrow.table(value).to_pylist()
    if getattr(getattr(value, "dtype", None), "kind", "") == "M" and hasattr(value, "astype"):
        value = value.astype("datetime64[us]")  # a finer one would become a number
    for method in ("tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"it holds a {type(value).__name__}; return dicts, lists, texts and numbers")


def _rows_of(frame: Any) -> Any:
    """Return the rows of a frame or a series of pandas, with its index unless that counts them."""
    only_counts = frame.index.names == [None] and set(frame.index) == set(range(len(frame)))
    if (frame := frame.reset_index(drop=only_counts)).ndim == 1:
        return frame.tolist()
    if twice := frame.columns[frame.columns.duplicated()].tolist():
        raise TypeError(f"it has two columns named {twice[0]!r}")
    return frame.to_dict("records")
