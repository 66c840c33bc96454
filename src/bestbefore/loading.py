"""A configuration file together with its store."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

from bestbefore.config import DEFAULT_PATH, ConfigFile
from bestbefore.config.file import FilesRead, parse_toml, read_file
from bestbefore.config.includes import InForce
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report, assess
from bestbefore.store import DEFAULT_URL, open_beside
from bestbefore.store.store import Store


class Config(ConfigFile):
    """What `load_config` returns: a file's `seeds` and `store`."""

    store_is_given = False  # on the command line, so the file's own setting does not count

    @cached_property
    def store(self) -> Store:
        return open_beside(self.text("store") or DEFAULT_URL, self.folder)

    def report(self, seeds: Sequence[Seed] = (), at: datetime | None = None) -> Report:
        """Return the health of these seeds, or of all the file's, now or `at` another moment."""
        report = assess(seeds or self.seeds, self.seeds, self.store, at, self.windows)
        if not seeds:
            report.unread_files = list(map(self.name_of, self.unread))
        return report


def load_config(path: str | os.PathLike[str] = DEFAULT_PATH) -> Config:
    """Return a configuration file's seeds and store. Relative paths start from its folder."""
    return read_config(Path(path), FilesRead())


def read_config(path: Path, watch: FilesRead, in_force: InForce | None = None) -> Config:
    """Return a configuration. `watch` learns of each file that was tried, even if this raises."""
    return Config(path, parse_toml(read_file(watch.file(path)), path), os.environ, watch, in_force)
