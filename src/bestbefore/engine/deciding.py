"""From a run's answers to what it publishes; and the guards, which keep a bad one out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from bestbefore.data.cells import as_cell
from bestbefore.data.dataset import items_of
from bestbefore.data.date_column import WHOLE
from bestbefore.data.digests import content_digest, fields_of, is_another_shape
from bestbefore.dates.moments import iso
from bestbefore.engine.fetching import Merge, part_failed
from bestbefore.engine.hooks import Payloads, new_copy
from bestbefore.engine.previous import Previous, keeps_part_copies
from bestbefore.engine.state import Fetched, NewCopy, NotModified, Step
from bestbefore.engine.writes import CopyPlan, copy_writes, plan_copies
from bestbefore.errors import Rejected
from bestbefore.fetch.formats import glimpse
from bestbefore.model.seed import Seed, side_by_side
from bestbefore.runtime import payload
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Drop, Put, Write
from bestbefore.verdict.records import Outline, PublishState

_HIDDEN_GUESS = (
    "the answer repeats a piece of the request that may be a token, so that is not stored; if it is"
    " public, list it in `not_secret`, and if not, put it in a variable named like ${FEED_TOKEN}"
)
_VALUED = "records with a value"
_LARGEST_NOTICE_BYTES = 2048  # a longer answer is taken for data, whatever its fields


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

    def _refuse_parts(self, guards: "Guards", after: PublishState) -> bool:
        """Mark the parts that a guard refuses as failed, and return whether there are any."""
        refused = False
        for name, answer in self.merge.fresh().items():
            try:
                guards.check_part(name, answer, after)
            except Rejected as error:
                self.merge.answers[name], refused = part_failed(self.seed, name, error), True
        return refused


def counted_part(seed: Seed, answer: Fetched, merge: Merge, name: str) -> Fetched:
    """Return the answer of a part's own fetch function, with its count if a guard needs that."""
    if answer.content or not (seed.reject.shrink or seed.allow_empty):
        return answer
    return answer._replace(outline=replace(answer.outline, records=merge.records_of(name)))


