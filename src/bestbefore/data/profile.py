"""What is remembered of an answer, so that the next can be judged. Nothing here imports Arrow."""

from collections.abc import Mapping, Sequence
from statistics import median_low

from msgspec import Struct

from bestbefore.model.declaration import FindingKind

_REMEMBERED_VERSIONS = 30
_MOVES_TO_DOUBT = 2  # one may be a correction
_FEWEST_GAPS = 4  # fewer may be alike by chance


class Finding(Struct, frozen=True, gc=False):
    """A sign that a release is broken. `message` is a clause with the numbers."""

    kind: FindingKind
    message: str


class Profile(Struct, rename="camel", omit_defaults=True, gc=False):
    """What can be said of an answer without its rows. Times are epoch ms."""

    records: int = 0
    oldest: int | None = None  # these three are of the dates that had come
    newest: int | None = None  # its start
    newest_end: int | None = None
    furthest: int | None = None  # the end of its last date, be that in the future
    step_ms: int | None = None  # from one date to the next; 0 if they keep no rhythm
    columns: list[str] = []  # those that its rows all have
    is_transformed: bool = False  # so its version has other rows than it came with
    stray_lines: int | None = None  # of a table


class RunningTotal(Struct, array_like=True, gc=False):
    """How one column of a snapshot has moved from version to version."""

    versions: int = 0  # in which it rose
    rises: int = 0  # cells
    falls: int = 0
    former_sum: float = 0  # before it last moved
    since: int = 0  # epoch ms at which it was first seen to move


class Habits(Struct, rename="camel", omit_defaults=True):
    """What a source's sound versions have done.

    `shares` has, for each thing that can go wrong, the percentage that it touched in each of the
    last 30, newest first.
    """

    versions: int = 0
    shares: dict[str, list[int]] = {}
    totals: dict[str, RunningTotal] = {}  # by column
    often_zero: list[str] = []  # columns that have had many zeros, as rain and sunshine do
    lengths: list[int] = []  # the distinct rows of each, newest first

    def exceeds(self, what: str, percent: int) -> bool:
        """Return whether a share is over twice what two of them reached, or halfway to all."""
        usual = sorted([0, 0, *self.shares.get(what, ())])[-2]
        return percent > min(2 * usual, (100 + usual) // 2)

    def after(self, shares: Mapping[str, int], length: int) -> "Habits":
        recent = {
            what: [shares.get(what, 0), *self.shares.get(what, ())][:_REMEMBERED_VERSIONS]
            for what in {**self.shares, **shares}
        }
        kept = {what: own for what, own in recent.items() if any(own)}
        lengths = [length, *self.lengths][:_REMEMBERED_VERSIONS]
        return Habits(min(self.versions + 1, _REMEMBERED_VERSIONS), kept, lengths=lengths)


class Movement(Struct, array_like=True, gc=False):
    """When an answer's figures last moved, and how they have before. Times are epoch ms."""

    since: int
    newest: int  # the end of its newest date; without dates, when it came
    moves: int
    longest_ms: int  # of the standstills that have ended
    of_all: int  # a digest of its figures, in order
    of_last: int  # and of the last of each series


class OtherDates(Struct, array_like=True, gc=False):
    """An answer's columns of dates that `date` does not name."""

    newest: dict[str, int]  # epoch ms
    moves: dict[str, int]  # with the figures, since the named date last did

    def doubt(self) -> str | None:
        """Return a clause if one of them seems to be the real date."""
        name = max(self.moves, key=self.moves.__getitem__, default=None)
        if name is None or self.moves[name] < _MOVES_TO_DOUBT:
            return None
        return f"its figures keep changing while `date` stands still, and {name!r} moves with them"


def usual_gap(gaps: Sequence[int]) -> int:
    """Return the gap between dates that most are near, as months are to 30 days; or else 0."""
    if len(gaps) < _FEWEST_GAPS:
        return 0
    middle = median_low(gaps)
    return middle if 2 * sum(abs(gap - middle) <= middle / 8 for gap in gaps) > len(gaps) else 0
