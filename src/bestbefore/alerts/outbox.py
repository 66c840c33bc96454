"""Messages wait in the store until their target has taken them, so a crash can only repeat one."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from bestbefore.alerts.messages import Message
from bestbefore.alerts.retries import undo_wrong_clock
from bestbefore.alerts.senders import Sender
from bestbefore.core.routing import Target
from bestbefore.core.words import counted
from bestbefore.dates.moments import DAY
from bestbefore.runtime.logs import log
from bestbefore.stores.keys import OUTBOX_KEY
from bestbefore.stores.protocol import Put, Value
from bestbefore.stores.store import Store, decoded

_MOST_WAITING = 500  # for each target, since every sweep reads and writes the whole outbox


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
    (value,), _ = store.read([OUTBOX_KEY])
    messages = messages_in(value)
    waiting = Counter(message.target for message in messages)
    oldest_failing = {m.target: m for m in reversed(messages) if m.error}
    return [
        f"{m.error}; {counted(waiting[m.target], 'message')} waiting,"
        f" after {counted(m.tries, 'try', 'tries')}"
        for target in targets
        if (m := oldest_failing.get(target.id))
    ]
