"""The one page for a store that is down. It cannot be kept in the store, so a file has it."""

from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct, field

from bestbefore.monitor.alerts import outbox
from bestbefore.monitor.alerts.messages import Kind, Message, duration_text, harmless
from bestbefore.monitor.alerts.senders import Sender, Traits, successors, traits_of
from bestbefore.runtime.side_files import SideFile
from bestbefore.runtime.threads import daemons
from bestbefore.store.store import decoded

_STORE_IS_DOWN = "The store is down"
_UNKNOWN = 1  # stands for the start of an outage that could not be saved


class Outage(Struct, rename="camel", omit_defaults=True):
    """When the store went down and came back, in Unix milliseconds, and who has heard."""

    began: int | None = None
    ended: int | None = None
    notified: list[str] = field(default_factory=list, name="told")  # target ids
    failed: dict[str, Message] = {}  # by target id: what it is to be sent again

    targets: dict[str, Traits] = {}  # by id
    is_unsaved: bool = False  # no file would take it, so the next call knows nothing of it

    @classmethod
    def load(cls, file: SideFile, senders: Mapping[str, Sender]) -> "Outage":
        """Return the outage that the file holds, or an empty one."""
        if (content := file.read()) == b"":  # as `save` leaves it on a full disk
            return cls(_UNKNOWN, notified=list(senders), is_unsaved=True)
        return decoded(content, cls, str(file)) or cls()

    def save(self, file: SideFile) -> bool:
        """Write the outage to the file, or delete that if there is none. False if it is lost."""
        content = msgspec.json.encode(self)
        if not self.began:
            file.delete(instead=content)
        elif not file.write(content):
            if self.notified and not self.failed:
                file.write(b"")  # a full disk still takes a name, which says that all have heard
            return False
        return True

    def note_down(self, error: str, senders: Mapping[str, Sender], delay_ms: int, now: int) -> None:
        """Once the store has been down for `delay_ms`, tell each target that has not heard."""
        self.ended = None
        self._follow_targets(senders)
        if not self.notified:  # after that `began` names the thread, and must stay
            self.began = min(self.began or now, now)
            if now - self.began < delay_ms and not self.is_unsaved:
                return
        body = f"No seed can be judged or published: {harmless(error)}\nCause: store"
        unsure = {name for name, message in self.failed.items() if message.kind == "failure"}
        to_tell = [s for name, s in senders.items() if name not in self.notified or name in unsure]
        finished = self._send(to_tell, "failure", _STORE_IS_DOWN, body, now)
        # One that may have heard must hear of the end too.
        perhaps = [name for name, message in self.failed.items() if message.unconfirmed_tries]
        self.notified = list(dict.fromkeys([*self.notified, *finished, *perhaps]))

    def note_up(
        self, senders: Mapping[str, Sender], delay_ms: int, now: int, troubled: Collection[str] = ()
    ) -> None:
        """Once the store has been back for `delay_ms`, tell the targets that heard it was down.

        `troubled` has the ids of those on which other incidents are open.
        """
        self._follow_targets(senders)
        if self.began and self.notified:
            self.ended = min(self.ended or now, now)
            if now - self.ended < delay_ms and not self.is_unsaved:
                return
            text = "The store has recovered"
            if self.began != _UNKNOWN:
                text += f", after {duration_text(self.ended - self.began)}"
            to_tell = [senders[name] for name in self.notified if name in senders]
            finished = self._send(to_tell, "success", text, f"{text}.", now, troubled)
            self.notified = [s.target.id for s in to_tell if s.target.id not in finished]
        if not self.notified:
            self.began, self.ended, self.failed, self.targets = None, None, {}, {}
            self.is_unsaved = False

    def _follow_targets(self, senders: Mapping[str, Sender]) -> None:
        present = traits_of(senders)
        found, self.targets = successors(self.targets, present), present
        self.notified = list(dict.fromkeys(found.get(name, name) for name in self.notified))

    def _send(
        self,
        senders: list[Sender],
        kind: Kind,
        title: str,
        body: str,
        now: int,
        troubled: Collection[str] = (),
    ) -> list[str]:
        """Send side by side, without the outbox. Return the targets that need no more tries."""
        thread, sending = f"store-{_UNKNOWN if self.is_unsaved else self.began}", []
        for sender in senders:
            message = self.failed.get(sender.target.id)
            if message is None or message.kind != kind:
                message = Message(thread, sender.target.id, now, kind, title, body, [thread])
            message.leaves_others_open = sender.target.id in troubled
            outbox.undo_wrong_clock(message, now)
            if max(message.not_before, message.held_until) <= now:
                sending.append((sender, message, daemons.submit(sender.send, message)))
        finished = []
        for sender, message, sent in sending:
            failure = sent.result()
            if failure and outbox.note_failure(message, sender, failure, now):
                self.failed[message.target] = message
            else:
                self.failed.pop(message.target, None)
                finished.append(message.target)
        return finished
