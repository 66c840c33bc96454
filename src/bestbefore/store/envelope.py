"""The stored format: `{"_seed": {...}, "data": ...}` under a seed's key, and its meta mirror.

Other programs read and write these keys too, so we write one exact form and accept several.
"""

import json
import re
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from bestbefore.dates.moments import DAY
from bestbefore.verdict.records import LARGEST_INSTANT, Meta, PartMeta

NO_DATA = (b'"__WM_NEG__"', b"__WM_NEG__")
"""What a negative cache stores to say that there is no data."""

_HEADER_START = re.compile(rb'\s*\{\s*"_seed"\s*:\s*')
_LEAST_META_TTL = 7 * DAY
_MIRRORED = frozenset(
    ("fetchedAt", "recordCount", "count", "sourceVersion", "status", "sourceState")
) | {"newestItemAt", "oldestItemAt", "maxContentAgeMin", "advancedAt", "parts"}


_decode_our_meta = msgspec.json.Decoder(Meta).decode


class Envelope(NamedTuple):
    """A stored value. A legacy bare payload has no header."""

    header: dict[str, Any] | None
    payload: bytes

    @property
    def is_kept(self) -> bool:
        """False for a seed that is judged without keeping its data."""
        return self.payload != b"null"

    def data(self) -> Any:
        return msgspec.json.decode(self.payload)


class _Outer(Struct):
    header: Any = msgspec.field(name="_seed", default=None)
    data: Raw = Raw(b"null")


def wrap(header: dict[str, Any], payload: bytes) -> bytes:
    return msgspec.json.encode({"_seed": header, "data": Raw(payload)})


def head_for(header: dict[str, Any]) -> bytes:
    """Return what `wrap` writes before the payload. After it comes one closing brace."""
    return wrap(header, b"0").removesuffix(b"0}")


def starts_as_envelope(head: bytes) -> bool:
    return _HEADER_START.match(head) is not None


def header_in(head: bytes) -> dict[str, Any] | None:
    """Return the header at the start of a value; None if it is not there, or not whole."""
    if (found := _HEADER_START.match(head)) is None:
        return None
    try:
        header, _ = json.JSONDecoder().raw_decode(head[found.end() :].decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return header if _is_header(header) else None


_decode_outer = msgspec.json.Decoder(_Outer | list[Raw] | str | float | bool | None).decode


def unwrap(value: bytes) -> Envelope | None:
    """Return a stored value's envelope; None if it means "no data". ValueError if no JSON."""
    if not value or value in NO_DATA:
        return None
    try:
        outer = _decode_outer(value)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if isinstance(outer, _Outer) and _is_header(outer.header):
        return Envelope(outer.header, bytes(outer.data))
    return Envelope(None, value)


def _is_header(header: object) -> bool:
    return isinstance(header, dict) and type(header.get("fetchedAt")) in (int, float)


def header_of(meta: Meta, schema_version: int) -> dict[str, Any]:
    """Return the `_seed` block. The three content fields are there together, or not at all."""
    header: dict[str, Any] = {
        "fetchedAt": meta.fetched_at,
        "recordCount": meta.record_count,
        "sourceVersion": meta.source_version,
        "schemaVersion": schema_version,
        "state": "OK" if meta.record_count else "OK_ZERO",
    }
    if meta.max_content_age_min is not None:
        header["newestItemAt"] = meta.newest_item_at
        header["oldestItemAt"] = meta.oldest_item_at
        header["maxContentAgeMin"] = meta.max_content_age_min
    if meta.advanced_at is not None:
        header["advancedAt"] = meta.advanced_at
    if meta.parts is not None:
        header["parts"] = msgspec.to_builtins(meta.parts)
    return header


def mirror_of(header: dict[str, Any], replacing: bytes | None = None) -> bytes:
    """Return an envelope's meta, with any free diagnostics of the one that it replaces."""
    fields = {name: v for name, v in header.items() if name not in ("schemaVersion", "state")}
    for name, value in (_fields(replacing) or {}).items():
        if name not in _MIRRORED and name not in ("_seed", "data"):
            fields.setdefault(name, value)
    return msgspec.json.encode(fields)


def meta_ttl(ttl: int | None) -> int | None:
    """Return the meta's TTL in ms. It outlives the data, to say when that was last written."""
    return None if ttl is None else max(ttl, _LEAST_META_TTL)


def read_meta(value: bytes) -> Meta | None:
    """Return a stored meta; None if the value is not a JSON object."""
    try:
        return _decode_our_meta(value)
    except (ValueError, RecursionError):  # then it is another writer's, or no JSON
        fields = _fields(value)
    if fields is None:
        return None
    if _is_header(fields.get("_seed")):
        inner = fields.get("data")
        fields = fields["_seed"] | (inner if isinstance(inner, dict) else {})
    return meta_from(fields)


def meta_from(fields: dict[str, Any]) -> Meta:
    """Read a meta or a `_seed` block, as any of the known writers spells it."""
    counts = (_number(fields.get(name), text_too=True) for name in ("count", "recordCount"))
    return Meta(
        fetched_at=_number(fields.get("fetchedAt"), text_too=True) or None,
        record_count=next((count for count in counts if count is not None), None),
        source_version=str(fields.get("sourceVersion", "")),
        newest_item_at=_number(fields.get("newestItemAt")) or None,
        oldest_item_at=_number(fields.get("oldestItemAt")) or None,
        max_content_age_min=_number(fields.get("maxContentAgeMin")),
        advanced_at=_number(fields.get("advancedAt")) or None,
        parts=_parts(fields.get("parts")),
        error=_error(fields),
    )


def _parts(value: Any) -> dict[str, PartMeta] | None:
    """Return the stored parts; None also where another writer uses the name its own way."""
    if not isinstance(value, dict) or not all(isinstance(part, dict) for part in value.values()):
        return None
    return {
        name: PartMeta(
            _number(part.get("fetchedAt")),
            _number(part.get("newestItemAt")),
            _number(part.get("maxContentAgeMin")),
            part.get("empty") is True,
        )
        for name, part in value.items()
    }


def _fields(value: bytes | None) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(value or b"", type=dict[str, Any])
    except (ValueError, RecursionError):
        return None


def _number(value: Any, *, text_too: bool = False) -> int | None:
    if text_too and isinstance(value, str) and re.fullmatch(r"\s*\d{1,18}(\.\d*)?\s*", value):
        value = float(value)
    if type(value) not in (int, float) or not abs(value) < LARGEST_INSTANT:
        return None
    return max(int(value), 0)


def _error(fields: dict[str, Any]) -> str | None:
    state = fields.get("sourceState") or "ok"
    failed = fields.get("status") == "error" or fields.get("state") == "ERROR"
    if not failed and state in ("ok", "unavailable"):
        return None
    reason = fields.get("errorReason") or fields.get("errorCode")
    return str(reason or ("no reason given" if failed else f"its source is {state}"))[:300]
