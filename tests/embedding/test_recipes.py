"""The recipes for a notebook, a job and a web app, as the manual has them."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest
from starlette.testclient import TestClient

from bestbefore import Project, Seed, load_config
from tests.support.recipes import blocks, gdp
from tests.support.servers import eventually
from tests.test_manual import shell


@pytest.fixture(autouse=True)
def published(publisher, configure):
    publisher.routes = {"/gdp": gdp(), "/rates": [{"day": f"{datetime.now(UTC):%F}", "usd": 1.1}]}


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


def test_a_notebook(publisher):
    printed = python(*blocks("notebook.md", "python", publisher)).stdout
    assert [word for word in ("OK", "datetime64", "float64") if word not in printed] == []


def test_a_shell_and_python(publisher, configure, tmp_path):
    project = load_config(configure(*blocks("jobs.md", "toml", publisher)))
    shell("\n".join(blocks("jobs.md", "sh")))
    assert sorted(gdp().split()) == (tmp_path / "sorted.csv").read_text().split()
    assert project.status().checks["load-gdp"].records == 1200
    python(blocks("jobs.md", "python")[0])
    assert (project.status().overall, project.status().checks["load-gdp"].records) == ("ok", 8)


def test_fastapi(publisher):
    exec(*blocks("web-app.md", "python", publisher), module := {})
    with TestClient(module["app"], base_url="http://localhost") as client:
        eventually(lambda: client.get("/freshness/api/health").json()["overall"] == "ok")
        reply = client.get("/rates").json()
        assert (reply["status"], reply["rates"]) == ("OK", publisher.routes["/rates"])
    assert len(publisher.requests) == 1


def test_the_queries_on_postgres(postgres):
    (sql,) = blocks("stores.md", "sql")
    setting_up, *queries = sql.replace("my_role", "me").split("\n")
    postgres.sql(setting_up)
    with Project([Seed("it", fetch=lambda run: [1])], postgres.url) as project:
        project.run("it")
    assert [postgres.sql(query)[0][0] for query in queries if query] == ["it", "it"]
