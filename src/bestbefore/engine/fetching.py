"""Calling a seed's fetch function, or those of its parts; and filling in for those that fail."""

import asyncio
import math
import os
import time
from collections import deque
from collections.abc import Mapping, Sequence, Sized
from contextlib import aclosing
from typing import Any

import msgspec
from msgspec import Raw

from bestbefore.data.dataset import items_of
from bestbefore.data.date_column import WHOLE
from bestbefore.data.digests import part_without_ignored, unordered_digest
from bestbefore.data.shape import fields_of
from bestbefore.dates.moments import from_ms, to_ms
from bestbefore.dates.words import listed
from bestbefore.engine.previous import Previous
from bestbefore.engine.state import Answer, Failed, Fetched, NotAsked, NotModified
from bestbefore.errors import ConfigError, FetchError
from bestbefore.fetch.answer import AnswerSample, Remarks
from bestbefore.fetch.client import Http, Routes
from bestbefore.fetch.run import Conditional, Run, Unchanged, call, timed_out
from bestbefore.model.seed import Part, Seed
from bestbefore.runtime import payload
from bestbefore.runtime.credentials import VARIABLE
from bestbefore.runtime.logs import SeedLog, describe, one_line
from bestbefore.runtime.secrets import Secrets, without_credentials
from bestbefore.runtime.threads import Overdue, cancelled_after, within
from bestbefore.store.versions import File
from bestbefore.verdict.records import Failure, Outline, PartCopy, PartMeta, Validator

PARTS_AT_ONCE = 32  # as many as the seeds that a process runs at once by default
_LONGEST_PART_ERROR = 300  # characters; every sweep reads one for each failing part


class Fetch:
    """`turns` is the order of the parts, least recently tried first; fetching updates it."""

    def __init__(self, routes: Routes, previous: Previous, secrets: Secrets, now: int) -> None:
        seed = self._seed = routes.seed
        self._previous = previous
        self._secrets = secrets
        secrets.begin_run()
        self._now = now
        self._routes = routes
        self._within = cancelled_after if only_downloads(seed) else within
        self.validators: dict[str, Validator] = {}  # by part, of the answers that came
        self.samples: dict[str, AnswerSample] = {}  # likewise
        self.known: Mapping[str, Validator] = {}  # the validators that may be gone by
        tried = [name for name in previous.memory.turns if name in seed.parts]
        self.turns = [*(name for name in seed.parts if name not in tried), *tried]

    async def whole(self, seconds: float) -> Fetched | NotModified:
        """Return the answer of a seed without parts, or raise what its function raised."""
        async with aclosing(self._routes):
            return await self._call(WHOLE, Http(self._routes, seconds, SeedLog(self._seed.name)))

    async def parts(self, seconds: float) -> dict[str, Answer]:
        """Return each part's answer."""
        answers: dict[str, Answer] = {}
        crowded_out = set()
        waiting, deadline = deque(self.turns), time.monotonic() + seconds

        async def work() -> None:
            while waiting:
                # Its share leaves as much for each round of parts that must still follow it.
                share = (deadline - time.monotonic()) / math.ceil(len(waiting) / PARTS_AT_ONCE)
                name = waiting.popleft()
                http = Http(self._routes, share, SeedLog(f"{self._seed.name}/{name}"))
                try:
                    answers[name] = await self._call(name, http)
                except Exception as error:
                    answers[name] = part_failed(self._seed, name, error)
                if http.crowded_out and not http.sent:
                    crowded_out.add(name)

        async with aclosing(self._routes):
            await asyncio.gather(*(work() for _ in range(min(PARTS_AT_ONCE, len(waiting)))))
        self.turns.sort(key=lambda name: name not in crowded_out)
        return {name: answers[name] for name in self._seed.parts}

    async def _call(self, part: str, http: Http) -> Fetched | NotModified:
        conditional = Conditional(self.known.get(part), self._now)
        run = Run(http, from_ms(self._now), http.log, self._secrets, self._previous, conditional)
        fetch = self._seed.fetch or self._seed.parts[part]
        try:
            data = await self._within(http.seconds, call(fetch, run))
            return _fetched(self._seed, data, run.remarks, run.files)
        except Unchanged:
            return NotModified()
        except FetchError as error:
            if not self._seed.keep_data:
                error.drop_quote()
            raise
        except Overdue:
            raise timed_out(self._seed) from None
        finally:
            if sample := run.sample or http.sample:
                self.samples[part] = sample
            if conditional.validator:
                self.validators[part] = conditional.validator


