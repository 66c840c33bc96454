import pickle

import pytest

from bestbefore import ConfigError, Seed
from tests.support import end_of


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


@pytest.mark.parametrize("setting", ["every", "max_stale", "name", "date", "anything"])
def test_a_seed_is_frozen(setting):
    seed = Seed("it", table={"a": "a.csv"}, date="day", max_part_age="2d")
    for change in (lambda: setattr(seed, setting, "5m"), lambda: delattr(seed, setting)):
        with pytest.raises(AttributeError, match=rf"\.replace\({setting}="):
            change()
    for table in (seed.parts, seed.max_part_age):
        with pytest.raises(TypeError):
            table["b"] = "5m"


def test_a_source_is_declared_in_python_as_in_the_file(declare, tmp_path, run, check):
    (path := tmp_path / "gdp.csv").write_text("DATE,geo,GDP\n2026-05-01,DE,5\n2026-05-02,FR,6\n")
    settings = {"date": "DATE", "where": {"geo": "DE"}, "max_content_age": "9d"}
    seed = Seed("it", table=path, **settings)
    typed = declare(
        f'table = "{path}"', 'date = "DATE"', 'where.geo = "DE"', 'max_content_age="9d"'
    )
    assert (seed.fingerprint(), seed.settings_digest()) == (
        typed.fingerprint(),
        typed.settings_digest(),
    )
    assert run(pickle.loads(pickle.dumps(seed))).records == 1
    assert check(seed)["newestItemAt"] == end_of("2026-05-01")
    sums = seed.replace(where=None, transform=lambda rows: [sum(int(row["GDP"]) for row in rows)])
    assert (run(sums).data, check(sums)["records"]) == ([11], 1)
    assert check(sums)["newestItemAt"] == end_of("2026-05-02")


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"table": "a", "json": "b"}, "one source"),
        ({"table": "a", "fetch": print}, "`table` does that"),
        ({"table": "a", "items": "b"}, "goes with `json`"),
        ({"date": "b"}, "goes with `json`"),
        ({"table": "a", "shet": 1}, "did you mean 'sheet'"),
        ({"table": "a", "max_content_age": "1d"}, "needs `date`"),
    ],
)
def test_a_source_and_its_settings_must_fit(settings, says):
    with pytest.raises(ConfigError, match=says):
        Seed("it", **settings)
