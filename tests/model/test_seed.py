import pytest

from bestbefore import Budget, ConfigError, Seed


@pytest.mark.parametrize(
    ("arguments", "setting", "fix"),
    [
        ({"max_content_age": "9d"}, "max_content_age", "content_dates"),
        ({"content_dates": list}, "content_dates", "max_content_age"),
        ({"content_dates": list, "max_content_age": "90s"}, "max_content_age", "2 minutes"),
        ({"max_stale": 60}, "max_stale", "unit"),
        ({"ttl": "2h"}, "ttl", "exceed max_stale"),
        ({"every": "1h", "cron": "0 * * * *"}, "cron", "remove"),
        ({"cron": "61 * * * *"}, "cron", "0 6"),
        ({"cron": "0 0 30 2 *"}, "cron", "0 6"),
        ({"timezone": "Europe/Berlinn"}, "timezone", "Europe/Berlin"),
        ({"date_format": "%d/%m"}, "date_format", "year"),
        ({"on_demand": True}, "on_demand", "watched"),
        ({"allow_empty": "yes"}, "allow_empty", "true or false"),
        ({"min_records": -1}, "min_records", "whole number"),
        ({"count": 3}, "count", "function"),
        ({"key": "bestbefore:x"}, "key", "reserved"),
        ({"key": "a", "meta_key": "a"}, "meta_key", "differ"),
        ({"max_contentage": "9d"}, "max_contentage", "max_content_age"),
    ],
)
def test_a_wrong_declaration_names_the_seed_the_setting_and_the_fix(arguments, setting, fix):
    with pytest.raises(ConfigError, match=fix) as caught:
        Seed("news", fetch=print, **arguments)
    assert (caught.value.seed, caught.value.setting) == ("news", setting)
    assert "news" in str(caught.value)


@pytest.mark.parametrize("name", ["", "a/b", "a,b", "<b>", None])
def test_a_name_must_be_safe_in_urls_and_lists(name):
    with pytest.raises(ConfigError, match="cannot name a seed"):
        Seed(name)


def test_default_keys():
    assert (Seed("a").key, Seed("a").meta_key) == ("seed:a", "seed-meta:a")
    assert Seed("a", key="x:y:v12").meta_key == "seed-meta:x:y"


def test_a_new_schedule_replaces_the_other_kind():
    assert str(Seed("a", every="1h").replace(cron="0 6 * * *").schedule) == "cron 0 6 * * * (UTC)"


def test_assigning_to_a_setting_takes_effect(run, check, clock):
    seed = Seed("it", fetch=lambda run: [])
    seed.fetch, seed.min_records, seed.key = lambda run: [1], 2, "other"
    assert (run(seed).data, check(seed)["status"]) == ([1], "COVERAGE_PARTIAL")
    seed.max_stale = Budget.parse("1m")
    clock.advance(minutes=5)
    assert check(seed)["status"] == "STALE_SEED"
