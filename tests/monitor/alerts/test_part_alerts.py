"""Alerts about parts: muted ones, and very many."""

import json
import random
from datetime import timedelta

import pytest

from bestbefore import Seed
from bestbefore.monitor.alerts import muting
from bestbefore.monitor.report import report_on
from bestbefore.store.keys import LOGBOOK_KEY
from bestbefore.verdict.clocks.ages import PartAge
from tests.support import ms


@pytest.fixture
def groups(site, clock):
    """A seed whose parts are as many days old as `days` says, with a budget of 9."""

    class Groups:
        def start(self, days, **settings):
            self.days = days
            self.seed = Seed(
                "it",
                fetch=lambda context: [1],
                content_dates=self.dates,
                max_part_age="9d",
                **settings,
            )
            site.start(self.seed)

        def dates(self, data):
            now = clock()
            return {name: [now - timedelta(days=age)] for name, age in self.days.items()}

        def after(self, **days):
            self.days |= days
            return site.after(minutes=10)

        def mute(self, name, length="1d"):
            muting.mute(site.state.config, name, length, "known", ms(clock()))

        def unmute(self, name):
            return muting.unmute(site.state.config, name, ms(clock()))

        def check(self):
            return report_on(site.state.config, at=clock()).to_dict()["checks"]["it"]

    return Groups()


def test_a_muted_part_alerts_nobody_and_keeps_its_status(groups, site):
    groups.start({"a": 0, "b": 0, "c": 0})
    groups.after()
    groups.mute("it/a")
    assert groups.after(a=20) == []
    check = groups.check()
    assert (check["status"], check["staleParts"]) == ("STALE_CONTENT", ["a"])
    assert (check["mutedParts"], check["parts"]["a"]["muted"]["note"]) == (["a"], "known")
    assert groups.after(b=10) == ["it is STALE_CONTENT"]
    assert "Stale parts: b\nMuted: 1 stale part" in site.heard[-1].body
    assert groups.after(b=0)[0].startswith("it is stale only in muted parts")
    assert groups.unmute("it/a") == ["it/a"]
    assert groups.after() == ["it is STALE_CONTENT"]


def test_a_part_is_news_when_its_mute_runs_out(groups, site):
    groups.start({"a": 0, "b": 10, "c": 0})
    groups.after()
    groups.mute("it/a", "1h")
    assert groups.after(a=20) == []
    assert site.after(hours=1) == ["it has 1 newly stale part: a"]


@pytest.mark.parametrize("settings", [{"max_content_age": "2d"}, {}])
def test_a_muted_part_hides_no_other_trouble(groups, site, settings):
    groups.start({"a": 0, "b": 0}, **settings)
    groups.after()
    groups.mute("it/a")
    assert groups.after(a=20, b=3) == (["it is STALE_CONTENT"] if settings else [])
    assert site.after(hours=9, run=False)[0].endswith("STALE_SEED")


def test_a_muted_part_does_not_escalate_an_alert(groups, site):
    groups.start({"a": 0, "b": 0, "c": 0}, escalate="5d")
    groups.after()
    groups.mute("it/a")
    assert groups.after(a=20) == []
    groups.after(b=10)
    groups.after(b=15)
    assert [message.kind for message in site.heard] == ["warning", "failure"]


def test_a_slash_in_a_patterns_brackets_still_means_seeds(groups):
    groups.start({"t": 20, "b": 0})
    groups.mute("[i/]t")
    assert groups.after() == []
    assert "muted" in groups.check()


def test_thousands_of_newly_stale_parts_are_one_short_message(groups, site):
    chance = random.Random(1)
    names = [f"{chance.getrandbits(144):036x}" for _ in range(3000)]
    groups.start(dict.fromkeys(names, 0) | {"first": 10})
    groups.after()
    (title,) = groups.after(**dict.fromkeys(names[:2000], 11) | {names[1500]: 30})
    assert title.startswith(f"it has 2,000 newly stale parts: {names[1500]}, ")
    body = site.heard[-1].body
    assert len(body) < 1600
    for line in [title, *(line for line in body.splitlines() if line.startswith("Newly"))]:
        named = sum(name in line for name in names)
        assert line.endswith(f" and {2000 - named} more")
    check = groups.check()
    assert f"2,001 of 3,001 parts are stale ({names[1500]}, " in check["reason"]
    gate = PartAge().gate_figures(check)
    assert gate.startswith(f"parts={names[1500]},")
    assert gate.endswith(" and 1996 more")
    (logbook,), _ = site.state.config.store.read([LOGBOOK_KEY])
    assert len(logbook) < 2000 * 10


def test_parts_that_go_stale_one_by_one_share_a_batch(groups, site):
    groups.start({f"p{number}": 0 for number in range(12)})
    for number in range(10):
        groups.after(**{f"p{number}": 10})
        site.after(hours=1)
    assert len(site.heard) == 10
    (logbook,), _ = site.state.config.store.read([LOGBOOK_KEY])
    assert logbook.count(b"digests") == 1


def test_a_portals_data_sets_go_by_their_titles(site, declare, tmp_path, clock):
    long_id = f"https://data.example.org/{'long/' * 20}"

    def publish(**days):
        titles = {"x1": "Trees <!channel>", "x2": "Bus stops", "x3": None, long_id: "Tax"}
        data_sets = [
            {"identifier": name, "title": title, "accrualPeriodicity": "R/P1W"}
            | {"modified": clock.ago(days=days.get(name, 0))}
            for name, title in titles.items()
        ]
        (tmp_path / "data.json").write_text(json.dumps({"dataset": data_sets}))
        return site.after(minutes=10)

    site.start(declare('portal = "data.json"'))
    publish(x1=40, x3=30)
    assert "Stale parts: Trees \u2039!channel\u203a (x1) and x3" in site.heard[-1].body
    assert publish(x1=40, x2=20, x3=30) == ["it has 1 newly stale part: Bus stops (x2)"]
    assert publish(x1=40, **{long_id: 20}) == ["it has 1 newly stale part: Tax"]
