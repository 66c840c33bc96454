"""Which waiting message a target is sent next, and what follows when it is not taken."""

from collections.abc import Collection, Sequence

from bestbefore.alerts.messages import Message
from bestbefore.alerts.pagers import incident_keys
from bestbefore.alerts.senders import Sender, Undelivered
from bestbefore.dates.moments import MINUTE, SECOND
from bestbefore.runtime.logs import log

_FIRST_RETRY_MS = 10 * SECOND  # the next sweep
_LONGEST_RETRY_MS = 5 * MINUTE  # so that a target that is back soon hears
_CLOCK_SKEW_MS = MINUTE  # between instances, at most
_REFUSED_CONTENT = (400, 413, 414, 422)  # HTTP statuses that the same message would get again
_MOST_TRIES = 1000  # which take three and a half days, and so outlast a long weekend
_MOST_REFUSED_TRIES = 5
_MOST_UNCONFIRMED_TRIES = 3  # each may be a copy that somebody reads
# Over an hour. A pager folds the copies into one incident; and where Apprise does not say what
# went wrong, a refusal is far likelier than a message that arrived.
_MOST_PATIENT_TRIES = 20


def undo_wrong_clock(message: Message, now: int) -> None:
    """Move back to `now` the moments of a message that only a wrong clock can have set."""
    message.at = min(message.at, now)
    if message.not_before > now + _LONGEST_RETRY_MS + _CLOCK_SKEW_MS:
        message.not_before = now
    if message.held_until > now + _LONGEST_RETRY_MS + _CLOCK_SKEW_MS:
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
