"""From a run's answers to what it publishes; and the guards, which keep a bad one out."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from bestbefore.data.dataset import items_of
from bestbefore.data.date_column import WHOLE
from bestbefore.data.shape import is_another_shape
from bestbefore.dates.moments import iso
from bestbefore.engine.contents import CandidateCopy
from bestbefore.engine.fetching import Merge, is_allowed_empty, part_failed
from bestbefore.engine.identity import digests_as_a_copy
from bestbefore.engine.new_copy import new_copy
from bestbefore.engine.reviewing import AnotherShape, Reviewer
from bestbefore.engine.state import Fetched, NewCopy, NotModified, Step
from bestbefore.engine.versioning import RefusedPart, Versioning
from bestbefore.errors import Rejected
from bestbefore.fetch.formats import glimpse
from bestbefore.model.seed import Seed
from bestbefore.runtime import payload
from bestbefore.verdict.mutes import join_part
from bestbefore.verdict.records import OF_A_COPY

_HIDDEN_GUESS = (
    "the answer repeats a piece of the request that may be a token, so that is not stored; if it is"
    " public, list it in `not_secret`, and if not, put it in a variable named like ${FEED_TOKEN}"
)
_VALUED = "records with a value"


@dataclass
class Decider:
    """`step` takes this run's step, given its outcome. With `accept`, the guards are off."""

    run: Versioning
    step: Callable[[NewCopy], Step]
    accept: bool

    def __post_init__(self) -> None:
        self._reviewer = Reviewer(self.run)

    def decide(self, whole: Fetched | None) -> CandidateCopy:
        """Return what to publish, or raise the reason not to. None stands for the parts.

        A part that a guard refuses is left out.
        """
        run, seed, merge = self.run, self.run.seed, self.run.merge
        guards, memory = Guards(run), run.previous.state.memory_for(seed)
        largest_bytes = run.store.backend.largest_value
        while True:
            new, payloads = new_copy(
                seed, whole, merge, memory, run.secrets, merge.now, largest_bytes
            )
            for name, answer in merge.fresh().items():
                merge.answers[name] = counted_part(seed, answer, merge, name)
            for name, answer in self._answers(whole).items():
                self._reviewer.measure(name, answer, new, payloads)
            if run.secrets.has_hidden_a_guess:
                for answer in list(self._answers(whole).values())[:1]:
                    warnings = dict.fromkeys([*answer.outline.warnings, _HIDDEN_GUESS])
                    answer.outline.warnings = list(warnings)
            candidate = CandidateCopy(self.step(new), new, payloads, whole)
            if self.accept:
                return candidate
            if not self._refuse_parts(guards, candidate):
                try:
                    guards.check_whole(candidate)
                except _Refused as refusal:
                    self._refuse(WHOLE, refusal, candidate)
                return candidate

    def _answers(self, whole: Fetched | None) -> dict[str, Fetched]:
        return {WHOLE: whole} if whole else self.run.merge.fresh()

    def needs_versions(self, candidate: CandidateCopy) -> bool:
        """Return whether `review` will compare rows with those of the served version."""
        parts = (
            self._answers(candidate.whole) if self.run.seed.keep_data and not self.accept else ()
        )
        return any(self._reviewer.is_compared(part, candidate.new) for part in parts)

    def review(self, candidate: CandidateCopy) -> CandidateCopy | None:
        """Return what to publish once broken releases are held back; None if that is nothing."""
        run, answers = self.run, self._answers(candidate.whole)
        if self.accept or run.seed.source is None:
            return candidate
        held = {}
        for part, answer in answers.items():
            try:
                if findings := self._reviewer.review(part, answer, candidate):
                    held[part] = findings
            except AnotherShape:
                self._refuse(part, _another_shape(run.seed, answer), candidate)
        self._reviewer.release_rows()
        candidate = candidate._replace(step=candidate.step.again())  # with the outlines as they are
        run.held |= held
        if WHOLE in held:
            run.refused_whole = candidate
            return None
        for part in held:
            run.refused_parts[part] = RefusedPart(answers[part], candidate)
            run.merge.answers[part] = NotModified()
        is_complete = self._answers(candidate.whole).keys() == answers.keys()
        return candidate if is_complete else self.decide(None)

    def _refuse_parts(self, guards: "Guards", candidate: CandidateCopy) -> bool:
        """Mark the parts that a guard refuses as failed, and return whether there are any."""
        fresh = self.run.merge.fresh()
        for name, answer in fresh.items():
            try:
                guards.check_part(name, answer, candidate)
            except _Refused as refusal:
                self._refuse(name, refusal, candidate)
        return len(self.run.merge.fresh()) < len(fresh)

    def _refuse(self, part: str, refusal: "_Refused", candidate: CandidateCopy) -> None:
        """Mark a part as failed; or, for the whole, raise Rejected."""
        run = self.run
        if part == WHOLE:
            run.refused_whole = candidate if run.seed.keep_data else None
            raise self._rejected(refusal, part, candidate.new) from None
        if run.seed.keep_data:
            run.refused_parts[part] = RefusedPart(run.merge.fresh()[part], candidate)
        error = self._rejected(refusal, part, candidate.new)
        run.merge.answers[part] = part_failed(run.seed, part, error)

    def _rejected(self, refusal: "_Refused", part: str, new: NewCopy) -> Rejected:
        """Return the error. The source's words come last, since a long message is cut."""
        seed, (guard, problem) = self.run.seed, refusal.args
        command = f"bestbefore accept {seed.name}"
        if seed.keep_data:
            name = join_part(seed.name, part or None)
            number = self.run.number_for(part, new.digests[part])
            command = f"bestbefore accept {shlex.quote(name)} --version {number}"
        return Rejected(f"by {guard} (if it is right, run `{command}`): {problem}")


