"""A portal on loopback, run and swept once a day. A daily data set is overdue after two."""

from urllib.parse import parse_qs, urlsplit

import pytest

from bestbefore import run_seed
from bestbefore.dates.moments import DAY
from bestbefore.monitor.history import portals, scorecard
from bestbefore.monitor.history.scorecard import read_scorecard
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Reply, ms

PUBLISHERS = {"a": "Roads", "b": "Water", "c": "Roads"}


class Portal:
    def __init__(self, live, clock, publisher):
        self.live, self.clock, self.publisher = live, clock, publisher
        publisher.routes["package_search"] = self.page
        self.declare("it")

    def declare(self, name, more=""):
        url = f"{self.publisher.url}/api/3/action/package_search"
        self.server = self.live(f'[seeds.{name}]\nportal = "{url}"\nevery = "1d"\n{more}')

    def page(self, request):
        """A letter for each data set: fresh, late, gone, or lost between two pages."""
        start = int(parse_qs(urlsplit(request.path).query).get("start", [0])[0])
        if self.states == "down":
            return Reply("no", 404)
        shown = [
            {
                "id": name,
                "name": name,
                "organization": {"title": PUBLISHERS[name]},
                "data_update_frequency": "1",
                "resources": [{"last_modified": self.clock.ago(days=9 if state == "l" else 0)}],
            }
            for name, state in zip(PUBLISHERS, self.states, strict=True)
            if state in "fl"
        ]
        count = len(shown) + (0 if start else self.states.count("|"))
        return {"success": True, "result": {"count": count, "results": shown[start:]}}

    def play(self, days):
        config = self.server.config
        for self.states in days.split():
            if self.states != "_":
                run_seed(config.seeds[0], store=config.store, clock=self.clock)
                Sweeper(self.server, DAY).sweep()
            self.clock.advance(days=1)

    def card(self, since="30d"):
        config, now = self.server.config, ms(self.clock.now)
        return read_scorecard(config.seeds, config.store, now, since, "publisher").to_dict()

    def rows(self, since="30d"):
        """By publisher: fresh days, late days, incidents, and the days of the longest."""
        return {
            row["name"]: (
                row["freshMin"] / 1440,
                row["lateMin"] / 1440,
                row["incidents"].get("publisher", 0),
                row["longestMin"] / 1440,
            )
            for row in self.card(since)["rows"]
        }


@pytest.fixture
def portal(live, clock, publisher):
    return Portal(live, clock, publisher)


def test_each_data_set_counts_under_its_own_publisher(portal):
    portal.play("fff lff lfl fff")
    portal.declare("renamed", 'was = "it"')
    portal.play("lf- ff-")
    assert list(portal.rows().items()) == [("Roads", (5, 4, 3, 2)), ("Water", (5, 0, 0, 0))]
    assert portal.rows("3d")["Roads"] == (2, 1, 1, 1)
    assert portal.card()["days"][0]["freshShare"] == 1


@pytest.mark.parametrize(
    ("days", "roads"),
    [
        ("ffl ffl _ _ ffl ffl", (2, 2, 1, 2)),
        ("ffl down ffl ffl", (2, 2, 1, 2)),
        ("ffl ff| ffl ffl", (2, 2, 1, 2)),  # a listing that ends early fails its run
    ],
)
def test_a_time_without_a_listing_counts_for_neither_side(portal, days, roads):
    portal.play(days)
    assert portal.rows()["Roads"] == roads
    assert set(portal.rows()) == {"Roads", "Water"}


def test_a_history_that_was_cut_says_so(portal, monkeypatch):
    for module in (portals, scorecard):
        monkeypatch.setattr(module, "LEDGER_LIMIT", 2)
    portal.play("lff fff " * 3)
    assert portal.rows()["Roads"] == (3, 1, 1, 1)
    assert "oldest entries were dropped" in portal.card()["warnings"][-1]


def test_a_sweep_loads_no_listing_while_nothing_changes(portal, monkeypatch):
    portal.play("lff")
    monkeypatch.setattr(portals, "read_envelope", lambda *_: pytest.fail("it was loaded"))
    Sweeper(portal.server, DAY).sweep()
    assert portal.rows()["Roads"] == (1, 1, 1, 1)
