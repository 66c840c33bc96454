"""Runs that only download share an event loop, and hand their slots to one another."""

import sqlite3
import sys
import threading
from concurrent.futures import wait
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest

from bestbefore import read
from bestbefore.engine.deciding import Decider
from bestbefore.engine.run import OneRun
from bestbefore.engine.scheduler import ScheduledRun, Scheduler, SharedLoop, last_runs
from bestbefore.engine.upkeep import request_run
from tests.support import Reply
from tests.support.servers import eventually

LOOP = SharedLoop()


def seeds(url, names, kind="json"):
    return "".join(f'[seeds.{name}]\n{kind} = "{url}/{name}"\n' for name in names)


def started(state, name):
    job = ScheduledRun(state.config.by_name[name], state, LOOP)
    job.start()
    return job


def outcome(job):
    return job.done.result(60).last.outcome


def test_a_backlog_is_worked_off_without_another_tick(live, publisher):
    first_tick_is_over = threading.Event()
    publisher.routes["/"] = lambda request: first_tick_is_over.wait() and [1]
    scheduler = Scheduler(live("concurrency = 2\n" + seeds(publisher.url, "abcdefgh")))
    scheduler.tick()
    first_tick_is_over.set()
    eventually(lambda: len(publisher.requests) == 8)
    scheduler.finish(60)
    assert sorted(request.path[1] for request in publisher.requests) == list("abcdefgh")


@pytest.mark.parametrize("event", ["a shutdown", "a new file"])
def test_no_slot_is_passed_on_after(live, publisher, configure, event):
    gate = threading.Event()
    publisher.routes["/"] = lambda request: gate.wait() and [1]
    state = live("concurrency = 1\n" + seeds(publisher.url, "ab"))
    scheduler = Scheduler(state)
    scheduler.tick()
    if event == "a shutdown":
        threading.Thread(target=scheduler.finish, args=(60,)).start()
        eventually(lambda: scheduler._is_finishing)
    else:
        configure(seeds(publisher.url, "a"))
        state.reload(), state.reload()
    gate.set()
    assert scheduler.wake.wait(60)
    assert list(scheduler.running) == ["a"]


def test_a_run_that_is_asked_for_just_as_the_last_ends_is_not_missed(live, publisher, monkeypatch):
    publisher.routes["/"] = [1]
    state = live("concurrency = 1\n" + seeds(publisher.url, "ab"))
    scheduler, result, asked = Scheduler(state), OneRun.result, threading.Event()

    async def then_asked_for(run, **options):
        answer = await result(run, **options)
        if not asked.is_set():
            assert request_run(state.config.by_name["a"], state.config.store, state.now())
            state.runs_requested += 1
            scheduler.tick()  # which passes over the seed, as it is running
            asked.set()
        return answer

    monkeypatch.setattr(OneRun, "result", then_asked_for)
    scheduler.tick()
    assert scheduler.wake.wait(60)
    eventually(lambda: scheduler.tick() and len(publisher.requests) == 3)
    scheduler.finish(60)
    assert sorted(request.path for request in publisher.requests) == ["/a", "/a", "/b"]


@pytest.mark.parametrize("executor", ["run", "serve"])
def test_runs_share_a_connection_but_no_cookie(live, cli, publisher, monkeypatch, executor):
    monkeypatch.setattr(BaseHTTPRequestHandler, "protocol_version", "HTTP/1.1")
    seen = []

    def answer(request):
        seen.append((request.client_address, request.headers["cookie"]))
        request.close_connection = len(seen) == 3
        return Reply([1], headers={"Set-Cookie": "session=1"})

    publisher.routes["/"] = answer
    state = live("concurrency = 1\n" + seeds(publisher.url, "abc"))
    if executor == "run":
        assert cli("run", "--strict").code == 0
    else:
        assert [outcome(started(state, name)) for name in "abc"] == ["published"] * 3
    assert seen == [(seen[0][0], None)] * 3


def test_a_hanging_download_times_out_and_holds_up_no_other(live, publisher):
    publisher.routes.update({"/a": publisher.hang, "/b": [1], "/c": publisher.hang})
    state = live(seeds(publisher.url, "abc") + 'timeout = "200ms"')
    hanging = started(state, "a")
    assert [outcome(started(state, name)) for name in "bc"] == ["published", "failed"]
    hanging.cancel()
    assert hanging.done.result(60) is None
    publisher.routes["/a"] = [1]
    assert outcome(started(state, "a")) == "published"  # its lease was released


def test_checking_a_table_holds_up_no_other_however_small_its_download(
    live, publisher, monkeypatch
):
    """It may have been packed."""
    checking, gate, decide = threading.Event(), threading.Event(), Decider.decide

    def slowly(decider, answer):
        if decider.run.seed.name == "a":
            checking.set()
            gate.wait()
        return decide(decider, answer)

    monkeypatch.setattr(Decider, "decide", slowly)
    publisher.routes.update({"/a": "day,value\n2026-05-04,1\n", "/b": [1]})
    state = live(seeds(publisher.url, "a", "table") + seeds(publisher.url, "b"))
    slow = started(state, "a")
    try:
        assert checking.wait(60)
        assert outcome(started(state, "b")) == "published"
    finally:
        gate.set()
    assert outcome(slow) == "published"


def test_a_locked_store_holds_up_no_run_of_another_store(live, publisher, tmp_path):
    publisher.routes["/"] = [1]
    locked = live(seeds(publisher.url, "a"))
    free = live('store = "sqlite:///other.db"\n' + seeds(publisher.url, "b"))
    assert last_runs(locked.config.seeds, locked.config.store)  # which makes the file
    with closing(sqlite3.connect(tmp_path / "bestbefore.db")) as other_process:
        other_process.execute("BEGIN IMMEDIATE")
        waiting = started(locked, "a")
        assert outcome(started(free, "b")) == "published"
        assert not waiting.done.done()
    assert outcome(waiting) == "published"


def test_a_publish_that_finds_the_store_locked_is_made_once(live, publisher, tmp_path, caplog):
    caplog.set_level("DEBUG", "bestbefore")
    state = live(seeds(publisher.url, "a"))
    with closing(sqlite3.connect(tmp_path / "bestbefore.db", check_same_thread=False)) as other:
        publisher.routes["/"] = lambda request: other.execute("BEGIN IMMEDIATE") and [1]
        job = started(state, "a")
        eventually(lambda: "at once" in caplog.text)
    assert (outcome(job), job.done.result().last.records) == ("published", 1)
    assert read(job.seed, store=state.config.store) == [1]
    assert len(state.config.store.entries("bestbefore:runs:seed:a", dict, 9)) == 1


def test_the_loop_outlives_a_run_that_exits(live, publisher, monkeypatch, caplog):
    publisher.routes["/"] = [1]
    state = live(seeds(publisher.url, "ab"))
    with monkeypatch.context() as patch:
        patch.setattr(Decider, "decide", lambda *_: sys.exit(3))
        assert not wait([started(state, "a").done], 60).not_done
    assert "a: the run came to nothing: SystemExit" in caplog.text
    assert outcome(started(state, "b")) == "published"
