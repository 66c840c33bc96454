from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bestbefore import Budget, ConfigError, Seed
from tests.support import NOW


@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("150s", timedelta(seconds=150)),
        ("90m", timedelta(minutes=90)),
        ("48H", timedelta(hours=48)),
        (" 9 Days ", timedelta(days=9)),
        ("2w", timedelta(days=14)),
        ("13mo", timedelta(days=390)),
        ("1 year", timedelta(days=365)),
        ("1d 12h", timedelta(hours=36)),
        ("1.5d", timedelta(hours=36)),
        (timedelta(minutes=5), timedelta(minutes=5)),
    ],
)
def test_spellings(text, length):
    assert Budget.parse(text).deadline(NOW) == NOW + length


@pytest.mark.parametrize(
    "value",
    [9, 1.5, True, "9", "0d", "-1d", "nan d", "inf", "", "9 fortnights", "999y", timedelta(0)],
)
def test_refusals_show_what_to_write(value):
    with pytest.raises(ConfigError, match='"9d"'):
        Budget.parse(value)


@given(st.integers(1, 10**12))
def test_a_budget_reads_back_what_it_prints(length):
    budget = Budget.parse(timedelta(milliseconds=length))
    assert Budget.parse(str(budget)) == budget


@pytest.mark.parametrize(
    ("schedule", "max_stale"),
    [
        ({}, "2h"),
        ({"every": "24h"}, "48h"),
        ({"every": "1s"}, "1m"),
        ({"cron": "*/5 * * * *"}, "10m"),
        ({"cron": "0 6 * * 1-5"}, "4d"),
        ({"cron": "0 9-17 * * *"}, "17h"),
        ({"cron": "0 0 1 * *"}, "62d"),
    ],
)
def test_the_run_budget_is_two_missed_runs(schedule, max_stale):
    assert Seed("it", **schedule).max_stale == Budget.parse(max_stale)
