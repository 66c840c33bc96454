"""The time of day and the zone within a written date."""

import re
from datetime import time, timedelta, timezone

# Only names with one meaning in feeds. Any other counts as the seed's own zone.
_ZONE_NAMES_BY_HOURS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "cst mdt",
    -5: "est cdt",
    -4: "edt",
    -3: "brt adt",
    0: "z ut utc gmt wet",
    1: "bst cet mez west wat",
    2: "cest mesz eet sast cat",
    3: "eest msk eat trt idt",
    5: "pkt",
    5.5: "ist",  # also Israel's and Ireland's; India's is the reading that makes nothing fresher
    5.75: "npt",
    7: "wib ict",
    8: "hkt sgt awst myt pht wita",
    9: "jst kst",
    9.5: "acst",
    10: "aest",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_ZONE_HOURS = {name: h for h, names in _ZONE_NAMES_BY_HOURS.items() for name in names.split()}
_DAYTIME = re.compile(
    r"""(?<![\d:])(?P<hour>\d\d?)
    (?: [:h](?P<minute>\d\d) (?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? | (?=\ ?[ap]m\b) )
    (?:\ ?(?P<half>[ap])\.?m\b\.?)?
    (?:\ ?(?P<name>z|utc?|gmt|uhr|msk|wib|wita|mes?z|[a-z]{1,3}t)(?![^\W\d]))?
    (?:\ ?(?P<sign>[+−-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?!\d))?
    (?:\ ?(?:\([^)]*\)|\[[^\]]*\]|[a-z]{3,4}$))?""",
    re.VERBOSE,
)
_NOT_ZONES = frozenset(("oct", "okt", "out", "ott", "set", "sept", "sat", "mrt", "aout"))


def split_daytime(text: str) -> tuple[str, time | None]:
    """Return a lower-case date without its time of day, and that time if it has one.

    Raise ValueError for a time such as 25:61.
    """
    found = _DAYTIME.search(text)
    if not found:
        return text, None
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    second = 59 if found["second"] == "60" else found["second"]  # a leap second
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    daytime = time(hour, int(found["minute"] or 0), int(second or 0), microsecond, _zone(found))
    end = found.start("name") if found["name"] in _NOT_ZONES else found.end()
    return f"{text[: found.start()]} {text[end:]}", daytime


def _zone(found: re.Match[str]) -> timezone | None:
    """Return the zone that an offset or a known abbreviation gives, or None."""
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        return timezone(offset if found["sign"] == "+" else -offset)
    hours = _ZONE_HOURS.get(found["name"])
    return None if hours is None else timezone(timedelta(hours=hours))
