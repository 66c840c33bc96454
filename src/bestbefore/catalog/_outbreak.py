"""One outbreak in the form that is published; and the alerts in Think Global Health's script."""

import re
from hashlib import sha256
from typing import Any

from bestbefore import FetchError, read_date
from bestbefore.catalog._countries import country_in

Outbreak = dict[str, Any]

_DISEASE = re.compile(
    r"\b(mpox|monkeypox|ebola|marburg|cholera|covid|dengue|measles|polio|lassa|plague|yellow fever"
    r"|zika|chikungunya|oropouche|nipah|hantavirus|west nile|rift valley fever|avian influenza"
    r"|bird flu|influenza|malaria|meningitis|diphtheria|pertussis|whooping cough|anthrax|rabies"
    r"|typhoid|hepatitis|tuberculosis|salmonella|listeria|e\. coli|norovirus|botulism|legionella"
    r"|leptospirosis|mers|sars|h\dn\d)",
    re.IGNORECASE,
)
_ILLNESS = re.compile(r"outbreak|disease|virus|fever|\bflu\b|infect|epidemic|pandemic", re.I)
_LEVELS = {
    "alert": re.compile(r"\b(outbreak|emergency|epidemic|pandemic)\b", re.IGNORECASE),
    "warning": re.compile(r"\b(warning|spread|cases increasing)\b", re.IGNORECASE),
}
_LAST_DASH = re.compile(r"(.+)(?:\s-|-\s|–|—|(?<=\))-)(.+)")
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`"""
_FIELD = re.compile(rf"""\s*({_STRING}|\w+)\s*:\s*({_STRING}|[^,{{}}"'`]*)\s*([,}}])""", re.DOTALL)
_NEXT = re.compile(r"\s*(?:,?\s*(\])|,\s*\{)")
_START = re.compile(r"""\[(?:\s|\\[nrt])*+\{(?=[^{}]{0,2000}?(\\*)["']?Alert_ID)""")
_REST_OF_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)


def outbreak(source: str, title: str, link: str, summary: str, date: Any, now: int) -> Outbreak:
    """From a headline such as `Mpox - Sweden`. The fields that start with `_` stay in memory."""
    disease, location = split.groups() if (split := _LAST_DASH.fullmatch(title)) else (title, "")
    if source != "WHO" and (named := _DISEASE.search(f"{title} {summary}")):
        disease = named[0].capitalize() if named[0].islower() else named[0]
    levels = (level for level, words in _LEVELS.items() if words.search(f"{title} {summary}"))
    own_date = read_date(date)
    return {
        "id": sha256(f"{source} {link} {title} {summary}".encode()).hexdigest()[:16],
        "disease": disease.strip(),
        "location": location.strip(),
        "countryCode": country_in(location or title),
        "alertLevel": next(levels, "watch"),
        "summary": (summary or title)[:300],
        "sourceUrl": link if link.startswith(("https://", "http://")) else "",
        "sourceName": source,
        "publishedAt": own_date or now,
        "lat": 0.0,
        "lng": 0.0,
        "cases": 0,
        "_publishedAtIsSynthetic": own_date is None,
        "_originalPublishedMs": own_date,
        "_writtenDate": date,
    }


def mentions_illness(text: str) -> bool:
    return bool(_DISEASE.search(text) or _ILLNESS.search(text))


def number(text: str) -> float:
    """`"4,709"` is 4709, and what is unknown is 0."""
    found = re.match(r"-?\d+(\.\d+)?", text.replace(",", ""))
    return float(found[0]) if found else 0.0


def alerts_in(bundle: str) -> list[dict[str, str]]:
    """Return the array with an `Alert_ID` field: in `var a=[…]`, or quoted within `eval("…")`."""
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
