"""What the parts of a server share: the configuration of the moment, and whom it alerts."""

from bestbefore.config import Config
from bestbefore.config.includes import InForce
from bestbefore.config.live import LiveConfig
from bestbefore.monitor.alerts.senders import Sender, senders_of

_SELECTS_NOTHING = "It matches no seed. Check its `seeds`, `tags` and `owners`."


class ServerState(LiveConfig):
    """A live configuration with its senders, and so in need of the alerts' secrets."""

    address: str | None = None  # for links; a server without a `public_url` puts its own

    def _adopt(self, config: Config) -> None:
        senders, heartbeat = senders_of(config), config.url("heartbeat")
        self.address = config.url("public_url") or self.address
        self.config, self.senders, self.heartbeat = config, senders, heartbeat

    def _in_force(self) -> InForce:
        return InForce(self.config.sections, Sender)

    def _warnings(self) -> dict[str, str]:
        seeds = self.config.seeds
        return super()._warnings() | {
            f"The selection of {sender.name}": _SELECTS_NOTHING
            for sender in self.senders.values()
            if seeds and not any(map(sender.target.selection.covers, seeds))
        }
