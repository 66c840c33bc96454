"""Both move a pointer, and fetch nothing."""

import json

import pytest

from bestbefore import ConfigError, FetchError, Project, Seed, health, read
from bestbefore.errors import Unusable
from bestbefore.project import Wanted
from bestbefore.store.keys import lease_on
from tests.support import Upstream, dated_seed, ms, stored

SHRINK = {"reject": {"shrink": "50%"}}


def prices(*values, made=0):
    rows = [{"id": f"item {at}", "p": value} for at, value in enumerate(values)]
    return {"generatedAt": f"2026-05-04T{made:02}:00:00Z", "prices": rows}


@pytest.fixture
def coded(each_store, clock):
    """A project of one seed with its own code. `send` runs it on each answer of one upstream."""

    def make(seed):
        def send(upstream, *answers):
            for upstream.answer in answers:
                clock.advance(minutes=10)
                result = project.run(seed.name)
            return result

        project = Project([seed], each_store, clock=clock)
        project.send = send
        return project

    return make


@pytest.mark.parametrize("items", [None, "prices"])
def test_a_rollback_holds_though_the_answer_has_a_new_stamp(items, source_on_each_store):
    it = source_on_each_store("json", items=items, keep=1)
    it.send(prices(1, 2), prices(666, 2, made=1))
    it.rollback()
    for made in (2, 3):
        assert "accept it --version 2" in it.send(prices(666, 2, made=made)).error
    assert (it.data(), it.states()) == (prices(1, 2), {1: "served", 2: "withdrawn"})
    assert it.send(prices(3, 2, made=4)).outcome == "published"
    assert "accept it --version 4" in it.send(prices(666, 2, made=5)).error  # as 2 is gone
    assert it.accept(version=4).data["prices"][0]["p"] == 666


def test_two_bad_publishes_lose_no_good_copy_and_a_rollback_can_be_undone(source_on_each_store):
    it = source_on_each_store("json")
    it.send([1], [666], [667])
    before = it.clock()
    it.clock.advance(minutes=1)
    assert it.rollback(2).version == 1
    assert (it.data(), it.data(version=3), it.data(at=before)) == ([1], [667], [667])
    assert (it.states(), it.get(at=it.clock()).version) == (
        {1: "served", 2: "withdrawn", 3: "withdrawn"},
        1,
    )
    with pytest.raises(Unusable, match="no earlier version"):
        it.rollback()
    assert not it.rollback(version=3).has_withdrawn
    assert it.states() == {1: "earlier", 2: "withdrawn", 3: "served"}
    assert [it.send(answer).outcome for answer in ([667], [666], [1])] == [
        "published",
        "kept",
        "published",
    ]


def test_back_passes_over_what_was_withdrawn_or_never_served(source):
    it = source("json", **SHRINK)
    it.send([1, 1], [2, 2], [666, 6])
    it.rollback()
    it.send([0], [3, 3])
    assert [it.project.stored("it", Wanted(back=n)).data() for n in (1, 2)] == [[2, 2], [1, 1]]
    for version, problem in ((4, "never served"), (5, "already"), (9, "keeps 1 to 5")):
        with pytest.raises(Unusable, match=problem):
            it.rollback(version=version)


def test_a_rollback_restores_every_date(coded, each_store, clock):
    def check():
        found = health([seed], store=each_store, at=judged).to_dict()["checks"]["news"]
        return {name: found[name] for name in found.keys() - {"warnings", "lastRun"}}

    upstream, good, bad = Upstream(), [clock.ago(days=3)], [clock.ago(hours=1), clock.ago(days=1)]
    project = coded(seed := dated_seed(upstream, max_content_age="9d", max_silence="9d"))
    project.send(upstream, good, good)
    judged = clock().replace(hour=15)
    before = check(), each_store.read([seed.key, seed.meta_key])
    project.send(upstream, bad[:1], bad)
    assert project.rollback("news", 2).warning is None
    assert (check(), each_store.read([seed.key, seed.meta_key])) == before
    again = [project.send(upstream, one).outcome for one in (bad, bad[::-1], bad[:1])]
    assert again == ["kept"] * 3
    assert project.send(upstream, [clock.ago(days=2)]).outcome == "published"
    assert stored(each_store, seed.meta_key)["advancedAt"] == ms(clock())  # past the restored date


def test_a_rollback_leaves_no_withdrawn_value_in_extra_keys(coded, each_store):
    def extras():
        return {key: (stored(each_store, key) or {}).get("data") for key in "abcd"}

    project = coded(Seed("it", fetch=(upstream := Upstream()), extra_keys=dict))
    project.send(
        upstream, {"a": [1], "b": [1], "c": [1]}, {"a": [2]}, {key: [666] for key in "abd"}
    )
    project.rollback("it")
    assert extras() == {"a": [2], "b": [1], "c": [1], "d": None}
    project.rollback("it", version=3)
    assert extras() == {"a": [666], "b": [666], "c": [1], "d": [666]}


