"""The options that every command takes."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bestbefore.config import DEFAULT_PATH, read_config
from bestbefore.config.includes import InForce
from bestbefore.dates.moments import from_ms, iso
from bestbefore.dates.parser import read_date
from bestbefore.errors import ConfigError
from bestbefore.project import Project, is_pattern
from bestbefore.runtime.logs import log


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
    ) -> Iterator[Project]:
        """Start logging, and yield the project with its store open.

        With `in_force`, a team's file that has a mistake is left out, and stops no other team.
        """
        self.start_logging(timestamps=timestamps)
        config = read_config(self.config, in_force=in_force)
        if self.store:
            config.use_store(self.store)
        with config.store:
            yield Project.of(config)

    @contextmanager
    def loaded_without_broken_files(self) -> Iterator[Project]:
        """As `loaded`, for a command that sends no alert and needs only some teams' seeds."""
        with self.loaded(in_force=InForce({})) as project:
            for error in project.config.held_back.values():
                log.error("%s; that file is left out", error)
            yield project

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

    def of(self, project: Project, names: Sequence[str] = ()) -> list[str]:
        return project.select(*names, tags=self.tag or (), owners=self.owner or ())

    def required(self, project: Project, name: str | None) -> list[str]:
        """As `of`, for a command that must not mean every seed when it is given nothing."""
        if not (name or self):
            raise ConfigError("name a seed or a pattern, or give --tag or --owner")
        return self.of(project, [name] if name else [])

    def is_one(self, name: str | None) -> bool:
        """Return whether one seed was asked for by name, so that output need not say which."""
        return name is not None and not (self or is_pattern(name))


ALL = Selected()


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
