"""The share of each country's electricity that is nuclear, hydro or otherwise renewable."""

from typing import TYPE_CHECKING, Any

from bestbefore.catalog import world_bank
from bestbefore.catalog._answers import refuse_partial
from bestbefore.catalog._values import iso

if TYPE_CHECKING:
    from bestbefore import Run

SHARES = {
    "nuclear": "EG.ELC.NUCL.ZS",
    "renewablesExHydro": "EG.ELC.RNEW.ZS",
    "hydro": "EG.ELC.HYRO.ZS",
}


async def fetch(run: "Run") -> dict[str, Any]:
    tables = {share: await world_bank.values(run, code) for share, code in SHARES.items()}
    sizes = [len(table) for table in tables.values()]
    await refuse_partial(run, "countries", min(sizes), share=0.5)  # or the sums would be too low
    countries = {}
    for country in sorted(set().union(*tables.values())):
        series = {share: table[country] for share, table in tables.items() if country in table}
        if common := set.intersection(*map(set, series.values())):
            countries[country] = total(series, max(common))
    await refuse_partial(run, "countries", len(countries))
    return {"countries": countries, "seededAt": iso(run.now)}


def total(series: dict[str, dict[int, float]], year: int) -> dict[str, Any]:
    """At the newest year that all of a country's series have reached."""
    shares = {f"{share}Share": series[share][year] if share in series else 0.0 for share in SHARES}
    newest = {share: max(series[share]) if share in series else None for share in SHARES}
    return {"value": min(sum(shares.values()), 100), "year": year, **shares, "sourceYears": newest}


seed = world_bank.indicator(
    "lowCarbonGeneration",
    "+".join(SHARES.values()),
    fetch=fetch,
    key="resilience:low-carbon-generation:v1",
    max_content_age="60mo",
)
