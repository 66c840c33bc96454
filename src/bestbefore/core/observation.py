"""What one run saw of its source: of the seed as a whole, and of each of its parts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bestbefore.core.envelope import PartMeta
from bestbefore.core.failure import Failure
from bestbefore.core.parts import DeclaredGroups
from bestbefore.core.records import Outline
from bestbefore.dates.column import Column


class Fetched(NamedTuple):
    """An answer. What follows `size` is filled in for the whole seed, once its hooks have run."""

    data: Any
    outline: Outline = Outline()
    size: int = 0  # bytes, as the source sent them
    records: int | None = None
    dates: Column | None = None  # None if it has no `content_dates`, or that failed
    digests: tuple[str, ...] = ()  # of undated content, as `Content` has them
    revision: str | None = None  # a digest of any content, if its every change meets a deadline
    warnings: tuple[str, ...] = ()
    copies: Mapping[str, PartMeta] = {}  # the parts that it is made of, new or carried over
    groups: DeclaredGroups | None = None  # where the source gives its groups their budgets


class NotModified(NamedTuple):
    """The source says that the copy which we hold is still its latest."""


class Failed(NamedTuple):
    failure: Failure


Answer = Fetched | NotModified | Failed


class Observation(NamedTuple):
    run_id: str
    duration_ms: int
    whole: Answer
    parts: Mapping[str, Answer] = {}
