"""What a run returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bestbefore.verdict.records import Outcome, RowCounts


class Unloaded(NamedTuple):
    """Stands for large data that the run had no need to load."""

    load: Callable[[], Any]


@dataclass(frozen=True)
class RunResult:
    """`outcome` is `published`; `held` (the release looks broken, and the last good copy stands);
    `kept` (the run failed, and that copy stands); `failed` (there is none); or `busy` (another run
    holds the lease). `data` is what is now being served.
    """

    outcome: Outcome
    data: Any = field(default=None, repr=False)
    error: str | None = None
    records: int | None = None
    misconfigured: bool = field(default=False, repr=False)  # the rest is for our own commands
    failed_parts: tuple[str, ...] = field(default=(), repr=False)
    version: int | None = field(
        default=None, repr=False, compare=False
    )  # one that it began to serve
    changes: RowCounts | None = field(default=None, repr=False, compare=False)
    remark: str = field(default="", repr=False, compare=False)  # sentences on its findings

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if isinstance(value, Unloaded):
            object.__setattr__(self, name, value := value.load())
        return value
