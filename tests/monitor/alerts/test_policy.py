"""The rows of the manual's table of incidents, as a target hears them."""

import json
from pathlib import Path

import pytest

from bestbefore import FetchError, Seed, run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.engine.due import is_due
from bestbefore.engine.scheduler import last_runs
from bestbefore.monitor.alerts import muting
from bestbefore.monitor.alerts.senders import Undelivered
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Reply, Upstream, dated_seed, ms

DOWN = FetchError("HTTP 503")


def test_getting_worse_updates_the_key_that_opened(site, clock):
    upstream = Upstream([clock.ago(days=11)])
    site.start(dated_seed(upstream))
    site.after()
    site.after(hours=3, run=False)
    upstream.answer = [clock()]
    site.after()
    opened, worse, over = site.heard
    assert (opened.threads, worse.threads, over.threads) == ([], [opened.id], [opened.id])
    assert [(s.seed, s.status, s.cause, s.severity) for m in site.heard for s in m.seeds] == [
        ("news", "STALE_CONTENT", "publisher", "degraded"),
        ("news", "STALE_SEED", "job", "critical"),
        ("news", "OK", None, "ok"),
    ]


def test_no_recovery_is_announced_on_a_run_that_failed(site):
    upstream = Upstream()
    site.start(Seed("it", fetch=upstream, every="10m", max_stale="15m"), top='damping = "9m"')
    heard = {}
    for run, good in enumerate("+-+---+-++", 1):
        upstream.answer = [1] if good == "+" else DOWN
        heard |= dict.fromkeys(site.after(minutes=10, sweeps=1), run)
    assert heard == {"it is STALE_SEED": 6, "it has recovered, after 40 minutes": 10}


def test_a_part_that_newly_goes_stale_is_news_once(site, clock):
    parts = {name: Upstream([clock()]) for name in "abcd"}

    def dates(data):
        return [date for part in data.values() for date in part]

    site.start(Seed("it", parts=parts, content_dates=dates, max_part_age="9d"))

    def with_stale(names, **length):
        for name, upstream in parts.items():
            upstream.answer = [clock.ago(days=11 * (name in names))]
        return site.after(minutes=10, **length)

    assert with_stale("a") == ["it is STALE_CONTENT"]
    assert with_stale("ad", sweeps=1) == with_stale("a") == []
    assert with_stale("abc") == ["it has 2 newly stale parts: b and c"]
    assert with_stale("abc") == with_stale("ab") == with_stale("abc") == []
    assert with_stale("ab") == with_stale("ab", hours=3) == []
    assert with_stale("abc") == ["it has 1 newly stale part: c"]
    assert [message.threads for message in site.heard[1:]] == [[site.heard[0].id]] * 2


def test_an_outage_of_seeds_on_staggered_schedules_is_a_few_messages(site, clock):
    upstream = Upstream([1])
    seeds = [Seed(f"s{n:02}", fetch=upstream) for n in range(100)]
    site.start(*seeds)
    store = site.state.config.store
    for minute in range(0, 420, 2):
        upstream.answer = DOWN if 90 <= minute < 300 else [1]
        for seed, record in last_runs(seeds[: 2 * minute + 1], store):
            if is_due(seed, record, ms(clock())):
                run_seed(seed, store=store, clock=clock)
        site.after(minutes=2, run=False, sweeps=1)
    for kind in ("failure", "success"):
        messages = [message for message in site.heard if message.kind == kind]
        assert sorted(s.seed for m in messages for s in m.seeds) == [seed.name for seed in seeds]
        assert len(messages) <= 5
    opened = sorted(message.id for message in site.heard if message.kind == "failure")
    assert sorted(key for message in site.heard for key in message.threads) == opened


def test_a_storm_holds_only_its_own_kind_and_only_for_half_an_hour(site, clock):
    old, late, dying = Upstream([clock.ago(days=11)]), Upstream([clock()]), Upstream([1])
    others = dated_seed(late, "late"), Seed("dying", fetch=dying, every="1m", max_stale="5m")
    site.start(*(dated_seed(old, name) for name in "abcde"), *others)
    assert len(site.after()) == 1
    dying.answer = DOWN
    assert site.after(minutes=6) == ["dying is STALE_SEED"]
    late.answer = [clock.ago(days=11)]
    assert site.after(minutes=21) == []
    assert site.after() == ["late is STALE_CONTENT"]


@pytest.mark.parametrize("keeper", ["file", "process"])
def test_a_wiped_store_pages_and_loses_no_incident(site, redis, clock, monkeypatch, keeper):
    def refuse(*arguments):
        raise PermissionError("the folder can only be read")

    news, daily = Upstream([clock.ago(days=11)]), Upstream([1])
    seeds = Seed("daily", fetch=daily, every="1d"), Seed("unborn", fetch=Upstream(DOWN), every="1d")
    site.start(dated_seed(news), *seeds)
    if keeper == "process":
        monkeypatch.setattr(Path, "write_bytes", refuse)
    assert site.after() == ["news is STALE_CONTENT"]
    redis.client.flushall()
    if keeper == "file":
        site.sweeper = Sweeper(site.state, HOUR)
    news.answer, daily.answer = [clock()], DOWN
    assert site.after() == ["news has recovered, after 1 minute", "daily is EMPTY"]
    assert site.heard[1].threads == [site.heard[0].id]


