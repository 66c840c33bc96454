from itertools import pairwise

import pytest
from msgspec.structs import replace

from bestbefore import Seed
from bestbefore.engine.planner import Planner
from tests.engine.test_due import T, record_of
from tests.support import Upstream


def on(host, number, every="1h", url="http://{}/x"):
    places = {"file": "a-file.json", "remote": url.format(host)}
    return [Seed(f"{host}{n}", json=places, every=every, timeout="30s") for n in range(number)]


def new(seeds):
    return [(seed, None) for seed in seeds]


def slow(seeds):
    return [(seed, record_of(seed, T - 7_200_000, took=3001)) for seed in seeds]


def planned(slots, runs):
    planner = Planner(slots)
    planner.plan(runs, T)
    return planner


def hosts(planner, after=0):
    return "".join(seed.name[0] for seed in planner.ready(T + after))


def end(planner, name, after):
    turn = planner.running[name]
    planner.finished(name, record_of(turn.seed, turn.started, T + after - turn.started), T + after)


def test_a_seed_keeps_its_schedule_beside_a_thousand_that_hang():
    planner = planned(8, new(on("a", 1000) + on("b", 1, "5s")))
    starts, hanging = [], set()
    for after in range(0, 600_000, 250):
        for name, turn in list(planner.running.items()):
            if name == "b0" or T + after - turn.started >= 30_000:
                end(planner, name, after)
        starts += [after] * hosts(planner, after).count("b")
        hanging.add(len(planner.running.keys() - {"b0"}))
    assert len(starts) > 110
    assert max(later - earlier for earlier, later in pairwise(starts)) <= 5250
    assert (max(hanging), len(planner.running.keys() - {"b0"})) == (8, 6)


def test_hosts_share_evenly_and_one_alone_takes_all():
    assert hosts(planned(7, new(on("a", 9) + on("b", 1) + on("c", 9)))) == "abcacac"
    assert hosts(planned(8, new(on("a", 9)))) == "a" * 8


def test_hosts_take_turns_at_one_slot():
    planner, order = planned(1, new(on("a", 2) + on("b", 2))), []
    for _ in range(4):
        order += [seed.name for seed in planner.ready(T)]
        end(planner, order[-1], 0)
    assert order == ["a0", "b0", "a1", "b1"]


def test_the_most_overdue_goes_first_and_none_goes_early():
    seeds = on("a", 3)
    ages = (7_200_000, 9_000_000, 0)
    planner = planned(8, [(s, record_of(s, T - age)) for s, age in zip(seeds, ages, strict=True)])
    assert [seed.name for seed in planner.ready(T)] == ["a1", "a0"]
    due = planner.next_due() - T
    assert (hosts(planner, due - 1), hosts(planner, due), planner.next_due()) == ("", "a", None)


def test_a_backlog_of_quick_hosts_does_not_starve_a_slow_one():
    late = [(s, record_of(s, T - 4_000_000)) for host in "abc" for s in on(host, 1)]
    assert hosts(planned(1, late + slow(on("z", 1)))) == "za"


@pytest.mark.parametrize(("slots", "share"), [(1, 1), (2, 1), (4, 3), (8, 6), (20, 15)])
def test_slow_seeds_get_three_quarters(slots, share):
    planner = planned(slots, slow(on("a", 20) + on("b", 20)))
    assert (len(hosts(planner)), planner.next_due()) == (share, 0)


def test_a_reserve_opens_beside_hanging_runs_up_to_twice_the_slots():
    planner = planned(8, new(on("a", 20)))
    assert hosts(planner) == "a" * 8
    planner.plan(new(on("a", 20) + [s for host in "bcdefghijklm" for s in on(host, 1)]), T)
    steps = (3000, 3001, 6002, 64_999)
    assert [hosts(planner, after) for after in steps] == ["", "bcdefghi", "", ""]
    assert len(hosts(planner, 65_000)) == 8  # the first eight are given up


def test_a_quarter_stays_open_when_runs_that_are_known_to_be_slow_fill_every_slot():
    planner = planned(8, new(on("a", 9)))
    hosts(planner)
    end(planner, "a0", 1)
    hosts(planner, 1)
    planner.queue_ahead = 1
    planner.plan(new(on("a", 10)[1:]), T + 1)
    assert hosts(planner, 1) == "a"
    planner.queue_ahead = 0
    end(planner, "a1", 4000)
    planner.plan(new(on("b", 9)), T + 4000)
    assert (hosts(planner, 4000), len(planner.running)) == ("bb", 10)


def test_a_host_that_ended_slowly_gets_one_trial_and_recovers():
    planner = planned(8, new(on("a", 1)) + slow(on("z", 9)))
    assert sorted(hosts(planner)) == list("azzzzzz")
    end(planner, "a0", 3001)
    planner.plan(new(on("a", 9)[1:]), T + 3001)
    assert hosts(planner, 3001) == "a"
    end(planner, "a1", 6001)
    assert hosts(planner, 6001) == "aa"


