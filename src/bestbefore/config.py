"""bestbefore.toml, read into seeds. Every mistake is found here, before anything runs."""

import os
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from bestbefore import catalog
from bestbefore.core import declaration as valid
from bestbefore.core.declaration import Declaration
from bestbefore.core.documents import as_text
from bestbefore.core.errors import ConfigError, nearest
from bestbefore.core.seed import ARGUMENTS, FUNCTIONS, Seed
from bestbefore.logs import describe
from bestbefore.runner.secrets import Secrets
from bestbefore.sources.feed import FeedSource
from bestbefore.sources.json import JsonSource
from bestbefore.sources.source import Source, check_part_names, seed_from
from bestbefore.stores import DEFAULT_URL, open_beside
from bestbefore.stores.store import Store

T = TypeVar("T")

DEFAULT_PATH = Path("bestbefore.toml")
SOURCES: dict[str, type[Source]] = {kind.kind: kind for kind in (FeedSource, JsonSource)}
SEED_SETTINGS = tuple(argument for argument in ARGUMENTS if argument not in FUNCTIONS)
_EXPANDED = frozenset(SEED_SETTINGS) - {"proxy"}  # which is a credential, and waits for a run
TOP_SETTINGS = ("store", "mirror", "concurrency", "public", "seeds")
_CONCURRENCY = 32


class Config:
    """A file's `seeds` and `store`."""

    def __init__(self, path: Path, document: dict[str, Any], env: Mapping[str, str]) -> None:
        self.path = path
        self.folder = path.absolute().parent
        self.stamp: object = None  # of the file, just before it was read
        self.store_is_given = False  # on the command line
        self._document = document
        self._secrets = Secrets(env)
        refuse_unknown(document, TOP_SETTINGS, None, elsewhere=("use", *SOURCES, *SEED_SETTINGS))
        tables = document.get("seeds", {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise ConfigError("give each seed a table of its own: [seeds.NAME]", setting="seeds")
        self.seeds = [self._seed(name, table) for name, table in tables.items()]
        if mirror := self.url("mirror"):
            for seed in self.seeds:
                seed.origin = seed.origin._replace(mirror=mirror)
        _check_owners(self.seeds)
        self.public = bool(self.setting("public", valid.flag))
        self.concurrency = self.setting("concurrency", valid.positive_number) or _CONCURRENCY

    @staticmethod
    def stamp_of(path: Path) -> object:
        try:
            stat = path.stat()
        except OSError as error:
            return error.errno
        return stat.st_ino, stat.st_mtime_ns, stat.st_size

    @cached_property
    def store(self) -> Store:
        return open_beside(self.text("store") or DEFAULT_URL, self.folder)

    def named(self, names: Sequence[str]) -> list[Seed]:
        """The seeds of these names; all of them if no name is given."""
        for name in names:
            if name not in self.by_name:
                raise ConfigError(f"there is no seed {name!r}; {nearest(name, self.by_name)}")
        return [self.by_name[name] for name in dict.fromkeys(names)] or self.seeds

    @cached_property
    def by_name(self) -> dict[str, Seed]:
        return {seed.name: seed for seed in self.seeds}

    def setting(self, name: str, convert: Callable[[Any], T]) -> T | None:
        """One at the top of the file."""
        try:
            value = self._document.get(name)
            return None if value is None else convert(value)
        except ConfigError as error:
            raise error.of(None, name) from None

    def text(self, setting: str) -> str | None:
        """With its variables filled in."""
        return self.setting(setting, lambda value: self._secrets.expand(valid.text(value)))

    def url(self, setting: str) -> str | None:
        url = self.text(setting)
        if url and not url.lower().startswith(("http://", "https://")):
            raise ConfigError(
                "it must be a URL that starts with http:// or https://", setting=setting
            )
        return url

    def _seed(self, name: str, table: dict[str, Any]) -> Seed:
        declared = Declaration(name, dict(table))
        kinds = [kind for kind in ("use", *SOURCES) if kind in table]
        if len(kinds) > 1:
            raise declared.error(kinds[1], f"a seed has one source; remove it or `{kinds[0]}`")
        source = SOURCES.get(kinds[0]) if kinds else None
        own = ("keep_data", *source.settings) if source else ("keep_data",) if kinds else ()
        refuse_unknown(table, (*SEED_SETTINGS, "use", *SOURCES, *own), name)
        for setting, value in table.items():
            if setting in _EXPANDED and isinstance(value, str) and "${" in value:
                declared.given[setting] = declared.get(setting, self._secrets.expand)
        if source:
            return seed_from(source, declared, self.folder)
        if not kinds:
            return Seed(name, **declared.given)
        used = declared.get("use", self._import)
        assert used
        changes = {s: v for s, v in declared.given.items() if s in SEED_SETTINGS}
        if table["use"] in catalog.NAMES and used.parts:
            check_part_names(declared, used.parts)
        if table["use"] in catalog.NAMES and "mirror" in self._document:
            changes.setdefault("request_interval", None)  # that limit is the real publisher's
        seed = used.replace(name, **changes)
        keep_data = declared.get("keep_data", valid.flag) is not False
        seed.origin = seed.origin._replace(identity=table["use"], keep_data=keep_data)
        return seed

    def _import(self, value: object) -> Seed:
        module, is_path, attribute = valid.text(value).partition(":")
        if not is_path:
            return catalog.built_in(module)
        if str(self.folder) not in sys.path:
            sys.path.insert(0, str(self.folder))
        try:
            seed = getattr(import_module(module), attribute)
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            problem = f"{value!r} cannot be imported ({describe(error)})"
            raise ConfigError(f'{problem}; write "package.module:variable"') from error
        if not isinstance(seed, Seed):
            raise ConfigError(f"{value!r} is a {type(seed).__name__}; name a Seed instead")
        return seed


def load_config(path: str | os.PathLike[str] = DEFAULT_PATH) -> Config:
    """Read a configuration file. Relative paths in it start from its own folder."""
    path = Path(path)
    stamp = Config.stamp_of(path)
    config = Config(path, parse_toml(read_file(path), path), os.environ)
    config.stamp = stamp
    return config


def read_file(path: Path) -> str:
    try:
        return as_text(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
    except FileNotFoundError:
        raise ConfigError(f"there is no {path}; write one, or name another with -c") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "text goes in straight quotes, and a Windows path in single ones"
        raise ConfigError(f"{path} is not valid TOML: {error}; {hint}") from None


def refuse_unknown(
    table: dict[str, Any], known: Sequence[str], seed: str | None, elsewhere: Sequence[str] = ()
) -> None:
    for setting in table:
        if setting in known:
            continue
        takers = [f"`{name}`" for name, source in SOURCES.items() if setting in source.settings]
        if setting in elsewhere:
            hint = "it belongs in a seed's table, under [seeds.NAME]"
        elif seed and setting in TOP_SETTINGS:
            hint = "it belongs at the top of the file, above the first table"
        elif seed and takers:
            hint = f"it goes with {' or '.join(takers)}"
        else:
            hint = nearest(setting, known)
        raise ConfigError(f"there is no such setting here; {hint}", seed=seed, setting=setting)


def _check_owners(seeds: list[Seed]) -> None:
    owners: dict[str, str] = {}
    for seed in seeds:
        for setting, key in (
            () if seed.watched else (("key", seed.key), ("meta_key", seed.meta_key))
        ):
            if (owner := owners.setdefault(key, seed.name)) != seed.name:
                problem = f"{owner!r} writes {key!r} too; give one of them another {setting}"
                raise ConfigError(problem, seed=seed.name, setting=setting)
