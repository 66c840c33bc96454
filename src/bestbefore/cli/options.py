"""The options that every command takes."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bestbefore.config import DEFAULT_PATH
from bestbefore.dates.moments import from_ms, iso
from bestbefore.dates.single import read_date
from bestbefore.errors import ConfigError
from bestbefore.loading import Config, load_config
from bestbefore.runtime.logs import log
from bestbefore.stores import open_store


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
    def loaded(self, *, timestamps: bool = False) -> Iterator[Config]:
        """Start logging, and yield the configuration with its store open."""
        self.start_logging(timestamps=timestamps)
        config = load_config(self.config)
        if self.store:
            config.store, config.store_is_given = open_store(self.store), True
        with config.store:
            yield config

    def start_logging(self, *, timestamps: bool = False) -> None:
        log.handlers = [_ToStandardError(timestamps)]
        log.setLevel(logging.DEBUG if self.verbose else logging.INFO)


COMMON = Common()


class _ToStandardError(logging.Handler):
    def __init__(self, timestamps: bool) -> None:
        super().__init__()
        self._timestamps = timestamps

    def emit(self, record: logging.LogRecord) -> None:
        time = f"{iso(int(record.created * 1000))} " if self._timestamps else ""
        # Looked up each time: a progress display takes over sys.stderr while it runs.
        sys.stderr.write(f"{time}{record.levelname.lower()}: {self.format(record)}\n")


def moment(text: str | None) -> datetime | None:
    """Return the time that `--at` gives, or None without it."""
    if text is None:
        return None
    if (ms := read_date(text)) is None:
        raise ConfigError(f"--at {text!r} is not a time; write it like 2026-05-04T14:16:47Z")
    return from_ms(ms)
