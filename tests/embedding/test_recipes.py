"""The README's first screen and the recipes, as the manual has them."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from starlette.testclient import TestClient

from bestbefore import Project, Seed, load_config
from tests.support.recipes import blocks, gdp
from tests.support.servers import Server, eventually
from tests.test_manual import shell

README = "../README.md"


@pytest.fixture(autouse=True)
def published(publisher, configure):
    publisher.routes = {"/gdp": gdp(), "/rates": [{"day": f"{datetime.now(UTC):%F}", "usd": 1.1}]}


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


def test_a_notebook(publisher):
    printed = python(*blocks("recipes/notebook.md", "python", publisher)).stdout
    assert [word for word in ("OK", "datetime64", "float64") if word not in printed] == []


def test_a_shell_and_python(publisher, configure, tmp_path):
    project = load_config(configure(*blocks("recipes/job.md", "toml", publisher)))
    shell("\n".join(blocks("recipes/job.md", "sh")))
    assert sorted(gdp().split()) == (tmp_path / "sorted.csv").read_text().split()
    assert project.status().checks["load-gdp"].records == 1200
    python(blocks("recipes/job.md", "python")[0])
    assert (project.status().overall, project.status().checks["load-gdp"].records) == ("ok", 8)


def test_fastapi(publisher):
    exec(*blocks("recipes/web-app.md", "python", publisher), module := {})
    with TestClient(module["app"], base_url="http://localhost") as client:
        eventually(lambda: client.get("/freshness/api/health").json()["overall"] == "ok")
        reply = client.get("/rates").json()
        assert (reply["status"], reply["rates"]) == ("OK", publisher.routes["/rates"])
    assert len(publisher.requests) == 1


def test_the_queries_on_postgres(postgres):
    (sql,) = blocks("reference/stores.md", "sql")
    setting_up, *queries = sql.replace("my_role", "me").split("\n")
    postgres.sql(setting_up)
    with Project([Seed("it", fetch=lambda run: [1])], postgres.url) as project:
        project.run("it")
    assert [postgres.sql(query)[0][0] for query in queries if query] == ["it", "it"]


def test_the_first_screen_of_the_readme(publisher):
    today = datetime.now(UTC).date()
    days = [day for n in range(90, 0, -1) if (day := today - timedelta(n)).weekday() < 5]
    rows = (f"{day},{4 + day.day / 100}" for day in days)
    publisher.routes["/graph"] = "\n".join(["observation_date,DGS10", *rows])
    (script,), (code,) = (
        [
            text.replace("https://fred.stlouisfed.org", publisher.url)
            for text in blocks(README, kind)
        ]
        for kind in ("sh", "python")
    )
    _, add, serve = (line.partition("#")[0].strip() for line in script.splitlines())
    shell(add)
    with Server(command=serve.removeprefix("bestbefore ")) as server:
        eventually(lambda: server.get("/api/health").json()["overall"] == "ok")
    assert python(code).stdout.startswith(f"OK {days[-1]}")


def test_a_warehouse_without_dbt(configure, monkeypatch, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        rows = (
            "select 'north' region, datetime('now') created_at union select 'south', '2020-01-01'"
        )
        db.execute(f"create table orders as {rows}")
    monkeypatch.setenv("WAREHOUSE_URL", "sqlite:///shop.db")
    with load_config(configure(blocks("recipes/warehouse.md", "toml")[1])) as project:
        project.run("orders")
        assert project.status().checks["orders"].stale_parts == ["south"]


def test_a_scheduled_release(publisher, configure, clock):
    page = "recipes/scheduled-releases.md"
    publisher.routes["/claims"] = [{"released": "2026-04-30T12:30:00Z"}]
    with load_config(configure(blocks(page, "toml", publisher)[0]), clock=clock) as project:
        clock.now = datetime(2026, 5, 7, 15, 18, tzinfo=UTC)
        project.run("joblessClaims")
        clock.advance(minutes=12)
        reason = project.status().checks["joblessClaims"].reason
    assert [f"{reason}\n"] == blocks(page, "text")


def test_on_call(publisher, configure):
    configure(*blocks("recipes/on-call.md", "toml", publisher))
    publisher.routes |= {"/pager": {}, "/chat": {}}
    hook = publisher.url.replace("http", "json")
    script = "\n".join(blocks("recipes/on-call.md", "sh"))
    assert "they know" in shell(script, PAGER_URL=f"{hook}/pager", CHAT_URL=f"{hook}/chat")
    assert {"/pager", "/chat"} < {request.path for request in publisher.requests}
