"""The recipes for Dagster and Airflow, against the real programs: `make test-orchestrators`.

In both, a task waits for a fresh input, and runs once for each new version.
"""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from bestbefore import load_config
from tests.support import ROOT
from tests.support.recipes import blocks, gdp
from tests.support.servers import eventually


@pytest.fixture
def project(configure, publisher):
    publisher.routes["/"] = gdp(months_ago=24)
    (file,) = blocks("recipes/job.md", "toml", publisher)
    return load_config(
        configure(
            file.replace(
                '"130d"', '"130d"\nevery = "1s"\nmax_stale = "1h"\nhold = false\ntolerate = "all"'
            )
        )
    )


def recipe(word):
    (code,) = (block for block in blocks("recipes/job.md", "python") if word in block)
    return code.replace("_seconds=60", "_seconds=1").replace("poke_interval=60", "poke_interval=1")


@contextmanager
def started(name, *command, **env):
    programs = ROOT / "build" / name / "bin"
    env |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
    with subprocess.Popen(command, env=os.environ | env, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def loads(project):
    return [run.records for run in project.history("load-gdp").runs]


def after_some_looks(publisher, looks=3):
    asked = len(publisher.requests)
    eventually(lambda: len(publisher.requests) >= asked + looks, 300)


def test_dagster(project, publisher, tmp_path):
    (tmp_path / "recipe.py").write_text(recipe("dagster"))
    (tmp_path / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    with started("dagster", "dagster-daemon", "run", "-f", "recipe.py", DAGSTER_HOME=str(tmp_path)):
        after_some_looks(publisher)
        assert loads(project) == []
        for quarters, expected in [(8, [8]), (9, [8, 9])]:
            publisher.routes["/"] = gdp(quarters)
            eventually(lambda expected=expected: len(loads(project)) >= len(expected), 300)
            after_some_looks(publisher, 4)
            assert loads(project) == expected


def test_airflow(project, publisher, tmp_path):
    (tmp_path / "dags").mkdir()
    code = recipe("airflow").replace("bestbefore.toml", str(tmp_path / "bestbefore.toml"))
    (tmp_path / "dags/recipe.py").write_text(code)
    env = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
        "SCARF_ANALYTICS": "false",
    }
    with started("airflow", "airflow", "db", "migrate", **env) as process:
        assert process.wait() == 0
    one_run = "airflow", "airflow", "dags", "test", "gdp"
    with started(*one_run, **env) as process:
        after_some_looks(publisher)
        assert (process.poll(), loads(project)) == (None, [])
        publisher.routes["/"] = gdp(8)
        assert (process.wait(300), loads(project)) == (0, [8])
    for quarters, expected in [(8, [8]), (9, [8, 9])]:
        publisher.routes["/"] = gdp(quarters)
        time.sleep(1)  # until the seed is due
        with started(*one_run, **env) as process:
            assert (process.wait(300), loads(project)) == (0, expected)
