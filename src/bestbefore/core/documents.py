"""What a source sent: its text, its JSON, and what to call it when it is neither of use."""

import json
import re
from typing import Any

from bestbefore.core.payload import check_nesting
from bestbefore.errors import FetchError

_HTML = re.compile(
    r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.{0,2000}?-->\s*+){0,9}"
    r"<(?:!doctype\s+html|html|head|body|title|script|meta|h1|div|br|center)\b",
    re.IGNORECASE | re.DOTALL,
)
_TITLE = re.compile(r"<title[^>]{0,99}>([^<]{1,200})<", re.IGNORECASE)


def encoding_of(content: bytes) -> str:
    """Return the name of the encoding: UTF-8 or UTF-16 if one fits, or else a Western one."""
    from charset_normalizer import from_bytes

    found = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"],
        threshold=float("inf"),
        preemptive_behaviour=False,
    )
    return min(found, key=lambda match: not match.encoding.startswith("utf")).encoding


def as_text(content: bytes) -> str:
    return content.decode(encoding_of(content)).removeprefix("\ufeff")


def is_html(text: str) -> bool:
    return _HTML.match(text) is not None


def not_a(kind: str, text: str) -> FetchError:
    """Return the error for a body that is not the `kind` expected, saying what it is instead."""
    if not text.strip():
        return FetchError(f"the answer is empty, not {kind}")
    if is_html(text):
        return FetchError(f"the answer is an HTML page, not {kind}{glimpse(text)}")
    return FetchError(f"the answer is not {kind}{glimpse(text)}")


def glimpse(text: str) -> str:
    """Return ": " and the start of a body, or a page's title, to end a message with; or ""."""
    if is_html(text):
        title = _TITLE.search(text, 0, 20_000)
        text = title[1] if title else ""
    start = text if len(text) <= 200 else re.sub(r'[^\s",]*$', "…", text[:200], count=1)
    return f": {' '.join(start.split())}" if start.strip() else ""


def parse_json(content: bytes) -> Any:
    """Return the document, or raise a FetchError that says what came instead."""
    text = as_text(content)
    if not re.match(r"\s*[\[{\"\dtfn-]", text):
        raise not_a("JSON", text)
    check_nesting(text.encode())
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        if not re.match(r"\s*[\[{]", text):
            raise not_a("JSON", text) from None
        state = "malformed" if text.rstrip().endswith(("]", "}")) else "truncated"
        raise FetchError(f"the JSON is {state}: {error}") from None
