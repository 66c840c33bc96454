"""What alerts must know even if the store is wiped. It is kept in a side file."""

import msgspec
from msgspec import Struct

from bestbefore.config import Config
from bestbefore.model.alerting import Mute
from bestbefore.monitor.alerts.incidents import TrackedIncident
from bestbefore.monitor.alerts.messages import BrokenFile, Message
from bestbefore.monitor.alerts.senders import Traits
from bestbefore.monitor.history.logbook import Logbook
from bestbefore.monitor.report import Report
from bestbefore.runtime.payload import digest
from bestbefore.runtime.side_files import SideFile
from bestbefore.store.store import decoded


class BackupContent(Struct, omit_defaults=True):
    """`incidents`, `targets` and `files` are the logbook's."""

    published: list[str] = []  # the seeds that have had data, and so are not new
    incidents: dict[str, TrackedIncident] = {}
    targets: dict[str, Traits] = {}
    files: dict[str, BrokenFile] = {}
    mutes: dict[str, Mute] = {}
    undelivered: list[Message] = []  # those that wait for a target that is failing

    def logbook(self) -> Logbook:
        """Return the logbook with which a wiped store begins."""
        for incident in self.incidents.values():
            incident.lost_its_clocks = incident.standstill is not None
        return Logbook(incidents=self.incidents, targets=self.targets, broken_files=self.files)


class Backup:
    """Each store has its own, so that a trial with `--store` closes nobody's incidents."""

    def __init__(self) -> None:
        self._files: dict[str, SideFile] = {}

    def read(self, config: Config) -> BackupContent:
        """Return what the last sweep with this configuration knew."""
        file = self._file_of(config)
        return decoded(file.read(), BackupContent, str(file)) or BackupContent()

    def save(self, config: Config, report: Report, book: Logbook, waiting: list[Message]) -> None:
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
        failing = {message.target for message in waiting if message.tries}
        known = BackupContent(
            sorted(names.union(published)) if config.unread else published,
            book.incidents,
            book.targets,
            book.broken_files,
            report.mutes,
            [message for message in waiting if message.target in failing],
        )
        if known != before:
            self._file_of(config).write(msgspec.json.encode(known))

    def _file_of(self, config: Config) -> SideFile:
        name = f"known-{digest(str(config.store))[:8]}"
        return self._files.setdefault(name, SideFile(config.path, name))
