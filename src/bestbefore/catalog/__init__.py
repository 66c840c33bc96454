"""The built-in seeds: one module each, written with nothing but what any user's seed may use.

`fred` and `world_bank` are public, for seeds of your own.
"""

from importlib import import_module

from bestbefore.errors import ConfigError, nearest
from bestbefore.model.seed import Seed

NAMES = (
    "climate_news",
    "disease_outbreaks",
    "earthquakes",
    "ecb_fx_rates",
    "economic_stress",
    "fossil_electricity_share",
    "gdelt_intel",
    "iea_oil_stocks",
    "imf_growth",
    "low_carbon_generation",
    "market_quotes",
    "news_digest",
    "power_losses",
    "wildfires",
)
PLAIN_HOSTS = {"gdelt_intel": ("data.gdeltproject.org",)}  # by seed, those asked without https


def built_in(name: str) -> Seed:
    if name not in NAMES:
        raise ConfigError(f"there is no built-in seed {name!r}; {nearest(name, NAMES)}")
    seed: Seed = import_module(f"{__name__}.{name}").seed
    return seed
