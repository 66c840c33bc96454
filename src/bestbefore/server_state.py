"""What the parts of a running server share: the configuration of the moment, and its troubles."""

import threading
from datetime import UTC, datetime

from bestbefore.alerts.senders import senders_of
from bestbefore.config.file import stamp_of
from bestbefore.core.words import counted, sentence
from bestbefore.dates.moments import Clock, to_ms
from bestbefore.errors import ConfigError
from bestbefore.loading import Config, load_config
from bestbefore.runtime.logs import describe, log


class ServerState:
    """The configuration in force, with its senders. Without `alerting` it needs none of the
    alerts' secrets.
    """

    def __init__(
        self, config: Config, clock: Clock | None = None, *, alerting: bool = True
    ) -> None:
        self.clock = clock or (lambda: datetime.now(UTC))
        self.address: str | None = None  # for links; a server without a `public_url` puts its own
        self._alerting = alerting
        self._adopt(config)
        self.troubles: dict[str, str] = {}  # by subject; replaced whole, so readers need no lock
        self._noting = threading.Lock()
        self._loaded_stamp = self._seen_stamp = config.file_stamp

    def _adopt(self, config: Config) -> None:
        """Put a configuration in force. If that raises ConfigError, nothing has changed."""
        senders = senders_of(config) if self._alerting else {}
        heartbeat = config.url("heartbeat") if self._alerting else None
        self.address = config.url("public_url") or self.address
        self.config, self.senders, self.heartbeat = config, senders, heartbeat

    def now(self) -> int:
        """Return the time in Unix milliseconds."""
        return to_ms(self.clock())

    def note(self, subject: str, trouble: str | None) -> None:
        """Show a trouble of our own on the dashboard, and log it once. None ends it."""
        if trouble == self.troubles.get(subject):
            return
        if trouble:
            log.error("%s: %s", subject, trouble)
        else:
            log.info("%s: all is well again", subject)
        with self._noting:
            others = {name: text for name, text in self.troubles.items() if name != subject}
            self.troubles = others | {subject: trouble} if trouble else others

    def reload(self) -> None:
        """Take up a changed file, once two looks in a row find it the same: it is fully saved."""
        old, before = self.config, self._seen_stamp
        self._seen_stamp = stamp_of(old.path)
        if self._seen_stamp != before or self._seen_stamp == self._loaded_stamp:
            return
        self._loaded_stamp = self._seen_stamp
        try:
            new = load_config(old.path)
            if old.seeds and not new.seeds:
                raise ConfigError(f"{new.path} has no seeds")
            if new.text("store") == old.text("store") or old.store_is_given:
                new.store, new.store_is_given = old.store, old.store_is_given
            log.info("reloading %s: %s in %s", new.path, counted(len(new.seeds), "seed"), new.store)
            self._adopt(new)
        except ConfigError as error:
            self.note(
                "The configuration", f"{sentence(describe(error))} The one before stays in force."
            )
        else:
            self.note("The configuration", None)
