import json

import pytest

from bestbefore import run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.monitor.history.timeline import read_history
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Upstream, dated_seed, ms


@pytest.fixture
def fleet(live, publisher, clock):
    """Three webhooks: one for all, one that selects a dependent, and a pager."""
    targets = {"all": "", "team": 'seeds = ["d39"]', "pager": 'on = "critical"'}
    publisher.routes["/"] = "ok"
    url = publisher.url.replace("http", "json")
    state = live("\n".join(f'[[alerts]]\nurl = "{url}/{n}"\n{s}' for n, s in targets.items()))
    sweeper = Sweeper(state, HOUR)

    class Fleet:
        config = state.config

        def after(self, seeds, **length):
            clock.advance(**length)
            for _ in range(3):
                for seed in seeds:
                    run_seed(seed, store=state.config.store, clock=clock)
                sweeper.sweep()
                clock.advance(minutes=1)
            return [len(self.heard(name)) for name in targets]

        def heard(self, name):
            return [json.loads(r.body) for r in publisher.requests if name in r.path]

    return Fleet()


def copy_of(source, name):
    fetch = lambda run: run.input(source)  # noqa: E731
    return dated_seed(fetch, name, depends_on=[source], max_content_age="10d")


def test_one_stalled_input_is_one_alert_and_one_recovery(fleet, clock):
    upstream = Upstream([clock.ago(days=8)])
    seeds = [dated_seed(upstream, "raw")]
    seeds += [copy_of("raw" if i < 20 else f"d{i - 20}", f"d{i}") for i in range(40)]
    fleet.config.seeds = seeds
    assert fleet.after(seeds) == [0, 0, 0]
    assert fleet.after(seeds, hours=25) == [1, 1, 0]
    (alert,), (teams,) = fleet.heard("all"), fleet.heard("team")
    assert alert["title"] == "raw is STALE_CONTENT, which affects 40 seeds"
    assert all(seed.name in alert["message"] for seed in seeds)
    assert teams["title"] == "raw is not ok, so d39 is STALE_CONTENT"
    assert teams["message"].startswith("raw: STALE_CONTENT")
    assert fleet.after(seeds, days=2) == [1, 1, 0]  # their own budgets have run out
    upstream.answer = [clock.ago()]
    assert fleet.after(seeds[:1]) == fleet.after(seeds[:21]) == [2, 1, 0]
    assert fleet.after(seeds) == fleet.after(seeds, hours=5) == [2, 2, 0]
    assert fleet.heard("all")[1]["title"].startswith("raw has recovered")


def test_a_dependents_own_trouble_is_its_own_alert(fleet, clock):
    upstream = Upstream([clock.ago(days=11)])
    raw = dated_seed(upstream, "raw")
    stuck = dated_seed(Upstream(upstream.answer), "stuck", depends_on=["raw"])
    fleet.config.seeds = seeds = [raw, stuck, copy_of("raw", "dead")]
    assert fleet.after(seeds) == [1, 0, 0]
    assert fleet.after(seeds[:2], hours=3) == [2, 0, 1]
    assert fleet.heard("pager")[0]["title"] == "dead is STALE_SEED"
    upstream.answer = [clock.ago()]
    fleet.after(seeds[:2]), fleet.after([])
    assert fleet.heard("all")[-1]["title"] == "stuck is STALE_CONTENT"


def test_escalation_reaches_the_pager_and_the_history(fleet, clock):
    upstream = Upstream([clock.ago(days=9, hours=1)])
    fleet.config.seeds = seeds = [dated_seed(upstream, escalate="12h")]
    assert fleet.after(seeds) == [1, 0, 0]
    assert fleet.after(seeds, hours=11) == [2, 0, 1]
    assert fleet.heard("all")[1]["title"] == "news is now STALE_CONTENT and critical"
    (incident,) = read_history(seeds[0], fleet.config.store, ms(clock())).incidents
    assert incident.reply().severity == "critical"
    upstream.answer = [clock.ago()]
    assert fleet.after(seeds) == [3, 0, 2]
