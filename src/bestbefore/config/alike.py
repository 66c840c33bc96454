"""A fast path for large files, in which most seeds differ only in their place, keys and labels.

The first of such tables is checked in full, and its seed is the model for the rest.
"""

from collections.abc import Callable, Collection
from typing import Any

from bestbefore.config.layers import Verbatim
from bestbefore.core.declaration import Declaration
from bestbefore.core.seed import INDEPENDENT_SETTINGS, Seed, seed_like
from bestbefore.errors import ConfigError
from bestbefore.sources.source import seed_at

Table = dict[str, Any]

# What is checked against a seed's own name or place, or is more than a place.
_CHECKED_FOR_EACH = frozenset(("was", "look_back", "use", "command"))


def each_seed(
    tables: dict[str, Table],
    defaults: Table,
    kinds: Collection[str],
    in_full: Callable[[str, Table], Seed],
) -> list[Seed]:
    """Return what `in_full` would for each name and table. `kinds` are the settings of places."""
    if not _CHECKED_FOR_EACH.isdisjoint(defaults):
        return [in_full(name, table) for name, table in tables.items()]
    may_differ = frozenset((*kinds, *INDEPENDENT_SETTINGS))
    models: dict[str, Seed] = {}  # by their tables, without the texts that may differ
    seeds = []
    for name, table in tables.items():
        own = _own_texts(table, may_differ, kinds)
        if own is None:
            seeds.append(in_full(name, table))
        elif model := models.get(likeness := repr(table | dict.fromkeys(own))):
            seeds.append(_modelled_on(model, name, own) or in_full(name, table))
        else:
            seeds.append(models.setdefault(likeness, in_full(name, table)))
    return seeds


def _own_texts(
    table: Table, may_differ: Collection[str], kinds: Collection[str]
) -> dict[str, str] | None:
    """Return the settings in which a table may differ from its model; None if it can have none."""
    if not _CHECKED_FOR_EACH.isdisjoint(table):
        return None
    own = {}
    for setting, value in table.items():
        if setting not in may_differ:
            continue
        if isinstance(value, Verbatim):
            own[setting] = value.text
        elif isinstance(value, str) and (setting in kinds or "${" not in value):
            own[setting] = value  # the variables in a place wait for a run
        else:
            return None
    return own


def _modelled_on(model: Seed, name: str, own: dict[str, str]) -> Seed | None:
    """Return the seed; None if it has a mistake, which the full check then puts into words."""
    try:
        declared = Declaration(name, own)
        return (
            seed_at(declared, model)
            if model.origin.reader
            else seed_like(model, model.origin, declared)
        )
    except ConfigError:
        return None
