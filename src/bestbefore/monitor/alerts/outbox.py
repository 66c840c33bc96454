"""Messages wait in the store until their target has taken them, so a crash can only repeat one.

The alert for a store that is down cannot wait there, so a file has it.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import msgspec
from msgspec import Struct

from bestbefore.dates.moments import CLOCK_TOLERANCE_MS, DAY, MINUTE, SECOND
from bestbefore.dates.words import counted
from bestbefore.errors import StoreError
from bestbefore.model.alerting import Target
from bestbefore.monitor.alerts.messages import Message, MessageKind, duration_text, harmless
from bestbefore.monitor.alerts.senders import (
    Sender,
    Traits,
    Undelivered,
    incident_keys,
    successors,
    traits_of,
)
from bestbefore.runtime.logs import log
from bestbefore.runtime.side_files import SideFile
from bestbefore.runtime.threads import daemons
from bestbefore.store.keys import (
    BRIEF_LEASE_MS,
    DELIVERY_LOCK_PREFIX,
    OUTBOX_KEY,
    SWEEP_LOCK,
    new_lease,
)
from bestbefore.store.protocol import Put, Value
from bestbefore.store.store import Store, decoded

_MOST_WAITING = 500  # for each target, since every sweep reads and writes the whole outbox
_FIRST_RETRY_MS = 10 * SECOND  # the next sweep
_LONGEST_RETRY_MS = 5 * MINUTE  # so that a target that is back soon hears
_REFUSED_CONTENT = (400, 413, 414, 422)  # HTTP statuses that the same message would get again
_MOST_TRIES = 1000  # which take three and a half days, and so outlast a long weekend
_MOST_REFUSED_TRIES = 5
_MOST_UNCONFIRMED_TRIES = 3  # each may be a copy that somebody reads
# Over an hour. A pager folds the copies into one incident; and where Apprise does not say what
# went wrong, a refusal is far likelier than a message that arrived.
_MOST_PATIENT_TRIES = 20
_LEASE_MS = 40 * SECOND  # outlasts one send and the wait to strike it off
_ROUND_SECONDS = 60  # after which no send begins, so that `run --due` ends
_STORE_IS_DOWN = "The store is down"
_UNKNOWN = 1  # stands for the start of an outage that could not be saved


def messages_in(value: Value) -> list[Message]:
    """Return the messages of a stored outbox, oldest first."""
    return decoded(value, list[Message], OUTBOX_KEY) or []


def put(messages: list[Message]) -> Put:
    """Return the write that replaces the outbox."""
    return Put(OUTBOX_KEY, msgspec.json.encode(messages))


def tidied(messages: list[Message], senders: Mapping[str, Sender], now: int) -> list[Message]:
    """Return the messages to keep: not the oldest of too long a queue, nor those a day old whose
    target has left the file. Moments that a wrong clock set are moved back to `now`.
    """
    waiting, kept = Counter(message.target for message in messages), []
    for message in messages:
        undo_wrong_clock(message, now)
        orphaned = message.target not in senders and now - message.at > DAY
        if orphaned or waiting[message.target] > _MOST_WAITING:
            log.error("gave up on the alert %r: %s", message.title, message.error or "no target")
            waiting[message.target] -= 1
        else:
            kept.append(message)
    return kept


def readdress(messages: list[Message], successors: Mapping[str, str]) -> None:
    """Hand the messages of targets that are gone to their successors, who get them at once."""
    for message in messages:
        if message.target in successors:
            message.target = successors[message.target]
            message.not_before = message.held_until = 0


def undelivered(store: Store, targets: Sequence[Target]) -> list[str]:
    """Return a sentence for each target that is failing."""
    messages = messages_in(store.value(OUTBOX_KEY))
    waiting = Counter(message.target for message in messages)
    oldest_failing = {m.target: m for m in reversed(messages) if m.error}
    return [
        f"{m.error}; {counted(waiting[m.target], 'message')} waiting,"
        f" after {counted(m.tries, 'try', 'tries')}"
        for target in targets
        if (m := oldest_failing.get(target.id))
    ]


def undo_wrong_clock(message: Message, now: int) -> None:
    """Move back to `now` the moments of a message that only a wrong clock can have set."""
    message.at = min(message.at, now)
    if message.not_before > now + _LONGEST_RETRY_MS + CLOCK_TOLERANCE_MS:
        message.not_before = now
    if message.held_until > now + _LONGEST_RETRY_MS + CLOCK_TOLERANCE_MS:
        message.held_until = now


def next_to_send(queue: Sequence[Message], failed: Collection[str], now: int) -> Message | None:
    """Return the message to send now, out of one target's, which are oldest first.

    `failed` has the ids that were just tried in vain. Until there is one, an older message goes
    ahead of its time if a newer is due, so that a target that is back hears all in order.
    """
    if any(message.held_until > now for message in queue):
        return None
    free = [message for message in _first_of_their_incidents(queue) if message.id not in failed]
    due = next((message for message in free if message.not_before <= now), None)
    if due is None or failed:
        return due
    return next(message for message in free if message is due or not message.unconfirmed_tries)


def _first_of_their_incidents(queue: Sequence[Message]) -> list[Message]:
    """Return the messages that no older one about the same incident is waiting ahead of."""
    first = []
    keys_ahead: set[str] = set()
    seeds_ahead: set[str] = set()
    for message in queue:
        keys, seeds = incident_keys(message), [state.seed for state in message.seeds]
        # The recovery of one seed out of several closes no key, so it is known by its seeds.
        recovers_early = message.kind == "success" and not seeds_ahead.isdisjoint(seeds)
        if keys_ahead.isdisjoint(keys) and not recovers_early:
            first.append(message)
        keys_ahead.update(keys)
        seeds_ahead.update(seeds)
    return first


def note_failure(message: Message, sender: Sender, failure: Undelivered, now: int) -> bool:
    """Record a failed try in the message, and return whether there is to be another."""
    message.not_before = now + min(_FIRST_RETRY_MS * 2 ** min(message.tries, 9), _LONGEST_RETRY_MS)
    if failure.status == 429:
        message.held_until = message.not_before
    message.tries += 1
    message.error = f"{sender.name} failed: {failure.problem.rstrip('.')}"
    is_in_part = bool(message.reached) and not sender.is_pager  # some recipients are refused
    if is_in_part or failure.status in _REFUSED_CONTENT:
        message.refused_tries += 1
        again = message.refused_tries < _MOST_REFUSED_TRIES
        if message.refused_tries == 2 and not is_in_part:
            message.body = f"{message.title}\n{message.link}".rstrip()
    elif failure.is_in_doubt:
        message.unconfirmed_tries += 1
        is_patient = sender.is_pager or not failure.is_unanswered
        most = _MOST_PATIENT_TRIES if is_patient else _MOST_UNCONFIRMED_TRIES
        again = message.unconfirmed_tries < most
    else:
        again = message.tries < _MOST_TRIES
    if again:
        log.error("%s; it will be tried again", message.error)
    else:
        log.error("gave up on the alert %r: %s", message.title, message.error)
    return again


class Deliverer:
    """`now` gives Unix milliseconds. `note` shows a subject's trouble, or ends it with None."""

    def __init__(self, now: Callable[[], int], note: Callable[[str, str | None], None]) -> None:
        self.outbox_lock = threading.Lock()  # so that no sweep loses its turn to our own writes
        self.is_stopping = False
        self._now, self._note = now, note
        self._finished: dict[str, Message] = {}  # by target: not yet struck off in the store

    def deliver(self, store: Store, sender: Sender) -> None:
        """Try once each message of a target that is due, unless another instance is at it."""
        target = sender.target.id
        lease = new_lease(DELIVERY_LOCK_PREFIX + target, self._now(), _LEASE_MS)
        if (found := store.acquire(lease, [OUTBOX_KEY])) is None:
            return
        try:
            messages = messages_in(found[0])
            if target in self._finished:
                messages = self._write_back(store, self._finished[target])
            failed: set[str] = set()
            ends = time.monotonic() + _ROUND_SECONDS
            while not self.is_stopping and time.monotonic() < ends:
                queue = [message for message in messages if message.target == target]
                message = next_to_send(queue, failed, self._now())
                if message is None or not store.renew(lease):
                    break
                failure = sender.send(message)
                if self._is_finished(message, sender, failure):
                    self._finished[target] = message
                else:
                    failed.add(message.id)
                messages = self._write_back(store, message)
        finally:
            store.release(lease)

    def _is_finished(self, message: Message, sender: Sender, failure: Undelivered | None) -> bool:
        """Return whether a message that was just sent leaves the outbox: taken, or given up."""
        subject = f"Delivery to {sender.name}"
        if failure is None:
            self._note(subject, None)
            return True
        if note_failure(message, sender, failure, self._now()):
            return False
        self._note(subject, f"gave up on {message.title!r}: {failure.problem}")
        return True

    def _write_back(self, store: Store, tried: Message) -> list[Message]:
        """Strike off or update a message in the stored outbox, and return what waits there."""
        with self.outbox_lock:
            lease = new_lease(SWEEP_LOCK, self._now(), BRIEF_LEASE_MS)
            messages = messages_in(store.wait_for(lease, [OUTBOX_KEY])[0])
            for position, message in enumerate(messages):
                if (message.target, message.id) == (tried.target, tried.id):
                    is_finished = tried.target in self._finished
                    messages[position : position + 1] = [] if is_finished else [tried]
                    break
            if not store.commit(lease, [put(messages)]):
                raise StoreError(f"{SWEEP_LOCK} lapsed before an alert was struck off")
        self._finished.pop(tried.target, None)
        return messages


