"""Real runs and sweeps, an hour apart, with answers that are known beforehand."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest

from bestbefore import run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.monitor.history import observer, scorecard
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Reply, at, ms

AGED = 'max_content_age = "90m"'
DUE = 'due = "0 12 * * *"\ngrace = "1h"'


class Fleet:
    def __init__(self, live, clock, publisher):
        self.live, self.clock, self.publisher = live, clock, publisher
        clock.now = at("2026-05-04T00:00")

    def declare(self, settings, name="it", more=""):
        source = f'json = "{self.publisher.url}/data"\ndate = "at"\nevery = "1h"'
        self.server = self.live(f"[seeds.{name}]\n{source}\n{settings}\n{more}")

    def play(self, hours):
        """An hour for each letter: new data, the same data, an error, or nobody looking."""
        for hour in hours:
            if hour == "n":
                self.answer = [{"at": self.clock.now.isoformat()}]
            self.publisher.routes["/data"] = Reply("no", 404) if hour == "e" else self.answer
            if hour != "_":
                self.step()
            self.clock.advance(hours=1)

    def step(self):
        for seed in self.server.config.seeds:
            if not seed.watched:
                run_seed(seed, store=self.server.config.store, clock=self.clock)
        Sweeper(self.server, HOUR).sweep()

    def card(self, since="30d", by="seed"):
        config, now = self.server.config, ms(self.clock.now)
        return scorecard.read_scorecard(config.seeds, config.store, now, since, by).to_dict()

    def row(self, *fields, **asked):
        (row,) = self.card(**asked)["rows"]
        return tuple(row[field] for field in fields)


@pytest.fixture
def fleet(live, clock, publisher):
    return Fleet(live, clock, publisher)


def test_our_faults_count_against_the_seed_and_not_its_publisher(fleet):
    fleet.declare(AGED)
    fleet.play("nnnnnsssee" + "n")  # fresh for 6 hours, late for 2, unreachable for 2
    assert fleet.row("freshMin", "lateMin", "otherMin") == (360, 120, 120)
    assert fleet.row("incidents") == ({"publisher": 1, "fetch": 1},)
    assert fleet.row("freshShare", "longestMin") == (0.6, 240)
    found = fleet.row("name", "freshShare", "longestMin", by="publisher")
    assert found[0].startswith("127.0.0.1")
    assert found[1:] == (0.75, 120)


def test_a_gap_counts_for_neither_side_and_splits_no_incident(fleet):
    fleet.declare(AGED)
    fleet.play("nsss" + "_" * 30 + "ssnn")
    assert fleet.row("freshMin", "lateMin", "longestMin") == (180, 180, 180)
    assert fleet.row("incidents") == ({"publisher": 1},)
    assert [day["freshShare"] for day in fleet.card()["days"]] == [2 / 3, 1 / 3]
    assert fleet.row("freshMin", "lateMin", since="3h") == (60, 60)
    assert fleet.row("freshShare", "incidents", since="90m") == (1, {})
    assert fleet.row("freshShare", since="30m") == (None,)
    assert "No time was observed" in fleet.card(since="30m")["warnings"][0]


ON_TIME, NOTHING = "s" * 11 + "n" + "s" * 12, "s" * 24


@pytest.mark.parametrize(
    ("days", "met", "missed"),
    [
        (ON_TIME * 2, 2, 0),
        ("s" * 13 + "n" + "s" * 10, 1, 0),  # the run at the end of the grace finds it
        ("s" * 15 + "n" + "s" * 8, 0, 1),
        (NOTHING * 2 + ON_TIME, 1, 2),
        ("s" * 10 + "e" * 6 + "n", 0, 0),  # it may have come in time
        ("s" * 10 + "e" * 6 + "sn", 0, 1),
        ("s" * 10 + "_" * 6 + "sn", 0, 0),
        ("s" * 10 + "n" + "_" * 5 + "ss", 0, 0),
        ("s" * 10 + "ns", 0, 0),  # it is not due yet
    ],
)
def test_deadlines(fleet, clock, days, met, missed):
    fleet.declare(DUE)
    clock.advance(hours=-2)
    fleet.play("ns" + days)
    assert fleet.row("deadlinesMet", "deadlinesMissed") == (met, missed)


def test_a_changed_schedule_meets_nothing(fleet, clock):
    fleet.declare(DUE)
    clock.advance(hours=-1)
    fleet.play("nsn" + "s" * 12)
    fleet.declare('due = "0 12 1 * *"')
    fleet.play("s" * 30)
    assert fleet.row("deadlinesMet", "deadlinesMissed") == (1, 0)


def test_a_seed_renamed_while_late_keeps_its_record(fleet, clock):
    fleet.declare(DUE, "old")
    clock.advance(hours=-2)
    fleet.play("ns" + ON_TIME + "s" * 15)
    fleet.declare(DUE, "new", 'was = "old"')
    fleet.play("ssn")
    assert fleet.row("name", "deadlinesMet", "deadlinesMissed") == ("new", 1, 1)
    assert fleet.row("lateMin", "incidents") == (240, {"publisher": 1})


def test_groups_are_listed_worst_first(fleet, publisher):
    other = f'[seeds.calm]\njson = "{publisher.url}/data"\ntags = ["a"]'
    fleet.declare(f'{AGED}\ntags = ["a", "z"]\nowner = "desk"', more=other)
    fleet.play("nsssn")
    shares = {
        by: [(row["name"], row["freshShare"]) for row in fleet.card(by=by)["rows"]]
        for by in ("tag", "owner")
    }
    assert shares == {"tag": [("z", 0.5), ("a", 0.75)], "owner": [("desk", 0.5), ("(none)", 1)]}
    assert fleet.card(by="tag")["days"] == [{"day": "2026-05-04", "freshShare": 0.75}]


@pytest.mark.parametrize(
    ("hours", "warning"),
    [("nss" * 5, "history of it is shorter: its oldest"), ("nn__" * 6, "series of sweeps")],
)
def test_a_history_that_was_cut_says_so(fleet, monkeypatch, hours, warning):
    for module in (observer, scorecard):
        monkeypatch.setattr(module, "HISTORY_LIMIT", 4)
    fleet.declare(AGED)
    fleet.play(hours)
    assert warning in fleet.card()["warnings"][-1]
    assert fleet.row("cut") == (True,)
    assert (fleet.card(since="4h")["warnings"], fleet.row("cut", since="4h")) == ([], (False,))


def test_the_command(fleet, clock, cli):
    clock.now = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
    fleet.declare(f'{AGED}\npublisher = "=1+1"')
    fleet.play("nsssn")
    table = cli("scorecard", "i*")
    assert table.out.splitlines()[1].split()[:2] == ["it", "50.0%"]
    assert "reaches back only to" in table.err
    (row,) = csv.DictReader(cli("scorecard", "--by", "publisher", "--csv").out.splitlines())
    assert (row["name"], row["freshShare"], row["publisherIncidents"]) == ("'=1+1", "0.5", "1")
    assert json.loads(cli("scorecard", "--json").out)["rows"] == fleet.card()["rows"]
    for wrong in (["--by", "x"], ["--since", "soon"], ["--since", "2bd"], ["--csv", "--json"]):
        assert cli("scorecard", *wrong).code == 2


def test_the_route(fleet, served):
    fleet.declare(AGED)
    fleet.play("nsssn")
    client = served(fleet.server.config.path.read_text())
    assert client.get("/api/scorecard?since=1y&by=owner").json() == fleet.card("1y", "owner")
    assert client.get("/api/scorecard?since=200y").status_code == 200
    assert client.get("/api/scorecard?by=colour").status_code == 400
