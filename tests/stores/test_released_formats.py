"""Stores that a release wrote. Never regenerate one: a later version must open it as it is."""

import json
import re

import msgspec
import pytest

from bestbefore import Project, load_config, read, run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.engine.due import due_at
from bestbefore.monitor.alerts.outbox import undelivered
from bestbefore.monitor.history.logbook import read_logbook
from bestbefore.monitor.history.scorecard import read_scorecard
from bestbefore.monitor.history.timeline import read_history
from bestbefore.monitor.report import report_on
from bestbefore.monitor.sweeper import ServerState, Sweeper
from bestbefore.project import Wanted
from bestbefore.store.migration import migrate
from bestbefore.store.protocol import FORMAT
from bestbefore.verdict.check import RANK, SEVERITY
from tests.support import Reply, at, ms, rss
from tests.support.released import RELEASED, load_into_redis, load_into_sqlite

FLEET = RELEASED / "format-1-fleet"  # with the keys that the first release did not write


def within(old, new):
    """A later version may add fields and reword a reason."""
    if isinstance(old, dict):
        return all(name == "reason" or within(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


def named_as_released(incident):
    """The first release named an open incident by its worst step, and not by its present one."""
    worst = max(incident["steps"], key=lambda step: RANK[SEVERITY[step["status"]]])
    return {"status": worst["status"], "cause": worst["cause"]}


@pytest.fixture(params=["sqlite", "redis", "upstash"])
def opened(request, release, configure, tmp_path, publisher, monkeypatch):
    monkeypatch.setenv("SOURCE_URL", publisher.url)
    for target in ("chat", "pager"):
        monkeypatch.setenv(
            f"{target.upper()}_URL", f"{publisher.url}/{target}".replace("http", "json")
        )
    top = ""
    if request.param == "sqlite":
        load_into_sqlite(release, tmp_path / "bestbefore.db")
    else:
        load_into_redis(release, (redis := request.getfixturevalue("redis")).client)
        request.getfixturevalue(request.param)
        top = f'store = "{redis.url if request.param == "redis" else "upstash"}"\n'
    expected = json.loads((release / "expected.json").read_text("utf-8"))
    for name, text in expected.get("files", {}).items():
        (tmp_path / name).write_text(text)
    return load_config(configure(top + (release / "bestbefore.toml").read_text())).config, expected


@pytest.mark.parametrize("release", sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
@pytest.mark.parametrize("is_migrated", [False, True], ids=["read", "migrated"])
def test_it_opens_whole(opened, release, clock, is_migrated):
    config, expected = opened
    if is_migrated:
        migrate(config.store)
    store, clock.now = config.store, at(expected["report"]["checkedAt"])
    assert within(expected["report"], report_on(config, at=clock()).to_dict())
    for seed in config.seeds:
        assert read(seed, store=store) == expected["data"][seed.name]
        history = read_history(seed, store, ms(clock())).to_dict()
        for incident in history["incidents"]:
            if incident["until"] is None and release.name in ("format-1", "format-1-serving"):
                incident.update(named_as_released(incident))
        assert within(expected["history"][seed.name], history)
    assert undelivered(store, config.targets)
    project = Project(config)
    for name, earlier in expected.get("earlierCopies", {}).items():
        assert [
            project.stored(name, Wanted(back=n + 1)).data() for n in range(len(earlier))
        ] == earlier
    for name, versions in expected.get("versions", {}).items():
        assert within(versions, msgspec.to_builtins(project.versions(name)))
    for name, files in expected.get("keptFiles", {}).items():
        for number, texts in files.items():
            assert [f.content.decode() for f in project.files(name, Wanted(int(number)))] == texts
    assert (store.backend.format == FORMAT) == (is_migrated or release.name == "format-2")


@pytest.mark.parametrize("release", [RELEASED / "format-1"], ids=["format-1"])
def test_no_clock_starts_again_and_no_incident_is_announced_twice(opened, clock):
    config, expected = opened
    store, clock.now = config.store, at(expected["report"]["checkedAt"])
    live, sent = ServerState(config, clock), []
    for sender in live.senders.values():
        sender.send = sent.append
    clock.advance(minutes=10)
    for seed in config.seeds:
        assert seed.watched or run_seed(seed, store=store, clock=clock).outcome == "published"
    Sweeper(live, HOUR).sweep()
    assert [message.title for message in sent] == expected["waiting"]
    for name, check in report_on(config, at=clock()).to_dict()["checks"].items():
        before = expected["report"]["checks"][name]
        assert (check["status"], check["records"]) == (before["status"], before["records"])
        assert check.get("silenceMin", 10) == before.get("silenceMin", 0) + 10


@pytest.mark.parametrize("release", [FLEET], ids=["fleet"])
def test_copies_bans_and_scores_carry_on(opened, clock, cli, tmp_path):
    config, expected = opened
    store, prices = config.store, config.by_name["prices"]
    clock.now = at(expected["report"]["checkedAt"])
    for by, scorecard in expected["scorecards"].items():
        assert within(
            scorecard, read_scorecard(config.seeds, store, ms(clock()), "30d", by).to_dict()
        )
    assert [Project(config).stored("prices", Wanted(back=n)).data() for n in (1, 2)] == expected[
        "earlier"
    ]
    assert expected["files"]["prices.json"] in cli("get", "prices", "--rejected").out
    (tmp_path / "prices.json").write_text(json.dumps(expected["withdrawn"]))
    assert "rollback" in run_seed(prices, store=store, clock=clock).error


# `serve` was stopped with SIGTERM, after two minutes. Both targets had heard of `told` and
# `parted`, whose part b fails. The chat had heard of `failing`, and that message was waiting for
# the pager. `damped` had just gone stale, `muted` was stale and muted, `unborn` had no copy yet.
while_serving = pytest.mark.parametrize("release", [RELEASED / "format-1-serving"], ids=["serving"])


@while_serving
def test_no_seed_is_fetched_sooner_or_later_than_the_release_would_have(opened):
    config, expected = opened
    report = report_on(config, at=at(expected["report"]["checkedAt"]))
    due = {s.name: due_at(s, report.facts[s.name].record, report.at) for s in config.seeds}
    assert due == expected["dueAt"]


@while_serving
def test_open_incidents_carry_on_and_each_closes_once(opened, clock, publisher):
    config, expected = opened
    clock.now = at(expected["report"]["checkedAt"])
    publisher.routes = {path: Reply(*answer) for path, answer in expected["answers"].items()}
    publisher.routes |= {"/chat": "", "/pager": ""}
    server, sent = ServerState(config, clock), []
    for sender in server.senders.values():
        sender.send = lambda message, send=sender.send: sent.append(message) or send(message)
    sweeper = Sweeper(server, HOUR)

    def heard_after(*, run=True, **length):
        """The titles that reach the chat and the pager."""
        clock.advance(**length)
        publisher.requests.clear()
        for seed in config.seeds if run else ():
            run_seed(seed, store=config.store, clock=clock)
        sweeper.sweep()
        return [
            [json.loads(r.body)["title"] for r in publisher.requests if r.path == path]
            for path in ("/chat", "/pager")
        ]

    stored = read_logbook(config.store).incidents
    assert heard_after(run=False) == [[], []]
    damped, muted = "damped is STALE_CONTENT", "muted is STALE_CONTENT"
    assert heard_after(run=False, seconds=18) == [[damped], ["failing is STALE_SEED", damped]]
    assert heard_after(minutes=30) == heard_after(minutes=30) == [[], []]
    assert heard_after(hours=1) == [[muted], [muted]]
    assert report_on(config, at=clock()).facts["parted"].record.failing["b"].since < ms(
        expected["report"]["checkedAt"]
    )

    opened_threads = {t for i in stored.values() for n in i.notified.values() for t in n.threads}
    opened_threads |= {message.id for message in sent}
    sent.clear()
    for turn in range(4):
        feed, items = rss((f"item {turn}", clock.ago())), [{"at": clock.ago()}]
        for path in expected["answers"]:
            publisher.routes[path] = feed if path.endswith(".xml") else items
        publisher.routes["/failing"] = expected["data"]["failing"]
        heard_after(seconds=30)
    assert [message.body for message in sent if message.kind != "success"] == []
    assert sorted(t for message in sent for t in message.threads) == sorted(opened_threads)
    for target in config.targets:
        text = "\n".join(message.body for message in sent if message.target == target.id)
        recovered = sorted(re.findall(r"(\w+) has recovered", text))
        assert recovered == ["damped", "failing", "muted", "parted", "told"]
    assert heard_after(hours=1) == [[], []]
    assert undelivered(config.store, config.targets) == []
