"""What the parts of a running server share: the configuration of the moment, and its troubles."""

from datetime import UTC, datetime

from bestbefore.config import Config, load_config
from bestbefore.config.file import stamp_of
from bestbefore.core.errors import ConfigError
from bestbefore.core.moments import Clock, to_ms
from bestbefore.logs import describe, log
from bestbefore.service.alerts.senders import senders_of


class Live:
    def __init__(self, config: Config, clock: Clock | None = None) -> None:
        self.config = config
        self.clock = clock or (lambda: datetime.now(UTC))
        self.senders = senders_of(config)
        self.heartbeat = config.url("heartbeat")
        self.address = config.url("public_url")  # for links; a server without one puts in its own
        self.troubles: dict[str, str] = {}  # by subject; replaced whole, so readers need no lock
        self._loaded = self._seen = config.stamp

    def now(self) -> int:
        return to_ms(self.clock())

    def note(self, subject: str, trouble: str | None) -> None:
        """Show a trouble of our own on the dashboard, and log it once. None ends it."""
        if trouble == self.troubles.get(subject):
            return
        if trouble:
            log.error("%s: %s", subject, trouble)
        else:
            log.info("%s: all is well again", subject)
        others = {name: text for name, text in self.troubles.items() if name != subject}
        self.troubles = others | {subject: trouble} if trouble else others

    def reload(self) -> None:
        """Take up a changed file, once two looks in a row find it the same: it is fully saved."""
        old, before = self.config, self._seen
        self._seen = stamp_of(old.path)
        if self._seen != before or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            new = load_config(old.path)
            if old.seeds and not new.seeds:
                raise ConfigError(f"{new.path} has no seeds")
            if new.text("store") == old.text("store") or old.store_is_given:
                new.store, new.store_is_given = old.store, old.store_is_given
            senders, heartbeat, address = (
                senders_of(new),
                new.url("heartbeat"),
                new.url("public_url"),
            )
            log.info("reloaded %s: %d seed(s) in %s", new.path, len(new.seeds), new.store)
        except ConfigError as error:
            self.note("The configuration", f"{describe(error)}. The one before stays in force.")
        else:
            self.config, self.senders, self.heartbeat = new, senders, heartbeat
            self.address = address or self.address
            self.note("The configuration", None)
