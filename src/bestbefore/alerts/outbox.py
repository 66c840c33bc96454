"""Messages wait in the store until their target has taken them, so a crash can only repeat one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

import msgspec

from bestbefore.alerts.messages import Message
from bestbefore.alerts.senders import Sender
from bestbefore.core.failure import Failure
from bestbefore.core.routing import Target
from bestbefore.core.words import counted
from bestbefore.dates.moments import DAY, MINUTE, SECOND
from bestbefore.runtime.logs import log
from bestbefore.runtime.threads import daemons
from bestbefore.stores.keys import OUTBOX_KEY
from bestbefore.stores.leases import release
from bestbefore.stores.protocol import Lease, Put, Value
from bestbefore.stores.store import Store, decoded

_MOST_WAITING = 500  # for each target, since every sweep reads and writes the whole outbox
_REFUSED_CONTENT = (400, 413, 414, 422)  # HTTP statuses that the same message would get again
_FIRST_RETRY_MS = 10 * SECOND  # the next sweep
_LONGEST_RETRY_MS = 5 * MINUTE  # so that a target that is back soon hears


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
        if message.not_before > now + _LONGEST_RETRY_MS + MINUTE:  # beyond any skew of instances
            message.not_before = now
        message.at = min(message.at, now)
        orphaned = message.target not in senders and now - message.at > DAY
        if orphaned or waiting[message.target] > _MOST_WAITING:
            log.error("gave up on the alert %r: %s", message.title, message.error or "no target")
            waiting[message.target] -= 1
        else:
            kept.append(message)
    return kept


def undelivered(store: Store, targets: Sequence[Target]) -> list[str]:
    """Return a sentence for each target that is failing."""
    (value,), _ = store.read([OUTBOX_KEY])
    messages = messages_in(value)
    waiting = Counter(message.target for message in messages)
    return [
        f"{m.error}; {counted(waiting[m.target], 'message')} waiting,"
        f" after {counted(m.tries, 'try', 'tries')}"
        for m in messages
        if m.error and any(target.id == m.target for target in targets)
    ]


class Deliverer:
    """Empties the outbox. Each target gets its messages in order, and none waits for another."""

    def __init__(self) -> None:
        self.is_sending = False
        self._delivered: set[str] = set()  # but not yet struck off in the store

    def deliver(self, store: Store, lease: Lease, senders: Mapping[str, Sender], now: int) -> None:
        """Send all that is due and strike it off. Does nothing if another holds the lease."""
        if (found := store.acquire(lease, [OUTBOX_KEY])) is None:
            return
        messages = [m for m in messages_in(found[0]) if m.id not in self._delivered]
        sending: dict[Future[Failure | None], Message] = {}
        self.is_sending = True
        try:
            while True:
                busy = {message.target for message in sending.values()}
                for target, message in {m.target: m for m in reversed(messages)}.items():
                    if target in senders and target not in busy and message.not_before <= now:
                        sending[daemons.submit(senders[target].send, message)] = message
                if not sending:
                    break
                done, _ = wait(sending, lease.ms / SECOND / 3, FIRST_COMPLETED)
                for future in done:
                    message = sending.pop(future)
                    self._settle(message, senders[message.target], future.result(), now)
                messages = [message for message in messages if message.id not in self._delivered]
                if not store.renew(lease, [put(messages)]):
                    return
            if store.commit(lease, [put(messages)]):
                self._delivered.clear()
        except Exception:
            release(lease, store)
            raise
        finally:
            self.is_sending = False

    def _settle(self, message: Message, sender: Sender, failure: Failure | None, now: int) -> None:
        """Note a message as delivered, or set its next try."""
        if failure is None:
            log.info("sent to %s: %s", sender.name, message.title)
            self._delivered.add(message.id)
            return
        pause_ms = min(_FIRST_RETRY_MS * 2 ** min(message.tries, 9), _LONGEST_RETRY_MS)
        message.not_before = now + pause_ms
        message.tries += 1
        if message.tries > 1 and failure.status in _REFUSED_CONTENT:  # or it holds up all the rest
            link = message.body.rpartition("\n")[2]
            message.body = f"{message.title}\n{link}" if link.startswith("http") else message.title
        message.error = f"{sender.name} failed: {failure.message.rstrip('.')}"
        log.error("%s; it will be tried again", message.error)
