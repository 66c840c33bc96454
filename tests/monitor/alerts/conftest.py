"""A fleet whose alerts are heard in a list."""

import pytest

from bestbefore import run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.monitor.sweeper import Sweeper


@pytest.fixture
def site(live, clock, redis):
    class Site:
        def start(self, *seeds, top=""):
            self.heard = []
            self.state = live(
                f'store = "{redis.url}"\n{top}\n[[alerts]]\nurl = "json://127.0.0.1/"'
            )
            for sender in self.state.senders.values():
                sender.send = self.heard.append
            self.sweeper = Sweeper(self.state, HOUR)
            self.use(*seeds)

        def use(self, *seeds):
            self.state.config.seeds = list(seeds)
            self.state.config.by_name = {seed.name: seed for seed in seeds}

        def after(self, *, run=True, sweeps=2, **length):
            """Return the titles that some time, a run and a minute of damping bring."""
            clock.advance(**length)
            before = len(self.heard)
            for seed in self.state.config.seeds if run else ():
                run_seed(seed, store=self.state.config.store, clock=clock)
            for turn in range(sweeps):
                clock.advance(minutes=bool(turn))
                self.sweeper.sweep()
            return [message.title for message in self.heard[before:]]

    return Site()
