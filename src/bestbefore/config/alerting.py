"""The `[[alerts]]` and `[[maintenance]]` tables."""

from collections.abc import Callable, Iterator
from datetime import UTC
from typing import Any, TypeVar

from bestbefore.dates.moments import zone
from bestbefore.errors import ConfigError
from bestbefore.model import declaration as valid
from bestbefore.model.alerting import Maintenance, Selection, Target
from bestbefore.model.budget import plain_length
from bestbefore.model.kinds import refuse_unknown
from bestbefore.model.schedule import Cron
from bestbefore.runtime.payload import digest

T = TypeVar("T")

SETTINGS = {
    "alerts": ("url", "on", "remind", "seeds", "tags", "owners"),
    "maintenance": ("cron", "duration", "timezone", "note", "seeds", "tags", "owners"),
}


class _Table:
    """One `[[alerts]]` or `[[maintenance]]` table. `number` counts from 1, for messages."""

    def __init__(self, kind: str, number: int, given: dict[str, Any]) -> None:
        self.number, self._kind, self._given = number, kind, given
        try:
            refuse_unknown(given, SETTINGS[kind], None)
        except ConfigError as error:
            raise self._error(str(error.setting), error.problem) from None

    def get(self, setting: str, convert: Callable[[Any], T]) -> T | None:
        try:
            return convert(self._given[setting]) if setting in self._given else None
        except ConfigError as error:
            raise self._error(setting, error.problem) from None

    def need(self, setting: str, convert: Callable[[Any], T], example: str) -> T:
        if (value := self.get(setting, convert)) is None:
            raise self._error(setting, f'it is missing; write {setting} = "{example}", say')
        return value

    def selection(self) -> Selection:
        seeds, tags, owners = (self.get(s, valid.texts) or () for s in ("seeds", "tags", "owners"))
        return Selection(seeds, tags, owners)

    def _error(self, setting: str, problem: str) -> ConfigError:
        return ConfigError(problem, setting=f"{self._kind}[{self.number}].{setting}")


def numbered_tables(kind: str, value: object) -> Iterator[tuple[int, dict[str, Any]]]:
    if not isinstance(value, list) or not all(isinstance(table, dict) for table in value):
        problem = f"give each a table of its own, in double brackets: [[{kind}]]"
        raise ConfigError(problem, setting=kind)
    return enumerate(value, 1)


def read_targets(value: object, scope: str = "") -> list[Target]:
    """Return a file's alert targets. Each is named by its URL and the file's `scope`, so that
    neither reordering them nor another file changes its id.
    """
    targets: list[Target] = []
    for table in (_Table("alerts", *one) for one in numbered_tables("alerts", value)):
        url = table.need("url", _url, "${PAGER_URL}")
        name = f"{digest(scope + url)[:8]}-{sum(other.url == url for other in targets)}"
        only_critical, remind = table.get("on", _is_critical), table.get("remind", plain_length)
        selection, setting = table.selection(), f"alerts[{table.number}].url"
        targets.append(
            Target(name, table.number, url, bool(only_critical), selection, remind, setting, scope)
        )
    return targets


def read_windows(value: object) -> list[Maintenance]:
    return [_window(_Table("maintenance", *one)) for one in numbered_tables("maintenance", value)]


def _window(table: _Table) -> Maintenance:
    local = table.get("timezone", lambda name: zone(valid.text(name))) or UTC
    return Maintenance(
        table.need("cron", lambda line: Cron(valid.text(line), local), "0 2 * * SUN"),
        table.need("duration", plain_length, "2h"),
        table.selection(),
        table.get("note", valid.text) or "maintenance",
    )


def _url(value: object) -> str:
    if not isinstance(value, str) or not value.strip():  # not quoted: it may hold a secret
        raise ConfigError("it must be one Apprise URL, in quotes")
    return value.strip()


def _is_critical(value: object) -> bool:
    if (word := valid.text(value).lower()) not in ("critical", "degraded"):
        raise ConfigError(f'{value!r} is no severity; write "critical" or "degraded"')
    return word == "critical"
