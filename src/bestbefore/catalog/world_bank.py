"""Any yearly indicator of the World Bank, for every country."""

from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from bestbefore import FetchError, Seed
from bestbefore.catalog._answers import expect, iso, number
from bestbefore.catalog._countries import two_letter_codes

if TYPE_CHECKING:
    from bestbefore import Run

__all__ = ["indicator", "values"]

_API = "https://api.worldbank.org/v2/country/all/indicator"


def indicator(name: str, code: str, **settings: Any) -> Seed:
    """A seed of each country's newest value. It goes stale after 13 months without a new year."""
    defaults: dict[str, Any] = {
        "fetch": partial(_newest, code),
        "source_version": code,
        "reject": {"shrink": "10%"},
        "max_silence": "13mo",
        "content_dates": lambda data: [str(one["year"]) for one in data["countries"].values()],
        "count": lambda data: len(data["countries"]),
        "validate": lambda data: len(data["countries"]) >= 100,
    }
    seed = Seed(name, every="24h", max_stale="8d", ignore=["seededAt"])
    return seed.replace(**defaults | settings)


async def values(run: "Run", code: str) -> dict[str, dict[int, float]]:
    """By two-letter country code and year, the last five years' values. Regions are left out."""
    found: dict[str, dict[int, float]] = {}
    for page in count(1):
        params = {"format": "json", "per_page": 2000, "page": page, "mrv": 5}
        answer = (await run.http.get(f"{_API}/{code}", params=params)).json()
        if int(expect(answer, 0, "page")) != page:
            raise FetchError(f"the World Bank sent page {answer[0]['page']} for page {page}")
        for row in expect(answer, 1):
            country = two_letter_codes().get(row.get("countryiso3code"))
            if country and (value := number(row.get("value"))) is not None:
                found.setdefault(country, {})[int(row["date"])] = value
        if page >= int(expect(answer, 0, "pages")):
            break
    return found


async def _newest(code: str, run: "Run") -> dict[str, Any]:
    countries = {
        country: {"value": years[max(years)], "year": max(years)}
        for country, years in (await values(run, code)).items()
    }
    return {"countries": countries, "seededAt": iso(run.now)}
