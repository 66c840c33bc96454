"""A run's parts: those that answered, and the last good copies of those that did not."""

from collections.abc import Mapping, Sized
from typing import Any

import msgspec
from msgspec import Raw

from bestbefore.data.dataset import items_of
from bestbefore.dates.moments import from_ms, to_ms
from bestbefore.dates.words import listed
from bestbefore.engine.previous import Previous
from bestbefore.engine.state import Answer, Failed, Fetched, NotModified
from bestbefore.errors import ConfigError, FetchError
from bestbefore.model.seed import Part, Seed, side_by_side
from bestbefore.runtime import payload
from bestbefore.runtime.logs import SeedLog, describe, one_line
from bestbefore.runtime.secrets import Secrets
from bestbefore.verdict.records import Failure, PartCopy, PartMeta

_LONGEST_PART_ERROR = 300  # characters; every sweep reads one for each failing part


def part_failed(seed: Seed, name: str, error: Exception) -> Failed:
    """Log a part's error, and return it as the part's answer."""
    log = SeedLog(f"{seed.name}/{name}")
    log.warning("%s", describe(error))
    log.debug("it was raised here:", exc_info=error)
    return Failed(Failure.of(error, one_line(describe(error), _LONGEST_PART_ERROR)))


class Merge:
    """`answers` are the parts' own, once they are checked. `copies` make up the data."""

    def __init__(self, seed: Seed, previous: Previous, secrets: Secrets, now: int) -> None:
        self._seed = seed
        self._previous = previous
        self._secrets = secrets
        self._now = now
        self.answers: dict[str, Answer] = {}
        self.copies: dict[str, PartCopy] = {}

    @property
    def failures(self) -> dict[str, Failure]:
        return {name: a.failure for name, a in self.answers.items() if isinstance(a, Failed)}

    def fresh(self) -> dict[str, Fetched]:
        """Return the new answers that have not been refused."""
        return {name: a for name, a in self.answers.items() if isinstance(a, Fetched)}

    def combined(self) -> Any:
        """Return the raw data, with last good copies in the gaps. Raises if there may be none."""
        fresh = {}
        unchanged = any(isinstance(answer, NotModified) for answer in self.answers.values())
        known = (self._previous.copies() or {}) if unchanged else {}
        for name, answer in self.answers.items():
            try:
                if isinstance(answer, NotModified):
                    fresh[name] = PartCopy(known[name].data, self._now)
                elif isinstance(answer, Fetched):
                    fresh[name] = self._accepted(answer)
            except Exception as error:
                self.answers[name] = part_failed(self._seed, name, error)
        failures = self.failures
        self.copies = {}
        if fresh or not all(f.is_ours_to_fix or f.kind == "rejected" for f in failures.values()):
            copies = (self._last_good(list(failures)) if failures else {}) | fresh
            self.copies = {name: copies[name] for name in self._seed.parts if name in copies}
        if self.copies:
            return self._seed.combine(self.parts())
        name, first = next(iter(failures.items()))
        if all(failure.kind == "config" for failure in failures.values()):
            raise ConfigError(first.message)
        raise FetchError(f"every part failed; {name}: {first.message}")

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

    def records_of(self, name: str) -> int:
        """Return how many records a part's copy has."""
        answer, outline = self.answers[name], self._previous.memory.outlines.get(name)
        outline = answer.outline if isinstance(answer, Fetched) else outline
        if self._seed.source and outline and outline.records is not None:
            return outline.records
        data = self.parts(name)[name].data
        return 0 if is_empty(data) else len(items_of(data))

    def _accepted(self, answer: Fetched) -> PartCopy:
        if answer.data is None:
            raise FetchError("the answer is None; does the function return its result?")
        data = answer.data if answer.content else payload.storable(answer.data)
        has_nothing = not answer.content.records if answer.content else is_empty(data)
        if has_nothing and not self._seed.allow_empty:
            raise FetchError("the answer is empty")
        return PartCopy(Raw(self._secrets.encode(data)), self._now)

    def _last_good(self, names: list[str]) -> dict[str, PartCopy]:
        """Return the stored copies. Raises if a part of `names` is served, but its copy is lost."""
        seed, previous = self._seed, self._previous
        if not seed.keep_data:
            return {}
        stored = previous.copies()
        copies = dict(stored or {})
        for name, part in self._adopted(names, copies).items():
            fetched_at = min(to_ms(part.fetched_at), self._now)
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
        if self._seed.combine is not side_by_side or self._seed.transform or meta.parts is not None:
            return {}
        fetched_at = from_ms(meta.fetched_at or 1)
        return {n: Part(d, fetched_at) for n, d in data.items()} if isinstance(data, dict) else {}


def is_empty(data: object) -> bool:
    """Return True for None, `[]`, `{}` and `{"items": []}`, but not for the number 0."""
    if isinstance(data, Mapping):
        return all(isinstance(inner, list | dict) and not inner for inner in data.values())
    return data is None or (isinstance(data, Sized) and not len(data))