class Guards:
    """Each check raises Rejected, with the guard's name and the way out."""

    def __init__(self, seed: Seed, previous: Previous, merge: Merge) -> None:
        self._seed = seed
        self._previous = previous
        self._merge = merge
        # A changed source starts afresh, and so does a seed without a copy.
        is_comparable = previous.has_copy and previous.memory.source == seed.fingerprint()
        self._before = previous.memory if is_comparable else None

    def check_part(self, name: str, answer: Fetched, after: PublishState) -> None:
        """Check one part's new answer. `after` is what publishing it would leave."""
        seed = self._seed
        public = None
        if seed.source is None and seed.require and not self._is_allowed_empty(answer):
            public = _public_form_of_part(seed, self._merge, name)
        self._check_answer(name, answer, public)
        self._check_withdrawn(name, answer, bytes(self._merge.copies[name].data))
        self._check_count(answer.outline.records, self._earlier(name).records)
        self._check_count(answer.outline.valued, self._earlier(name).valued, _VALUED)
        if name in after.dated_parts and not self._is_allowed_empty(answer):
            label_before = self._before.label_of(name) if self._before else None
            self._check_dates(after.label_of(name), label_before)

    def check_whole(
        self, raw: Fetched | None, new: NewCopy, payloads: Payloads, after: PublishState
    ) -> None:
        """Check the seed's answer: `raw` as it came, unless in parts, and the copy of it."""
        seed, before = self._seed, self._before
        if raw is not None:
            self._check_answer(WHOLE, raw, payloads.public)
            self._check_withdrawn(WHOLE, raw, payloads.data)
        elif before and not (set(before.turns) == seed.parts.keys() == self._merge.copies.keys()):
            before = None  # it is made of other parts than the copy was
        is_taken_over = self._previous.has_copy and not self._previous.memory.source
        counted = self._previous.meta.record_count if before or is_taken_over else None
        self._check_count(new.records, counted)
        if seed.counts_rows:
            self._check_count(new.outline.valued, self._earlier(WHOLE).valued, _VALUED)
        all_empty = new.copies and all(part.empty for part in new.copies.values())
        if seed.reads_dates and new.records and not all_empty:
            self._check_dates(after.label_of(None), before.label_of(None) if before else None)

    def _earlier(self, name: str) -> Outline:
        return (self._before and self._before.outlines.get(name)) or Outline()

    def _check_answer(self, name: str, answer: Fetched, public: Any) -> None:
        if self._is_allowed_empty(answer):
            return
        if self._seed.reject.shape and answer.content and self._is_notice(name, answer):
            problem = "the answer is of another shape than the last good copy"
            if self._seed.keep_data:
                problem += glimpse(payload.encode(answer.content.shape).decode())
            raise self._rejected("the shape guard", problem)
        for field in self._seed.require:
            from bestbefore.data.content import share_filled

            content = answer.content
            share = content.filled[field] if content else share_filled(items_of(public), field)
            if share < 0.5:
                problem = f"{field!r} has a value in only {int(100 * share)}% of the items"
                raise self._rejected("require", problem)

    def _is_allowed_empty(self, answer: Fetched) -> bool:
        return self._seed.allow_empty and answer.outline.records == 0

    def _is_notice(self, name: str, answer: Fetched) -> bool:
        """Return whether an answer is small, undated, and shares no field with the good copy."""
        if not (answer.content and self._before) or answer.size >= _LARGEST_NOTICE_BYTES:
            return False
        if name in self._before.outlines:
            good = self._before.outlines[name].fields
        else:  # the first release kept no outline
            data = self._previous.data()
            good = fields_of(data.get(name) if name != WHOLE and data else data)
        return is_another_shape(answer.outline.fields, good) and not answer.content.dates.has_any()

    def _check_withdrawn(self, name: str, answer: Fetched, encoded: bytes) -> None:
        if not (withdrawn := self._previous.memory.withdrawn.get(name)):
            return
        forms, content = [encoded], answer.content
        if (
            content
            and self._seed.keep_data
            and self._seed.source
            and self._seed.source.kind == "table"
        ):
            rows = content.counted or content.data  # format 1 has Parquet's values as text
            forms.append(payload.encode([{n: as_cell(v) for n, v in row.items()} for row in rows]))
        known = {
            answer.outline.digest,
            *(content_digest(self._seed.ignore, f, name) for f in forms),
        }
        if not known.isdisjoint(withdrawn):
            raise self._rejected("the rollback", "this is the content that was withdrawn")

    def _check_count(self, records: int | None, before: int | None, what: str = "records") -> None:
        limit = self._seed.reject.shrink
        if limit and records and before and 100 * (before - records) >= limit * before:
            problem = f"the {what} fell from {before:,} to {records:,}"
            raise self._rejected(f'reject.shrink = "{limit:g}%"', problem)

    def _check_dates(self, newest: int | None, before: int | None) -> None:
        if self._seed.reject.undated and newest is None:
            raise self._rejected("reject.undated", "no item has a usable date")
        if self._seed.skips_rows and not self._previous.memory.has_all_rows:
            return  # format 1 let an item of JSON without a value date the seed
        if self._seed.reject.older and newest and before and newest < before:
            problem = f"the newest date moved back from {iso(before)} to {iso(newest)}"
            raise self._rejected("reject.older", problem)

    def _rejected(self, guard: str, problem: str) -> Rejected:
        """Return the error. The source's words come last, since a long message is cut."""
        way_out = f"if it is right, run `bestbefore accept {self._seed.name}`"
        return Rejected(f"by {guard} ({way_out}): {problem}")


def _public_form_of_part(seed: Seed, merge: Merge, name: str) -> Any:
    """Return what a seed in Python would store if it had only this part."""
    if seed.combine is side_by_side and not seed.transform:
        return merge.parts(name)[name].data
    raw = seed.combine(merge.parts(name))
    return seed.transform(raw) if seed.transform else raw
