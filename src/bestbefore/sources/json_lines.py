"""JSON Lines: one object or list on each line, read as a list of them."""

import json
import re
from typing import Any

from bestbefore.core.documents import glimpse, parse_json
from bestbefore.errors import FetchError

_LINE_END = re.compile(r"\r\n|\r|\n")  # `splitlines` would also split at U+2028 within a text
_OPENING = re.compile(r"\s*+[\[{]")
_CONTENT_TYPE = re.compile(r"nd-?json|json-?l(ines)?\b", re.IGNORECASE)


def declares_json_lines(content_type: str) -> bool:
    return _CONTENT_TYPE.search(content_type) is not None


def is_json_lines(text: str, content_type: str = "") -> bool:
    """Return whether a text's first line is whole JSON, with more below it.

    A single line is a document, unless the content type says otherwise.
    """
    if not (opening := _OPENING.match(text)):
        return False
    line_ends = (text.find(mark, opening.end()) for mark in "\r\n")
    end = min((at for at in line_ends if at >= 0), default=len(text))
    is_declared = declares_json_lines(content_type) and opening[0].endswith("{")
    if not (is_declared or _OPENING.match(text, end)):
        return False
    try:
        json.loads(text[opening.end() - 1 : end], strict=False)
    except (ValueError, RecursionError):  # the start of a document of many lines
        return False
    return True


def parse_lines(text: str) -> list[Any]:
    """Return the value of each line that is not blank. Raise FetchError if any is not whole."""
    values = []
    for number, line in enumerate(_LINE_END.split(text), 1):
        if not line.strip():
            continue
        try:
            value = parse_json(line)
        except FetchError as error:
            raise FetchError(f"line {number} of the JSON Lines cannot be read: {error}") from None
        if not isinstance(value, dict | list):
            raise FetchError(f"line {number} of the JSON Lines is no object or list").quoting(
                glimpse(line)
            )
        values.append(value)
    return values
