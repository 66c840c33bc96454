"""From a run's answers to what it publishes: hooks, the next state, the guards, and the writes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from bestbefore.engine.copies import CopyPlan, plan_copies
from bestbefore.engine.fetching import Fetch
from bestbefore.engine.guards import Guards, outlined
from bestbefore.engine.hooks import Payloads, run_hooks
from bestbefore.engine.parts import Merge, part_failed
from bestbefore.engine.previous import Previous
from bestbefore.engine.state import Answer, Fetched, NotModified, SeedState
from bestbefore.engine.writes import copy_writes, renewal_writes
from bestbefore.errors import Rejected
from bestbefore.model.seed import Seed
from bestbefore.runtime.payload import digest
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Drop, Put, Write

_MOST_EXTRA_KEYS = 1000  # to keep alive, of those that the seed no longer writes
_HIDDEN_GUESS = (
    "the answer repeats a piece of the request that may be a token, so that is not stored; if it is"
    " public, list it in `not_secret`, and if not, put it in a variable named like ${FEED_TOKEN}"
)


class Decision(NamedTuple):
    state: SeedState
    writes: list[Write]
    copies: CopyPlan
    data: Any  # for the caller


@dataclass
class Decider:
    """`step` is `next_state` for this run. With `accept`, the guards are off."""

    seed: Seed
    previous: Previous
    fetch: Fetch
    merge: Merge
    secrets: Secrets
    now: int
    step: Callable[[Answer], SeedState]
    accept: bool

    def decide(self, answer: Fetched | NotModified | None) -> Decision:
        """Return what to publish, or raise the reason not to. None stands for the parts."""
        seed, previous = self.seed, self.previous
        if isinstance(answer, NotModified):
            state, data = self.step(answer), previous.served_data()
            payloads = Payloads(b"", {}, previous.memory.copy_digest)
            writes = renewal_writes(seed, state, previous)
        else:
            state, payloads, data = self._guarded(answer)
            writes = copy_writes(seed, state, payloads, previous.memory.extra_keys)
            assert state.record
            state.memory.payload_size = len(payloads.data)
            state.record.etag = digest(payloads.data) if seed.ignore else payloads.digest
        if not seed.origin.keep_data:  # it may be from when the data was kept
            writes.append(Drop(own_key(seed, "rejected")))
        if seed.parts and seed.origin.keep_data:
            writes.append(Put(own_key(seed, "parts"), msgspec.json.encode(self.merge.copies)))
        elif previous.memory.turns:
            writes.append(Drop(own_key(seed, "parts")))

        memory, extras, failed = state.memory, list(payloads.extra_envelopes), self.merge.failures
        all_extras = list(dict.fromkeys([*extras, *previous.memory.extra_keys]))
        memory.extra_keys = all_extras[: max(len(extras), _MOST_EXTRA_KEYS)]
        memory.turns = self.fetch.turns
        memory.validators = {p: v for p, v in self.fetch.validators.items() if p not in failed}
        memory.withdrawn = {} if self.accept else previous.memory.withdrawn
        copies = plan_copies(seed, previous, payloads, self.now)
        memory.copy_digest, memory.earlier = payloads.digest, copies.kept
        return Decision(state, writes, copies, data if seed.origin.keep_data else None)

    def _guarded(self, raw: Fetched | None) -> tuple[SeedState, Payloads, Any]:
        """Return the state, payloads and data. A part that a guard refuses is left out."""
        seed, merge = self.seed, self.merge
        guards, memory = Guards(seed, self.previous, merge), self.previous.state.memory_for(seed)
        raw = raw and outlined(seed, raw, merge)
        while True:
            data = merge.combined() if raw is None else raw.data
            for name, answer in merge.fresh().items():
                merge.answers[name] = outlined(seed, answer, merge, name)
            public, payloads = run_hooks(seed, data, merge, memory, self.secrets, self.now)
            if self.secrets.has_hidden_a_guess:
                _warn_in_first([raw] if raw else merge.fresh().values(), _HIDDEN_GUESS)
            state = self.step(public._replace(outline=raw.outline) if raw else public)
            if self.accept:
                return state, payloads, public.data
            if not self._refuse_parts(guards, state):
                guards.check_whole(raw, public, payloads.data, state.memory)
                return state, payloads, public.data

    def _refuse_parts(self, guards: Guards, state: SeedState) -> bool:
        """Mark the parts that a guard refuses as failed, and return whether there are any."""
        refused = False
        for name, answer in self.merge.fresh().items():
            try:
                guards.check_part(name, answer, state.memory)
            except Rejected as error:
                self.merge.answers[name], refused = part_failed(self.seed, name, error), True
        return refused


def _warn_in_first(answers: Iterable[Fetched], warning: str) -> None:
    for answer in islice(answers, 1):
        answer.outline.warnings = list(dict.fromkeys([*answer.outline.warnings, warning]))
