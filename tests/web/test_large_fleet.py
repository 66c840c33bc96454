"""The overview of a large fleet, which shows the last sweep and not the present moment."""

import random
import re

import pytest

from bestbefore.errors import StoreError
from bestbefore.monitor.service import in_the_background
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.web import board
from tests.support.servers import Meddling, eventually
from tests.web.test_overview import fleet, listed, report  # noqa: F401

LARGE = "".join(f'[seeds.s{n}]\nmax_stale = "1h"\n' for n in range(1001))


def sweep(client):
    swept = Sweeper(client.state, 1).sweep_without_waiting()
    client.app.state.site.boards.note_sweep(client.state.config, swept)


def checked(client):
    return re.search('id="checked".*>(.*)<', client.get("/").text)[1]


def test_the_page_shows_the_last_sweep_and_its_age(served, clock):
    client = served(LARGE)
    sweep(client)
    swept = f"{clock():%H:%M:%S}"
    report(client, "s7", clock.ago())
    clock.advance(seconds=42)
    assert (listed(client, show="ok"), checked(client)) == ([], f"Checked 42 s ago, at {swept} UTC")
    assert client.get("/api/health").json()["summary"]["ok"] == 1
    sweep(client)
    assert (listed(client, show="ok"), checked(client)[:15]) == (["s7"], "Checked 0 s ago")


def test_a_thousand_seeds_are_judged_for_each_page(served, clock):
    client = served(LARGE.rpartition("[")[0])
    sweep(client)
    report(client, "s7", clock.ago())
    assert (listed(client, show="ok"), "ago" in checked(client)) == (["s7"], False)


@pytest.mark.parametrize(("seconds", "names"), [(300, []), (301, ["s7"]), (-1, ["s7"])])
def test_no_page_is_older_than_five_minutes_or_from_the_future(served, clock, seconds, names):
    client = served(LARGE)
    sweep(client)
    clock.advance(seconds=seconds)
    report(client, "s7", clock.ago())
    assert listed(client, show="ok") == names


def test_a_slow_sweep_does_not_take_the_page_back_in_time(served, clock):
    client = served(LARGE)
    swept = Sweeper(client.state, 1).sweep_without_waiting()
    clock.advance(seconds=5)
    report(client, "s7", clock.ago())
    assert listed(client, show="ok") == ["s7"]
    client.app.state.site.boards.note_sweep(client.state.config, swept)
    assert listed(client, show="ok") == ["s7"]


def test_a_changed_file_shows_at_once(served, configure):
    client = served(LARGE)
    sweep(client)
    configure(LARGE + "[seeds.newcomer]")
    client.state.reload()
    client.state.reload()
    assert listed(client, q="newcomer") == ["newcomer"]


def test_the_servers_sweeps_renew_the_page_and_one_that_fails_withdraws_it(served, clock):
    client = served('sweep_every = "1s"\n' + LARGE, runs_seeds=False)
    store, is_down = client.state.config.store, False

    def meddle(name, call):
        if is_down:
            raise StoreError("it is down")
        return call()

    store.backend = Meddling(store.backend, meddle)
    assert listed(client, show="ok") == []
    report(client, "s7", clock.ago())
    with in_the_background(client.state, run=client.app.state.site.runs_seeds):
        eventually(lambda: listed(client, show="ok") == ["s7"])
        is_down = True
        eventually(lambda: client.state.troubles)
        assert client.get("/").status_code == 503


def test_a_sweeps_page_equals_one_judged_anew(fleet, monkeypatch):  # noqa: F811
    values = {
        "q": ["stale", "STALE job", "health eu", "on holiday", "d1", "no content budget", "zzz"],
        "show": ["ok", "degraded", "critical"],
        "owner": ["ops", "data"],
        "tag": ["eu", "health care"],
        "cause": ["upstream", "publisher", "job"],
        "input": ["old"],
        "due": ["run", "deadline"],
        "order": ["severity"],
    }
    luck = random.Random(1)
    queries = [
        {name: luck.choice(values[name]) for name in luck.sample(list(values), luck.randrange(4))}
        for _ in range(60)
    ]

    def pages():
        return [fleet.get("/", params=query).text.partition("<main")[2] for query in queries]

    judged_anew = pages()
    monkeypatch.setattr(board, "_MOST_SEEDS_JUDGED_ANEW", 0)
    sweep(fleet)
    assert pages() == judged_anew
    assert sum('class="seeds"' in page for page in judged_anew) > 25
