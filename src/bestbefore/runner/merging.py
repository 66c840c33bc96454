"""A run's parts: those that answered, and the last good copies of those that did not."""

from json import JSONDecodeError
from typing import Any

import msgspec
from msgspec import Raw

from bestbefore.core import payload
from bestbefore.core.failure import Failure
from bestbefore.core.parts import Part, side_by_side
from bestbefore.core.records import Copy, Failing
from bestbefore.core.seed import Seed
from bestbefore.core.words import listed
from bestbefore.dates.moments import from_ms, to_ms
from bestbefore.errors import ConfigError, FetchError
from bestbefore.http.conditional import Unchanged
from bestbefore.runner.previous import Previous
from bestbefore.runtime.logs import SeedLog, describe, one_line
from bestbefore.runtime.secrets import Secrets

_BUGS = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError),
    *(NameError, RuntimeError, SyntaxError, TypeError, ValueError),
)


class Merge:
    def __init__(self, seed: Seed, previous: Previous, secrets: Secrets, now: int) -> None:
        self._seed = seed
        self._previous = previous
        self._secrets = secrets
        self._now = now
        self.copies: dict[str, Copy] = {}
        self.failing: dict[str, Failing] = {}

    def take(self, answers: dict[str, Any]) -> None:
        """Fill the gaps in the answers. Raises if nothing may be published."""
        fresh, errors = {}, {}
        unchanged = [name for name, answer in answers.items() if isinstance(answer, Unchanged)]
        known = (self._previous.copies() or {}) if unchanged else {}
        for name in self._seed.parts:
            try:
                if name in unchanged:
                    fresh[name] = Copy(known[name].data, self._now)
                else:
                    fresh[name] = self._accepted(answers[name])
            except Exception as error:
                errors[name] = error
                self._note(name, error)
        if not fresh and all(map(_is_ours, errors.values())):
            raise _all_failed(errors)
        copies = (self._last_good(list(errors)) if errors else {}) | fresh
        self.copies = {name: copies[name] for name in self._seed.parts if name in copies}
        if not self.copies:
            raise _all_failed(errors)

    def parts(self, *names: str) -> dict[str, Part]:
        """Decoded anew each time, so that no hook can change a copy."""
        copies = ((name, self.copies[name]) for name in names or self.copies)
        return {n: Part(msgspec.json.decode(c.data), from_ms(c.fetched_at)) for n, c in copies}

    def _accepted(self, answer: Any) -> Copy:
        if isinstance(answer, Exception):
            raise answer
        if answer is None:
            raise FetchError("the answer is None; does the function return its result?")
        if not self._seed.allow_empty and self._seed.origin.is_empty(answer):
            raise FetchError("the answer is empty")
        return Copy(Raw(self._secrets.encode(answer)), self._now)

    def _note(self, name: str, error: Exception) -> None:
        record = self._previous.record
        earlier = record.failing.get(name) if record else None
        since = min(earlier.since, self._now) if earlier else self._now
        self.failing[name] = Failing(
            since, message := one_line(describe(error), 300), Failure.of(error, message)
        )
        log = SeedLog(f"{self._seed.name}/{name}")
        log.warning("%s", describe(error))
        log.debug("it was raised here:", exc_info=error)

    def _last_good(self, names: list[str]) -> dict[str, Copy]:
        seed, previous = self._seed, self._previous
        if not seed.origin.keep_data:
            return {}
        stored = previous.copies()
        copies = dict(stored or {})
        for name, part in self._adopted(names, copies).items():
            fetched_at = min(to_ms(part.fetched_at), self._now)
            if name not in copies or copies[name].fetched_at < fetched_at:
                copies[name] = Copy(Raw(payload.encode(part.data)), fetched_at)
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

    def _adopted(self, names: list[str], copies: dict[str, Copy]) -> dict[str, Part]:
        """Parts taken from the served data, where another program wrote it or a copy is lost."""
        seed, previous = self._seed, self._previous
        served = previous.meta.parts
        wanted = [n for n in names if served is None or (n in served and n not in copies)]
        if not (wanted and previous.envelope):
            return {}
        adopt = seed.adopt or self._side_by_side
        return {n: part for n, part in adopt(previous.data()).items() if n in wanted}

    def _side_by_side(self, data: Any) -> dict[str, Part]:
        """Data that no hook has reshaped can be taken apart without one."""
        meta = self._previous.meta
        if self._seed.combine is not side_by_side or self._seed.transform or meta.parts is not None:
            return {}
        fetched_at = from_ms(meta.fetched_at or 1)
        return {n: Part(d, fetched_at) for n, d in data.items()} if isinstance(data, dict) else {}


def _is_ours(error: Exception) -> bool:
    """A refused credential, a missing secret or a bug: no publisher's recovery will mend it."""
    if isinstance(error, FetchError):
        return error.status in (401, 403)
    if isinstance(error, JSONDecodeError | UnicodeError):  # ValueErrors that a bad answer causes
        return False
    return isinstance(error, (ConfigError, *_BUGS))


def _all_failed(errors: dict[str, Exception]) -> Exception:
    if all(isinstance(error, ConfigError) for error in errors.values()):
        return next(iter(errors.values()))
    name, error = next(iter(errors.items()))
    return FetchError(f"every part failed; {name}: {describe(error)}")
