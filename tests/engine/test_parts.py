import asyncio
import json

import pytest

from bestbefore import ConfigError, FetchError, Seed, read
from bestbefore.engine import fetching
from bestbefore.store.keys import own_key
from tests.support import NOW, Upstream, ms, put, rss, stored

DOWN = FetchError("HTTP 503", status=503)


@pytest.fixture
def sources(clock):
    return {name: Upstream([clock.ago(hours=1)]) for name in "ab"}


@pytest.fixture
def dated(sources):
    return Seed("it", parts=sources, content_dates=dict, max_part_age="2d", max_content_age="1d")


@pytest.mark.parametrize("answer", [DOWN, [], {"items": []}, None, KeyError("bug")])
def test_a_part_is_filled_from_its_own_copy(sources, run, clock, answer):
    def combine(parts):
        return {name: [part.data.pop(), ms(part.fetched_at)] for name, part in parts.items()}

    first = run(seed := Seed("it", parts=sources, combine=combine)).data
    clock.advance(hours=1)
    sources["a"].answer, sources["b"].answer = answer, ["new"]
    assert run(seed).data == {"a": first["a"], "b": ["new", ms(clock())]}


def test_a_failing_part_is_a_warning_and_then_partial_coverage(sources, run, check, clock):
    seed = Seed("it", parts=sources)
    sources["a"].answer = DOWN
    for status in ("OK", "OK", "OK", "COVERAGE_PARTIAL"):
        assert run(seed).outcome == "published"
        assert (check(seed)["status"], check(seed)["parts"]["a"]["error"]) == (status, "HTTP 503")
        assert check(seed)["warnings"][0].startswith("a began to fail")
        clock.advance(hours=1)
    sources["a"].answer = [1]
    run(seed)
    assert (check(seed)["status"], "warnings" in check(seed)) == ("OK", False)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("answer", "cause"), [(DOWN, "fetch"), ([NOW], "publisher")])
def test_a_fresh_part_never_hides_a_stale_one(
    dated, sources, run, check, clock, answer, cause, flat
):
    if flat:
        dated = dated.replace(content_dates=lambda data: [d for v in data.values() for d in v])
    run(dated)
    clock.advance(days=3)
    sources["a"].answer, sources["b"].answer = answer, [clock()]
    run(dated)
    found = check(dated)
    assert (found["status"], found["cause"], found["staleParts"]) == ("STALE_CONTENT", cause, ["a"])
    assert (found["contentAgeMin"], found["seedAgeMin"]) == (0, 0)
    assert "the part a is 3 days old (budget: 2 days)" in found["reason"]
    assert check(dated.replace(max_part_age={"a": "4d", "*": "1h"}))["status"] == "OK"
    assert check(Seed("it"))["staleParts"] == ["a"]


def test_a_carried_day_does_not_ripen(dated, sources, run, check, clock):
    sources["a"].answer = [NOW.date()]
    run(dated)
    clock.advance(hours=5)
    sources["a"].answer = DOWN
    run(dated)
    assert check(dated)["parts"]["a"]["newestItemAt"] == ms(NOW)


@pytest.mark.parametrize(
    ("errors", "outcome"),
    [
        ((DOWN, DOWN), "published"),
        ((DOWN, TypeError()), "published"),
        ((FetchError("no", status=401), TypeError()), "kept"),
        ((ConfigError("KEY is not set"),) * 2, "kept"),
    ],
)
def test_when_every_part_fails_it_matters_whose_fault_it_is(dated, sources, run, errors, outcome):
    first = run(dated).data
    sources["a"].answer, sources["b"].answer = errors
    assert (run(dated).outcome, run(dated).data) == (outcome, first)


@pytest.mark.parametrize("damage", ["{", None])
def test_nothing_smaller_is_published_over_lost_copies(dated, sources, run, store, damage):
    first = run(dated).data
    put(store, {own_key(dated, "parts"): damage})
    sources["a"].answer = DOWN
    assert "nothing smaller" in run(dated).error
    assert read(dated, store=store) == first
    sources["a"].answer = [NOW]
    assert run(dated).outcome == "published"


def test_a_hanging_part_starves_none_of_the_rest(run, monkeypatch):
    async def hang(run):
        await asyncio.Future()

    monkeypatch.setattr(fetching, "PARTS_AT_ONCE", 1)
    seed = Seed("it", parts={"hangs": hang, "a": Upstream([1]), "b": Upstream([2])}, timeout="2s")
    assert run(seed).data == {"a": [1], "b": [2]}


def test_a_part_that_is_no_longer_declared_is_dropped(dated, sources, run, check):
    run(dated)
    run(fewer := dated.replace(parts={"b": sources["b"]}))
    assert list(check(fewer)["parts"]) == ["b"]


def test_an_allowed_empty_part_is_not_stale(dated, sources, run, check):
    sources["a"].answer = []
    run(seed := dated.replace(allow_empty=True))
    assert check(seed)["status"] == "OK"


@pytest.mark.parametrize("keep", ["true", "false"])
def test_a_table_of_feeds(declare, publisher, run, check, clock, store, keep):
    publisher.routes = {"/a": rss(("Secret", NOW)), "/b": rss(("Two", clock.ago(days=3)))}
    urls = f'feed = {{ a = "{publisher.url}/a", b = "{publisher.url}/b" }}'
    seed = declare(urls, 'max_part_age = "2d"', f"keep_data = {keep}")
    assert run(seed).records == 2
    publisher.routes["/a"] = rss()
    run(seed)
    assert (check(seed)["staleParts"], check(seed)["newestItemAt"]) == (["b"], ms(NOW))
    assert ("Secret" in str(stored(store, seed.key))) == (keep == "true")


def test_a_vanished_group_goes_stale_until_it_is_forgotten(configure, cli):
    lines = ["[seeds.it]", 'json = "it.json"', 'date = "at"', 'group_by = "in"']
    source = configure("\n".join([*lines, 'max_part_age = "20y"'])).with_name("it.json")
    source.write_text('[{"in": "north", "at": "2001-01-01"}, {"in": "south", "at": "2026-01-01"}]')
    cli("run")
    source.write_text('[{"in": "south", "at": "2026-01-02"}]')

    def stale():
        return json.loads(cli("status", "--json").out)["checks"]["it"].get("staleParts")

    assert (cli("run").code, stale()) == (0, ["north"])
    assert "did you mean 'north'" in cli("forget", "it", "nort").err
    assert (cli("forget", "it", "north").code, stale()) == (0, None)
    assert (cli("run").code, stale()) == (0, None)
    assert (cli("forget", "it").code, cli("get", "it").code) == (0, 1)


def test_another_writers_parts_are_taken_over_when_they_lie_side_by_side(run, store, clock):
    seed = Seed("it", parts={"a": Upstream([3]), "b": Upstream(FetchError("down"))})
    header = {"fetchedAt": ms(clock.ago(days=1)), "recordCount": 2}
    put(store, {seed.key: {"_seed": header, "data": {"a": [1], "b": [2]}}})
    assert run(seed).data == {"a": [3], "b": [2]}


def test_a_value_error_in_every_part_is_our_bug(run):
    upstream = Upstream([1])
    seed = Seed("it", parts={"a": upstream})
    run(seed)
    upstream.answer = ValueError("invalid literal for int()")
    assert run(seed).outcome == "kept"


def test_parts_that_are_all_allowed_to_be_empty_are_an_empty_result(run, check):
    parts = {"a": Upstream([]), "b": Upstream([])}
    seed = Seed("it", parts=parts, allow_empty=True, content_dates=dict, max_content_age="1d")
    run(seed)
    assert check(seed)["status"] == "OK"
