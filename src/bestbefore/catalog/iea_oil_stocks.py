"""How many days of net imports each member of the IEA holds in oil stocks, month by month."""

from typing import TYPE_CHECKING, Any

from bestbefore import FetchError, Seed
from bestbefore.catalog._answers import expect, iso, number
from bestbefore.catalog._countries import country_in

if TYPE_CHECKING:
    from bestbefore import Run

API = "https://api.iea.org/netimports"
OBLIGATION_DAYS, MOST_PLAUSIBLE_DAYS = 90, 500  # of net imports; members must hold 90


async def fetch(run: "Run") -> dict[str, Any]:
    latest = (await run.http.get(f"{API}/latest")).json()
    asked = {name: expect(latest, name) for name in ("year", "month")}
    rows = (await run.http.get(f"{API}/monthly/", params=asked)).json()
    if rows == []:
        raise FetchError(f"the IEA names {asked['year']}-{asked['month']}, but has no rows for it")
    month = str(expect(rows, 0, "yearMonth"))  # what was sent, not what was announced
    countries = [row for row in rows if not expect(row, "countryName").startswith("Total")]
    members = [found for found in map(member, countries) if found["iso2"]]
    return {"dataMonth": f"{month[:4]}-{month[4:]}", "updatedAt": iso(run.now), "members": members}


def member(row: dict[str, Any]) -> dict[str, Any]:
    total = number(row.get("total"))
    days = None if total is None or total > MOST_PLAUSIBLE_DAYS else round(total)
    return {
        "iso2": country_in(row["countryName"]),
        "daysOfCover": days,
        "netExporter": row.get("total") == "Net Exporter",
        "belowObligation": days is not None and days < OBLIGATION_DAYS,
    }


def side_keys(data: dict[str, Any]) -> dict[str, Any]:
    """Return the extra keys to publish: a ranking, and one for each member."""
    when = {"dataMonth": data["dataMonth"], "updatedAt": data["updatedAt"]}
    ranked = sorted(data["members"], key=lambda one: -(one["daysOfCover"] or 0))
    below = [one["iso2"] for one in ranked if one["belowObligation"]]
    return {
        "energy:oil-stocks-analysis:v1": when | {"members": ranked, "belowObligation": below},
        **{f"energy:iea-oil-stocks:v1:{one['iso2']}": one | when for one in ranked},
    }


seed = Seed(
    "ieaOilStocks",
    fetch=fetch,
    key="energy:iea-oil-stocks:v1:index",
    ignore=["updatedAt"],
    meta_key="seed-meta:energy:iea-oil-stocks",
    every="24h",
    max_stale="3d",
    max_content_age="150d",
    max_silence="45d",
    reject={"shrink": "25%"},
    content_dates=lambda data: [data["dataMonth"]],
    count=lambda data: len(data["members"]),
    validate=lambda data: any(one["daysOfCover"] is not None for one in data["members"]),
    extra_keys=side_keys,
)