class _Refused(Exception):
    """Its arguments are the guard's name, and what it found."""


def _another_shape(seed: Seed, answer: Fetched) -> _Refused:
    assert answer.content
    if (shape := answer.content.shape) is None:
        return _Refused("the shape guard", "the page is blank")
    start = glimpse(payload.encode(shape).decode()) if seed.keep_data else ""
    problem = f"the answer is of another shape than the last good copy{start}"
    return _Refused("the shape guard", problem)


def counted_part(seed: Seed, answer: Fetched, merge: Merge, name: str) -> Fetched:
    """Return the answer of a part's own fetch function, with its count if a guard needs that."""
    if answer.content or not (seed.reject.shrink or seed.allow_empty):
        return answer
    return answer._replace(outline=replace(answer.outline, records=merge.records_of(name)))


class Guards:
    """Each check raises _Refused."""

    def __init__(self, run: Versioning) -> None:
        self._seed, self._previous, self._before = run.seed, run.previous, run.previous.comparable
        self._merge, self._is_served, self._bans = run.merge, run.is_served, run.bans

    def check_part(self, name: str, answer: Fetched, candidate: CandidateCopy) -> None:
        """Check one part's new answer, which is among those of the candidate."""
        seed, after = self._seed, candidate.step.after.memory
        public = None
        if seed.source is None and seed.require and not is_allowed_empty(self._seed, answer):
            public = _public_form_of_part(seed, self._merge, name)
        self._check_answer(name, answer, public)
        self._check_withdrawn(name, answer, self._merge.copies[name].data, candidate.new)
        self._check_count(answer.outline.records, self._previous.outline_of(name).records)
        self._check_count(answer.outline.valued, self._previous.outline_of(name).valued, _VALUED)
        if name in after.dated_parts and not is_allowed_empty(self._seed, answer):
            label_before = self._before.label_of(name) if self._before else None
            self._check_dates(after.label_of(name), label_before, candidate)

    def check_whole(self, candidate: CandidateCopy) -> None:
        """Check the seed's answer as it came, unless it is in parts; and the copy of it."""
        seed, before, after = self._seed, self._before, candidate.step.after.memory
        _, new, payloads, raw = candidate
        if raw is not None:
            self._check_answer(WHOLE, raw, payloads.public)
            self._check_withdrawn(WHOLE, raw, Raw(payloads.data), new)
        elif before and not (set(before.turns) == seed.parts.keys() == self._merge.copies.keys()):
            before = None  # it is made of other parts than the copy was
        is_taken_over = self._previous.has_copy and not self._previous.memory.source
        counted = self._previous.meta.record_count if before or is_taken_over else None
        self._check_count(new.records, counted)
        if seed.counts_rows:
            self._check_count(new.outline.valued, self._previous.outline_of(WHOLE).valued, _VALUED)
        all_empty = new.copies and all(part.empty for part in new.copies.values())
        if seed.reads_dates and new.records and not all_empty:
            self._check_dates(
                after.label_of(None), before.label_of(None) if before else None, candidate
            )

    def _check_answer(self, name: str, answer: Fetched, public: Any) -> None:
        if is_allowed_empty(self._seed, answer):
            return
        if self._seed.reject.shape and self._is_notice(name, answer):
            raise _another_shape(self._seed, answer)
        for field in self._seed.require:
            from bestbefore.data.content import share_filled

            content = answer.content
            share = content.filled[field] if content else share_filled(items_of(public), field)
            if share < 0.5:
                problem = f"{field!r} has a value in only {int(100 * share)}% of the items"
                raise _Refused("require", problem)

    def _is_notice(self, name: str, answer: Fetched) -> bool:
        """Return whether an answer is undated, and shares no field with the good copy."""
        if not (answer.content and self._before):
            return False
        good = self._previous.outline_of(name).fields
        return is_another_shape(answer.outline.fields, good) and not answer.content.dates.has_any()

    def _check_withdrawn(self, name: str, answer: Fetched, encoded: Raw, new: NewCopy) -> None:
        if not (withdrawn := self._bans().get(name)):
            return
        own = new.digests.get(name)
        if any(digest.startswith(OF_A_COPY) for digest in withdrawn):
            as_a_copy = digests_as_a_copy(self._seed, bytes(encoded), name, answer.content)
            for digest in as_a_copy & withdrawn.keys():
                own = own or digest
                withdrawn[own] = withdrawn.pop(digest)  # as it is known from now on
        if withdrawn.keys() & {own, answer.outline.digest, answer.outline.public_digest}:
            raise _Refused("the rollback", "this is the content that was withdrawn")

    def _check_count(self, records: int | None, before: int | None, what: str = "records") -> None:
        limit = self._seed.reject.shrink
        if limit and records and before and 100 * (before - records) >= limit * before:
            problem = f"the {what} fell from {before:,} to {records:,}"
            raise _Refused(f'reject.shrink = "{limit:g}%"', problem)

    def _check_dates(
        self, newest: int | None, before: int | None, candidate: CandidateCopy
    ) -> None:
        if self._seed.reject.undated and newest is None:
            raise _Refused("reject.undated", "no item has a usable date")
        if (
            self._seed.reject.older
            and newest
            and before
            and newest < before
            and not self._is_served(candidate)
        ):
            problem = f"the newest date moved back from {iso(before)} to {iso(newest)}"
            raise _Refused("reject.older", problem)


def _public_form_of_part(seed: Seed, merge: Merge, name: str) -> Any:
    """Return what a seed in Python would store if it had only this part."""
    if not seed.reshapes_parts:
        return merge.parts(name)[name].data
    raw = seed.combine(merge.parts(name))
    return seed.transform(raw) if seed.transform else raw
