"""How the tables that speak of one seed are laid over each other."""

from typing import Any, NamedTuple

_SCHEDULES = ("every", "cron")


class Verbatim(NamedTuple):
    """A setting's text from an imported file, in which `${…}` names no variable."""

    text: str


def laid_over(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Return both tables' settings. `upper` wins, its schedule replaces either kind, and tags
    add up.
    """
    table = lower | upper
    if upper.keys() & _SCHEDULES:
        table = {s: value for s, value in table.items() if s in upper or s not in _SCHEDULES}
    if "tags" in lower and "tags" in upper:
        tags = _listed(lower["tags"])
        table["tags"] = tags + [tag for tag in _listed(upper["tags"]) if tag not in tags]
    return table


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