def _fetched(seed: Seed, answer: Any, remarks: Remarks, files: Sequence[File]) -> Fetched:
    """Return what a fetch function gave, which for a source is its `Content`."""
    outline, data = Outline(), answer
    warnings, doubt = remarks.warnings, remarks.doubt
    content = answer if seed.source else None
    if content:
        data = content.data if seed.has_hooks else content.held
        outline.records, doubt = content.records, content.doubt or doubt
        outline.valued = content.valued
        outline.fields = fields_of(content.shape, without_credentials)
        outline.items = content.dates.items() if seed.parts else []
        if seed.reads_dates:
            warnings = warnings + content.dates.warnings()
            doubt = doubt or content.dates.doubt()
    outline.warnings, outline.doubt = list(map(one_line, warnings)), doubt and one_line(doubt)
    return Fetched(data, outline, content, files)


def json_of(answer: Fetched, secrets: Secrets) -> bytes:
    """Return an answer's data as it is stored. That of a table may be `null`, as `Content` says."""
    table = answer.content.table if answer.content else None
    return secrets.cleaned_json(table.json) if table else secrets.encode(answer.data)


def places_of(seed: Seed) -> list[str]:
    """Return its URLs or paths, with those variables filled in that are set. They may be secret."""
    return [
        VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]).strip(), place)
        for place in seed.places
    ]


def only_downloads(seed: Seed) -> bool:
    """Return whether its fetch is our own code asking URLs: it never blocks, and stops if told."""
    if not seed.places:
        return False
    return all(place.lower().startswith(("http://", "https://")) for place in places_of(seed))


def part_failed(seed: Seed, name: str, error: Exception) -> Failed:
    """Log a part's error, and return it as the part's answer."""
    log = SeedLog(f"{seed.name}/{name}")
    log.warning("%s", describe(error))
    log.debug_traceback(error)
    return Failed(Failure.of(error, one_line(describe(error), _LONGEST_PART_ERROR)))


