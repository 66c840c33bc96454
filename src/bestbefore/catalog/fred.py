"""Any series from FRED, the St. Louis Fed's database. Needs `FRED_API_KEY`."""

from functools import partial
from typing import TYPE_CHECKING, Any

from bestbefore import Seed
from bestbefore.catalog._answers import expect, number

if TYPE_CHECKING:
    from bestbefore import Run

__all__ = ["observations", "series"]

_API = "https://api.stlouisfed.org/fred/series/observations"


def series(name: str, series_id: str, **settings: Any) -> Seed:
    """A seed of one series. Give it a content budget; and a `period`, unless it is daily or weekly,
    since FRED dates a month or a quarter by its first day.
    """
    defaults: dict[str, Any] = {
        "fetch": partial(observations, series_id=series_id),
        "content_dates": lambda rows: [row["date"] for row in rows],
        "source_version": series_id,
    }
    return Seed(name, **defaults | settings)


async def observations(run: "Run", series_id: str) -> list[dict[str, Any]]:
    """The latest `{date, value}` rows that have a value, newest first."""
    params = {"series_id": series_id, "file_type": "json", "sort_order": "desc", "limit": 120}
    response = await run.http.get(_API, params=params | {"api_key": run.secret("FRED_API_KEY")})
    rows = [
        {"date": expect(row, "date"), "value": value}
        for row in expect(response.json(), "observations")
        if (value := number(row.get("value"))) is not None
    ]
    return sorted(rows, key=lambda row: row["date"], reverse=True)
