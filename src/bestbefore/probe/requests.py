"""Looking at a URL before it is requested: whether it can be, and the day in it."""

import os
import re
from datetime import date, timedelta

from bestbefore.errors import ConfigError

_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%Y.%m.%d", "%d-%m-%Y", "%m-%d-%Y")
LOOK_BACK_DAYS = 3  # from a Monday morning to Friday's file
_HOST_FIRST = re.compile(r"www\.|[\w-]+(\.[\w-]+)+(:\d+)?/")


def check_address(place: str) -> None:
    """Raise ConfigError for a URL that has no scheme, or one that no download can have."""
    if scheme := re.match(r"(?!https?:)[a-z][\w+]*://", place, re.IGNORECASE):
        raise ConfigError(f"{scheme[0]} is not read; give an http(s) URL or a plain path")
    if _HOST_FIRST.match(place) and not os.path.exists(place.partition("/")[0]):
        raise ConfigError("there is no such file; if it is a URL, start it with https://")


def with_today(url: str, today: date) -> str:
    """Return a URL in which today's date, or else yesterday's, is `{today:…}`.

    Yesterday's becomes today's in a path, where a 404 leads back to it. In a query it stays
    yesterday's, since an API may answer for a day that has no data yet.
    """
    path, mark, query = url.partition("?")
    yesterday = today - timedelta(days=1)
    dated_path = _replaced(path, today, "today")
    if dated_path == path:
        dated_path = _replaced(path, yesterday, "today")
    return dated_path + mark + _replaced(_replaced(query, today, "today"), yesterday, "today-1d")


def _replaced(text: str, day: date, name: str) -> str:
    for spelling in _FORMATS:
        written = re.escape(day.strftime(spelling))
        text = re.sub(rf"(?<!\d){written}(?!\d)", f"{{{name}:{spelling}}}", text)
    return text
