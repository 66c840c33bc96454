"""A made-up fleet with ten days behind it, lived through by the real runner and sweeps."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bestbefore.core.seed import Seed
from bestbefore.dates.moments import HOUR, Clock
from bestbefore.demo.loopback import serving
from bestbefore.demo.seeds import made_up_seeds, portal_table
from bestbefore.demo.sources import portal_listing
from bestbefore.history.sweeper import Sweeper
from bestbefore.loading import Config
from bestbefore.runner.outside import parse_report, take_report
from bestbefore.runner.run import run_seed
from bestbefore.server_state import ServerState

_PAST_HOURS, _STEP_HOURS = 240, 2
_UNOBSERVED_HOURS = range(150, 156)  # a gap, so that the timelines show one


class _Rewindable:
    """A clock that says `pretended` while that is set."""

    def __init__(self, real: Clock) -> None:
        self._real = real
        self.pretended: datetime | None = None

    def __call__(self) -> datetime:
        return self.pretended or self._real()


@contextmanager
def fleet(real_clock: Clock = lambda: datetime.now(UTC)) -> Iterator[ServerState]:
    """Yield a server's state, after running ten days of the fleet on a pretend clock."""
    start, clock = real_clock().astimezone(UTC), _Rewindable(real_clock)
    with serving(lambda path: (200, portal_listing(start, clock()))) as url:
        document = {"store": "sqlite:///:memory:", "seeds": {"cityPortal": portal_table(url)}}
        config = Config(Path(__file__), document, {})
        export = Seed("nightlyExport", max_stale="26h", owner="markets")
        config.seeds = [*made_up_seeds(start), *config.seeds, export]
        with config.store:
            _live_through_the_past(config, export, start, clock)
            yield ServerState(config, real_clock)


def _live_through_the_past(
    config: Config, export: Seed, start: datetime, clock: _Rewindable
) -> None:
    """Run and sweep up to `start`. `export` is watched: it reports each night, but not the last."""
    past = ServerState(config, clock)
    sweeper = Sweeper(past, max_gap_ms=(_STEP_HOURS + 1) * HOUR)
    fetched = [seed for seed in config.seeds if not seed.watched]
    for hours in range(_PAST_HOURS, -1, -_STEP_HOURS):
        if hours in _UNOBSERVED_HOURS:
            continue
        for number, seed in enumerate(fetched):
            if hours % max(seed.schedule.two_runs().ms // 2 // HOUR, _STEP_HOURS) == 0:
                minutes = 12 + 2 * (len(fetched) - number)  # in order, so inputs run first
                clock.pretended = start - timedelta(hours=hours, minutes=minutes)
                run_seed(seed, store=config.store, clock=clock)
        clock.pretended = start - timedelta(hours=hours, seconds=30)
        if hours % 24 == 18 and hours > 24:
            told = parse_report(export, {"recordCount": 48_200 - hours}, past.now())
            take_report(export, told, config.store, past.now())
        sweeper.sweep()
    clock.pretended = None
