"""`status --parts`, and muting a part by command and by route."""

import csv
import io
import json
from urllib.parse import quote

import pytest

from bestbefore import load_config, run_seed
from tests.support import at

FILE = """
[seeds.it]
json = "it.json"
date = "at"
group_by = "in"
max_part_age = { north = "1d", south = "30d", east = "30d", "=1+1" = "60d" }
"""
AT = ("--at", "2026-01-31T00:00:00Z")
ODD = ["a/b", "a[1]", "50% ?#", "Zürich"]


def publish(configure, cli, dates):
    items = [{"in": name, "at": f"{day}T00:00:00Z"} for name, day in dates.items()]
    configure(FILE).with_name("it.json").write_text(json.dumps(items))
    config = load_config().config
    with config.store as store:
        assert run_seed(config.seeds[0], store=store, clock=lambda: at(AT[1])).error is None


def muted(cli, seed="it"):
    return json.loads(cli("status", "--json").out)["checks"][seed].get("mutedParts")


def test_parts_are_listed_by_time_over_budget(configure, cli):
    days = {"free": "2020-01-01", "=1+1": "2026-01-30", "east": "2026-01-30"}
    publish(configure, cli, days | {"south": "2025-12-30", "north": "2026-01-20"})
    assert "(1 part)" in cli("mute", "it/south", "20y", "--note", "asked").out
    rows = list(csv.DictReader(io.StringIO(cli("status", "--parts", "--csv", *AT).out)))
    assert [(row["part"], row["state"], row["mute_note"]) for row in rows] == [
        ("north", "stale", ""),
        ("south", "stale", "asked"),
        ("east", "ok", ""),
        ("'=1+1", "ok", ""),
        ("free", "not judged", ""),
    ]
    assert (rows[0]["age_min"], rows[0]["budget_min"]) == (str(11 * 1440), "1440")
    lines = cli("status", "--parts", *AT).out.splitlines()
    assert " ".join(lines[1].split()) == "it north stale 2026-01-20T00:00:00Z 11 days 24 hours"
    assert lines[-1] == "5 parts: 2 stale, 2 ok, 1 not judged"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("status --csv", "add --parts"),
        ("status --parts --json", "either"),
        ("mute it/nort 1h", "no part 'nort'"),
        ("unmute it/nort", "no part 'nort'"),
        ("mute i*/north 1h", "no seed is named"),
    ],
)
def test_a_mistake_is_named(configure, cli, command, words):
    publish(configure, cli, {"north": "2026-01-20"})
    result = cli(*command.split())
    assert (result.code, words in result.err) == (2, True)


def test_a_parts_name_is_no_pattern_and_its_mute_follows_a_rename(configure, cli):
    publish(configure, cli, dict.fromkeys(["a[1]", "a1", "b"], "2026-01-20"))
    for name in ("it/a[1]", "it/a1", "it/b", "it"):
        cli("mute", name, "1h")
    assert (cli("unmute", "it/a[1]").code, cli("unmute", "it").code) == (1, 0)
    configure(FILE.replace("[seeds.it]", '[seeds.new]\nwas = "it"'))
    assert muted(cli, "new") == ["a1", "b"]
    cli("unmute", "new/*")
    assert muted(cli, "new") is None


@pytest.mark.parametrize("name", ODD)
def test_the_route_takes_any_name(configure, cli, served, name):
    publish(configure, cli, dict.fromkeys(ODD, "2026-01-20"))
    client, path = served(FILE), f"/api/mute/it/{quote(name, safe='')}"
    assert (
        client.post(path, json={"duration": "1h"}, headers={"Authorization": ""}).status_code == 401
    )
    assert client.post(path, json={"duration": "1h"}).status_code == 200
    assert client.get("/api/health").json()["checks"]["it"]["mutedParts"] == [name]
    assert client.delete(path).json() == {"unmuted": [f"it/{name}"]}


def test_a_line_break_in_the_name_reaches_the_route(configure, cli, served):
    publish(configure, cli, {"north": "2026-01-20"})
    reply = served(FILE).post("/api/mute/it/north%0A", json={"duration": "1h"})
    assert (reply.status_code, "no part 'north\\n'" in reply.json()["error"]) == (422, True)


def test_a_portals_parts_have_their_titles_and_publishers(configure, cli):
    data_set = {"identifier": "x1", "title": "=Trees", "publisher": {"name": "Parks"}}
    data_set |= {"modified": "2026-01-01", "accrualPeriodicity": "R/P1W"}
    listing = configure('[seeds.city]\nportal = "data.json"').with_name("data.json")
    listing.write_text(json.dumps({"dataset": [data_set]}))
    assert cli("run").code == 0
    (row,) = csv.DictReader(io.StringIO(cli("status", "--parts", "--csv").out))
    assert (row["state"], row["title"], row["publisher"]) == ("stale", "'=Trees", "Parks")


def test_a_part_that_fails_is_stale_only_if_what_it_gave_is_over_its_budget(configure, cli):
    places = ", ".join(f'{name} = "{name}.json"' for name in ("good", "old", "free", "never"))
    budgets = 'max_part_age = { old = "1d", never = "1d" }'
    folder = configure(f'[seeds.it]\njson = {{ {places} }}\ndate = "at"\n{budgets}').parent
    for name in ("good", "old", "free"):
        (folder / f"{name}.json").write_text('[{"at": "2026-01-01"}]')
    cli("run")
    for name in ("old", "free"):
        (folder / f"{name}.json").unlink()
    cli("run")
    rows = csv.DictReader(io.StringIO(cli("status", "--parts", "--csv", "--at", "2100").out))
    states = {row["part"]: row["state"] for row in rows}
    assert states == {"old": "stale", "free": "failing", "never": "failing", "good": "not judged"}


def test_data_sets_whose_ids_differ_only_at_the_end_can_be_told_apart(configure, cli):
    address = f"https://data.example.org/{'long/' * 20}"
    about = {"modified": "2020-01-01", "accrualPeriodicity": "R/P1W"}
    data_sets = [about | {"identifier": address + end} for end in ("trees", "buses")]
    listing = configure('[seeds.city]\nportal = "data.json"').with_name("data.json")
    listing.write_text(json.dumps({"dataset": data_sets}))
    cli("run")
    for command in ("status", "check"):
        out = cli(command).out
        assert ("/trees" in out, "/buses" in out, address in out) == (True, True, False)


def test_a_portal_in_which_nothing_is_judged_is_not_said_to_be_within_budget(configure, cli):
    listing = configure('[seeds.city]\nportal = "data.json"').with_name("data.json")
    listing.write_text(json.dumps({"dataset": [{"identifier": "a", "modified": "2020-01-01"}]}))
    cli("run")
    assert "no part has a budget" in cli("status").out


def test_a_seed_without_data_is_not_called_undated(configure, cli):
    configure('[seeds.it]\nfeed = "it.xml"\nmax_content_age = "1d"')
    assert cli("status").out.splitlines()[1].split()[:5] == ["it", "EMPTY", "-", "-", "job"]


def test_forget_takes_a_part_as_mute_does(configure, cli):
    publish(configure, cli, {"north": "2026-01-20", "a/b": "2026-01-20"})
    assert cli("forget", "it/a/b").out == "Forgot the part a/b of it.\n"
    assert list(json.loads(cli("status", "--json").out)["checks"]["it"]["parts"]) == ["north"]
