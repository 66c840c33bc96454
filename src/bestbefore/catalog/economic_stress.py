"""An index of economic stress from 0 to 100, made of five FRED series and one from the NY Fed."""

import csv
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bestbefore import FetchError, Part, Seed, read_date
from bestbefore.catalog import fred
from bestbefore.catalog._answers import iso, number

if TYPE_CHECKING:
    from bestbefore import Run

COMPONENTS = {  # label, weight, the value that scores 0, the value that scores 100
    "T10Y2Y": ("Yield Curve", 0.20, 0.5, -1.5),
    "T10Y3M": ("Bank Spread", 0.15, 0.5, -1.0),
    "VIXCLS": ("Volatility", 0.20, 15, 80),
    "STLFSI4": ("Financial Stress", 0.20, -1, 5),
    "GSCPI": ("Supply Chain", 0.15, -2, 4),
    "ICSA": ("Job Claims", 0.10, 180_000, 500_000),
}
LABELS = ("Low", "Moderate", "Elevated", "Severe", "Critical")
GSCPI = (
    "https://www.newyorkfed.org/medialibrary/research/interactives/data/gscpi"
    "/gscpi_interactive_data.csv"
)


async def supply_chain(run: "Run") -> list[dict[str, Any]]:
    """Return the GSCPI's months, newest first, each with its last revision."""
    run.secret("FRED_API_KEY")  # without it there is no index, and the whole run should say so
    text = (await run.http.get(GSCPI)).text
    rows: list[dict[str, Any]] = []
    for date, *cells in filter(None, csv.reader(text.splitlines())):
        values = [value for value in map(number, cells) if value is not None]
        if values and read_date(date):
            rows.append({"date": date, "value": values[-1]})
    if not rows:
        raise FetchError(f"the answer is not the table of the GSCPI: {text:.9999}")
    return sorted(rows, key=lambda row: read_date(row["date"]) or 0, reverse=True)[:120]


def component(name: str, part: Part | None) -> dict[str, Any]:
    """Return one series' latest value and its score from 0 to 100."""
    label, weight, calm, stressed = COMPONENTS[name]
    fields = {"id": name, "label": label, "weight": weight}
    if part is None:
        return fields | {"rawValue": None, "score": 0.0, "missing": True}
    value = part.data[0]["value"]
    score = min(max(100 * (value - calm) / (stressed - calm), 0.0), 100.0)
    return fields | {"rawValue": value, "score": score}


def index(parts: Mapping[str, Part]) -> dict[str, Any]:
    """Return the weighted mean of the scores that are present, with its components."""
    components = [component(name, parts.get(name)) for name in COMPONENTS]
    present = [one for one in components if "missing" not in one]
    total = sum(one["score"] * one["weight"] for one in present)
    score = round(total / sum(one["weight"] for one in present), 1)
    return {
        "compositeScore": score,
        "label": LABELS[min(int(score // 20), 4)],
        "components": components,
        "seededAt": iso(max(part.fetched_at for part in parts.values())),
        "unavailable": False,
    }


seed = Seed(
    "economicStress",
    parts={
        name: supply_chain if name == "GSCPI" else partial(fred.observations, series_id=name)
        for name in COMPONENTS
    },
    combine=dict,
    key="economic:stress-index:v1",
    ignore=["seededAt"],
    every="1h",
    max_stale="3h",
    max_content_age="14d",
    max_part_age={"GSCPI": "50d", "*": "14d"},
    content_dates=lambda parts: {n: [row["date"] for row in p.data] for n, p in parts.items()},
    transform=index,
    count=lambda data: len(data["components"]),
    validate=lambda data: all(c["id"] == "GSCPI" for c in data["components"] if "missing" in c),
)
