"""The share of each country's electricity that comes from oil, gas and coal."""

from bestbefore.catalog import world_bank

seed = world_bank.indicator(
    "fossilElectricityShare",
    "EG.ELC.FOSL.ZS",
    key="resilience:fossil-electricity-share:v1",
    max_content_age="48mo",
)
