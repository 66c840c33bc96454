"""bestbefore.toml, read into seeds. Every mistake is found here, before anything runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from bestbefore.config.file import FilesRead, in_file, parse_toml, read_file
from bestbefore.config.hosts import host_name, read_hosts, read_origins
from bestbefore.config.includes import InForce, read_fleet, scope_of
from bestbefore.config.seeds import SEED_HINTS, TOP_SETTINGS, SeedReader
from bestbefore.errors import ConfigError, nearest
from bestbefore.model import declaration as valid
from bestbefore.model.budget import Budget, plain_length
from bestbefore.model.kinds import refuse_unknown
from bestbefore.model.seed import Seed
from bestbefore.runtime.logs import log, one_line
from bestbefore.runtime.secrets import Secrets
from bestbefore.store import DEFAULT_URL, open_beside, open_store
from bestbefore.store.store import Store

T = TypeVar("T")

DEFAULT_PATH = Path("bestbefore.toml")
_CONCURRENCY = 32
_LONGEST_WARNING_CHARS = 1000
_DEFAULT_DAMPING = Budget.parse("1m")
_DEFAULT_SWEEP_EVERY = Budget.parse("10s")  # so that a change of status is noticed promptly


class Config:
    """What a file declares, with its includes and imports. Its `store` is opened on first use.

    Given `in_force`, an included file with a mistake keeps its section from there, or else is
    `unread`, and its error goes into `held_back`. One in the main file always raises ConfigError.
    """

    store_is_given = False  # on the command line or in Python, so the file's own does not count

    def __init__(
        self,
        path: Path,
        document: dict[str, Any],
        env: Mapping[str, str],
        watch: FilesRead | None = None,
        in_force: InForce | None = None,
    ) -> None:
        self.path = path
        self.folder = path.absolute().parent
        self._document = document
        self.secrets = Secrets(env)
        self.watch = watch or FilesRead()
        try:
            refuse_unknown(document, TOP_SETTINGS, None, SEED_HINTS)
        except ConfigError as error:
            raise in_file(error, self._named_file) from None
        reader = SeedReader(self.folder, self.secrets, self.url("mirror"))
        fleet = read_fleet(path, document, reader, self.watch, in_force)
        self.seeds, self.sections, self.held_back = fleet.seeds, fleet.sections, fleet.held_back
        self.unread = [path for path in self.held_back if path not in self.sections]
        sections = self.sections.values()
        targets = [target for section in sections for target in section.targets]
        self.targets = [replace(target, number=n) for n, target in enumerate(targets, 1)]
        self.windows = [window for section in sections for window in section.windows]
        self.warnings = [one_line(warning, _LONGEST_WARNING_CHARS) for warning in fleet.warnings]
        self.damping = self.setting("damping", plain_length) or _DEFAULT_DAMPING
        self.sweep_every = self.setting("sweep_every", plain_length) or _DEFAULT_SWEEP_EVERY
        self.public = bool(self.setting("public", valid.flag))
        self.hosts = self.setting("hosts", read_hosts)  # None if any is served
        self.cors = self.setting("cors", read_origins) or frozenset()
        self.concurrency = self.setting("concurrency", valid.positive_number) or _CONCURRENCY

    @cached_property
    def store(self) -> Store:
        return open_beside(self.text("store") or DEFAULT_URL, self.folder)

    def use_store(self, store: Store | str) -> None:
        """Put a store, or its URL, in place of the one that the file names."""
        self.store = open_store(store) if isinstance(store, str) else store
        self.store_is_given = True

    def named(self, names: Sequence[str]) -> list[Seed]:
        """Return the seeds of these names, or all of them if no name is given."""
        for name in names:
            if not isinstance(name, str):
                raise ConfigError(f"give each seed by its name, and not as {name!r}")
            if name not in self.by_name:
                raise ConfigError(f"there is no seed {name!r}; {nearest(name, self.by_name)}")
        return [self.by_name[name] for name in dict.fromkeys(names)] or self.seeds

    @cached_property
    def by_name(self) -> dict[str, Seed]:
        return {seed.name: seed for seed in self.seeds}

    @cached_property
    def public_host(self) -> str | None:
        """The host in `public_url`; "" if it has none that can be read, and None if it is unset."""
        url = self.url("public_url")
        return url and host_name(url.split("/")[2].rpartition("@")[2])

    @property
    def _named_file(self) -> Path | None:
        return self.path if "include" in self._document else None

    def name_of(self, included: Path) -> str:
        """Return an included file's path from the main file's folder."""
        return scope_of(included, self.folder)

    def effect_of_mistake(self, included: Path) -> str:
        """Return what follows for a file in `held_back`, in words that go after "its"."""
        return "seeds are not watched" if included in self.unread else "changes are held back"

    def log_warnings(self) -> None:
        """Say what the imports and includes have left out."""
        for warning in self.warnings:
            log.warning("%s", warning)

    def setting(self, name: str, convert: Callable[[Any], T]) -> T | None:
        """Return a top-level setting as `convert` checks it, or None if it is not set."""
        try:
            value = self._document.get(name)
            return None if value is None else convert(value)
        except ConfigError as error:
            raise in_file(error.of(None, name), self._named_file) from None

    def text(self, setting: str) -> str | None:
        """Return a top-level text, with its variables filled in."""
        return self.setting(setting, lambda value: self.secrets.expand(valid.text(value)))

    def url(self, setting: str) -> str | None:
        url = self.text(setting)
        if url and not url.lower().startswith(("http://", "https://")):
            problem = "it must be a URL that starts with http:// or https://"
            raise in_file(ConfigError(problem, setting=setting), self._named_file)
        return url


def read_config(
    path: Path,
    watch: FilesRead | None = None,
    in_force: InForce | None = None,
    env: Mapping[str, str] | None = None,
) -> Config:
    """Return a configuration. `watch` learns of each file that was tried, even if this raises."""
    watch = watch or FilesRead()
    document = parse_toml(read_file(watch.file(path)), path)
    return Config(path, document, os.environ if env is None else env, watch, in_force)
