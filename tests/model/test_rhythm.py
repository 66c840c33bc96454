from datetime import timedelta

import pytest

from bestbefore import Budget, ConfigError, Seed, suggest_budget
from tests.support import NOW, Upstream, at, dated_seed, manifest, shared


def after(*gaps):
    """Releases that lie so many hours apart."""
    return [NOW + timedelta(hours=sum(gaps[:n])) for n in range(len(gaps) + 1)]


@pytest.mark.parametrize("history", manifest("histories"))
def test_real_publishers_seldom_outrun_their_budget(history):
    """The bound is far from any tuned figure: a 98th percentile misses about 2% by design."""
    lines = shared(f"histories/{history['file']}").read_text().split()
    dates = [at(line.removesuffix("Z")) for line in lines]
    sample = range(20, len(dates), len(dates) // 40)
    budgets = {n: suggest_budget(dates[max(n - 101, 0) : n]) for n in sample}
    late = [n for n, budget in budgets.items() if dates[n] > budget.deadline(dates[n - 1])]
    assert len(late) <= 0.1 * len(sample)


@pytest.mark.parametrize(
    ("dates", "budget"),
    [
        (after(*[168] * 30), "8 days 18 hours"),
        (after(*[24] * 30, 240, *[24] * 20, 300, 24, 24)[::-1], "1 day 6 hours"),
        (after(*([0.01] * 30 + [23.7]) * 20), "1 day 6 hours"),
        (after(*([1] * 14 + [10]) * 30), "12 hours 30 minutes"),
        ([day for day in after(*[24] * 25) if day.weekday() < 5], "1 business day 6 hours"),
    ],
    ids=["weekly", "two stalls", "daily bursts", "nights", "weekdays"],
)
def test_a_rhythm(dates, budget):
    assert str(suggest_budget(dates)) == budget


def test_business_time_stops_for_the_weekend():
    assert Budget.parse("1bd 4h").deadline(at("2026-05-07T23:00")) == at("2026-05-11T03:00")


def test_too_little_history():
    with pytest.raises(ConfigError, match="too little history"):
        suggest_budget(after(1, 1, 0, 0, 0, 0, 0, 0, 0))


def test_auto_follows_the_history_and_learns_nothing_from_a_stall(run, check, clock):
    upstream = Upstream([0])
    seed = Seed("it", fetch=upstream, max_silence="auto")
    run(seed)
    assert "not known yet" in check(seed)["reason"]
    for _ in range(3):
        for _ in range(25):
            clock.advance(days=1)
            upstream.answer = [clock.ago()]
            run(seed)
        assert check(seed)["maxSilenceMin"] == 31 * 60
        for _ in range(4):
            clock.advance(days=2)
            run(seed)
            assert check(seed)["status"] == "STALE_CONTENT"


def test_auto_starts_from_the_contents_own_dates(run, check):
    seed = dated_seed(Upstream([str(year) for year in range(2000, 2024)]), max_silence="auto")
    run(seed)
    assert 445 < check(seed)["maxSilenceMin"] / 1440 < 475


@pytest.mark.parametrize("per_day", [60, 150, 400, 800])
def test_a_quiet_night_is_no_stall_however_busy_the_day(per_day):
    day = [15 / per_day] * per_day
    dates = after(*[*day, 9] * 16, *day)[-1000:]  # as many as the store keeps
    assert str(suggest_budget(dates)) == "11 hours 15 minutes"


def test_two_stalls_do_not_stretch_the_budget_of_a_busy_source():
    day = [0.25] * 96
    assert str(suggest_budget(after(*day, 9, *day * 4, 9, *day * 2))) == "19 minutes"


def test_auto_sleeps_through_the_first_night_too(run, check, clock):
    upstream, statuses = Upstream(), set()
    seed = Seed("it", fetch=upstream, every="10m", max_silence="auto")
    for _ in range(4):
        for _ in range(60):
            clock.advance(minutes=15)
            upstream.answer = [clock.ago()]
            run(seed)
        clock.advance(hours=9)
        run(seed)
        statuses.add(check(seed)["status"])
    clock.advance(hours=3)
    run(seed)
    assert (statuses, check(seed)["status"]) == ({"OK"}, "STALE_CONTENT")
