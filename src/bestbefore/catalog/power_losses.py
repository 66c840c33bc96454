"""The share of each country's electricity that is lost in transmission and distribution."""

from bestbefore.catalog import world_bank

seed = world_bank.indicator(
    "powerLosses", "EG.ELC.LOSS.ZS", key="resilience:power-losses:v1", max_content_age="36mo"
)
