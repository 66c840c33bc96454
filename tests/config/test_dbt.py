import sqlite3
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from bestbefore import ConfigError, load_config
from bestbefore.config.dbt import dbt_tables
from tests.support import ROOT, ms, shared
from tests.support.dbt import node, threshold, write_manifest
from tests.support.postgres import running_postgres
from tests.test_manual import examples, shell

# What `dbt source freshness` 1.11.16 answered on PostgreSQL 15, in the zone Asia/Tokyo, for
# tables filled as `fill` does it. The rules are those of two files in shared/fleets:
# dbt-made-edge-cases.yml and dbt-crypto.yml. An age of None is no rows.
AGES_MINUTES = [5, 30, 75, 120, 240, 780, 1800, 4320, 44640, None]
DBT_SAID = {
    "archive.back_on": "pass pass pass pass pass pass pass pass error error",
    "raw.trades": "pass warn error error error error error error error error",
    "shop.both_places": "pass pass pass pass warn warn warn error error error",
    "shop.by_query": "pass pass pass pass pass warn warn error error error",
    "shop.count_only": "pass pass pass pass pass warn warn error error error",
    "shop.empty_rule": "pass pass pass pass pass warn warn error error error",
    "shop.inherits": "pass pass pass pass pass warn warn error error error",
    "shop.no_error": "pass pass pass pass pass warn warn warn warn warn",
    "shop.null_filter": "pass pass pass pass pass warn warn error error error",
    "shop.own_warn": "pass pass pass warn warn warn warn error error error",
}
SEVERITY = {"pass": "ok", "warn": "degraded", "error": "critical"}
EU = "region = 'eu'"
US_QUERY = "select max(loaded_at) from {{ this }} where region = 'us'"
EDGE_CASES = [  # as that run's manifest had them
    *(node(f"shop.{n}", where=EU) for n in ("inherits", "count_only", "null_filter", "empty_rule")),
    node("shop.own_warn", "90 minute", where=EU),
    node("shop.both_places", "3 hour", where=EU),
    node(
        "shop.no_error",
        freshness={"warn_after": threshold("12 hour"), "error_after": None, "filter": EU},
    ),
    node("shop.by_query", where=EU, identifier="sync_log", loaded_at_query=US_QUERY),
    node("shop.switched_off", freshness=None),
    node("shop.bare_key", freshness=None),
    node("archive.stays_off", freshness=None),
    node("archive.back_on", None, "30 day"),
]


@pytest.fixture(scope="module")
def warehouse():
    with running_postgres() as server:
        url = server.url
        with psycopg.connect(url, autocommit=True) as database:
            database.execute("create database neondb")  # as the real project's is named
        url = url.removesuffix("postgres") + "neondb"
        with psycopg.connect(url) as database:
            database.execute("create schema main; create schema raw")
            database.execute("create table raw.trades (region text, ingested_at timestamptz)")
            for table in EDGE_CASES:
                columns = "(region text, loaded_at timestamp)"
                database.execute(f"create table {table['relation_name']} {columns}")
        yield url


def fill(url, now, age_minutes):
    """Give each table a row of that age; and those of `shop` a new one that must not count."""
    with psycopg.connect(url) as database:
        database.execute("set timezone = 'UTC'")
        for table in [*EDGE_CASES, node("raw.trades", relation_name="raw.trades")]:
            counted, other = ("us", "eu") if table["loaded_at_query"] else ("eu", "us")
            insert = f"insert into {table['relation_name']} values (%s, %s)"
            database.execute(f"delete from {table['relation_name']}")
            if age_minutes:
                database.execute(insert, (counted, now - timedelta(minutes=age_minutes)))
            if table["source_name"] == "shop":
                database.execute(insert, (other, now))


@pytest.fixture
def imported(configure):
    def seeds(path, url, more=""):
        text = f"{more}\n[[import]]\ndbt = '{path}'\nsql = '{url}'"
        return {seed.name: seed for seed in load_config(configure(text)).seeds}

    return seeds


@pytest.fixture
def read(tmp_path):
    return lambda *nodes: dbt_tables(write_manifest(tmp_path, *nodes), {"sql": "sqlite://"})


@pytest.mark.parametrize("project", ["edge cases", "real"])
def test_the_verdicts_are_dbts(project, warehouse, imported, tmp_path, run, check, clock):
    expected = {name: [SEVERITY[s] for s in said.split()] for name, said in DBT_SAID.items()}
    if project == "real":
        path = shared("fleets/dbt-crypto-manifest.json")
        expected = {"raw.trades": expected["raw.trades"]}
    else:
        path = write_manifest(tmp_path, *EDGE_CASES)
        del expected["raw.trades"]
    seeds = imported(path, warehouse)
    ours = {name: [] for name in seeds}
    for age_minutes in AGES_MINUTES:
        fill(warehouse, clock(), age_minutes)
        for name, seed in seeds.items():
            assert run(seed).outcome == "published"
            ours[name].append(check(seed)["severity"])
    assert ours == expected


