"""The built-in seeds: one module each, written with nothing but what any user's seed may use."""

from importlib import import_module

from bestbefore.core.errors import ConfigError, nearest
from bestbefore.core.seed import Seed

NAMES = ("disease_outbreaks", "gdelt_intel")


def built_in(name: str) -> Seed:
    if name not in NAMES:
        raise ConfigError(f"there is no built-in seed {name!r}; {nearest(name, NAMES)}")
    seed: Seed = import_module(f"{__name__}.{name}").seed
    return seed
