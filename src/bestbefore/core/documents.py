"""What a source sent: its JSON, and what to call it when it is of no use."""

import json
import re
from typing import Any

from bestbefore.core.payload import check_nesting, decode
from bestbefore.core.text import as_text
from bestbefore.errors import FetchError, start_of

_HTML = re.compile(
    r"\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.{0,2000}?-->\s*+){0,9}"
    r"<(?:!doctype\s+html|html|head|body|title|script|meta|h1|div|br|center)\b",
    re.IGNORECASE | re.DOTALL,
)
# An escaped backslash and a whole pair are matched too, so that they are passed over.
_SURROGATE = re.compile(
    r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<lone>ud[89a-f][\da-f]{2}))", re.IGNORECASE
)
_TITLE = re.compile(r"<title[^>]{0,99}>([^<]{1,200})<", re.IGNORECASE)


def is_html(text: str) -> bool:
    return _HTML.match(text) is not None


def not_a(kind: str, text: str) -> FetchError:
    """Return the error for a body that is not the `kind` expected, saying what it is instead."""
    if not text.strip():
        return FetchError(f"the answer is empty, not {kind}")
    if is_html(text):
        return FetchError(f"the answer is an HTML page, not {kind}{glimpse(text)}")
    return FetchError(f"the answer is not {kind}").quoting(glimpse(text))


def glimpse(text: str) -> str:
    """Return ": " and the start of a body, or a page's title, to end a message with; or ""."""
    if is_html(text):
        title = _TITLE.search(text, 0, 20_000)
        text = title[1] if title else ""
    start = start_of(text, 200)
    return f": {' '.join(start.split())}" if start.strip() else ""


def parse_flawless_json(content: bytes) -> Any:
    """Return the document, quickly; None if it is no strict JSON in UTF-8, as with a NaN."""
    try:
        document = decode(content)
    except (ValueError, RecursionError):
        return None
    check_nesting(content)
    return document


def parse_json(content: bytes | str) -> Any:
    """Return the document, or raise a FetchError that says what came instead."""
    text = content if isinstance(content, str) else as_text(content)
    if not re.match(r"\s*[\[{\"\dtfn-]", text):
        raise not_a("JSON", text)
    if (document := parse_flawless_json(encoded := text.encode())) is not None:
        return document
    check_nesting(encoded)
    # Half a character, as left by a publisher that cuts text short, cannot be stored.
    text = _SURROGATE.sub(lambda escape: r"\ufffd" if escape["lone"] else escape[0], text)
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        if not re.match(r"\s*[\[{]", text):
            raise not_a("JSON", text) from None
        state = "malformed" if text.rstrip().endswith(("]", "}")) else "truncated"
        raise FetchError(f"the JSON is {state}: {error}") from None
    except ValueError:  # Python's limit on the digits of a number
        raise FetchError("the JSON has a number that is far too long") from None