class Merge:
    """`answers` are the parts' own, once they are checked. `copies` make up the data."""

    def __init__(self, seed: Seed, previous: Previous, secrets: Secrets, now: int) -> None:
        self._seed = seed
        self._previous = previous
        self._secrets = secrets
        self.now = now
        self.answers: dict[str, Answer] = {}
        self.copies: dict[str, PartCopy] = {}

    @property
    def failures(self) -> dict[str, Failure]:
        return {name: a.failure for name, a in self.answers.items() if isinstance(a, Failed)}

    def unanswered(self) -> set[str]:
        """Return the parts of which this run has no good word."""
        unasked = {
            n for n, one in self.answers.items() if isinstance(one, NotAsked) and not one.kept
        }
        return unasked | self.failures.keys()

    def fresh(self) -> dict[str, Fetched]:
        """Return the new answers that have not been refused."""
        return {name: a for name, a in self.answers.items() if isinstance(a, Fetched)}

    def combined(self) -> Any:
        """Return the raw data, with last good copies in the gaps. Raises if there may be none."""
        fresh = {}
        unchanged = any(isinstance(one, NotModified | NotAsked) for one in self.answers.values())
        known = (self._previous.copies() or {}) if unchanged else {}
        for name, answer in self.answers.items():
            try:
                if isinstance(answer, NotModified):
                    fresh[name] = PartCopy(known[name].data, self.now)
                elif isinstance(answer, NotAsked) and (copy := answer.copy or known.get(name)):
                    fresh[name] = copy
                elif isinstance(answer, Fetched):
                    fresh[name] = self._accepted(answer)
            except Exception as refusal:
                self.answers[name] = part_failed(self._seed, name, refusal)
        failures = self.failures
        self.copies = {}
        if fresh or not all(f.is_ours_to_fix or f.kind == "rejected" for f in failures.values()):
            copies = (self._last_good(list(failures)) if failures else {}) | fresh
            self.copies = {name: copies[name] for name in self._seed.parts if name in copies}
        if self.copies and self._seed.source and not self._seed.has_hooks:
            return {name: copy.data for name, copy in self.copies.items()}  # which stay JSON
        if self.copies:
            return self._seed.combine(self.parts())
        name, first = next(iter(failures.items()))
        if all(failure.kind == "config" for failure in failures.values()):
            raise ConfigError(first.message)
        error = FetchError(f"every part failed; {name}: {first.message}")
        error.waits_for_its_turn = any(one.waits_for_its_turn for one in failures.values())
        raise error

    def parts(self, *names: str) -> dict[str, Part]:
        """Return these parts, or all; decoded anew each time, so that no hook can change a copy."""
        copies = ((name, self.copies[name]) for name in names or self.copies)
        return {n: Part(msgspec.json.decode(c.data), from_ms(c.fetched_at)) for n, c in copies}

    def described(self) -> dict[str, PartMeta]:
        """Return when each copy was fetched, and whether it is an allowed empty one."""
        parts = {name: PartMeta(copy.fetched_at) for name, copy in self.copies.items()}
        if self._seed.allow_empty:
            for name, part in parts.items():
                part.empty = not self.records_of(name)
        return parts

    def _outline_of(self, name: str) -> Outline:
        if isinstance(answer := self.answers[name], Fetched | NotAsked) and answer.outline:
            return answer.outline
        return self._previous.memory.outlines.get(name) or Outline()

    def digest_of(self, name: str) -> str:
        """Return the digest of those rows in a part's copy that have a value."""
        data = self.copies[name].data
        return self._outline_of(name).digest or unordered_digest(
            part_without_ignored(self._seed.ignore, bytes(data), name)
        )

    def records_of(self, name: str) -> int:
        """Return how many records a part's copy has."""
        if self._seed.source and (records := self._outline_of(name).records) is not None:
            return records
        data = self.parts(name)[name].data
        return 0 if is_empty(data) else len(items_of(data))

    def _accepted(self, answer: Fetched) -> PartCopy:
        if answer.data is None:
            raise FetchError("the answer is None; does the function return its result?")
        data = answer.data if answer.content else payload.storable(answer.data)
        has_nothing = not answer.content.records if answer.content else is_empty(data)
        if has_nothing and not self._seed.allow_empty:
            raise FetchError("the answer is empty")
        return PartCopy(Raw(json_of(answer._replace(data=data), self._secrets)), self.now)

    def _last_good(self, names: list[str]) -> dict[str, PartCopy]:
        """Return the stored copies. Raises if a part of `names` is served, but its copy is lost."""
        seed, previous = self._seed, self._previous
        if not seed.keep_data:
            return {}
        stored = previous.copies()
        copies = dict(stored or {})
        for name, part in self._adopted(names, copies).items():
            fetched_at = min(to_ms(part.fetched_at), self.now)
            if name not in copies or copies[name].fetched_at < fetched_at:
                copies[name] = PartCopy(Raw(payload.encode(part.data)), fetched_at)
        served = previous.meta.parts
        if served is None:
            lost = names if stored is None else []
        else:
            lost = [name for name in names if name in served and served[name].fetched_at]
        if lost := [name for name in lost if name not in copies]:
            raise FetchError(
                f"{listed(lost)} failed and no last good copy can be read, so nothing smaller is"
                f" published; to go on without, run: bestbefore forget {seed.name} PART"
            )
        return copies

    def _adopted(self, names: list[str], copies: dict[str, PartCopy]) -> dict[str, Part]:
        """Return parts of the served data, where another program wrote it or a copy is lost."""
        seed, previous = self._seed, self._previous
        served = previous.meta.parts
        wanted = [n for n in names if served is None or (n in served and n not in copies)]
        if not (wanted and previous.has_copy):
            return {}
        adopt = seed.adopt or self._side_by_side
        return {n: part for n, part in adopt(previous.data()).items() if n in wanted}

    def _side_by_side(self, data: Any) -> dict[str, Part]:
        """Return the parts of data that no hook has reshaped, and none of any other."""
        meta = self._previous.meta
        if self._seed.reshapes_parts or meta.parts is not None:
            return {}
        fetched_at = from_ms(meta.fetched_at or 1)
        return {n: Part(d, fetched_at) for n, d in data.items()} if isinstance(data, dict) else {}


def is_empty(data: object) -> bool:
    """Return True for None, `[]`, `{}` and `{"items": []}`, but not for the number 0."""
    if isinstance(data, Mapping):
        return all(isinstance(inner, list | dict) and not inner for inner in data.values())
    return data is None or (isinstance(data, Sized) and not len(data))


def is_allowed_empty(seed: Seed, answer: Fetched) -> bool:
    return seed.allow_empty and answer.outline.records == 0
