from bestbefore import run_seed
from bestbefore.dates.moments import HOUR
from bestbefore.monitor.sweeper import Sweeper
from tests.support import ms, put


def test_statuses_incidents_and_the_time_that_nobody_saw(served, tmp_path, clock):
    client = served('[seeds.it]\njson = "it.json"\nmax_stale = "90m"')
    config, sweeper = client.state.config, Sweeper(client.state, max_gap_ms=HOUR)
    for hour, step in enumerate(["run", "", "", "run", "away", "away", "run", "run"]):
        clock.advance(hours=1)
        (tmp_path / "it.json").write_text(f"[{hour // 6}]")
        if step == "run":
            run_seed(config.seeds[0], store=config.store, clock=clock)
        if step != "away":
            sweeper.sweep()
    history = client.get("/api/history/it").json()
    assert [(s["status"], s["from"][11:13], s["until"][11:13]) for s in history["statuses"]] == [
        ("OK", "15", "17"),
        ("STALE_SEED", "17", "18"),
        ("OK", "18", "18"),
        ("NOT_OBSERVED", "18", "21"),
        ("OK", "21", "22"),
    ]
    assert [(i["status"], i["cause"]) for i in history["incidents"]] == [("STALE_SEED", "job")]
    assert (len(history["runs"]), len(history["advances"])) == (4, 1)
    clock.advance(hours=1)
    assert client.get("/api/history/it").json()["statuses"][-1]["status"] == "NOT_OBSERVED"


def test_another_writers_publishes_become_runs(served, clock):
    client = served("[seeds.it]")
    for _ in range(2):
        clock.advance(minutes=1)
        put(
            client.state.config.store,
            {"seed:it": "[1]", "seed-meta:it": {"fetchedAt": ms(clock())}},
        )
        for _ in range(2):
            Sweeper(client.state, HOUR).sweep()
    assert len(client.get("/api/history/it").json()["runs"]) == 2


def test_time_out_of_the_file_is_not_observed_and_forgetting_hides_none(served, clock, cli):
    for text in ("[seeds.it]", "[seeds.other]", "[seeds.it]", "[seeds.it]"):
        clock.advance(minutes=10)
        client = served(text)
        Sweeper(client.state, HOUR).sweep()
        cli("forget", "it")
    statuses = client.get("/api/history/it").json()["statuses"]
    assert [stretch["status"] for stretch in statuses] == ["EMPTY", "NOT_OBSERVED", "EMPTY"]


def test_a_sweep_with_the_clock_ahead_leaves_no_open_incident(served, clock):
    client = served("[seeds.it]")
    store, sweeper = client.state.config.store, Sweeper(client.state, HOUR)
    put(store, {"seed:it": "[1]", "seed-meta:it": {"fetchedAt": ms(clock())}})
    for minutes in (0, 10, 1440, -1430, 10, -1):
        clock.advance(minutes=minutes)
        sweeper.sweep()
    history = client.get("/api/history/it").json()
    assert [incident["until"] == incident["from"] for incident in history["incidents"]] == [True]
    lasting = [s for s in history["statuses"] if s["from"] != s["until"]]
    assert [(s["status"], s["from"][11:16], s["until"][11:16]) for s in lasting] == [
        ("OK", "14:16", "14:36"),
        ("OK", "14:36", "14:45"),
    ]
