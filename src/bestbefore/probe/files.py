"""Recognising a list of files, and choosing between their names and their modification times."""

import os
from typing import Any

from bestbefore.dates.moments import DAY, iso
from bestbefore.fetch.answer import SAMPLE_BYTES, Download
from bestbefore.probe.candidates import Choice
from bestbefore.sources.files import is_bucket
from bestbefore.sources.files.index import is_listing
from bestbefore.sources.files.listing import Listing, date_in_name, format_pattern, is_glob

_USUAL_DELAY_MS = 2 * DAY  # a day's file is often written on the next, in another zone


def is_place_of_files(place: str) -> bool:
    """Return whether a place is a bucket, a folder or a glob."""
    if "://" in place:
        return is_bucket(place)
    if place.startswith("${"):  # which may stand for a URL, whose `?` is no wildcard
        place = os.path.expandvars(place)
        if "://" in place or place.startswith("${"):
            return is_bucket(place)
    path = os.path.expanduser(place)
    return os.path.isdir(path) or (is_glob(place) and not os.path.exists(path))


def lists_files(found: Download) -> bool:
    """Return whether a download is a directory index or a bucket's listing."""
    return is_listing(found.start(SAMPLE_BYTES))


def choices(listing: Listing, given: dict[str, Any]) -> list[Choice]:
    """Put the names first if most hold a date: copying an old file renews its modified time."""
    declared = format_pattern(given["date_format"]) if "date_format" in given else None
    named = sum(date_in_name(file.name, declared).date is not None for file in listing.files)
    dates = ["name"] * bool(named) + ["modified"] * any(file.modified for file in listing.files)
    return [
        Choice({"date": date}) for date in dates[:: 1 if 2 * named > len(listing.files) else -1]
    ]


def disagreements(tried: list[Choice]) -> list[str]:
    """Return a warning if names and modified times give other newest dates."""
    dates = [one.newest for one in tried if one.newest]
    if not dates or max(dates) - min(dates) <= _USUAL_DELAY_MS:
        return []
    give = ", and ".join(
        f"{one.settings['date']} gives {iso(one.newest)}" for one in tried if one.newest
    )
    why = "Copying an old file renews its modified time, but not its name."
    return [f"Names and modified times disagree: {give}. {why}"]
