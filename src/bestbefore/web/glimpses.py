"""The start of a seed's good copy, and of the answers that were refused since."""

from typing import NamedTuple

import msgspec

from bestbefore.core.envelope import Envelope
from bestbefore.core.seed import Seed
from bestbefore.core.verdict import Facts
from bestbefore.errors import StoreError
from bestbefore.runner.rejected import RejectedAnswer, rejected_answers
from bestbefore.runtime.logs import describe, redact
from bestbefore.stores.damage import envelope_of
from bestbefore.stores.protocol import Large
from bestbefore.stores.renaming import as_stored
from bestbefore.stores.store import Store

_MOST_LINES = 60  # about a screenful
_LONGEST_LINE_CHARS = 300
_MOST_BYTES = 20_000  # enough for that many lines of that length


class Glimpse(NamedTuple):
    """Redacted text, or why it could not be read."""

    text: str
    is_cut: bool = False


def good_copy(seed: Seed, store: Store) -> Glimpse | None:
    """Return the first lines of a seed's data; None if none is kept."""
    try:
        (seed,) = as_stored([seed], store)
        (value,) = store.peek([seed.key])
        if isinstance(value, Large):
            start = value.head.partition(b',"data":')[2] or value.head
            envelope: Envelope | None = Envelope(None, start)
        else:
            envelope = envelope_of(seed, value, store)
    except StoreError as error:
        return Glimpse(describe(error))
    if not (envelope and envelope.is_kept):
        return None
    if isinstance(value, Large):
        return _first_lines(envelope.payload)._replace(is_cut=True)
    return _first_lines(msgspec.json.format(envelope.payload))


def refused_answers(
    seed: Seed, facts: Facts, store: Store
) -> list[tuple[RejectedAnswer | None, Glimpse]]:
    """Return the rejected answers that no good one has followed, each with its first lines.

    If they cannot be read, the one entry is None and the reason.
    """
    record = facts.record
    if seed.watched or record is None or not (record.failures or record.failing):
        return []
    try:
        answers = rejected_answers(seed, store)
    except StoreError as error:
        return [(None, Glimpse(describe(error)))]
    current: list[tuple[RejectedAnswer | None, Glimpse]] = []
    for answer in answers:
        if failing := record.failing.get(answer.part):
            is_current = answer.at >= failing.since
        else:
            is_current = record.failures > 0 and answer.at >= (record.last.fetched_at or 0)
        if is_current:
            current.append((answer, _first_lines(_indented(answer.body.encode()))))
    return current


def _indented(body: bytes) -> bytes:
    """Return JSON laid out as the good copy is, and anything else as it came."""
    try:
        return msgspec.json.format(body)
    except (msgspec.DecodeError, RecursionError):
        return body


def _first_lines(body: bytes) -> Glimpse:
    lines = redact(body[:_MOST_BYTES].decode(errors="replace")).split("\n")
    shown = [
        line if len(line) <= _LONGEST_LINE_CHARS else f"{line[:_LONGEST_LINE_CHARS]}…"
        for line in lines[:_MOST_LINES]
    ]
    return Glimpse("\n".join(shown), shown != lines or len(body) > _MOST_BYTES)
