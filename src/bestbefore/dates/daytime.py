"""The time of day and the zone within a written date."""

import re
from datetime import time, timedelta, timezone

# Only names with one meaning in feeds. Any other counts as the seed's own zone.
_ZONE_HOURS = {
    **dict.fromkeys(("z", "ut", "utc", "gmt", "wet"), 0),
    **dict.fromkeys(("bst", "cet", "mez", "west", "wat"), 1),
    **dict.fromkeys(("cest", "mesz", "eet", "sast", "cat"), 2),
    **dict.fromkeys(("eest", "msk", "eat", "trt", "idt"), 3),
    **dict.fromkeys(("wib", "ict"), 7),
    **dict.fromkeys(("hkt", "sgt", "awst", "myt", "pht", "wita"), 8),
    "pkt": 5,
    "ist": 5.5,  # also Israel's and Ireland's; India's is the reading that makes nothing fresher
    "npt": 5.75,
    "jst": 9,
    "kst": 9,
    "acst": 9.5,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "brt": -3,
    "adt": -3,
    "edt": -4,
    "est": -5,
    "cdt": -5,
    "cst": -6,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
    "akdt": -8,
    "akst": -9,
    "hst": -10,
}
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
    """Take the time of day out of a lower-case date. Raises ValueError for one such as 25:61."""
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
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        return timezone(offset if found["sign"] == "+" else -offset)
    hours = _ZONE_HOURS.get(found["name"])
    return None if hours is None else timezone(timedelta(hours=hours))