def test_a_wiped_store_pages_from_cron(cli, configure, publisher, redis):
    publisher.routes = {"/data": [1], "/hook": "ok"}
    configure(f"""
        store = "{redis.url}"
        damping = "1s"
        seeds.it = {{ json = "{publisher.url}/data", every = "1d" }}
        alerts = [{{ url = "{publisher.url.replace("http", "json")}/hook" }}]
    """)
    cli("run", "--due")
    redis.client.flushall()
    publisher.routes["/data"] = Reply("", 404)
    cli("run", "--due")
    book = json.loads(redis.client.get("bestbefore:logbook"))
    book["incidents"]["it"]["worseSince"] -= 1000  # the damping passes
    redis.client.set("bestbefore:logbook", json.dumps(book))
    cli("run", "--due")
    titles = [json.loads(r.body)["title"] for r in publisher.requests if r.path == "/hook"]
    assert titles == ["it is EMPTY"]


@pytest.mark.parametrize("away", [{"minutes": 0}, {"days": 3}])
def test_a_removed_seed_closes_after_the_damping(site, clock, away):
    site.start(dated_seed(Upstream([clock.ago(days=11)])))
    site.after()
    site.use(Seed("other", fetch=Upstream([1])))
    assert site.after(**away) == ["news is no longer watched, after 1 minute"]
    assert site.heard[1].threads == [site.heard[0].id]


def test_a_renamed_seed_keeps_its_incident(site, clock):
    upstream = Upstream([clock.ago(days=11)])
    site.start(dated_seed(upstream))
    site.after()
    site.use(dated_seed(upstream, "press", was="news"))
    assert site.after(minutes=10, run=False) == []
    upstream.answer = [clock()]
    assert site.after() == ["press has recovered, after 12 minutes"]
    assert site.heard[1].threads == [site.heard[0].id]


def test_metrics_show_mutes_and_each_example_rule_about_a_seed_honours_them(served):
    client = served("[seeds.a]\n[seeds.b]")
    client.post("/api/mute/a", json={"duration": "1h"})
    lines = client.get("/metrics").text.splitlines()
    assert {f'bestbefore_seed_muted{{seed="{s}"}} {n}.0' for s, n in ("a1", "b0")} <= set(lines)
    rules = (Path(__file__).parents[3] / "deploy/prometheus-rules.yml").read_text()
    about_seeds = [rule for rule in rules.split("- alert: ") if rule.startswith("Seed")]
    ways = "unless on (seed) bestbefore_seed_muted == 1", "bestbefore_seed_alert_severity"
    assert [any(way in rule for way in ways) for rule in about_seeds] == [True] * 4


@pytest.mark.parametrize(
    "rule", [{"max_silence": "2d"}, {"max_silence": "2d", "escalate": True}, {"due": "0 6 * * *"}]
)
def test_a_wiped_store_is_no_recovery_of_a_frozen_source(rule, site, redis):
    frozen = Upstream(["the same"])
    site.start(Seed("it", fetch=frozen, **rule))
    site.after()
    assert len(site.after(days=3)) == 1
    redis.client.flushall()
    site.sweeper = Sweeper(site.state, HOUR)
    assert site.after() + site.after(hours=1) == []
    frozen.answer = ["new"]
    assert site.after()[0].startswith("it has recovered")


def test_a_raised_budget_is_a_recovery(site):
    site.start(seed := Seed("it", fetch=Upstream(["the same"]), max_silence="2d"))
    site.after()
    assert len(site.after(days=3)) == 1
    site.use(seed.replace(max_silence="9d"))
    assert site.after()[0].startswith("it has recovered")


def test_a_wiped_store_keeps_its_mutes(site, redis, clock):
    site.start(dated_seed(Upstream([clock.ago(days=11)])))
    muting.mute(site.state.config, "news", "1d", "known", site.state.now())
    site.after()
    redis.client.flushall()
    site.sweeper = Sweeper(site.state, HOUR)
    assert site.after() == []
    assert site.after(days=1) == ["news is STALE_CONTENT"]


def test_a_wiped_store_keeps_what_waits_for_a_failing_target(site, redis, clock):
    site.start(dated_seed(Upstream([clock.ago(days=11)])))
    (sender,) = site.state.senders.values()
    sender.send = lambda message: Undelivered("it is down")
    site.after(sweeps=3)
    redis.client.flushall()
    site.sweeper, sender.send = Sweeper(site.state, HOUR), site.heard.append
    assert site.after(minutes=5) == ["news is STALE_CONTENT"]
