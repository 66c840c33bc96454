"""Fetched recently is not the same as fresh.

The names below are the whole public interface. Each is loaded on first use, so that a program
that only reads health pays nothing for the HTTP client.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bestbefore.core.budget import Budget as Budget
    from bestbefore.core.parts import Part as Part
    from bestbefore.core.rhythm import suggest_budget as suggest_budget
    from bestbefore.core.seed import Seed as Seed
    from bestbefore.dates.single import read_date as read_date
    from bestbefore.errors import BestBeforeError as BestBeforeError
    from bestbefore.errors import ConfigError as ConfigError
    from bestbefore.errors import FetchError as FetchError
    from bestbefore.errors import StoreError as StoreError
    from bestbefore.loading import load_config as load_config
    from bestbefore.report import health as health
    from bestbefore.report import read as read
    from bestbefore.runner.context import Run as Run
    from bestbefore.runner.run import arun_seed as arun_seed
    from bestbefore.runner.run import run_seed as run_seed
    from bestbefore.sources.feed import feed_dates as feed_dates
    from bestbefore.sources.feed import read_feed as read_feed
    from bestbefore.stores import open_store as open_store

_HOMES = {
    "BestBeforeError": "errors",
    "Budget": "core.budget",
    "ConfigError": "errors",
    "FetchError": "errors",
    "Part": "core.parts",
    "Run": "runner.context",
    "Seed": "core.seed",
    "StoreError": "errors",
    "arun_seed": "runner.run",
    "feed_dates": "sources.feed",
    "health": "report",
    "load_config": "loading",
    "open_store": "stores",
    "read": "report",
    "read_date": "dates.single",
    "read_feed": "sources.feed",
    "run_seed": "runner.run",
    "suggest_budget": "core.rhythm",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
