"""bestbefore.toml, read into seeds. Every mistake is found here, before anything runs."""

import errno
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from bestbefore.config.added import added_seed, in_use_by
from bestbefore.config.file import FilesRead, in_file, parse_toml, read_file
from bestbefore.config.hosts import host_name, read_hosts, read_origins, read_public
from bestbefore.config.includes import InForce, read_fleet, scope_of
from bestbefore.config.seeds import SEED_HINTS, TOP_SETTINGS, SeedReader
from bestbefore.dates.words import sentence
from bestbefore.errors import ConfigError, DamagedValue, nearest
from bestbefore.model import declaration as valid
from bestbefore.model.budget import Budget, plain_length
from bestbefore.model.graph import checked_together
from bestbefore.model.kinds import refuse_unknown
from bestbefore.model.seed import Origin, Seed
from bestbefore.runtime.logs import describe, log, one_line
from bestbefore.runtime.secrets import Secrets
from bestbefore.store import DEFAULT_URL, open_beside, open_store
from bestbefore.store.added import AddedSeed, added_in, read_added
from bestbefore.store.protocol import Value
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
    is_exposed = False  # its server may be reached from other machines
    added_as_stored: Value = None
    ever_added: Mapping[str, AddedSeed] = {}  # on the page
    added: Mapping[str, AddedSeed] = {}  # those of them that were not removed
    not_watched: Mapping[str, str] = {}  # those of them that are refused, each with the reason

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
        self.declared = self.seeds  # in files
        self.unread = [path for path in self.held_back if path not in self.sections]
        sections = self.sections.values()
        targets = [target for section in sections for target in section.targets]
        self.targets = [replace(target, number=n) for n, target in enumerate(targets, 1)]
        self.windows = [window for section in sections for window in section.windows]
        self.warnings = [one_line(warning, _LONGEST_WARNING_CHARS) for warning in fleet.warnings]
        self.damping = self.setting("damping", plain_length) or _DEFAULT_DAMPING
        self.sweep_every = self.setting("sweep_every", plain_length) or _DEFAULT_SWEEP_EVERY
        public = self.setting("public", read_public)
        self.public, self.public_tags = public is True, public if isinstance(public, tuple) else ()
        self.private_sources = bool(self.setting("private_sources", valid.flag))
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

    def declare(self, seeds: list[Seed]) -> None:
        """Put seeds from Python in place of the file's."""
        self.seeds = self.declared = checked_together(seeds)

    def with_added(self, stored: Value) -> "Config":
        """Return a copy that also has the seeds which were added on the page, given their record.

        A seed in a file wins over an added one of its name.
        """
        new, seeds, refused = copy(self), [], {}
        try:
            new.ever_added = added_in(stored)
        except DamagedValue as error:  # the last that could be read stays in force
            refused[""] = describe(error)
        added = {name: one for name, one in new.ever_added.items() if not one.is_removed}
        names, taken = {s.name for s in self.declared}, in_use_by(self.declared) if added else ()
        for name, one in added.items():
            try:
                if name not in names:
                    seeds.append(added_seed(name, one.settings, self.origin_of(one), taken))
            except ConfigError as error:
                refused[name] = describe(error)
        new.store, new.added_as_stored = self.store, stored
        new.added, new.not_watched = added, refused
        new.seeds = [*self.declared, *seeds]
        vars(new).pop("by_name", None)
        return new

    @property
    def is_on_loopback(self) -> bool:
        return not self.is_exposed and self.public_host is None

    def origin_of(self, added: AddedSeed) -> Origin:
        """A worker does not know where the server listens, so the saving server has noted that."""
        may_be_private = self.private_sources or (added.on_loopback and self.is_on_loopback)
        return Origin(
            self.folder, self.url("mirror"), public_only=not may_be_private, is_added=True
        )

    def file_of(self, name: str) -> str | None:
        """Return the file that declares a seed, from the main file's folder; None if none does."""
        for path, section in self.sections.items():
            if any(seed.name == name for seed in section.seeds):
                return self.name_of(path.absolute())
        return None

    def troubles_of_added(self) -> dict[str, str]:
        """Return by subject why seeds that were added on the page are not watched."""
        return {
            f"The added seed {one_line(name, 100)}" if name else "The added seeds": (
                f"{sentence(why)} It is not watched." if name else sentence(why)
            )
            for name, why in self.not_watched.items()
        }

    def is_on_the_status_page(self, seed: Seed) -> bool:
        return any(tag in self.public_tags for tag in seed.tags)

    def has_removed(self, name: str) -> bool:
        """Return whether all that is left of a seed from the page is its data."""
        return name in self.ever_added and name not in self.added and name not in self.by_name

    def declares(self, names: Iterable[str]) -> bool:
        """Return whether files, or Python, declare all of these seeds."""
        found = (self.by_name.get(name) for name in names if isinstance(name, str))
        return all(seed and not seed.origin.is_added for seed in found)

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


def empty_config(path: Path, store: Store | str | None, env: Mapping[str, str]) -> Config:
    """Return the configuration of a folder whose file is yet to come."""
    watch = FilesRead()
    watch.stamps[path] = errno.ENOENT  # so that a file made this very moment is a change
    config = Config(path, {}, env, watch)
    if store is not None:
        config.use_store(store)
    return config


def open_config(
    path: Path, store: str | None, in_force: InForce | None, env: Mapping[str, str] | None
) -> Config:
    """As `read_config`. A folder whose seeds were all added on the page needs no file."""
    if path is DEFAULT_PATH and not os.path.lexists(path):  # a file that is named must exist
        bare = empty_config(path, store, os.environ if env is None else env)
        if (found := bare.with_added(read_added(bare.store))).ever_added:
            return found
        bare.store.close()
    config = read_config(path, in_force=in_force, env=env)
    if store:
        config.use_store(store)
    return config
