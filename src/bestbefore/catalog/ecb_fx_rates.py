"""The ECB's daily reference rates of the euro against seven currencies."""

from typing import TYPE_CHECKING, Any

from bestbefore import Seed
from bestbefore.catalog._answers import expect, ms, refuse_partial, series_in, stored

if TYPE_CHECKING:
    from bestbefore import Run

API = "https://data-api.ecb.europa.eu/service/data/EXR/D.USD+GBP+JPY+CHF+CAD+AUD+CNY.EUR.SP00.A"
FEWEST_PAIRS = 3


async def fetch(run: "Run") -> dict[str, Any]:
    answer = (await run.http.get(API, params={"lastNObservations": 5, "format": "jsondata"})).json()
    rates = {
        f"EUR{labels['CURRENCY']}": latest(by_day)
        for labels, by_day in series_in(answer, expect(answer, "structure"))
        if by_day
    }
    if len(rates) < FEWEST_PAIRS:
        refuse_partial("pairs", rates, await stored(run, "rates"))
    newest = max((rate["date"] for rate in rates.values()), default="")
    return {"rates": rates, "updatedAt": f"{newest}T14:00:00.000Z", "seededAt": ms(run.now)}


def latest(by_day: dict[str, float]) -> dict[str, Any]:
    """Return the newest rate, with its date and its change from the day before."""
    days = sorted(by_day)[-2:]
    change = by_day[days[-1]] - by_day[days[0]]
    return {"rate": by_day[days[-1]], "date": days[-1], "change1d": round(change, 6)}


seed = Seed(
    "ecbFxRates",
    fetch=fetch,
    key="economic:ecb-fx-rates:v1",
    ignore=["seededAt"],
    every="2h",
    max_stale="12h",
    calendar="ECB",
    due="CRON_TZ=Europe/Berlin 0 16 * * MON-FRI",  # the rates' days are read in UTC
    grace="90m",
    max_content_age="2 business days",
    max_part_age="2 business days",
    min_records=FEWEST_PAIRS,
    content_dates=lambda data: {pair: [rate["date"]] for pair, rate in data["rates"].items()},
    count=lambda data: len(data["rates"]),
    validate=lambda data: all(rate["rate"] > 0 for rate in data["rates"].values()),
)