class Outage(Struct, rename="camel", omit_defaults=True):
    """When the store went down and came back, in Unix milliseconds, and who has heard."""

    began: int | None = None
    ended: int | None = None
    told: list[str] = []  # target ids
    failed: dict[str, Message] = {}  # by target id: what it is to be sent again

    targets: dict[str, Traits] = {}  # by id
    is_unsaved: bool = False  # no file would take it, so the next call knows nothing of it

    @classmethod
    def load(cls, file: SideFile, senders: Mapping[str, Sender]) -> "Outage":
        """Return the outage that the file holds, or an empty one."""
        if (content := file.read()) == b"":  # as `save` leaves it on a full disk
            return cls(_UNKNOWN, told=list(senders), is_unsaved=True)
        return decoded(content, cls, str(file)) or cls()

    def save(self, file: SideFile) -> bool:
        """Write the outage to the file, or delete that if there is none. False if it is lost."""
        content = msgspec.json.encode(self)
        if not self.began:
            file.delete(instead=content)
        elif not file.write(content):
            if self.told and not self.failed:
                file.write(b"")  # a full disk still takes a name, which says that all have heard
            return False
        return True

    def note_down(self, error: str, senders: Mapping[str, Sender], delay_ms: int, now: int) -> None:
        """Once the store has been down for `delay_ms`, tell each target that has not heard."""
        self.ended = None
        self._follow_targets(senders)
        if not self.told:  # after that `began` names the thread, and must stay
            self.began = min(self.began or now, now)
            if now - self.began < delay_ms and not self.is_unsaved:
                return
        body = f"No seed can be judged or published: {harmless(error)}\nCause: store"
        unsure = {name for name, message in self.failed.items() if message.kind == "failure"}
        to_tell = [s for name, s in senders.items() if name not in self.told or name in unsure]
        finished = self._send(to_tell, "failure", _STORE_IS_DOWN, body, now)
        # One that may have heard must hear of the end too.
        perhaps = [name for name, message in self.failed.items() if message.unconfirmed_tries]
        self.told = list(dict.fromkeys([*self.told, *finished, *perhaps]))

    def note_up(
        self, senders: Mapping[str, Sender], delay_ms: int, now: int, troubled: Collection[str] = ()
    ) -> None:
        """Once the store has been back for `delay_ms`, tell the targets that heard it was down.

        `troubled` has the ids of those on which other incidents are open.
        """
        self._follow_targets(senders)
        if self.began and self.told:
            self.ended = min(self.ended or now, now)
            if now - self.ended < delay_ms and not self.is_unsaved:
                return
            text = "The store has recovered"
            if self.began != _UNKNOWN:
                text += f", after {duration_text(self.ended - self.began)}"
            to_tell = [senders[name] for name in self.told if name in senders]
            finished = self._send(to_tell, "success", text, f"{text}.", now, troubled)
            self.told = [s.target.id for s in to_tell if s.target.id not in finished]
        if not self.told:
            self.began, self.ended, self.failed, self.targets = None, None, {}, {}
            self.is_unsaved = False

    def _follow_targets(self, senders: Mapping[str, Sender]) -> None:
        present = traits_of(senders)
        found, self.targets = successors(self.targets, present), present
        self.told = list(dict.fromkeys(found.get(name, name) for name in self.told))

    def _send(
        self,
        senders: list[Sender],
        kind: MessageKind,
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
            undo_wrong_clock(message, now)
            if max(message.not_before, message.held_until) <= now:
                sending.append((sender, message, daemons.submit(sender.send, message)))
        finished = []
        for sender, message, sent in sending:
            failure = sent.result()
            if failure and note_failure(message, sender, failure, now):
                self.failed[message.target] = message
            else:
                self.failed.pop(message.target, None)
                finished.append(message.target)
        return finished
