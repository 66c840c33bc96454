import json

import pytest

from bestbefore import load_config
from bestbefore.cli.common import print_csv
from tests.support.servers import Server

FILE = """
[seeds.pay1]
json = "it.json"
owner = "payments"
tags = ["daily"]
[seeds.pay2]
json = "it.json"
owner = "payments"
[seeds.news]
json = "missing.json"
tags = ["daily"]
"""


@pytest.fixture(autouse=True)
def fleet(configure):
    configure(FILE).with_name("it.json").write_text("[1]")


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ("pay*", ["pay1", "pay2"]),
        ("--tag daily", ["pay1", "news"]),
        ("--tag daily --owner payments", ["pay1"]),
        ("news pay? pay1", ["news", "pay1", "pay2"]),
    ],
)
def test_patterns_tags_and_owners_narrow_together(cli, selection, names):
    assert list(json.loads(cli("status", "--json", *selection.split()).out)["checks"]) == names


@pytest.mark.parametrize("command", ["status", "check", "run", "forget", "get"])
@pytest.mark.parametrize("selection", ["x*", "--tag dayly", "--owner pay", "news --owner payments"])
def test_a_selection_of_nothing_never_passes(cli, command, selection):
    assert cli(command, *selection.split()).code == 2


def test_every_command_takes_one(cli):
    ours = "--owner", "payments"
    done = cli("check", "--run", "--json", *ours)
    assert (done.code, json.loads(done.out)["summary"]["total"], cli("check").code) == (0, 2, 1)
    assert json.loads(cli("get", *ours).out) == {"pay1": [1], "pay2": [1]}
    assert list(json.loads(cli("history", "pay*", "--json").out)) == ["pay1", "pay2"]
    assert (
        cli("accept", *ours).out.count("Accepted")
        == cli("mute", "2h", *ours).out.count("Muted")
        == 2
    )
    assert (cli("status").out.count("muted"), cli("unmute", *ours).code) == (2, 0)
    assert (cli("forget").code, cli("forget", *ours).out.count("Forgot")) == (2, 2)


def test_a_server_is_asked_for_the_selection(cli):
    cli("run")
    with Server("--no-run") as server:
        selections = (["--owner", "payments"], ["news"], ["nosuch"])
        assert [cli("check", "--url", server.url, *s).code for s in selections] == [0, 1, 2]


def test_a_sources_text_is_no_formula(capsys):
    print_csv(["a"], [["=1+1"], ["\t@x"], ["a;-2"], [-2], ["a-b"]])
    assert capsys.readouterr().out.split() == ["a", "'=1+1", "'@x", "a;'-2", "-2", "a-b"]


def test_the_default_publisher_is_a_host_that_is_no_secret(configure):
    places = ["https://u:p@Data.example:8443/x", "https://${HOST}/x", "it.json"]
    file = configure("".join(f'[seeds.s{n}]\njson = "{p}"\n' for n, p in enumerate(places)))
    assert [s.publisher_name for s in load_config(file).seeds] == ["data.example", None, None]
