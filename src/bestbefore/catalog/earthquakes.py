"""The last week's earthquakes of magnitude 4.5 and over, from the USGS."""

from typing import TYPE_CHECKING, Any

from bestbefore import Seed
from bestbefore.catalog._answers import expect, link

if TYPE_CHECKING:
    from bestbefore import Run

FEED = "https://earthquake.usgs.gov/earthquakes/feed/v1.0/summary/4.5_week.geojson"


async def fetch(run: "Run") -> dict[str, Any]:
    features = expect((await run.http.get(FEED)).json(), "features")
    return {"earthquakes": [earthquake(one) for one in features if one.get("geometry")]}


def earthquake(feature: dict[str, Any]) -> dict[str, Any]:
    facts = feature["properties"]
    longitude, latitude, depth = feature["geometry"]["coordinates"]
    return {
        "id": feature["id"],
        "place": facts.get("place") or "",
        "magnitude": facts.get("mag") or 0.0,
        "depthKm": depth or 0.0,
        "location": {"latitude": latitude, "longitude": longitude},
        "occurredAt": facts.get("time") or 0,
        "sourceUrl": link(facts.get("url")),
        "source": "usgs",
    }


seed = Seed(
    "earthquakes",
    fetch=fetch,
    key="seismology:earthquakes:v1",
    every="5m",
    max_stale="30m",
    max_content_age="24h",
    content_dates=lambda data: [one["occurredAt"] for one in data["earthquakes"]],
    count=lambda data: len(data["earthquakes"]),
)
