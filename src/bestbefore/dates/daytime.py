"""The time of day and the zone within a written date."""

import re
from datetime import datetime, time, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

# What a name means in feeds, unless the seed's own zone uses it.
_ZONE_NAMES_BY_HOURS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "cst mdt",
    -5: "est cdt cot pet",
    -4: "edt clt vet bot",
    -3.5: "nst",
    -3: "brt adt art uyt clst",
    -2.5: "ndt",
    -2: "brst",
    0: "z ut utc gmt wet",
    1: "bst cet met mez west wat",
    2: "cest cedt mest metdst mesz eet sast cat",
    3: "eest eedt msk eat trt idt",
    3.5: "irst",
    4: "gst msd azt",
    4.5: "aft",
    5: "pkt uzt",
    5.5: "ist",  # also Israel's and Ireland's; India's is the reading that makes nothing fresher
    5.75: "npt",
    6.5: "mmt",
    7: "wib ict",
    8: "hkt sgt awst myt pht wita",
    9: "jst kst wit",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_ZONE_HOURS = {name: h for h, names in _ZONE_NAMES_BY_HOURS.items() for name in names.split()}
_ZONES_WITH_SUMMER_TIME = {
    "et": "America/New_York",
    "ct": "America/Chicago",
    "mt": "America/Denver",
    "pt": "America/Los_Angeles",
    "aet": "Australia/Sydney",
    "nzt": "Pacific/Auckland",
}
LARGEST_OFFSET = timedelta(hours=14)
_DAYTIME = re.compile(
    r"""(?<![\d:])(?P<hour>\d\d?)
    (?: [:h](?P<minute>\d\d) (?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? | (?=\ ?[ap]m\b) )
    (?:\ ?(?P<half>[ap])(?:\.\ ?)?m\b\.?)?
    (?:\ ?(?P<name>z|utc?|gmt|uhr|ms[kd]|metdst|wib|wita|mes?z|[a-z]{1,3}t)(?![^\W\d]))?
    (?:\ ?(?P<sign>[+−-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?!\d))?
    (?:\ ?(?P<note>\([^)]*\)|\[[^\]]*\]|[a-z]{3,4}$))?""",
    re.VERBOSE,
)
_NOT_ZONES = frozenset(("oct", "okt", "out", "ott", "set", "sept", "sat", "mrt", "aout"))
_ISO_WITH_WESTERN_OFFSET = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d-(?:0\d:[03]0|10:00)")
_TWO_TIMES = re.compile(r"(?<![\d:t])(\d\d?:\d\d)(?: ?[ap]m)?-(\d\d?:\d\d)", re.IGNORECASE)


def has_range_of_times(text: str) -> bool:
    """Return whether a date has a time and a later one: `10:00-12:00`.

    The second is an offset after seconds, after a T, and in ISO 8601 as far as Hawaii's -10:00.
    """
    found = None if _ISO_WITH_WESTERN_OFFSET.fullmatch(text) else _TWO_TIMES.search(text)
    return found is not None and found[1].zfill(5) < found[2].zfill(5)


def split_daytime(text: str, own_zone: tzinfo) -> tuple[str, time | None]:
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
    zone = _zone(found, own_zone)
    daytime = time(hour, int(found["minute"] or 0), int(second or 0), microsecond, zone)
    end = found.start("name") if found["name"] in _NOT_ZONES else found.end()
    return f"{text[: found.start()]} {text[end:]}", daytime


def unknown_zone(text: str, own_zone: tzinfo) -> str | None:
    """Return the name that a lower-case date gives for its zone, if we do not know that name."""
    found = _DAYTIME.search(text)
    return _zone_name(found) if found and _zone(found, own_zone) is None else None


def _zone(found: re.Match[str], own_zone: tzinfo) -> tzinfo | None:
    """Return the zone that an offset or a known abbreviation gives, or None."""
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        if offset > LARGEST_OFFSET:
            raise ValueError(f"no zone has an offset of {offset}")
        return timezone(offset if found["sign"] == "+" else -offset)
    name = _zone_name(found) or ""
    if name in (own := _abbreviations(own_zone)):
        return own[name]
    if place := _places().get(name) if "/" in name else _ZONES_WITH_SUMMER_TIME.get(name):
        return ZoneInfo(place)
    hours = _ZONE_HOURS.get(name)
    return None if hours is None else timezone(timedelta(hours=hours))


@cache
def _places() -> dict[str, str]:
    """Return the names of the zones, such as `Europe/Paris`, by their lower case."""
    return {name.lower(): name for name in available_timezones()}


def _zone_name(found: re.Match[str]) -> str | None:
    """Return what stands after the time as its zone: `cet` of `9:00 cet` or `9:00 uhr (cet)`."""
    if found["name"] in _NOT_ZONES:
        return None
    names = (found["name"], (found["note"] or "").strip("()[]"))
    return next((name for name in names if name and name not in (*_NOT_ZONES, "uhr", "hrs")), None)


@lru_cache(maxsize=256)
def _abbreviations(zone: tzinfo) -> dict[str, timezone]:
    """Return the offset of each name that a zone uses, in winter and in summer."""
    seasons = (datetime(2025, month, 15, tzinfo=zone) for month in (1, 7))
    return {str(day.tzname()).lower(): timezone(day.utcoffset() or timedelta()) for day in seasons}
