"""From a run's answers to what it publishes: hooks, the next state, the guards, and the writes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from bestbefore.engine.copies import CopyPlan, plan_copies
from bestbefore.engine.guards import Guards, counted_part
from bestbefore.engine.hooks import Payloads, new_copy
from bestbefore.engine.parts import Merge, part_failed
from bestbefore.engine.previous import Previous, keeps_part_copies
from bestbefore.engine.state import Fetched, NewCopy, NotModified, Step
from bestbefore.engine.writes import copy_writes
from bestbefore.errors import Rejected
from bestbefore.model.seed import Seed
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Drop, Put, Write
from bestbefore.verdict.records import PublishState

_HIDDEN_GUESS = (
    "the answer repeats a piece of the request that may be a token, so that is not stored; if it is"
    " public, list it in `not_secret`, and if not, put it in a variable named like ${FEED_TOKEN}"
)


class Decision(NamedTuple):
    step: Step
    writes: list[Write]
    copies: CopyPlan
    data: Any  # for the caller


@dataclass
class Decider:
    """`step` takes this run's step, given its outcome and the copies that are kept.

    With `accept`, the guards are off.
    """

    seed: Seed
    previous: Previous
    merge: Merge
    secrets: Secrets
    now: int
    step: Callable[[NewCopy | NotModified, CopyPlan], Step]
    accept: bool

    def decide(self, answer: Fetched | NotModified | None) -> Decision:
        """Return what to publish, or raise the reason not to. None stands for the parts."""
        seed, previous = self.seed, self.previous
        if isinstance(answer, NotModified):
            step = self.step(answer, copies := plan_copies(seed, previous, None, self.now))
            data, payloads = previous.served_data(), None
        else:
            step, copies, payloads = self._guarded(answer)
            data = payloads.public
        writes = copy_writes(seed, step.after, payloads, previous)
        if not seed.keep_data:  # it may be from when the data was kept
            writes.append(Drop(own_key(seed, "rejected")))
        if keeps_part_copies(seed):
            writes.append(Put(own_key(seed, "parts"), msgspec.json.encode(self.merge.copies)))
        elif previous.memory.turns:
            writes.append(Drop(own_key(seed, "parts")))
        return Decision(step, writes, copies, data if seed.keep_data else None)

    def _guarded(self, whole: Fetched | None) -> tuple[Step, CopyPlan, Payloads]:
        """Return what would be published. A part that a guard refuses is left out."""
        seed, merge = self.seed, self.merge
        guards, memory = Guards(seed, self.previous, merge), self.previous.state.memory_for(seed)
        while True:
            new, payloads = new_copy(seed, whole, merge, memory, self.secrets, self.now)
            for name, answer in merge.fresh().items():
                merge.answers[name] = counted_part(seed, answer, merge, name)
            if self.secrets.has_hidden_a_guess:
                for answer in [whole] if whole else list(merge.fresh().values())[:1]:
                    warnings = dict.fromkeys([*answer.outline.warnings, _HIDDEN_GUESS])
                    answer.outline.warnings = list(warnings)
            step = self.step(new, copies := plan_copies(seed, self.previous, new, self.now))
            if self.accept:
                return step, copies, payloads
            if not self._refuse_parts(guards, step.after.memory):
                guards.check_whole(whole, new, payloads, step.after.memory)
                return step, copies, payloads

    def _refuse_parts(self, guards: Guards, after: PublishState) -> bool:
        """Mark the parts that a guard refuses as failed, and return whether there are any."""
        refused = False
        for name, answer in self.merge.fresh().items():
            try:
                guards.check_part(name, answer, after)
            except Rejected as error:
                self.merge.answers[name], refused = part_failed(self.seed, name, error), True
        return refused
