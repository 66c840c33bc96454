import time
from datetime import timedelta

import pytest

from bestbefore import Budget, ConfigError, Seed
from tests.support import Upstream, at, dated_seed, stored


@pytest.fixture(params=["UTC", "Pacific/Kiritimati", "America/Los_Angeles"], autouse=True)
def machine_zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("calendar", "zone", "since", "deadline"),
    [
        (None, None, "2026-05-08T15:00", "2026-05-12T15:00"),
        (None, None, "2026-05-09T15:00", "2026-05-13T00:00"),  # from a Saturday
        ("ECB", None, "2018-03-29T14:00", "2018-04-04T14:00"),  # Easter
        ("ecb", None, "2025-12-31T14:00", "2026-01-05T14:00"),
        ("US", None, "2024-02-28T12:00", "2024-03-01T12:00"),
        ("IL", None, "2026-01-08T12:00", "2026-01-12T12:00"),  # its weekend starts on Friday
        ("DE-BY", None, "2026-01-05T12:00", "2026-01-08T12:00"),
        ("NYSE", "America/New_York", "2026-03-06T16:00-05:00", "2026-03-10T16:00-04:00"),
        ("NYSE", "America/New_York", "2026-10-30T23:00-04:00", "2026-11-03T23:00-05:00"),
    ],
)
def test_two_business_days(calendar, zone, since, deadline):
    budget = Budget.parse("2 Business Days", calendar=calendar, timezone=zone)
    assert budget.deadline(at(since)) == at(deadline)


@pytest.mark.parametrize("text", ["1 business day", "3bd", "2 working days 12h"])
def test_it_parses_back(text):
    assert Budget.parse(str(Budget.parse(text))) == Budget.parse(text)


@pytest.mark.parametrize(
    "settings",
    [
        {"calendar": "NYSEE"},
        {"calendar": "US-XX"},
        {"calendar": "utils"},
        {"every": "1bd"},
        {"max_silence": "1.5bd"},
        {"max_silence": "0 business days"},
        {"period": "moth"},
        {"ignore": ["a[["]},
    ],
)
def test_what_is_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Seed("it", **settings)


def test_an_older_reader_reaches_the_same_verdict(run, store, clock, check):
    clock.now = at("2026-03-27T18:00")  # Berlin's clocks go forward on the Sunday
    seed = dated_seed(
        Upstream(["2026-03-26"]), max_content_age="2bd", timezone="Europe/Berlin", max_stale="9d"
    )
    run(seed)
    assert stored(store, seed.meta_key)["maxContentAgeMin"] == 4 * 1440 - 60
    for late, status in ((0, "OK"), (1, "STALE_CONTENT")):
        clock.now = at("2026-03-31T00:00+02:00") + timedelta(minutes=late)
        assert check(seed)["status"] == check(Seed(seed.name, max_stale="9d"))["status"] == status
