import sys

import pytest

from bestbefore import ConfigError, Seed, health, load_config, run_seed
from bestbefore.model import graph
from bestbefore.verdict import escalation
from bestbefore.verdict.check import Check
from tests.support import Upstream, dated_seed


def derived(name, *inputs, **settings):
    return Seed(name, fetch=Upstream([1]), depends_on=inputs, **settings)


def test_staleness_and_best_before_follow_the_inputs(run, store, clock):
    raw = dated_seed(Upstream([clock.ago(days=10)]), "raw")
    seeds = [derived("top", "dead"), derived("dead", "mid"), derived("mid", "raw"), raw]
    run(seeds[1])
    clock.advance(hours=3)
    for seed in (seeds[0], *seeds[2:]):
        run(seed)
    checks = health(seeds, store=store, at=clock()).to_dict()["checks"]
    assert {n: (c["status"], c["cause"], c.get("staleInputs")) for n, c in checks.items()} == {
        "raw": ("STALE_CONTENT", "publisher", None),
        "mid": ("STALE_CONTENT", "upstream", ["raw"]),
        "dead": ("STALE_SEED", "job", ["raw"]),
        "top": ("STALE_CONTENT", "upstream", ["dead", "raw"]),
    }
    assert checks["top"]["bestBefore"] == checks["raw"]["bestBefore"]


@pytest.mark.parametrize(
    ("inputs", "problem"), [("a", "a -> b -> a"), ("b", "b -> b"), ("c", "no seed 'c'")]
)
def test_cycles_and_unknown_names(configure, store, inputs, problem):
    with pytest.raises(ConfigError, match=problem):
        load_config(configure(f'[seeds.a]\ndepends_on = ["b"]\n[seeds.b]\ndepends_on = "{inputs}"'))
    with pytest.raises(ConfigError, match=problem):
        health([derived("a", "b"), derived("b", inputs)], store=store)


def test_asking_for_one_seed_reads_its_inputs(served, cli):
    client = served('[seeds.raw]\n[seeds.top]\ndepends_on = ["raw"]')
    assert client.post("/api/report/top", json={"recordCount": 1}).is_success
    checks = client.get("/api/health?keys=top").json()["checks"]
    assert {name: check["staleInputs"] for name, check in checks.items()} == {"top": ["raw"]}
    assert "stale content" in client.get("/badge/top.svg").text
    assert "an input" in client.get("/seeds/top").text
    at = client.state.clock().isoformat()
    assert "Its input raw is EMPTY." in cli("status", "top", "--at", at).out
    assert "- top: inputs=raw" in cli("check", "--at", at).out


async def awaits(run):
    return await run.input("raw")


@pytest.mark.parametrize("fetch", [awaits, lambda run: run.input("raw"), lambda run: awaits(run)])
@pytest.mark.parametrize("key", [None, "other:v1"])
def test_a_run_reads_only_its_declared_inputs(run, fetch, key):
    raw = Seed("raw", fetch=Upstream([1, 2]), key=key)
    run(raw)
    assert run(Seed("top", fetch=fetch, depends_on=[raw if key else "raw"])).data == [1, 2]
    assert "depends_on" in run(Seed("other", fetch=fetch)).error


def test_a_files_seed_knows_its_inputs_key(configure):
    config = load_config(
        configure('[seeds.top]\ndepends_on = ["raw"]\n[seeds.raw]\nkey = "k"')
    ).config
    run_seed(Seed("writer", key="k", fetch=Upstream([7])), store=config.store)
    assert run_seed(config.seeds[0].replace(fetch=awaits), store=config.store).data == [7]


@pytest.mark.parametrize(
    ("escalate", "hours_over", "severity"),
    [
        ("12h", 11.9, "degraded"),
        ("12h", 12, "critical"),
        (True, 0.1, "critical"),
        (True, -1, "ok"),
        (False, 99, "degraded"),
    ],
)
def test_only_a_seeds_own_staleness_escalates(run, store, clock, escalate, hours_over, severity):
    raw = dated_seed(Upstream([clock.ago(days=9, hours=hours_over)]), "raw", escalate=escalate)
    top = dated_seed(Upstream([clock.ago()]), "top", escalate=True, depends_on=["raw"])
    run(raw), run(top)
    report = health([raw, top], store=store, at=clock())
    assert report.overall == report.checks["raw"].severity == severity
    assert report.checks["top"].severity != "critical"


SHAPES = {
    "chain": lambda i: [i - 1] if i else [],
    "fan-out": lambda i: [0] if i else [],
    "layers": lambda i: [(i // 200 - 1) * 200 + (i * 7 + j) % 200 for j in range(9) if i >= 200],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("broken_every", [2, 10**6], ids=["many roots", "only the sources"])
def test_the_work_is_linear(shape, broken_every):
    def work(size):
        seeds = [Seed(f"s{i}", depends_on=[f"s{j}" for j in SHAPES[shape](i)]) for i in range(size)]
        checks = {s.name: Check() for s in seeds}
        for i, seed in enumerate(seeds):
            if not seed.depends_on or i % broken_every == 0:
                checks[seed.name] = Check("EMPTY", "critical", "job")
        calls = []
        sys.setprofile(lambda *_: calls.append(None))
        try:
            escalation.inherit(graph.inputs_first(seeds[::-1], {s.name: s for s in seeds}), checks)
        finally:
            sys.setprofile(None)
        assert checks[seeds[-1].name].cause == "upstream"
        return len(calls), sum(len(check.stale_inputs or ()) for check in checks.values())

    for small, large in zip(work(2500), work(10_000), strict=True):
        assert large < 5.5 * small
