"""Holding further messages back while a target is hearing of many seeds, to send them as one."""

from dataclasses import dataclass

from bestbefore.dates.moments import MINUTE

_STORM_SEEDS = 5
_STORM_MS = 30 * MINUTE  # so hourly seeds that fail in turn are three messages or so

Sent = dict[str, list[tuple[int, int]]]
"""By target and kind: when each recent message was written, and how many seeds it named."""


@dataclass
class Storms:
    """One sweep's changes to `sent`, which it makes in place."""

    sent: Sent
    now: int

    def __post_init__(self) -> None:
        for key, messages in list(self.sent.items()):
            self.sent[key] = [m for m in messages if abs(self.now - m[0]) < _STORM_MS]
            if not self.sent[key]:
                del self.sent[key]

    def holds(self, target_id: str, kind: str) -> bool:
        """Return whether a message of this kind must wait."""
        return sum(seeds for _, seeds in self.sent.get(f"{target_id}:{kind}", [])) >= _STORM_SEEDS

    def note(self, target_id: str, kind: str, seeds: int) -> None:
        """Count a message about so many seeds."""
        self.sent.setdefault(f"{target_id}:{kind}", []).append((self.now, seeds))
