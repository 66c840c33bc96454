"""The one page for a store that is down. It cannot be kept in the store, so a file has it."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct, field

from bestbefore.alerts.messages import Kind, Message, duration_text, harmless
from bestbefore.alerts.senders import Sender
from bestbefore.runtime.logs import log
from bestbefore.stores.store import decoded

_STORE_IS_DOWN = "The store is down"


class Outage(Struct, rename="camel", omit_defaults=True):
    """When the store went down and came back, in Unix milliseconds, and who has heard."""

    began: int | None = None
    ended: int | None = None
    notified: list[str] = field(default_factory=list, name="told")  # target ids

    @classmethod
    def load(cls, file: Path) -> "Outage":
        """Return the outage that the file holds, or an empty one."""
        return (decoded(file.read_bytes(), cls, str(file)) if file.exists() else None) or cls()

    def save(self, file: Path) -> None:
        """Write the outage to the file, or delete the file if there is none."""
        try:
            if self.began:
                file.write_bytes(msgspec.json.encode(self))
            elif file.exists():
                file.unlink()
        except OSError as error:
            log.warning("%s cannot be written, so a restart forgets the outage: %s", file, error)

    def note_down(self, error: str, senders: Mapping[str, Sender], delay_ms: int, now: int) -> None:
        """Once the store has been down for `delay_ms`, tell each target that has not heard."""
        self.ended = None
        if not self.notified:  # after that `began` names the thread, and must stay
            self.began = min(self.began or now, now)
            if now - self.began < delay_ms:
                return
        body = f"No seed can be judged or published: {harmless(error)}\nCause: store"
        for name, sender in senders.items():
            if name not in self.notified and self._send(sender, "failure", _STORE_IS_DOWN, body):
                self.notified.append(name)

    def note_up(self, senders: Mapping[str, Sender], delay_ms: int, now: int) -> None:
        """Once the store has been back for `delay_ms`, tell the targets that heard it was down."""
        if self.began and self.notified:
            self.ended = min(self.ended or now, now)
            if now - self.ended < delay_ms:
                return
            text = f"The store has recovered, after {duration_text(self.ended - self.began)}"
            for name in list(self.notified):
                if name not in senders or self._send(senders[name], "success", text, f"{text}."):
                    self.notified.remove(name)
        if not self.notified:
            self.began = self.ended = None

    def _send(self, sender: Sender, kind: Kind, title: str, body: str) -> bool:
        """Send at once, without the outbox, and return whether the target took it."""
        thread = f"store-{self.began}"
        failure = sender.send(Message(thread, sender.target.id, 0, kind, title, body, [thread]))
        if failure:
            log.error("%s failed: %s; it will be tried again", sender.name, failure.message)
        return failure is None