def test_the_recipe(configure, tmp_path):
    page = ROOT / "docs/recipes/warehouse.md"
    (file, _), (steps,) = (examples(kind, page) for kind in ("toml", "sh"))
    configure(file.values[0])
    write_manifest(tmp_path, node("shop.orders"))
    loaded_at = datetime.now(UTC) - timedelta(hours=13)
    database = sqlite3.connect(tmp_path / "shop.db")
    database.execute(f"create table orders as select '{loaded_at}' as loaded_at")
    database.close()
    printed = shell(steps.values[0], WAREHOUSE_URL="sqlite:///shop.db")
    assert "shop.orders" in printed
    assert "STALE_CONTENT" in printed


@pytest.mark.parametrize(
    ("warn", "error", "expected"),
    [
        ("12 hour", "2 day", ("720m", "2160m", "3600s")),
        ("2 minute", None, ("2m", None, "30s")),
        (None, "1 hour", ("60m", True, "900s")),
        ("2 hour", "1 hour", ("60m", True, "900s")),
        ("0 hour", "1 hour", ("1m", "59m", "15s")),
    ],
)
def test_thresholds(read, warn, error, expected):
    table = read(node("a.b", warn, error)).tables["a.b"]
    assert (table["max_content_age"], table.get("escalate"), table["every"]) == expected


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"loaded_at_field": None}, "neither loaded_at_field"),
        ({"loaded_at_query": "select {{ var('at') }}"}, "Jinja"),
        ({"relation_name": None}, "relation_name"),
        ({"warn": "1 week"}, "'week'"),
        ({"warn": "-1 day"}, "below zero"),
        ({"freshness": {"warn_after": {"count": 5}}}, "both `count` and `period`"),
        ({"freshness": "daily"}, "freshness"),
    ],
)
def test_a_table_that_cannot_be_checked_is_named(read, fields, why):
    found = read(node("a.odd", **fields), node("a.fine"))
    (warning,) = found.warnings
    assert (list(found.tables), "a.odd" in warning, why in warning) == (["a.fine"], True, True)


def test_two_tables_never_get_one_name(read, imported, tmp_path):
    nodes = [node(label) for label in ("a.b c", "a.b/c", "a.b_c", "a." + "x" * 300)]
    nodes += [node("a.b_c", package_name=name, warn="1 hour") for name in ("one", "two")]
    seeds = imported(write_manifest(tmp_path, *nodes), "sqlite://")
    assert (len(seeds), str(seeds["a.b_c"].max_content_age)) == (6, "12 hours")
    found = read(*reversed(nodes))
    assert (found.tables.keys(), len(found.warnings)) == (seeds.keys(), 5)


def test_labels_come_over_and_no_variable_is_filled_in(imported, tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "filled")
    labels = {"description": "In ${WORD}\n", "tags": ["${WORD}"]}
    table = node("a.b", source_meta={"owner": {"name": "${WORD}"}}, **labels)
    seed = imported(write_manifest(tmp_path, table), "sqlite://")["a.b"]
    assert (seed.owner, seed.description, seed.tags) == ("${WORD}", "In ${WORD}", ("${WORD}",))


def test_sql_is_run_as_written_and_in_utc(warehouse, imported, tmp_path, run, check):
    with psycopg.connect(warehouse) as database:
        database.execute("""create table main."Order" as select '2026-05-04 12:00' as "At" """)
    where = """"At" not like '%${WORD}:x' -- why"""
    table = node("a.Order", where=where, loaded_at_field='"At"::timestamp -- cast')
    defaults = '[defaults]\ntimezone = "Europe/Berlin"'
    seed = imported(write_manifest(tmp_path, table), warehouse, defaults)["a.Order"]
    run(seed)
    assert check(seed)["newestItemAt"] == ms("2026-05-04T12:00")


@pytest.mark.parametrize(
    ("value", "severity"), [("timestamp '2027-01-01'", "degraded"), ("date '2026-05-04'", "ok")]
)
def test_where_we_differ(warehouse, imported, tmp_path, run, check, value, severity):
    table = node("a.b", "1 day", loaded_at_query=f"select {value};")
    seed = imported(write_manifest(tmp_path, table), warehouse)["a.b"]
    run(seed)
    assert check(seed)["severity"] == severity


@pytest.mark.parametrize("text", [None, "", "version: 2", '{"metadata": {}, "results": []}'])
def test_what_is_no_manifest(tmp_path, text):
    if text is not None:
        (tmp_path / "it.json").write_text(text)
    with pytest.raises(ConfigError, match="dbt parse"):
        dbt_tables(tmp_path / "it.json", {"sql": "sqlite://"})


def test_the_database_must_be_given(tmp_path):
    with pytest.raises(ConfigError, match="WAREHOUSE_URL"):
        dbt_tables(write_manifest(tmp_path, node("a.b")), {})
