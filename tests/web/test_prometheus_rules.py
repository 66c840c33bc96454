"""The example rules, run by promtool on what `/metrics` gives."""

import json
import subprocess

import pytest

from bestbefore import run_seed
from tests.support import ROOT
from tests.support.servers import program

FILE = """
[seeds.it]
json = "it.json"
date = "at"
group_by = "in"
max_part_age = "2d"
escalate = "10d"
min_records = 2
"""


@pytest.mark.parametrize(
    ("days_old", "muted", "firing"),
    [
        ({"a": 0, "b": 0}, None, []),
        ({"a": 5, "b": 0}, None, ["SeedContentStale"]),
        ({"a": 5, "b": 0}, "it/a", []),
        ({"a": 20, "b": 5}, None, ["SeedCritical", "SeedContentStale"]),
        ({"a": 20, "b": 5}, "it/a", ["SeedContentStale"]),
        ({"a": 20, "b": 5}, "it", []),
        ({"a": 0}, None, ["SeedIncomplete"]),
    ],
)
def test_they_fire_as_our_own_alerts_do(served, clock, tmp_path, days_old, muted, firing):
    items = [{"in": name, "at": clock.ago(days=days)} for name, days in days_old.items()]
    (tmp_path / "it.json").write_text(json.dumps(items))
    client = served(FILE)
    run_seed(client.state.config.seeds[0], store=client.state.config.store, clock=clock)
    if muted:
        client.post(f"/api/mute/{muted}", json={"duration": "1h"}).raise_for_status()
    lines = [line for line in client.get("/metrics").text.splitlines() if line[0] != "#"]
    samples = [line.rpartition(" ") for line in lines]
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{v}+0x20"} for name, _, v in samples],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": "15m",
                "exp_samples": [{"labels": f'{{alertname="{n}"}}', "value": 1} for n in firing],
            }
        ],
    }
    suite = {"rule_files": [str(ROOT / "deploy/prometheus-rules.yml")], "tests": [test]}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    assert subprocess.run([program("promtool"), "test", "rules", "suite.yml"]).returncode == 0
