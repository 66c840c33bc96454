"""The three ways in which things go wrong: our set-up, a source, or the store."""

import inspect
import os
import re
import traceback
import warnings
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from itertools import takewhile
from typing import Any, Literal, Self

FailureKind = Literal[
    "unreachable",  # the host gave no answer at all: no connection, or none in time
    "answer",  # what came is of no use: an error status, a broken body, another format
    "rejected",  # the answer was read, and a check refused it
    "config",
    "bug",
    "store",
]


class BestBeforeError(Exception):
    """The base of every error that bestbefore raises."""


class ConfigError(BestBeforeError):
    """A declaration, a setting or a command line is wrong. The message names the fix."""

    def __init__(self, problem: str, *, seed: str | None = None, setting: str | None = None):
        self.problem = problem
        self.seed = seed
        self.setting = setting
        place = [f"seed {seed!r}" if seed else "", f"setting {setting!r}" if setting else ""]
        where = ", ".join(filter(None, place))
        super().__init__(f"{where}: {problem}" if where else problem)

    def of(self, seed: str | None, setting: str | None = None) -> "ConfigError":
        """Return the same problem, placed in a seed and a setting unless it has them already."""
        return ConfigError(self.problem, seed=self.seed or seed, setting=self.setting or setting)


class FetchError(BestBeforeError):
    """A source gave no usable answer. `status` is the HTTP status, if that was the cause."""

    body = ""
    """The start of the body that came with an error status, without secrets."""

    # Ours alone; they mean what the fields of `Failure` do.
    kind: FailureKind = "answer"
    host: str | None = None
    retry_after = 0
    waits_for_its_turn = False
    _quote = ""

    def __init__(self, problem: str, *, status: int | None = None):
        self.status = status
        super().__init__(problem)

    def quoting(self, quote: str) -> Self:
        """End the message with a piece of the answer that may be data, and return the error."""
        self._quote, self.args = quote, (f"{self}{quote}",)
        return self

    def drop_quote(self) -> None:
        """Take out of the message what `quoting` has added."""
        self.args = (str(self).removesuffix(self._quote),)


class Rejected(FetchError):
    """A source answered, and a check refused to publish the answer."""

    kind = "rejected"

    def __init__(self, problem: str):
        super().__init__(f"rejected: {problem}")


class OnlyWatched(ConfigError):
    """An action needs a seed of ours, and another program writes this one."""

    def __init__(self, seed: str):
        problem = "it is only watched, as another program runs it; give it a source"
        super().__init__(problem, seed=seed)


class StaleError(BestBeforeError):
    """The copy that was asked for is not `OK`. The message has the reason."""


class StaleWarning(UserWarning):
    """The copy that was given is not `OK`. The message has the reason."""


class Unusable(BestBeforeError):
    """A command cannot do what was asked: it cannot read the source, or has no such copy."""


class IsRunning(Unusable):
    """A run holds the seed's lease."""

    def __init__(self, seed: str):
        super().__init__(f"{seed} is running; try again when it has finished")


class NoData(Unusable):
    """Nothing is stored for a seed, or only the verdict on its data."""


class StoreError(BestBeforeError):
    """The store could not be reached, or refused a call."""


class DamagedValue(StoreError):
    """The store gave a payload that makes no sense."""


class StoreFull(StoreError):
    """The store refused a write for lack of space."""


class RequestTooLarge(StoreError):
    """A call was not sent, as it is larger than the store takes."""


class ReadOnlyStore(StoreError):
    """The store lets us watch, but not write."""


def start_of(text: str, chars: int) -> str:
    """Return a text's start for a message. It cuts no word, as half a secret is not redacted."""
    return text if len(text) <= chars else re.sub(r'[^\s",]*$', "…", text[:chars], count=1)


def nearest(word: str, known: Iterable[str]) -> str:
    """Return the hint that ends a message about a mistyped name."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    typed = word.lower()
    close = (
        get_close_matches(typed, names, n=1, cutoff=0.72)  # lower, and `html` suggests `ttl`
        or [name for name in names if sorted(name) == sorted(typed)]
        or [name for name in names if len(typed) > 3 and typed in name]
        or get_close_matches(typed, [name for name in names if name[:3] == typed[:3]], n=1)
    )
    if len(close) == 1:
        return f"did you mean {names[close[0]]!r}?"
    listed = sorted(names.values())
    return f"known: {', '.join(listed[:40]) or 'none'}{', …' if len(listed) > 40 else ''}"


def require(module: str, *, extra: str) -> None:
    """Say how to install an optional library, before an import would fail for want of it."""
    if find_spec(module) is None:
        raise ConfigError(
            f"this needs {module}; install bestbefore with its [{extra}] extra:"
            f" in its checkout, run pip install '.[{extra}]'"
        )


class MissingLibrary(ConfigError, ImportError):
    """A library that only some users want is not installed."""


def optional(module: str) -> Any:
    """Import a library that is no dependency of ours, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise MissingLibrary(f"this needs {module}; run: pip install {module}") from None


def warn_the_caller(warning: Warning) -> None:
    """Warn at the line of the user's that has called us, however deep we are."""
    package = os.path.dirname(__file__) + os.sep
    frames = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    warnings.warn(
        warning,
        stacklevel=1 + sum(1 for _ in takewhile(lambda file: file.startswith(package), frames)),
    )
