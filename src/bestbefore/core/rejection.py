"""The setting `reject`: which answers may not replace the last good copy."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from bestbefore.core import declaration as valid
from bestbefore.errors import ConfigError, nearest


class Reject(NamedTuple):
    shrink: float | None = None  # the percentage of the records that may not be gone
    older: bool = False
    undated: bool = False
    shape: bool = True


def checked_reject(value: object) -> Reject:
    """Return the guards that the setting turns on, or raise ConfigError."""
    if not isinstance(value, Mapping):
        raise ConfigError('it must be a table, such as { shrink = "50%", older = true }')
    for name in value.keys() - Reject._fields:
        raise ConfigError(f"there is no guard {name!r}; {nearest(str(name), Reject._fields)}")
    flags = {name: valid.flag(flag) for name, flag in value.items() if name != "shrink"}
    return Reject(_percentage(value.get("shrink")), **flags)


def _percentage(value: object) -> float | None:
    if value is None or value is False:
        return None
    found = re.fullmatch(r"\s*(\d{1,3}(?:\.\d+)?)\s*%\s*", str(value))
    if not found or not 0 < float(found[1]) <= 100:
        raise ConfigError(f'shrink = {value!r} must be a percentage up to 100, such as "50%"')
    return float(found[1])
