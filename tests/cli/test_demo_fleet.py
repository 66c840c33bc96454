"""The fleet behind `demo --serve` shows the same troubles whenever it starts."""

from datetime import datetime, timedelta

import pytest

from bestbefore.cli.demo.fleet import fleet
from bestbefore.engine.pointing import roll_back
from bestbefore.engine.rejected import rejected_answers
from bestbefore.engine.run import OneRun, run_seed
from bestbefore.monitor.report import report_on
from bestbefore.runtime.threads import run_blocking

TROUBLES = {
    "ferryTimetable": ("STALE_SEED", "fetch"),
    "ferryDelays": ("STALE_CONTENT", "upstream"),
    "travelDigest": ("STALE_CONTENT", "upstream"),
    "fuelPrices": ("STALE_CONTENT", "publisher"),
    "grainPrices": ("STALE_SEED", "fetch"),
    "outbreakNotices": ("STALE_CONTENT", "publisher"),
    "topicWatch": ("STALE_CONTENT", "fetch"),
    "cityPortal": ("STALE_CONTENT", "publisher"),
    "reservoirLevels": ("COVERAGE_PARTIAL", "publisher"),
    "snowDepth": ("STALE_CONTENT", "publisher"),
    "nightlyExport": ("STALE_SEED", "job"),
}


def troubles(state):
    checks = report_on(state.config, at=state.clock()).checks
    return {name: (one.status, one.cause) for name, one in checks.items() if one.status != "OK"}


@pytest.mark.parametrize(
    "start", ["2027-01-01T00:00:00Z", "2027-03-28T02:59:59Z", "2027-07-05T23:31:00-07:00"]
)
def test_the_troubles_do_not_depend_on_the_time_and_outlast_a_run(start):
    now = datetime.fromisoformat(start)
    with fleet(lambda: now) as state:
        assert troubles(state) == TROUBLES
        late = report_on(state.config, at=now).checks["fuelPrices"].late_min
        assert 180 <= late <= 240
        now += timedelta(hours=1)
        for seed in state.config.seeds:
            if not seed.watched:
                run_seed(seed, store=state.config.store, clock=state.clock)
        assert troubles(state) == TROUBLES


def test_the_rejected_answer_can_be_accepted_and_each_fetched_seed_rolled_back():
    with fleet() as state:
        store, grain = state.config.store, state.config.by_name["grainPrices"]
        (answer,) = rejected_answers(grain, store)
        assert "shrink" in answer.reason
        assert run_blocking(OneRun(grain, store).result(accept=True)).records == 3
        assert "grainPrices" not in troubles(state)
        assert roll_back(grain, None, 1, None, store, state.now()).records == 12
        for seed in state.config.seeds:
            if not seed.watched and seed.name != "outbreakNotices":  # quiet for all ten days
                assert roll_back(seed, None, 1, None, store, state.now()).records
