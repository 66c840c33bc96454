"""The options that every command takes."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bestbefore.config import DEFAULT_PATH
from bestbefore.config.file import FilesRead
from bestbefore.config.includes import InForce
from bestbefore.dates.moments import MINUTE, SECOND, from_ms, iso
from bestbefore.dates.parser import read_date
from bestbefore.errors import ConfigError, nearest
from bestbefore.loading import Config, read_config
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report
from bestbefore.runtime.logs import log
from bestbefore.store import open_store


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    config: Annotated[
        Path, Parameter(name=("--config", "-c"), help="The file to read. Default: bestbefore.toml.")
    ] = DEFAULT_PATH
    store: Annotated[str | None, Parameter(help="A store's URL, in place of the file's.")] = None
    verbose: Annotated[
        bool, Parameter(name=("--verbose", "-v"), help="Log each step, and tracebacks.")
    ] = False

    def __post_init__(self) -> None:
        if self.store is not None and not self.store.strip():
            raise ConfigError("--store is empty; is its variable set? Give a URL, or leave it out")

    @contextmanager
    def loaded(
        self, *, timestamps: bool = False, in_force: InForce | None = None
    ) -> Iterator[Config]:
        """Start logging, and yield the configuration with its store open.

        With `in_force`, a team's file that has a mistake is left out, and stops no other team.
        """
        self.start_logging(timestamps=timestamps)
        config = read_config(self.config, FilesRead(), in_force)
        if self.store:
            config.store, config.store_is_given = open_store(self.store), True
        with config.store:
            yield config

    @contextmanager
    def loaded_without_broken_files(self) -> Iterator[Config]:
        """As `loaded`, for a command that sends no alert and needs only some teams' seeds."""
        with self.loaded(in_force=InForce({})) as config:
            for error in config.held_back.values():
                log.error("%s; that file is left out", error)
            yield config

    def start_logging(self, *, timestamps: bool = False) -> None:
        log.handlers = [_ToStandardError(timestamps)]
        log.setLevel(logging.DEBUG if self.verbose else logging.INFO)


COMMON = Common()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Selected:
    """Narrows the seeds that a command is about."""

    tag: Annotated[
        list[str] | None, Parameter(help="Only seeds with this tag; may be repeated.")
    ] = None
    owner: Annotated[list[str] | None, Parameter(help="Only this owner's; may be repeated.")] = None

    def __bool__(self) -> bool:
        return bool(self.tag or self.owner)

    def of(self, config: Config, names: Sequence[str] = ()) -> list[Seed]:
        """Return the seeds that match a name or pattern, a tag and an owner, of those given.

        Raises ConfigError if any of them matches nothing, so that a misspelling never passes.
        """
        found = [seed for name in names for seed in _matching(config, name)]
        seeds = list({seed.name: seed for seed in found}.values()) or config.seeds
        if self.tag:
            _check_known("tag", self.tag, {tag for seed in config.seeds for tag in seed.tags})
            seeds = [seed for seed in seeds if not set(self.tag).isdisjoint(seed.tags)]
        if self.owner:
            _check_known("owner", self.owner, {seed.owner for seed in config.seeds if seed.owner})
            seeds = [seed for seed in seeds if seed.owner in self.owner]
        if self and not seeds:
            raise ConfigError("no seed matches all of the names, tags and owners given")
        return seeds

    def required(self, config: Config, name: str | None) -> list[Seed]:
        """As `of`, for a command that must not mean every seed when it is given nothing."""
        if not (name or self):
            raise ConfigError("name a seed or a pattern, or give --tag or --owner")
        return self.of(config, [name] if name else [])

    def is_one(self, name: str | None) -> bool:
        """Return whether one seed was asked for by name, so that output need not say which."""
        return name is not None and not (self or is_pattern(name))


ALL = Selected()


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def _matching(config: Config, name: str) -> list[Seed]:
    if not is_pattern(name):
        return config.named([name])
    if not (seeds := [seed for seed in config.seeds if fnmatchcase(seed.name, name)]):
        raise ConfigError(f"no seed matches {name!r}")
    return seeds


def _check_known(what: str, asked: list[str], known: set[str]) -> None:
    for one in asked:
        if one not in known:
            raise ConfigError(f"no seed has the {what} {one!r}; {nearest(one, known)}")


class _ToStandardError(logging.Handler):
    def __init__(self, timestamps: bool) -> None:
        super().__init__()
        self._timestamps = timestamps

    def emit(self, record: logging.LogRecord) -> None:
        when = f"{iso(int(record.created * 1000))} " if self._timestamps else ""
        # Looked up each time: a progress display takes over sys.stderr while it runs.
        sys.stderr.write(f"{when}{record.levelname.lower()}: {self.format(record)}\n")


def moment(text: str | None) -> datetime | None:
    """Return the time that `--at` gives, or None without it."""
    if text is None:
        return None
    if (ms := read_date(text)) is None:
        raise ConfigError(f"--at {text!r} is not a time; write it like 2026-05-04T14:16:47Z")
    return from_ms(ms)


def refuse_the_past(report: Report) -> None:
    """Raise ConfigError for a report as of a past time, unless nothing has been stored since."""
    written = [facts.record.last.at for facts in report.facts.values() if facts.record]
    written += [f.meta.fetched_at for f in report.facts.values() if f.meta and f.meta.fetched_at]
    now = time.time() * SECOND
    if report.at < min(max(written, default=now), now) - MINUTE:
        raise ConfigError(
            f"--at looks ahead, and {iso(report.at)} is past; `bestbefore history NAME` tells how"
            " a seed stood then"
        )
