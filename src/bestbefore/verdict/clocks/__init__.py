"""A seed's clocks: the kinds there are, how each is read, and the words for what it says.

To add a clock, write a subclass of `ClockKind`, put it in `CLOCK_KINDS`, and give `Check` its two
fields. The verdict, the gate, alerts, pages, plots and metrics iterate over kinds and readings.
"""

from bestbefore.model.seed import Seed
from bestbefore.verdict.clocks.ages import ContentAge, PartAge, RunAge, Silence
from bestbefore.verdict.clocks.deadline import ContentDue, PublishDue
from bestbefore.verdict.clocks.figures import FigureAge, Reach
from bestbefore.verdict.clocks.reading import ClockKind

CLOCK_KINDS: tuple[ClockKind, ...] = (
    RunAge(),
    PublishDue(),
    ContentAge(),
    Silence(),
    PartAge(),
    ContentDue(),
    FigureAge(),
    Reach(),
)
"""In the order in which they decide. The job's clock, which every seed has, is first."""
_COMMON_KINDS = tuple(kind for kind in CLOCK_KINDS if isinstance(kind, RunAge | ContentAge))
_WITH_FIGURES = (*_COMMON_KINDS, *(kind for kind in CLOCK_KINDS if isinstance(kind, FigureAge)))


def kinds_of(seed: Seed) -> tuple[ClockKind, ...]:
    """Return the kinds that can have a reading for a seed. Most have only two or three."""
    has_parts = seed.parts or seed.judges_parts
    if seed.watched or seed.max_silence or has_parts or seed.deadline or seed.min_ahead:
        return CLOCK_KINDS
    return _WITH_FIGURES if seed.follows_figures else _COMMON_KINDS
