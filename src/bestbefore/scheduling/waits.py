"""Which due dependents are waiting for their inputs to run. Moments are epoch milliseconds."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field


@dataclass
class _Wait:
    since: int
    pending: set[str] = field(default_factory=set)
    served: set[str] = field(default_factory=set)


class Waits:
    """A dependent waits for one run of each input, so that busy inputs cannot starve it."""

    def __init__(self) -> None:
        self._waits: dict[str, _Wait] = {}
        self._waiting_for: defaultdict[str, set[str]] = defaultdict(set)

    def hold(self, name: str, busy_inputs: Iterable[str], patience_ms: int, now: int) -> int | None:
        """Return the latest moment until which a due dependent waits; None if it may run now."""
        wait = self._waits.setdefault(name, _Wait(now))
        wait.since = min(wait.since, now)  # the clock may have been set back
        wait.pending = set(busy_inputs) - wait.served
        if not wait.pending or now >= wait.since + patience_ms:
            del self._waits[name]
            return None
        for awaited in wait.pending:
            self._waiting_for[awaited].add(name)
        return wait.since + patience_ms

    def released_by(self, ended: str) -> list[str]:
        """Note that an input's run is over, and return the dependents that waited for it alone."""
        released = []
        for name in sorted(self._waiting_for.pop(ended, ())):
            if (wait := self._waits.get(name)) and ended in wait.pending:
                wait.pending.remove(ended)
                wait.served.add(ended)
                if not wait.pending:
                    released.append(name)
        return released

    def keep_only(self, names: Collection[str]) -> None:
        """Forget the waits of all other seeds."""
        self._waits = {name: wait for name, wait in self._waits.items() if name in names}
