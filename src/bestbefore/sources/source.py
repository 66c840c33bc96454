"""What every kind of source has in common, and the seed that is made from one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from bestbefore.core import declaration as valid
from bestbefore.core.dates.column import Dated, digest
from bestbefore.core.declaration import Declaration
from bestbefore.core.errors import ConfigError
from bestbefore.core.seed import Origin, Seed

if TYPE_CHECKING:
    from bestbefore.runner.context import Run


class Source(ABC):
    """One way to fetch and read data, set up by a seed's table in the file.

    Making one is cheap and imports little, because `status` makes them all.
    """

    kind: ClassVar[str]  # the setting that names the source
    settings: ClassVar[tuple[str, ...]]  # the others that it takes
    keeps_data: ClassVar[bool] = True

    def __init__(self, declared: Declaration, folder: Path) -> None:
        self.folder = folder
        self.headers = declared.get("headers", text_table) or {}
        self.has_dates = True

    def place(self, value: object) -> Any:
        """Check where the source is said to be."""
        place = valid.text(value).strip()
        scheme, is_url, _ = place.partition("://")
        if is_url and scheme.lower() not in ("http", "https") and "${" not in scheme:
            raise ConfigError(f"{scheme}:// is not supported; give an http(s) URL or a path")
        return place

    @abstractmethod
    async def fetch(self, place: Any, run: "Run") -> Any: ...

    @abstractmethod
    def count(self, data: Any) -> int: ...

    @abstractmethod
    def dates(self, data: Any) -> Iterable[Dated]: ...


def seed_from(kind: type[Source], declared: Declaration, folder: Path) -> Seed:
    source = kind(declared, folder)
    own = {name: v for name, v in declared.given.items() if name in (kind.kind, *kind.settings)}
    arguments = {name: v for name, v in declared.given.items() if name not in (*own, "keep_data")}
    arguments["fetch"] = partial(source.fetch, declared.get(kind.kind, source.place))
    arguments["count"] = source.count
    if "max_content_age" in arguments:
        if not source.has_dates:
            raise declared.error("max_content_age", "it needs `date`, to say where the dates are")
        arguments["content_dates"] = source.dates

    seed = Seed(declared.name, **arguments)
    keep_data = declared.get("keep_data", valid.flag)
    own.pop("headers", None)  # a new token is no new source
    identity = digest(repr(sorted(own.items())))
    seed.origin = Origin(identity, keep_data=kind.keeps_data if keep_data is None else keep_data)
    return seed


def text_table(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(v, str | int) for v in value.values()):
        raise ConfigError('it must be a table of names and texts, such as { name = "value" }')
    return {name: str(text) for name, text in value.items()}
