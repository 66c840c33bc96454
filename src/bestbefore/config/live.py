"""The configuration of a process that keeps running: reloaded when its files change."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bestbefore.config import Config, read_config
from bestbefore.config.file import FilesRead
from bestbefore.config.includes import InForce
from bestbefore.dates.moments import Clock, to_ms
from bestbefore.dates.words import counted, sentence
from bestbefore.errors import ConfigError, DamagedValue, ReadOnlyStore
from bestbefore.runtime.logs import describe, log
from bestbefore.store.added import change_added, read_added
from bestbefore.store.protocol import Value

if TYPE_CHECKING:
    from httpx2 import AsyncBaseTransport


class LiveConfig:
    """The configuration in force, the clock, and the troubles of the process itself."""

    is_waiting = False  # for its first file; until then it has no seeds, and leaves the store alone

    def __init__(
        self,
        config: Config,
        clock: Clock | None = None,
        transport: "AsyncBaseTransport | None" = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.transport, self.env = transport, env  # as `Project` has them
        self.clock = clock or (lambda: datetime.now(UTC))
        self.runs_requested = 0  # by people; the planner reads the records again when it grows
        self._adopt(config)
        self.troubles: dict[str, str] = {}  # by subject; replaced whole, so readers need no lock
        self._noting = threading.Lock()
        self._changing = threading.Lock()  # the configuration
        self._watch, self._seen_stamps = config.watch, config.watch.stamps
        self._file_subjects: set[str] = set()
        self._note_files()

    def _adopt(self, config: Config) -> None:
        """Put a configuration in force. If that raises ConfigError, nothing has changed."""
        self.config = config

    def _in_force(self) -> InForce:
        return InForce(self.config.sections)

    def _warnings(self) -> dict[str, str]:
        """Return by subject what is odd about the configuration, though it is in force."""
        warnings = self.config.warnings
        return {"Imports": " ".join(map(sentence, warnings))} if warnings else {}

    def now(self) -> int:
        """Return the time in Unix milliseconds."""
        return to_ms(self.clock())

    def note(self, subject: str, trouble: str | None, level: int = logging.ERROR) -> None:
        """Show a trouble of our own on the dashboard, and log it once. None ends it."""
        if trouble == self.troubles.get(subject):
            return
        if trouble:
            log.log(level, "%s: %s", subject, trouble)
        else:
            log.info("%s: all is well again", subject)
        with self._noting:
            others = {name: text for name, text in self.troubles.items() if name != subject}
            self.troubles = others | {subject: trouble} if trouble else others

    def reload(self) -> None:
        """Take up changed files, once two looks in a row find them the same: they are saved."""
        old, before = self.config, self._seen_stamps
        self._seen_stamps = self._watch.now()
        if self._seen_stamps != before or self._seen_stamps == self._watch.stamps:
            return
        self._watch = FilesRead()
        try:
            new = read_config(old.path, self._watch, self._in_force(), self.env)
            if (old.declared or self.is_waiting) and not new.seeds:
                raise ConfigError(f"{new.path} has no seeds")
            with self._changing:
                new.is_exposed = self.config.is_exposed
                if new.text("store") == old.text("store") or old.store_is_given:
                    new.store, new.store_is_given = old.store, old.store_is_given
                # Another store that has no added seeds gets ours, as a wiped one does.
                new.ever_added = self.config.ever_added
                if self.config.added_as_stored is not None:
                    new = new.with_added(self.config.added_as_stored)
                seeds = counted(len(new.seeds), "seed")
                log.info("reloading %s: %s in %s", new.path, seeds, new.store)
                self._adopt(new)
        except ConfigError as error:
            meanwhile = "Nothing runs yet." if self.is_waiting else "The one before stays in force."
            self.note("The configuration", f"{sentence(describe(error))} {meanwhile}")
        else:
            self.note("The configuration", None)
            self._note_files()

    def read_added(self) -> None:
        """Take up the seeds that were added, changed or removed on the page. Raises StoreError."""
        config = self.config
        self.take_added(config, read_added(config.store))

    def take_added(self, config: Config, stored: Value) -> None:
        """As `read_added`, given the record that was read while `config` was in force."""
        if stored is None and config.ever_added:  # we never delete it, so the store was wiped
            change_added(config.store, self.now(), lambda since: dict(config.ever_added) | since)
            stored = read_added(config.store)
        if stored != config.added_as_stored:
            with self._changing:
                is_outdated = self.config is not config  # then ours may be the older reading
                if not is_outdated:
                    self._adopt(config.with_added(stored))
            if is_outdated:
                self.read_added()
            self._note_files()
        self._end_private_reach()

    def _end_private_reach(self) -> None:
        """Once others can reach this server, no worker or command may trust an added seed."""
        config = self.config
        if not config.is_on_loopback and any(one.on_loopback for one in config.added.values()):
            with suppress(ReadOnlyStore, DamagedValue):  # this server's own runs are limited anyway
                change_added(
                    config.store,
                    self.now(),
                    lambda added: {n: replace(one, on_loopback=False) for n, one in added.items()},
                )

    def note_exposed(self) -> None:
        """From now on, count the server as one that other machines may reach."""
        with self._changing:
            self.config.is_exposed = True
            if self.config.added:
                self._adopt(self.config.with_added(self.config.added_as_stored))

    def _note_files(self) -> None:
        """Show the files and the added seeds that are held back, and the warnings."""
        config = self.config
        errors = config.troubles_of_added()
        for path, error in config.held_back.items():
            problem = describe(error).removeprefix(f"{path}: ")
            effect = config.effect_of_mistake(path)
            errors[f"The file {path}"] = f"{sentence(problem)} Its {effect}."
        notes = errors | self._warnings()
        for subject in sorted(self._file_subjects | notes.keys()):
            level = logging.ERROR if subject in errors else logging.WARNING
            self.note(subject, notes.get(subject), level)
        self._file_subjects = set(notes)
