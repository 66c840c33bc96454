import sqlite3

import pytest
from sqlalchemy import create_engine

from tests.support import ms
from tests.support.postgres import running_postgres
from tests.support.servers import free_port

ORDERS = """create table orders as
select 'north' as region, '2026-05-04 12:00:00' as at union select 'south', '2026-04-01 12:00:00'"""
FOREVER = "with recursive n(i) as (select 1 union all select i from n) select count(*) as at from n"


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        url = server.url
        with create_engine(url).begin() as connection:
            connection.exec_driver_sql(
                f"{ORDERS}; alter table orders alter at type timestamp using at::timestamp"
            )
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def query(request, declare, tmp_path):
    url = "sqlite:///shop.db" if request.param == "sqlite" else request.getfixturevalue("postgres")
    sqlite3.connect(tmp_path / "shop.db").execute(ORDERS).connection.close()
    return lambda text, *more: declare(f'sql = "{url}"', f'query = "{text}"', 'date = "at"', *more)


def test_groups_are_judged_apart_and_no_rows_are_kept(query, run, check):
    text = "select region, max(at) as at from orders where region not like '%:x' group by region;"
    seed = query(text, 'group_by = "region"', 'max_part_age = "2 business days"')
    assert (run(seed).data, check(seed)["staleParts"]) == (None, ["south"])
    assert check(seed)["newestItemAt"] == ms("2026-05-04T12:00")


@pytest.mark.parametrize(
    "text",
    [
        "delete from orders returning at",
        "with gone as (delete from orders returning at) select * from gone",
        "select 1 as at; commit; delete from orders; commit",
        "drop table orders",
        "vacuum into 'copy.db'",
    ],
)
def test_it_cannot_write(query, run, tmp_path, text):
    assert run(query(text)).outcome == "failed"
    assert len(run(query("select * from orders", "keep_data = true")).data) == 2
    assert not (tmp_path / "copy.db").exists()


def test_it_ends_at_the_timeout(query, run):
    assert "timed out" in run(query(FOREVER, 'timeout = "1s"')).error


@pytest.mark.parametrize(
    "url",
    ["sqlite:///absent.db", "nosuch://me:hunter2@host", "postgresql://me:hunter2@127.0.0.1:{}"],
)
def test_a_database_that_is_not_there(declare, run, tmp_path, url):
    result = run(declare(f'sql = "{url.format(free_port())}"', 'query = "select 1"'))
    assert (result.outcome, "hunter2" in result.error) == ("failed", False)
    assert not (tmp_path / "absent.db").exists()


def test_a_year_and_a_month_are_joined(declare, run, check):
    query = 'query = "select 2026 as y, 3 as m"'
    seed = declare('sql = "sqlite://"', query, 'date = ["y", "m"]', 'max_silence = "1d"')
    run(seed)
    assert check(seed)["newestItemAt"] == ms("2026-04-01") - 1


def test_a_long_schedule_is_split_into_past_and_future_by_the_runs_clock(declare, run, check):
    steps = "with recursive n(i) as (select -3 union all select i + 1 from n where i < 4000)"
    select = "select datetime('2026-05-04', i || ' minutes') as at from n where i < 0 or i > 999"
    settings = ('date = "at"', 'max_content_age = "9d"')
    seed = declare('sql = "sqlite://"', f'query = "{steps} {select}"', *settings)
    run(seed)
    assert check(seed)["newestItemAt"] == ms("2026-05-03T23:59")


@pytest.mark.parametrize("columns", ["max(at) as at", "max(at) as at, count(*)"])
def test_the_newest_of_no_rows_is_no_record(query, run, check, columns):
    text = f"select {columns} from orders where region = 'west'"
    seed = query(text, 'max_content_age = "1d"', "allow_empty = true")
    run(seed)
    assert (check(seed)["records"], check(seed)["status"]) == (0, "OK")


def test_a_value_that_is_no_date_is_named(query, run, check):
    run(seed := query("select 'n/a' as at", 'max_content_age = "1d"'))
    assert "'n/a' in 'at'" in check(seed)["warnings"][0]
    assert (check(seed)["status"], check(seed)["cause"]) == ("STALE_CONTENT", "fetch")


@pytest.mark.parametrize(("more", "severity"), [("", "degraded"), ('escalate = "30d"', "critical")])
def test_no_rows_can_count_as_stale(query, run, check, more, severity):
    text = "select max(at) as at from orders where region = 'west'"
    seed = query(text, 'max_content_age = "1d"', "empty_is_stale = true", more)
    run(seed)
    found = check(seed)
    assert (found["status"], found["severity"]) == ("STALE_CONTENT", severity)
    assert (found["newestItemAt"], "no rows" in found["reason"]) == (None, True)


def test_a_group_that_is_null_is_judged(query, run, check):
    text = "select nullif(region, 'south') as region, max(at) as at from orders group by region"
    run(seed := query(text, 'group_by = "region"', 'max_part_age = "2d"'))
    assert check(seed)["staleParts"] == ["(none)"]