def test_a_trial_does_not_take_the_reserve():
    planner = planned(2, new(on("a", 1) + on("b", 1)))
    assert hosts(planner) == "ab"
    end(planner, "a0", 4000)
    planner.plan(new(on("c", 1)), T + 4000)
    assert hosts(planner, 4000) == "c"
    planner.plan(new(on("a", 1) + on("d", 1)), T + 8000)
    assert hosts(planner, 8000) == "d"


def test_runs_may_queue_ahead():
    planner = planned(8, new(on("a", 20)))
    planner.queue_ahead = 9
    assert len(hosts(planner)) == 17


def test_a_host_comes_from_the_record_or_a_filled_in_url(monkeypatch):
    monkeypatch.setenv("BASE", "http://a")
    assert hosts(planned(2, new(on("a", 1) + on("v", 1, url="${{BASE}}/y") + on("c", 1)))) == "ac"
    asked = [(s, record_of(s, 1, host="same")) for s in on("a", 1) + on("b", 1)]
    assert hosts(planned(2, [*asked, *((s, record_of(s, 10**9)) for s in on("c", 1))])) == "ac"
    assert hosts(planned(2, new(on("a", 2, url="http://[{}") + on("c", 1)))) == "aa"


@pytest.mark.parametrize("stored", [None, "of another file"])
def test_runs_that_leave_no_record_back_off_until_the_regular_turn(stored):
    seed = Seed("it", fetch=Upstream([1]), every="100s")
    record = stored and record_of(seed.replace(source_version="2"))
    planner, starts = planned(1, [(seed, record)]), []
    for second in range(310):
        planner.plan([(seed, record)], T + second * 1000)
        if hosts(planner, second * 1000):
            starts.append(second)
            planner.finished("it", record, T + second * 1000)
    assert starts == [0, 15, 45, 105, 205, 305]


@pytest.mark.parametrize("reason", ["new file", "clock set back", "recorded"])
def test_what_ends_the_pause(reason):
    (seed,) = on("a", 1)
    planner, after = planned(1, new([seed])), -9_000_000 if reason == "clock set back" else 1
    hosts(planner)
    planner.finished("a0", None, T)
    if reason == "recorded":
        planner.plan([(seed, record_of(seed))], T)
        assert hosts(planner, 20_000) == ""
    planner.plan(new(on("a", 1) if reason == "new file" else [seed]), T + after)
    assert hosts(planner, after) == "a"


def test_a_run_becomes_slow_though_the_clock_was_set_back():
    planner = planned(1, new(on("a", 1) + on("b", 1)))
    assert [hosts(planner, after) for after in (0, -9_000_000, -8_996_000)] == ["a", "", "b"]


def test_a_seed_that_left_the_file_during_its_run_is_not_planned_again():
    planner = planned(1, new(on("a", 1)))
    hosts(planner)
    planner.plan([], T)
    end(planner, "a0", 1)
    assert planner.next_due() is None


def test_one_slow_answer_does_not_put_a_host_behind_a_hanging_one():
    planner = planned(8, new(on("a", 20)))
    hosts(planner)
    planner.plan(new(on("a", 20)) + slow(on("b", 5)), T + 4000)
    assert hosts(planner, 4000) == "b"


@pytest.mark.parametrize(("hanging", "trials"), [(8, 5), (12, 2)])
def test_trials_leave_a_quarter_to_quick_hosts(hanging, trials):
    planner = planned(hanging, new(on("a", 20)))
    hosts(planner)
    planner.slots = 8
    planner.plan(slow([seed for host in "bcdefghij" for seed in on(host, 1)]), T + 4000)
    assert len(hosts(planner, 4000)) == trials
    planner.plan(new(on("z", 9)), T + 4000)
    assert hosts(planner, 4000) == "z" * (16 - hanging - trials)


def test_the_earliest_moment_counts_among_several():
    seeds = on("a", 2) + on("b", 1) + on("c", 2)
    records = [
        record_of(s, T - m * 60_000) for s, m in zip(seeds, (300, 70, 200, 30, 0), strict=True)
    ]
    records[2].last.duration_ms = 4000
    planner = planned(8, zip(seeds, records, strict=True))
    assert [seed.name for seed in planner.ready(T)] == ["a0", "b0", "a1"]
    assert 1_800_000 <= planner.next_due() - T <= 1_830_000


def requested(record):
    return replace(record, requested_after=record.last.id)


@pytest.mark.parametrize("workers_lag_ms", [0, 500])
def test_a_request_just_after_a_run_is_not_taken_for_a_lost_run(workers_lag_ms):
    (seed,) = on("a", 1)
    planner = planned(1, new([seed]))
    assert hosts(planner) == "a"
    planner.finished("a0", requested(record_of(seed, T - workers_lag_ms)), T + 100)
    assert hosts(planner, 100) == "a"


def test_a_request_ends_the_pause_after_a_lost_run_but_only_once():
    (seed,) = on("a", 1)
    record = record_of(seed, T - 7_200_000)
    planner = planned(1, [(seed, record)])
    assert hosts(planner) == "a"
    planner.finished("a0", record, T)
    assert hosts(planner, 1) == ""
    planner.plan([(seed, requested(record))], T + 1)
    assert hosts(planner, 1) == "a"
    planner.finished("a0", requested(record), T + 2)
    assert (hosts(planner, 14_000), hosts(planner, 16_000)) == ("", "a")
