"""Recognising a list of files, and choosing between their names and their modification times."""

import os
from typing import Any

from bestbefore.dates.moments import DAY, iso
from bestbefore.fetch.answer import SAMPLE_BYTES, Download
from bestbefore.probe.fields import Guess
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


def guess(listing: Listing, given: dict[str, Any]) -> Guess:
    """Choose the names if most hold a date, since copying an old file renews its modified time."""
    if "date" in given:
        return Guess({})
    declared = format_pattern(given["date_format"]) if "date_format" in given else None
    named = sum(date_in_name(file.name, declared).date is not None for file in listing.files)
    has_times = any(file.modified for file in listing.files)
    if not has_times:
        return Guess({"date": "name"} if named else {})
    if named > len(listing.files) / 2:
        return Guess({"date": "name"}, other_dates=["modified"])
    return Guess({"date": "modified"}, other_dates=["name"] if named else [])


def disagreements(guess: Guess, newest: int | None, others: list[tuple[Any, Any]]) -> list[str]:
    """Return a warning if names and modified times give other newest dates, in epoch ms."""
    chosen = guess.settings.get("date")
    return [
        f"Names and modified times disagree: {chosen} gives {iso(newest)}, and {other} gives"
        f" {iso(other_newest)}. Copying an old file renews its modified time, but not its name."
        for other, other_newest in others
        if newest and other_newest and abs(newest - other_newest) > _USUAL_DELAY_MS
    ]
