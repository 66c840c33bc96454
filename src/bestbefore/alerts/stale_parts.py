"""What an incident remembers of a seed's stale parts, small enough to store at every sweep.

Parts with the same past share one batch, which holds a short digest of each name. Batches are
numbered as they appear, so one number says which parts a target has heard of.
"""

from collections.abc import Collection, Iterable
from hashlib import blake2b

from msgspec import Struct

_DIGEST_BYTES = 6  # two of 100,000 names share one in about one seed of 50,000


class Batch(Struct, gc=False):
    """Parts that sweeps first and last saw stale at these moments, in Unix milliseconds."""

    number: int
    since: int
    seen: int
    digests: bytes

    def has_lasted(self, damping_ms: int) -> bool:
        return self.seen - self.since >= damping_ms

    def members(self) -> set[bytes]:
        starts = range(0, len(self.digests), _DIGEST_BYTES)
        return {self.digests[start : start + _DIGEST_BYTES] for start in starts}

    def holding(self, members: Iterable[bytes], seen: int) -> "Batch":
        """Return a batch with the same number and start, and these members."""
        return Batch(self.number, self.since, seen, b"".join(sorted(members)))


def part_digest(name: str) -> bytes:
    return blake2b(name.encode(), digest_size=_DIGEST_BYTES).digest()


def followed(batches: list[Batch], stale: set[bytes], muted: set[bytes], new: Batch) -> list[Batch]:
    """Return the batches after a sweep, split into the parts that are stale and those that were.

    Stale parts that no batch has go into `new`, an empty batch of this moment. Muted parts are
    forgotten, so that they are news when their mutes end.
    """
    after, unknown = [], set(stale)
    for batch in batches:
        members = batch.members() - muted
        after += [
            batch.holding(members & stale, new.seen),
            batch.holding(members - stale, batch.seen),
        ]
        unknown -= members
    after.append(new.holding(unknown, new.seen))
    return [batch for batch in after if batch.digests]


def merged(batches: list[Batch], heard: Collection[int], damping_ms: int) -> list[Batch]:
    """Join the batches that have lasted, and that no rule and no target can tell apart any more.

    `heard` has the number of the last batch that each target has heard of.
    """
    young = []
    alike: dict[tuple[int, int], list[Batch]] = {}
    for batch in batches:
        if batch.has_lasted(damping_ms):
            hearers = sum(batch.number <= number for number in heard)
            alike.setdefault((batch.seen, hearers), []).append(batch)
        else:
            young.append(batch)
    joined = [
        Batch(
            max(batch.number for batch in group),
            max(batch.since for batch in group),
            seen,
            b"".join(batch.digests for batch in group),
        )
        for (seen, _), group in alike.items()
    ]
    return joined + young
