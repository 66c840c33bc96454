"""Growth, income, saving and investment by country, from the IMF's World Economic Outlook."""

from typing import TYPE_CHECKING, Any

from bestbefore import ConfigError, Seed
from bestbefore.catalog._answers import expect, iso, refuse_partial, series_in, stored
from bestbefore.catalog._countries import two_letter_codes

if TYPE_CHECKING:
    from bestbefore import Run

API = "https://api.imf.org/external/sdmx/3.0/data/dataflow/IMF.RES/WEO/+"
QUERY = {"dimensionAtObservation": "TIME_PERIOD", "attributes": "dsd", "measures": "all"}
FIELDS = {
    "realGdpGrowthPct": "NGDP_RPCH",
    "gdpPerCapitaUsd": "NGDPDPC",
    "realGdpLcuB": "NGDP_R",
    "gdpPerCapitaPpp": "PPPPC",
    "gdpPpp": "PPPGDP",
    "investmentPct": "NID_NGDP",
    "savingsPct": "NGSD_NGDP",
}
FORECAST_YEARS = 6  # the year of a release, and five more


async def fetch(run: "Run") -> dict[str, Any]:
    headers = {"Accept": "application/json"}
    try:
        headers["Ocp-Apim-Subscription-Key"] = run.secret("IMF_API_KEY")
    except ConfigError:
        run.log.debug("asking without IMF_API_KEY, which is optional")
    tables: dict[str, dict[str, dict[int, float]]] = {}
    for field, code in FIELDS.items():
        response = await run.http.get(f"{API}/*.{code}.A", params=QUERY, headers=headers)
        data = expect(response.json(), "data")
        for labels, values in series_in(data, expect(data, "structures", 0)):
            country = two_letter_codes().get(labels["COUNTRY"])
            if country and values and labels.get("INDICATOR", code) == code:
                tables.setdefault(country, {})[field] = {int(y): v for y, v in values.items()}

    countries = {c: row for c, table in tables.items() if (row := current(table, run.now.year))}
    before = await stored(run, "countries")
    for field in FIELDS:
        refuse_partial(f"values of {field}", having(field, countries), having(field, before), 0.75)
    # Forecasts look like figures, and nothing dates the release. But its horizon gives its year,
    # and unlike "last year" the horizon stands still when the IMF does.
    horizon = max((max(years) for t in tables.values() for years in t.values()), default=0)
    observed = min(horizon - FORECAST_YEARS, run.now.year - 1)
    return {"countries": countries, "seededAt": iso(run.now), "observed": observed}


def having(field: str, countries: dict[str, Any]) -> list[str]:
    """Return the countries that have a value for this field."""
    return [country for country, row in countries.items() if row.get(field) is not None]


def current(table: dict[str, dict[int, float]], this_year: int) -> dict[str, Any] | None:
    """Return each field's value for this year, or else for one of the two before."""
    recent = (this_year, this_year - 1, this_year - 2)
    years = {f: year for f in table if (year := next((y for y in recent if y in table[f]), None))}
    if not years:
        return None
    row = {field: table[field][years[field]] if field in years else None for field in FIELDS}
    saved, invested = row["savingsPct"], row["investmentPct"]
    return row | {
        "realGdp": row["realGdpLcuB"],
        "savingsInvestmentGap": None if saved is None or invested is None else saved - invested,
        "year": next(iter(years.values())),
        "latestYear": max(years.values()),
    }


seed = Seed(
    "imfGrowth",
    fetch=fetch,
    key="economic:imf:growth:v1",
    ignore=["seededAt"],
    meta_key="seed-meta:economic:imf-growth",
    every="3d",
    timeout="5m",
    max_stale="10d",
    max_content_age="18mo",
    max_silence="13mo",
    reject={"shrink": "10%"},
    min_records=190,
    content_dates=lambda data: [str(data["observed"])],
    transform=lambda data: {"countries": data["countries"], "seededAt": data["seededAt"]},
    count=lambda data: len(data["countries"]),
)
