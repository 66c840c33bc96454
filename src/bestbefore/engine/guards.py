"""The guards that keep a bad answer from replacing a good copy, for a whole seed or one part."""

from typing import Any

from msgspec.structs import replace

from bestbefore.data.dataset import items_of
from bestbefore.data.date_column import WHOLE
from bestbefore.data.digests import content_digest
from bestbefore.data.shape import fields_of, is_another_shape
from bestbefore.dates.moments import iso
from bestbefore.engine.hooks import Payloads
from bestbefore.engine.parts import Merge
from bestbefore.engine.previous import Previous
from bestbefore.engine.state import Fetched, NewCopy
from bestbefore.errors import Rejected
from bestbefore.fetch.formats import glimpse
from bestbefore.model.seed import Seed, side_by_side
from bestbefore.runtime import payload
from bestbefore.verdict.records import PublishState

_LARGEST_NOTICE_BYTES = 2048  # a longer answer is taken for data, whatever its fields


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
        self._check_withdrawn(name, bytes(self._merge.copies[name].data))
        earlier = self._before.outlines.get(name) if self._before else None
        self._check_count(answer.outline.records, earlier.records if earlier else None)
        if name in after.dated_parts and not self._is_allowed_empty(answer):
            self._check_dates(
                after.label_of(name), self._before.label_of(name) if self._before else None
            )

    def check_whole(
        self, raw: Fetched | None, new: NewCopy, payloads: Payloads, after: PublishState
    ) -> None:
        """Check the seed's answer: `raw` as it came, unless in parts, and the copy of it."""
        seed, before = self._seed, self._before
        if raw is not None:
            self._check_answer(WHOLE, raw, payloads.public)
            self._check_withdrawn(WHOLE, payloads.data)
        elif before and not (set(before.turns) == seed.parts.keys() == self._merge.copies.keys()):
            before = None  # it is made of other parts than the copy was
        is_taken_over = self._previous.has_copy and not self._previous.memory.source
        counted = self._previous.meta.record_count if before or is_taken_over else None
        self._check_count(new.records, counted)
        all_empty = new.copies and all(part.empty for part in new.copies.values())
        if seed.reads_dates and new.records and not all_empty:
            self._check_dates(after.label_of(None), before.label_of(None) if before else None)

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

    def _check_withdrawn(self, name: str, encoded: bytes) -> None:
        withdrawn = self._previous.memory.withdrawn.get(name)
        if withdrawn and content_digest(self._seed.ignore, encoded, name) in withdrawn:
            raise self._rejected("the rollback", "this is the content that was withdrawn")

    def _check_count(self, records: int | None, before: int | None) -> None:
        limit = self._seed.reject.shrink
        if limit and records and before and 100 * (before - records) >= limit * before:
            problem = f"the records fell from {before:,} to {records:,}"
            raise self._rejected(f'reject.shrink = "{limit:g}%"', problem)

    def _check_dates(self, newest: int | None, before: int | None) -> None:
        if self._seed.reject.undated and newest is None:
            raise self._rejected("reject.undated", "no item has a usable date")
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
