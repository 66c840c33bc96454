"""Fires that two satellites have seen in nine regions, from NASA's FIRMS."""

import csv
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bestbefore import FetchError, Part, Seed, read_date
from bestbefore.catalog._answers import either_secret, number

if TYPE_CHECKING:
    from bestbefore import Run

API = "https://firms.modaps.eosdis.nasa.gov/api/area/csv"
SATELLITES = ("VIIRS_NOAA20_NRT", "VIIRS_NOAA21_NRT")
REGIONS = {  # west, south, east, north
    "Ukraine": "22,44,40,53",
    "Russia": "20,50,180,82",
    "Iran": "44,25,63,40",
    "Israel/Gaza": "34,29,36,34",
    "Syria": "35,32,42,37",
    "Taiwan": "119,21,123,26",
    "North Korea": "124,37,131,43",
    "Saudi Arabia": "34,16,56,32",
    "Turkey": "26,36,45,42",
}
DAYS = 2  # 1 is the UTC day so far, which is empty for some hours after midnight
MOST_FIRES = 15_000

Fire = list[Any]  # as short as can be, since each satellite's last good copy is stored too


async def fetch_satellite(satellite: str, run: "Run") -> list[Fire]:
    key = either_secret(run, "NASA_FIRMS_API_KEY", "FIRMS_API_KEY")
    fires = []
    for region, box in REGIONS.items():
        text = ""
        try:
            text = (await run.http.get(f"{API}/{key}/{satellite}/{box}/{DAYS}")).text
            if not text.startswith("latitude,"):
                raise FetchError(f"the answer is not a table of fires: {text:.9999}")
        except FetchError as error:
            if "MAP_KEY" in (text or error.body):  # FIRMS's word for the key, under any status
                raise FetchError(f"NASA_FIRMS_API_KEY is refused: {error}", status=401) from None
            raise
        fires += [fire(row, region) for row in csv.DictReader(text.splitlines())]
    return newest(fires)


def fire(row: dict[str, str], region: str) -> Fire:
    at = read_date(f"{row['acq_date']}T{row['acq_time']:0>4}Z") if row["acq_time"] else None
    if at is None or None in row.values():
        raise FetchError("the table of fires is truncated or malformed")
    numbers = map(number, (row["latitude"], row["longitude"], row["frp"]))
    brightness = number(row.get("bright_ti4") or row.get("brightness"))
    return [at, *numbers, brightness, row["satellite"], region, row["daynight"], row["confidence"]]


def newest(fires: list[Fire]) -> list[Fire]:
    """Return the newest fires, one for each time and position, since the regions overlap."""
    distinct = {tuple(one[:3]): one for one in reversed(fires)}
    return sorted(distinct.values(), key=lambda one: -one[0])[:MOST_FIRES]


def detection(one: Fire) -> dict[str, Any]:
    """Return a fire in the form that is published."""
    at, latitude, longitude, frp, brightness, satellite, region, day_night, confidence = one
    if (percent := number(confidence)) is not None:  # as MODIS gives it
        confidence = "l" if percent < 30 else "n" if percent < 80 else "h"
    level = {"l": "LOW", "n": "NOMINAL", "h": "HIGH"}.get(confidence[:1].lower(), "UNSPECIFIED")
    return {
        "id": f"{latitude}-{longitude}-{at // 60_000}",
        "location": {"latitude": latitude, "longitude": longitude},
        "brightness": brightness or 0.0,
        "frp": frp or 0.0,
        "confidence": f"FIRE_CONFIDENCE_{level}",
        "satellite": satellite,
        "detectedAt": at,
        "region": region,
        "dayNight": day_night,
        "possibleExplosion": (frp or 0) > 80 and (brightness or 0) > 380,
        "source": "firms",
        "kind": "active",
        "emergency": True,
    }


def detections(parts: Mapping[str, Part]) -> dict[str, Any]:
    fires = newest([one for part in parts.values() for one in part.data])
    return {"fireDetections": [detection(one) for one in fires]}


seed = Seed(
    "wildfires",
    parts={satellite: partial(fetch_satellite, satellite) for satellite in SATELLITES},
    combine=dict,
    key="wildfire:fires:v1",
    every="30m",
    timeout="6m",
    request_interval="6s",
    max_stale="6h",
    max_content_age="24h",
    max_part_age="2d",
    content_dates=lambda parts: {name: [f[0] for f in part.data] for name, part in parts.items()},
    transform=detections,
    count=lambda data: len(data["fireDetections"]),
)
