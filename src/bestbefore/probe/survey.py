"""What a probe found."""

from dataclasses import dataclass, field
from typing import Any

from bestbefore.data.excerpt import NewestRows, newest_rows
from bestbefore.data.series import SeriesTable
from bestbefore.dates.moments import iso
from bestbefore.model import declaration as valid
from bestbefore.model.seed import Seed
from bestbefore.probe.candidates import Choice


@dataclass
class Survey:
    """Times are epoch ms.

    `settings` is the seed's table, without budgets. `releases` are the latest distinct dates,
    oldest first. `choices` are the ways to date it that were tried, its own first. With any
    `reasons` for doubt, a person must choose among them. `warnings` ask for nothing.
    """

    kind: str
    settings: dict[str, Any]
    seed: Seed
    records: int = 0
    has_more: bool = False  # that may be newer, on pages that were not read
    dated: int = 0
    newest: int | None = None
    oldest: int | None = None
    ahead_ms: int | None = None  # how far its dates reach into the future, if that is their point
    unit: str | None = None  # what its newest date stands for
    releases: list[int] = field(default_factory=list)
    written: list[object] = field(default_factory=list)  # a few dates, as the source gives them
    choices: list[Choice] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    table: SeriesTable | None = None  # its rows, where they were asked for

    def newest_rows(self, rows: int, columns: int) -> NewestRows | None:
        until = self.newest or (0 if self.ahead_ms else None)
        values = valid.columns(self.settings.get("value", []))
        return newest_rows(self.table, until, values, (rows, columns)) if self.table else None

    @property
    def doubts(self) -> list[str]:
        """The reasons in one text with the flags to choose from; none if it is sure."""
        ways = "; ".join(
            f"{one.flags()} gives {iso(one.newest)}" if one.newest else one.flags()
            for one in self.choices
        )
        return [f"{' '.join(self.reasons)} Choose one: {ways}."] if self.reasons else []
