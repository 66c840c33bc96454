"""Emptying the outbox. Each target has a lease of its own, so that none waits for another."""

import threading
import time
from collections.abc import Callable

from bestbefore.alerts import outbox, retries
from bestbefore.alerts.messages import Message
from bestbefore.alerts.senders import Sender, Undelivered
from bestbefore.dates.moments import SECOND
from bestbefore.errors import StoreError
from bestbefore.stores.keys import DELIVERY_LOCK_PREFIX, OUTBOX_KEY, SWEEP_LOCK
from bestbefore.stores.leases import BRIEF_LEASE_MS, new_lease, release, wait_for
from bestbefore.stores.store import Store

_LEASE_MS = 40 * SECOND  # outlasts one send and the wait to strike it off
_ROUND_SECONDS = 60  # after which no send begins, so that `run --due` ends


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
            messages = outbox.messages_in(found[0])
            if target in self._finished:
                messages = self._write_back(store, self._finished[target])
            failed: set[str] = set()
            ends = time.monotonic() + _ROUND_SECONDS
            while not self.is_stopping and time.monotonic() < ends:
                queue = [message for message in messages if message.target == target]
                message = retries.next_to_send(queue, failed, self._now())
                if message is None or not store.renew(lease):
                    break
                failure = sender.send(message)
                if self._is_finished(message, sender, failure):
                    self._finished[target] = message
                else:
                    failed.add(message.id)
                messages = self._write_back(store, message)
        finally:
            release(lease, store)

    def _is_finished(self, message: Message, sender: Sender, failure: Undelivered | None) -> bool:
        """Return whether a message that was just sent leaves the outbox: taken, or given up."""
        subject = f"Delivery to {sender.name}"
        if failure is None:
            self._note(subject, None)
            return True
        if retries.note_failure(message, sender, failure, self._now()):
            return False
        self._note(subject, f"gave up on {message.title!r}: {failure.problem}")
        return True

    def _write_back(self, store: Store, tried: Message) -> list[Message]:
        """Strike off or update a message in the stored outbox, and return what waits there."""
        with self.outbox_lock:
            lease = new_lease(SWEEP_LOCK, self._now(), BRIEF_LEASE_MS)
            messages = outbox.messages_in(wait_for(lease, [OUTBOX_KEY], store)[0])
            for position, message in enumerate(messages):
                if (message.target, message.id) == (tried.target, tried.id):
                    is_finished = tried.target in self._finished
                    messages[position : position + 1] = [] if is_finished else [tried]
                    break
            if not store.commit(lease, [outbox.put(messages)]):
                raise StoreError(f"{SWEEP_LOCK} lapsed before an alert was struck off")
        self._finished.pop(tried.target, None)
        return messages
