"""What every kind of store must do alike."""

import pytest

from bestbefore import Seed, health, read, run_seed
from bestbefore.runtime.retry import Transient
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Append, Drop, Keep, Lease, Put
from bestbefore.store.store import Store
from tests.support import Upstream, dated_seed
from tests.support.servers import Meddling, eventually

OURS, THEIRS = Lease("lock", "ours", 60_000), Lease("lock", "theirs", 60_000)


def write(store, *writes):
    assert store.acquire(OURS) == []
    assert store.commit(OURS, writes)


def test_values_and_sizes(each_store):
    text = '"Zürich 🦠 \\ \n"'.encode()
    write(each_store, Put("a", text), Put("b", b"1"), Drop("b"))
    assert each_store.read(["a", "b", "a"], ["b", "a"]) == ([text, None, text], [0, len(text)])
    assert each_store.read([]) == ([], [])


def test_a_read_of_many_keys_keeps_its_order(each_store):
    write(each_store, *(Put(f"k{n}", b"%d" % n) for n in range(0, 2500, 7)))
    values, _ = each_store.read([f"k{n}" for n in range(2500)])
    assert values == [None if n % 7 else b"%d" % n for n in range(2500)]


def test_only_the_holder_writes_and_only_once(each_store):
    assert each_store.acquire(OURS, ["a"]) == each_store.acquire(OURS, ["a"]) == [None]
    assert each_store.acquire(THEIRS) is None
    assert not each_store.commit(THEIRS, [Put("a", b"2")])
    assert each_store.renew(OURS)
    assert each_store.commit(OURS, [Put("a", b"1")])
    assert not each_store.commit(OURS, [Put("a", b"3")])
    assert not each_store.renew(OURS)
    assert each_store.acquire(THEIRS, ["a"]) == [b"1"]


def test_a_lease_lapses(each_store):
    each_store.acquire(OURS._replace(ms=1))
    eventually(lambda: each_store.acquire(THEIRS) is not None)
    assert not each_store.commit(OURS, [Put("a", b"1")])


def test_keeping_never_shortens_and_never_creates(each_store):
    write(
        each_store,
        *(Put("long", b"1", 600_000), Keep("long", 1), Put("lasting", b"1"), Keep("lasting", 1)),
        *(Put("extended", b"1", 200), Keep("extended", 600_000)),
        *(Put("freed", b"1", 200), Keep("freed", None), Keep("absent", 600_000)),
        Put("brief", b"1", 250),
    )
    eventually(lambda: each_store.read(["brief"])[0] == [None])
    values, _ = each_store.read(["long", "lasting", "extended", "freed", "absent"])
    assert values == [b"1", b"1", b"1", b"1", None]


def test_a_list_keeps_its_last_entries(each_store):
    write(each_store, *(Append("list", b"%d" % n, 3) for n in range(5)))
    assert each_store.entries("list", int, 10) == [2, 3, 4]
    assert each_store.entries("list", int, 1) == [4]
    write(each_store, Drop("list"))
    assert each_store.entries("list", int, 10) == []


@pytest.mark.parametrize("applied", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("answer", ["good", "bad"])
@pytest.mark.parametrize("unlucky", [1, 2])
def test_one_timeout_changes_no_outcome(each_store, clock, caplog, unlucky, applied, answer):
    calls = []

    def meddle(name, call):
        calls.append(name)
        if len(calls) != unlucky:
            return call()
        if applied:
            call()
        raise Transient("it timed out")

    seed = dated_seed(upstream := Upstream([clock.ago(days=2)]))
    run_seed(seed, store=each_store, clock=clock)
    upstream.answer = [clock.ago(days=1)] if answer == "good" else []
    result = run_seed(seed, store=Store(Meddling(each_store.backend, meddle)), clock=clock)
    assert result.outcome == ("published" if answer == "good" else "kept")
    assert result.data == read(seed, store=each_store)
    assert len(each_store.entries(own_key(seed, "runs"), dict, 10)) == 2
    assert each_store.read(["seed-lock:news"])[0] == [None]
    assert "(it timed out); retrying" in caplog.text


def test_a_sweep_is_retried_too(each_store):
    faults = [Transient("it timed out")]

    def meddle(name, call):
        if faults:
            raise faults.pop()
        return call()

    report = health([Seed("it")], store=Store(Meddling(each_store.backend, meddle)))
    assert report.to_dict()["checks"]["it"]["status"] == "EMPTY"