def test_a_rollback_waits_for_no_run_and_warns_of_an_old_version(source, clock):
    it = source("json")
    it.send([1], [2])
    it.store.acquire(running := lease_on(it.seed, 0))
    with pytest.raises(Unusable, match="is running"):
        it.rollback()
    it.store.commit(running)
    clock.advance(hours=3)
    assert "past max_stale" in it.rollback().warning


def test_accept_publishes_what_the_person_saw(source_on_each_store):
    it = source_on_each_store("json", items="prices", **SHRINK)
    assert "accept it --version 2`" in it.send(prices(*range(9)), prices(1, 2)).error
    it.send({"prices": [{"limit": "exceeded"}]})
    it.path.unlink()
    assert (it.accept(version=2).records, it.data()) == (2, prices(1, 2))
    assert it.states() == {1: "earlier", 2: "served", 3: "rejected"}
    assert it.send(prices(1, 3)).outcome == "published"
    with pytest.raises(Unusable, match="never rejected"):
        it.accept(version=1)


def test_an_accepted_version_counts_from_when_it_last_came(source, clock):
    it = source("json", date="at", max_content_age="9d", max_silence="9d", **SHRINK)
    it.send(
        [{"at": "2026-05-01", "n": n} for n in range(9)], short := [{"at": "2026-05-02", "n": 1}]
    )
    clock.advance(days=1)
    it.send(short)
    came = clock()
    assert (it.states(), it.status().checks["it"].status) == (
        {1: "served", 2: "rejected"},
        "STALE_SEED",
    )
    clock.advance(minutes=30)
    it.accept()
    report = it.status()
    assert (report.checks["it"].status, report.facts["it"].record.failures) == ("OK", 0)
    assert report.facts["it"].meta.fetched_at == ms(came)
    assert (len(it.history().advances), it.send(short).version) == (1, None)


def test_a_good_answer_ends_the_wait_and_then_accept_runs_without_guards(source):
    it = source("json", **SHRINK)
    it.send([1, 2, 3, 4], ["error"], [1, 2, 3, 4])
    it.path.write_text("[5]")
    assert (it.accept().data, it.states()[2]) == ([5], "rejected")


def test_accepting_what_was_served_before_is_no_advance(source, clock):
    it = source("json", max_silence="2d")
    it.send([1], [2])
    clock.advance(days=10)
    it.rollback()
    it.send([2])
    it.accept()
    assert it.status().checks["it"].status == "STALE_CONTENT"
    it.rollback()
    it.send([2])
    it.rollback(version=2)
    assert it.accept().version is None  # nothing waits, so it is a run
    assert it.status().checks["it"].status == "STALE_CONTENT"


def test_accepting_an_old_version_rewinds_no_clock(source, clock):
    it = source("json", max_silence="2d", **SHRINK)
    it.send([1, 2, 3, 4], [5], frozen := [6, 7, 8, 9])
    clock.advance(days=10)
    it.accept(version=2)
    assert (it.send(frozen).outcome, it.status().checks["it"].status) == (
        "published",
        "STALE_CONTENT",
    )


def test_accepting_one_version_lifts_no_other_ban(source):
    it = source("json", **SHRINK)
    it.send([1, 2, 3, 4], bad := [666, 2, 3, 4])
    it.rollback()
    it.send([5])
    it.accept()
    assert "withdrawn" in it.send(bad).error


@pytest.mark.parametrize("is_added_first", [False, True])
def test_a_ban_follows_a_new_ignore(is_added_first, source):
    it = source("json")
    it.send([{"p": 1, "request": 1}], [{"p": 666, "request": 2}])
    if not is_added_first:
        it.rollback()
    it.use(it.seed.replace(ignore="request"))
    if is_added_first:
        it.rollback()
    assert ["withdrawn" in it.send([{"p": 666, "request": n}]).error for n in (3, 4)] == [True] * 2
    assert it.send([{"p": 1, "request": 5}]).outcome == "published"
    assert it.states() == {1: "served", 2: "withdrawn"}


def test_an_answer_that_differs_only_in_an_extra_key_is_a_version(coded, each_store):
    hooks = {"transform": lambda raw: [raw[0]], "extra_keys": lambda raw: {"x": [raw[1]]}}
    project = coded(Seed("it", fetch=(upstream := Upstream()), **hooks))
    project.send(upstream, (1, "old"), (1, "mended"), (666, "bad"))
    project.rollback("it")
    assert stored(each_store, "x")["data"] == ["mended"]
    assert project.send(upstream, (666, "other")).outcome == "kept"
    project.rollback("it")
    assert project.send(upstream, (1, "mended")).outcome == "kept"


def test_accept_covers_a_transform_and_extra_keys(coded, each_store):
    hooks = {
        "transform": lambda rows: [2 * n for n in rows],
        "extra_keys": lambda rows: {"x": rows},
    }
    project = coded(Seed("it", fetch=(upstream := Upstream()), **hooks, **SHRINK))
    project.send(upstream, [1, 2, 3, 4], [5])
    assert (project.accept("it").data, stored(each_store, "x")["data"], upstream.calls) == (
        [10],
        [5],
        2,
    )


