"""Fetched recently is not the same as fresh.

The names below are the whole public interface. Each is loaded on first use, so that a program
that only reads health pays nothing for the HTTP client.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bestbefore.adhoc import get as get
    from bestbefore.copies import Copy as Copy
    from bestbefore.dates.parser import read_date as read_date
    from bestbefore.engine.run import arun_seed as arun_seed
    from bestbefore.engine.run import run_seed as run_seed
    from bestbefore.errors import BestBeforeError as BestBeforeError
    from bestbefore.errors import ConfigError as ConfigError
    from bestbefore.errors import FetchError as FetchError
    from bestbefore.errors import StaleError as StaleError
    from bestbefore.errors import StaleWarning as StaleWarning
    from bestbefore.errors import StoreError as StoreError
    from bestbefore.fetch.run import Run as Run
    from bestbefore.model.budget import Budget as Budget
    from bestbefore.model.rhythm import suggest_budget as suggest_budget
    from bestbefore.model.seed import Part as Part
    from bestbefore.model.seed import Seed as Seed
    from bestbefore.monitor.report import health as health
    from bestbefore.monitor.report import read as read
    from bestbefore.project import Project as Project
    from bestbefore.project import load_config as load_config
    from bestbefore.sources.feed import feed_dates as feed_dates
    from bestbefore.sources.feed import read_feed as read_feed
    from bestbefore.store import open_store as open_store

_NAMES_BY_MODULE = {
    "adhoc": "get",
    "copies": "Copy",
    "dates.parser": "read_date",
    "engine.run": "arun_seed run_seed",
    "errors": "BestBeforeError ConfigError FetchError StaleError StaleWarning StoreError",
    "fetch.run": "Run",
    "model.budget": "Budget",
    "model.rhythm": "suggest_budget",
    "model.seed": "Part Seed",
    "monitor.report": "health read",
    "project": "Project load_config",
    "sources.feed": "feed_dates read_feed",
    "store": "open_store",
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
