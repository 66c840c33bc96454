"""What a new version holds: the publisher's files where they can be kept, and else the data."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, cast

from msgspec.structs import replace

from bestbefore.data.date_column import WHOLE
from bestbefore.engine.fetching import Merge, json_of
from bestbefore.engine.new_copy import Payloads
from bestbefore.engine.state import Fetched, NewCopy, NotAsked, Step
from bestbefore.model.seed import Seed
from bestbefore.runtime.payload import storable
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.versions import (
    Contents,
    File,
    KeptAnswer,
)
from bestbefore.verdict.records import Meta, PartCopy

if TYPE_CHECKING:
    from bestbefore.sources.source import FileSource


class CandidateCopy(NamedTuple):
    """What a run would publish: the step to it, and the answer itself unless it is in parts."""

    step: Step
    new: NewCopy
    payloads: Payloads
    whole: Fetched | None

    @property
    def meta(self) -> Meta:
        return self.step.after.meta or Meta()


class VersionDraft:
    """The contents of a version in the making. `answers` are those of them that have just come."""

    def __init__(self, seed: Seed, secrets: Secrets, answers: Mapping[str, Fetched]) -> None:
        self._seed, self._secrets, self.answers = seed, secrets, answers
        self._copies: Mapping[str, PartCopy] = {}
        self.is_redacted = False  # a credential was replaced in a file
        self.lacks_a_file = False  # as a credential could not be
        self.contents = Contents({})

    @classmethod
    def of_parts(
        cls, seed: Seed, secrets: Secrets, answers: Mapping[str, Fetched]
    ) -> "VersionDraft":
        draft = cls(seed, secrets, answers)
        draft.contents.answers = {part: draft._kept(one) for part, one in answers.items()}
        return draft

    @classmethod
    def of(
        cls,
        seed: Seed,
        secrets: Secrets,
        candidate: CandidateCopy,
        merge: Merge,
        served: Contents | None,
    ) -> "VersionDraft":
        """Return the draft of a candidate. Its parts without a new answer are as in `served`."""
        whole, payloads = candidate.whole, candidate.payloads
        if whole and not whole.files:
            draft = cls(seed, secrets, {WHOLE: whole})
            draft.contents.answers = {WHOLE: KeptAnswer(payloads.data)}
        else:
            draft = cls.of_parts(seed, secrets, {WHOLE: whole} if whole else merge.fresh())
        if not whole:
            draft._add_other_parts(merge, served)
            draft.contents.public = payloads.data if seed.reshapes_parts else None
        draft.contents.extra_envelopes = payloads.extra_envelopes
        return draft

    def _add_other_parts(self, merge: Merge, served: Contents | None) -> None:
        taken = {n: a.kept for n, a in merge.answers.items() if isinstance(a, NotAsked) and a.kept}
        known = (served.answers if served else {}) | taken | self.contents.answers
        self._copies = merge.copies
        self.contents.answers = {
            part: known.get(part) or KeptAnswer(bytes(copy.data))
            for part, copy in merge.copies.items()
        }
        self.is_redacted |= any(one.files and one.json for one in self.contents.answers.values())

    def _kept(self, answer: Fetched) -> KeptAnswer:
        """Return an answer as its files; with its JSON, if they are not as they came."""
        from bestbefore.fetch.redaction import redacted

        cleaned = [redacted(file.content, self._secrets) for file in answer.files]
        if not cleaned or None in cleaned:
            self.lacks_a_file |= bool(cleaned)
            return KeptAnswer(self._json_of(answer))
        pairs = zip(answer.files, cleaned, strict=True)
        files = [File(content or b"", file.content_type) for file, content in pairs]
        reading = cast("FileSource", self._seed.source).reading
        if files == answer.files:
            return KeptAnswer(None, files, reading)
        self.is_redacted = True
        return KeptAnswer(self._json_of(answer), files, reading)

    def _json_of(self, answer: Fetched) -> bytes | None:
        """Return None for a table that is too large for that."""
        data = answer.data if answer.content else storable(answer.data)
        encoded = json_of(answer._replace(data=data), self._secrets)
        return None if encoded == b"null" else encoded

    def without_files(self) -> Contents:
        """Return the contents with JSON in the place of each file, where there is such."""
        kept = dict(self.contents.answers)
        for part, answer in kept.items():
            if not (encoded := answer.json) and part in self.answers:
                encoded = self._json_of(self.answers[part])
            elif not encoded:
                encoded = bytes(self._copies[part].data)
            kept[part] = answer if encoded in (None, b"null") else KeptAnswer(encoded)
        return replace(self.contents, answers=kept)
