"""The alerts inside ThinkGlobalHealth's JavaScript bundle, found without running any of it.

The bundle holds them as `var a=[{Alert_ID:"…",…}]` or as `eval("… [{\\"Alert_ID\\":…}]")`, and has
switched between the two before. It holds other arrays too, so this one is known by its field.
"""

import re

from bestbefore import FetchError

_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`"""
_FIELD = re.compile(rf"""\s*({_STRING}|\w+)\s*:\s*({_STRING}|[^,{{}}"'`]*)\s*([,}}])""", re.DOTALL)
_NEXT = re.compile(r"\s*(?:,?\s*(\])|,\s*\{)")
_START = re.compile(r"""\[(?:\s|\\[nrt])*+\{(?=[^{}]{0,2000}?(\\*)["']?Alert_ID)""")
_REST_OF_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)


def alerts_in(bundle: str) -> list[dict[str, str]]:
    start = _START.search(bundle)
    if start and start[1]:  # its quotes are escaped, so it is inside the argument of eval
        rest = _REST_OF_STRING.match(bundle, start.start())
        bundle = _unescaped(rest[0] if rest else "")
        start = _START.match(bundle)
    if start is None:
        raise FetchError("the ThinkGlobalHealth bundle holds no array with an Alert_ID field")

    alerts: list[dict[str, str]] = [{}]
    position = start.end()
    while field := _FIELD.match(bundle, position):
        alerts[-1][_value(field[1])] = _value(field[2])
        position = field.end()
        if field[3] == "}":
            if (following := _NEXT.match(bundle, position)) is None:
                break
            if following[1]:
                return alerts
            alerts.append({})
            position = following.end()
    raise FetchError(f"the ThinkGlobalHealth alerts are truncated or malformed at {len(alerts)}")


def _value(literal: str) -> str:
    if literal.startswith(('"', "'", "`")):
        return _unescaped(literal[1:-1]).strip()
    return "" if literal.strip() == "null" else literal.strip()


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) > 1:
            return chr(int(code[1:], 16))
        return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)

    if "\\" not in text:
        return text
    units = _ESCAPE.sub(character, text)  # JavaScript's strings are UTF-16
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
