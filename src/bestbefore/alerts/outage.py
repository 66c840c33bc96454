"""The one page for a store that is down. It cannot be kept in the store, so a file has it."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from bestbefore.alerts.messages import Kind, Message, harmless
from bestbefore.alerts.senders import Sender
from bestbefore.core.words import roughly
from bestbefore.dates.moments import MINUTE
from bestbefore.runtime.logs import log
from bestbefore.stores.store import decoded


class Outage(Struct, rename="camel", omit_defaults=True):
    began: int | None = None
    ended: int | None = None
    told: list[str] = []

    @classmethod
    def recalled(cls, file: Path) -> "Outage":
        return (decoded(file.read_bytes(), cls, str(file)) if file.exists() else None) or cls()

    def remember(self, file: Path) -> None:
        try:
            if self.began:
                file.write_bytes(msgspec.json.encode(self))
            elif file.exists():
                file.unlink()
        except OSError as error:
            log.warning(
                "%s cannot be written, so only this process knows of the outage: %s", file, error
            )

    def goes_on(self, problem: str, senders: Mapping[str, Sender], damping: int, now: int) -> None:
        self.began, self.ended = self.began or now, None
        if now - self.began < damping:
            return
        body = f"No seed can be judged or published: {harmless(problem)}\nCause: store"
        for name, sender in senders.items():
            if name not in self.told and self._sent(sender, "failure", "The store is down", body):
                self.told.append(name)

    def is_over(self, senders: Mapping[str, Sender], damping: int, now: int) -> None:
        if self.began and self.told:
            self.ended = self.ended or now
            if now - self.ended < damping:
                return
            text = f"The store has recovered, after {roughly((self.ended - self.began) // MINUTE)}"
            heard = [name for name in self.told if name in senders]
            self.told = [
                n for n in heard if not self._sent(senders[n], "success", text, f"{text}.")
            ]
        if not self.told:
            self.began = self.ended = None

    def _sent(self, sender: Sender, kind: Kind, title: str, body: str) -> bool:
        thread = f"store-{self.began}"
        problem = sender.send(Message(thread, sender.target.id, 0, kind, title, body, [thread]))
        if problem:
            log.error("%s failed: %s; it will be tried again", sender.name, problem)
        return problem is None
