"""The share of each country's electricity that is nuclear, hydro or otherwise renewable."""

from typing import TYPE_CHECKING, Any

from bestbefore.catalog import world_bank
from bestbefore.catalog._answers import iso, refuse_partial, stored

if TYPE_CHECKING:
    from bestbefore import Run

SHARES = {
    "nuclear": "EG.ELC.NUCL.ZS",
    "renewablesExHydro": "EG.ELC.RNEW.ZS",  # the series includes hydro, which `summed` takes out
    "hydro": "EG.ELC.HYRO.ZS",
}


async def fetch(run: "Run") -> dict[str, Any]:
    tables = {share: await world_bank.values(run, code) for share, code in SHARES.items()}
    before, countries = await stored(run, "countries"), {}
    had = {s: {c for c in before if before[c].get("sourceYears", {}).get(s)} for s in SHARES}
    for share, table in tables.items():
        refuse_partial(f"countries for {share}", table, had[share])
    for country in sorted(set().union(*tables.values())):
        series = {share: table[country] for share, table in tables.items() if country in table}
        if any(country in had[share] and share not in series for share in SHARES):
            countries[country] = carried_over(before[country])  # a sum would be low, yet new
        elif common := set.intersection(*map(set, series.values())):
            countries[country] = total(series, max(common))
    return {"countries": countries, "seededAt": iso(run.now)}


def total(series: dict[str, dict[int, float]], year: int) -> dict[str, Any]:
    """Return a country's shares and their sum, in percent, for one year."""
    shares = [series[share][year] if share in series else 0.0 for share in SHARES]
    newest = {share: max(series[share]) if share in series else None for share in SHARES}
    return summed(*shares) | {"year": year, "sourceYears": newest}


def summed(nuclear: float, renewables: float, hydro: float) -> dict[str, float]:
    """Return the shares and their sum, in percent. `renewables` includes hydro, or is 0."""
    renewables = renewables or hydro
    return {
        "value": min(nuclear + renewables, 100),
        "nuclearShare": nuclear,
        "renewablesShare": renewables,
        "renewablesExHydroShare": max(renewables - hydro, 0.0),
        "hydroShare": hydro,
    }


def carried_over(stored_row: dict[str, Any]) -> dict[str, Any]:
    """Return a stored country. One without `renewablesShare` counts hydro twice: correct it."""
    if "renewablesShare" in stored_row:
        return stored_row
    return stored_row | summed(*(stored_row.get(f"{share}Share") or 0.0 for share in SHARES))


seed = world_bank.indicator(
    "lowCarbonGeneration",
    "+".join(SHARES.values()),
    fetch=fetch,
    key="resilience:low-carbon-generation:v1",
    ignore=["seededAt"],
    max_content_age="60mo",
)
