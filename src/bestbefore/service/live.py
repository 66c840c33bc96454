"""What the parts of a running server share: the configuration of the moment, and its troubles."""

from datetime import UTC, datetime

from bestbefore.config import Config, load_config
from bestbefore.core.errors import ConfigError
from bestbefore.core.moments import Clock, to_ms
from bestbefore.logs import describe, log


class Live:
    def __init__(self, config: Config, clock: Clock | None = None) -> None:
        self.config = config
        self.clock = clock or (lambda: datetime.now(UTC))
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
        self._seen = Config.stamp_of(old.path)
        if self._seen != before or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            new = load_config(old.path)
            if new.text("store") == old.text("store") or old.store_is_given:
                new.store, new.store_is_given = old.store, old.store_is_given
            log.info("reloaded %s: %d seed(s) in %s", new.path, len(new.seeds), new.store)
        except ConfigError as error:
            self.note("The configuration", f"{describe(error)}. The one before stays in force.")
        else:
            self.config = new
            self.note("The configuration", None)
