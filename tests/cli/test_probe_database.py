import json
import sqlite3
from contextlib import closing

SCHEMA = """
create table "order lines" (id integer, "Loaded At" timestamp, updatedAt text, format text);
insert into "order lines" values (1, '2026-05-01 06:00', '', '');
create table colours (name text);
create view days as select date("Loaded At") as day from "order lines";
"""


def test_without_a_query_the_tables_are_listed_and_the_offered_query_works(cli, monkeypatch):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(SCHEMA)
    monkeypatch.setenv("SHOP_URL", "sqlite:///shop.db")
    tables = json.loads(cli("probe", "${SHOP_URL}", "--json").out)["tables"]
    assert [(table["name"], table["dates"]) for table in tables] == [
        ('"order lines"', ["Loaded At", "updatedAt"]),
        ("days", ["day"]),
        ("colours", []),
    ]
    assert "--query 'select max(" in cli("probe", "sqlite:///shop.db").out
    assert (
        "2026-05-01T06:00" in cli("probe", "sqlite:///shop.db", "--query", tables[0]["query"]).out
    )
    assert cli("probe", "sqlite:///missing.db").code == 1


def test_add_without_a_query_lists_the_tables_too(cli, tmp_path):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(SCHEMA)
    code, out, err = cli("add", "sqlite:///shop.db")
    assert (code, "--query 'select max(" in out, "nothing was added" in err) == (2, True, True)
    assert not (tmp_path / "bestbefore.toml").exists()
