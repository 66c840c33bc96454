"""What alerts must know even if the store is wiped, in a hidden file beside the configuration."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from bestbefore.alerts.incidents import Incident
from bestbefore.dates.column import digest
from bestbefore.loading import Config
from bestbefore.report import Report
from bestbefore.runtime.logs import log
from bestbefore.stores.store import decoded


class BackupContent(Struct, omit_defaults=True):
    published: list[str] = []  # the seeds that have had data, and so are not new
    incidents: dict[str, Incident] = {}


class Backup:
    """One store's backup. Where its file cannot be written, it lasts as long as the process."""

    def __init__(self) -> None:
        self._unsaved: dict[Path, bytes] = {}

    def read(self, config: Config) -> BackupContent:
        """Return what the last sweep from this folder knew."""
        file = _file_of(config)
        try:
            content = self._unsaved.get(file) or (file.read_bytes() if file.exists() else None)
        except OSError as error:
            log.warning("%s cannot be read: %s", file, error)
            return BackupContent()
        return decoded(content, BackupContent, str(file)) or BackupContent()

    def save(self, config: Config, report: Report, incidents: dict[str, Incident]) -> None:
        """Keep what a sweep has just stored. Without targets there is nothing to keep."""
        if not config.targets:
            return
        before = self.read(config)
        names = set(before.published)
        published = [
            seed.name
            for seed in config.seeds
            if seed.name in names or seed.was in names or report.facts[seed.name].has_data
        ]
        known = BackupContent(published, incidents)
        if known == before:
            return
        file, content = _file_of(config), msgspec.json.encode(known)
        draft = file.with_suffix(f".{os.getpid()}")
        try:
            draft.write_bytes(content)
            draft.replace(file)
        except OSError as error:
            if file not in self._unsaved:
                log.warning("%s cannot be written, so a restart forgets it: %s", file, error)
            self._unsaved[file] = content
        else:
            self._unsaved.pop(file, None)


def _file_of(config: Config) -> Path:
    """Each store has its own, so that a trial with `--store` closes nobody's incidents."""
    return config.folder / f".{config.path.stem}-known-{digest(str(config.store))[:8]}.json"
