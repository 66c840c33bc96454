"""Messages wait in the store until their target has taken them, so a crash can only repeat one."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

import msgspec

from bestbefore.alerts.messages import Message
from bestbefore.alerts.senders import Sender
from bestbefore.core.routing import Target
from bestbefore.core.words import counted
from bestbefore.dates.moments import DAY, MINUTE, SECOND
from bestbefore.runtime.logs import log
from bestbefore.runtime.threads import daemons
from bestbefore.stores.keys import OUTBOX_KEY
from bestbefore.stores.leases import release
from bestbefore.stores.protocol import Lease, Put, Value
from bestbefore.stores.store import Store, decoded

_MOST_WAITING = 500  # for each target
_UNACCEPTABLE = re.compile(r"\b(400|413|414|422)\b")
_FIRST_RETRY, _LONGEST_RETRY = 10 * SECOND, 5 * MINUTE


def messages_in(value: Value) -> list[Message]:
    return decoded(value, list[Message], OUTBOX_KEY) or []


def put(messages: list[Message]) -> Put:
    return Put(OUTBOX_KEY, msgspec.json.encode(messages))


def trimmed(messages: list[Message], senders: Mapping[str, Sender], now: int) -> list[Message]:
    """Without those whose target left the file a day ago, and the oldest of too long a queue."""
    excess, kept = Counter(message.target for message in messages), []
    for message in messages:
        orphaned = message.target not in senders and now - message.at > DAY
        if orphaned or excess[message.target] > _MOST_WAITING:
            log.error("gave up on the alert %r: %s", message.title, message.error or "no target")
            excess[message.target] -= 1
        else:
            kept.append(message)
    return kept


def undelivered(store: Store, targets: Sequence[Target]) -> list[str]:
    """A sentence for each target that is failing."""
    (value,), _ = store.read([OUTBOX_KEY])
    messages = messages_in(value)
    waiting = Counter(message.target for message in messages)
    return [
        f"{m.error}; {counted(waiting[m.target], 'message')} waiting, after {m.tries} tries"
        for m in messages
        if m.error and any(target.id == m.target for target in targets)
    ]


class Postman:
    """Each target gets its messages in order, and none waits for another."""

    def __init__(self) -> None:
        self.busy = False
        self._delivered: set[str] = set()  # but not yet struck off in the store

    def deliver(self, store: Store, lease: Lease, senders: Mapping[str, Sender], now: int) -> None:
        if (found := store.acquire(lease, [OUTBOX_KEY])) is None:
            return
        messages = [m for m in messages_in(found[0]) if m.id not in self._delivered]
        sending: dict[Future[str | None], Message] = {}
        self.busy = True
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
            self.busy = False

    def _settle(self, message: Message, sender: Sender, problem: str | None, now: int) -> None:
        if problem is None:
            log.info("sent to %s: %s", sender.name, message.title)
            self._delivered.add(message.id)
            return
        message.not_before = now + min(_FIRST_RETRY * 2 ** min(message.tries, 9), _LONGEST_RETRY)
        message.tries += 1
        if message.tries > 1 and _UNACCEPTABLE.search(problem):  # or it would hold up all the rest
            link = message.body.rpartition("\n")[2]
            message.body = f"{message.title}\n{link}" if link.startswith("http") else message.title
        message.error = f"{sender.name} failed: {problem.rstrip('.')}"
        log.error("%s; it will be tried again", message.error)