def test_what_validate_refuses_is_no_version(coded):
    project = coded(Seed("it", fetch=(upstream := Upstream()), validate=all))
    project.send(upstream, [1], [0])
    assert (project.accept("it").outcome, len(project.versions("it"))) == ("kept", 1)


def joined(parts):
    return {name: part.data for name, part in sorted(parts.items())}


@pytest.fixture(params=["files", "functions", "combined"])
def parted(request, tmp_path, each_store, clock):
    """A seed with the parts a, b and c, whose rows are dated. `send` takes their figures."""
    settings = {"max_part_age": "9d", "max_silence": "9d", **SHRINK}
    upstreams = {name: Upstream() for name in "abc"}
    if request.param == "files":
        seed = Seed("it", json={n: tmp_path / n for n in "abc"}, date="at", **settings)
    else:
        settings["content_dates"] = lambda d: {n: [row["at"] for row in d[n]] for n in d}
        settings["combine"] = joined if request.param == "combined" else None
        seed = Seed("it", parts=upstreams, **settings)

    def send(**figures):
        for name, own in figures.items():
            rows = [{"at": f"2026-05-0{n % 3 + 1}", "n": n} for n in own or ()]
            upstreams[name].answer = rows or FetchError("down")
            (tmp_path / name).write_text(json.dumps(rows) if rows else "<down")
        clock.advance(minutes=10)
        return project.run("it").failed_parts

    project = Project([seed], each_store, clock=clock)
    project.send = send
    project.figures = lambda: {
        name: [row["n"] for row in rows] for name, rows in read(seed, store=each_store).items()
    }
    project.meta = lambda: project.status().facts["it"].meta
    return project


def test_a_rollback_withdraws_only_the_parts_that_it_changes(parted):
    parted.send(a=[0], b=[0], c=[0])
    parted.send(a=[666])
    parted.rollback("it")
    assert parted.send(b=[1]) == ("a",)
    assert parted.figures() == {"a": [0], "b": [1], "c": [0]}
    parted.accept("it")
    assert parted.figures() == {"a": [666], "b": [1], "c": [0]}


def test_one_part_is_rolled_back_with_its_own_dates(parted):
    parted.send(a=[0], b=[0], c=[0])
    good = parted.meta()
    parted.send(a=[668])
    parted.send(b=[3])
    before = parted.meta()
    assert parted.rollback("it/a").version == 4
    after = parted.meta()
    assert parted.figures() == {"a": [0], "b": [3], "c": [0]}
    assert after.parts == before.parts | {"a": good.parts["a"]}
    assert (after.fetched_at, after.advanced_at) == (before.fetched_at, good.advanced_at)
    assert [one.state for one in parted.versions("it")] == ["earlier", *["withdrawn"] * 2, "served"]
    assert (parted.send(c=[6]), parted.figures()) == (("a",), {"a": [0], "b": [3], "c": [6]})
    assert parted.send(a=[1]) == ()
    assert parted.meta().advanced_at == ms(parted.clock())
    with pytest.raises(ConfigError, match="no stored part 'z'"):
        parted.rollback("it/z")


def test_undoing_a_parts_rollback_bans_nothing(parted):
    parted.send(a=[0], b=[0], c=[0])
    parted.send(a=[666])
    parted.rollback("it/a")
    parted.rollback("it", version=2)
    assert (parted.figures()["a"], parted.send(a=[0])) == ([666], ())


def test_one_part_is_accepted_or_all_that_wait(parted):
    parted.send(a=[0, 3, 6], b=[0, 3, 6], c=[0])
    assert parted.send(a=[1], b=[2]) == ("a", "b")
    assert [(one.state, one.parts) for one in parted.versions("it")][1] == ("rejected", ["a", "b"])
    assert parted.changes("it").removed == 6
    parted.send(c=[3])
    result = parted.accept("it/a", version=2)
    assert (parted.figures(), result.failed_parts) == ({"a": [1], "b": [0, 3, 6], "c": [3]}, ("b",))
    with pytest.raises(Unusable, match="no held or rejected answer of it/c"):
        parted.accept("it/c")
    parted.accept("it")
    assert parted.figures() == {"a": [1], "b": [2], "c": [3]}
    assert parted.meta().parts["b"].newest_item_at > parted.meta().parts["a"].newest_item_at
    count = len(parted.versions("it"))
    assert (parted.send(), len(parted.versions("it"))) == ((), count)


def test_parts_that_are_all_rejected_wait_too(parted):
    parted.send(a=[0, 3, 6], b=[0, 3, 6], c=[0, 3, 6])
    parted.send(a=[1], b=[1], c=[1])
    parted.accept("it")
    assert parted.figures() == {"a": [1], "b": [1], "c": [1]}
    assert parted.status().facts["it"].record.failures == 0


def test_a_failed_part_is_filled_from_the_version_that_was_restored(parted):
    parted.send(a=[0], b=[0], c=[0])
    parted.send(a=[666])
    parted.rollback("it")
    parted.send(a=None, b=[1])
    assert parted.figures() == {"a": [0], "b": [1], "c": [0]}
