import pytest

from bestbefore import Seed
from bestbefore.engine.due import due_at, is_due, jittered, retry_pause_ms
from bestbefore.verdict.records import Attempt, Failure, RunRecord
from tests.support import Upstream, ms

T = ms("2026-05-04T12:00")
HOURLY = Seed("it", fetch=Upstream([1]), every="1h")


def record_of(seed, at=T, took=0, failures=0, retry_after=0, host=None):
    failure = Failure("answer", retry_after=retry_after) if failures else None
    last = Attempt("id", at, "kept" if failures else "published", took, failure=failure)
    digests = {"source": seed.fingerprint(), "settings": seed.settings_digest()}
    return RunRecord(last, failures, host=host, **digests)


@pytest.mark.parametrize(
    ("last", "wait"),
    [
        ({"took": 700}, 3_600_000),
        ({"took": 700, "failures": 1}, 15_700),
        ({"took": 700, "failures": 1, "retry_after": 1000}, 15_700),
        ({"took": 700, "failures": 1, "retry_after": 7_200_000}, 7_200_700),
        ({"took": 4_000_000, "failures": 1}, 3_600_000),
    ],
)
def test_the_wait_after_a_run(last, wait):
    assert due_at(HOURLY, record_of(HOURLY, **last), T) == T + wait


def test_pauses_double_up_to_half_an_hour():
    pauses = [retry_pause_ms(failures) // 1000 for failures in (1, 2, 3, 4, 7, 8, 100_000)]
    assert pauses == [15, 30, 60, 120, 960, 1800, 1800]


@pytest.mark.parametrize(
    ("every", "last", "first"),
    [
        ("1h", {}, 3_570_000),
        ("100s", {}, 95_000),
        ("1h", {"failures": 1, "retry_after": 3_600_000}, 3_600_000),
    ],
)
def test_an_interval_has_slack_and_retry_after_has_none(every, last, first):
    seed = HOURLY.replace(every=every)
    record = record_of(seed, **last)
    assert [is_due(seed, record, T + first + step) for step in (-1, 0, 1)] == [False, True, True]


def test_jitter_spreads_seeds_over_a_twentieth_of_the_interval():
    seeds = [Seed(f"s{n}", fetch=Upstream([1]), every="1s") for n in range(600)]
    assert {jittered(s, record_of(s), T) - T for s in seeds} == set(range(1000, 1051))


def test_a_run_dated_in_the_future_does_not_count():
    assert not is_due(HOURLY, record_of(HOURLY), T - 60_000)
    assert jittered(HOURLY, record_of(HOURLY), T - 60_001) == 0


def test_a_changed_declaration_is_due_but_a_record_without_settings_is_no_change():
    for field, value, expected in [
        ("source", "0", True),
        ("source", "z", True),
        ("settings", "other", True),
        ("settings", "", False),
    ]:
        record = record_of(HOURLY)
        setattr(record, field, value)
        assert is_due(HOURLY, record, T) == expected


@pytest.mark.parametrize("line", ["30 2 * * *", "*/20 * * * *", "15,45 1-3 * * *"])
@pytest.mark.parametrize("night", ["2026-10-24T23:00", "2026-03-28T23:00"])
def test_cron_moves_forward_when_the_clocks_change(line, night):
    schedule = Seed("it", fetch=Upstream([1]), cron=line, timezone="Europe/Berlin").schedule
    for moment in range(ms(night), ms(night) + 4 * 3_600_000, 300_000):
        assert moment < schedule.after(moment) <= moment + 25 * 3_600_000
