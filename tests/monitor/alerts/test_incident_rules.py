"""The rules by which incidents open and close, each at its limit, on real verdicts."""

import pytest

from bestbefore import Seed
from bestbefore.dates.moments import DAY, HOUR, MINUTE
from bestbefore.monitor.alerts.incidents import IncidentTracker, Level, Notified
from bestbefore.monitor.report import Report
from bestbefore.store.envelope import read_meta
from bestbefore.verdict.judge import Facts, judge
from bestbefore.verdict.records import Attempt, Failing, Failure, Meta, RunRecord
from tests.support import NOW, ms

WELL, DEGRADED, PAGED, CRITICAL = Level
START = ms(NOW)


class Fleet:
    """Hourly seeds with a run budget of 4 hours, and a damping of one minute."""

    def __init__(self):
        self.incidents, self.settings = {}, {}

    def sweep(self, minute, **states):
        """Return the levels above WELL. A state is a function of the seed and the time."""
        now = START + round(minute * MINUTE)
        usual = {"fetch": print, "max_stale": "4h", "max_content_age": "1d", "content_dates": list}
        seeds = {name: Seed(name, **usual | self.settings) for name in states}
        facts = {name: state(seeds[name], now) for name, state in states.items()}
        checks = {name: judge(seeds[name], facts[name], now, None) for name in states}
        tracker = IncidentTracker(self.incidents, seeds, Report(now, checks, facts, seeds), MINUTE)
        tracker.update()
        tracker.forget()
        self.offline = tracker.offline
        return {name: one.level for name, one in self.incidents.items() if one.level}


def state(published=0, content=0, tried=0, failure=None):
    """Ages in minutes: of the last publish (None for never), the newest item and the last run."""

    def facts(seed, now):
        outcome = "kept" if failure else "published"
        last = Attempt("id", now - round(tried * MINUTE), outcome, error=failure and "it failed")
        last.failure = failure
        record = RunRecord(last, int(bool(failure)), source=seed.fingerprint())
        found = Facts(published is not None)
        found.record = record
        if published is not None:
            found.meta = Meta(now - published * MINUTE, 1, "", now - content * MINUTE)
        return found

    return facts


def unreadable(seed, now):
    return Facts(unreadable="wrong type")


def cut_off(host, tried=0):
    return state(tried=tried, failure=Failure("unreachable", host))


REFUSED = Failure("answer", status=503)
well, stale, dead = state(), state(content=2000), state(published=300, failure=REFUSED)


@pytest.fixture
def fleet():
    return Fleet()


def test_a_change_counts_once_it_has_lasted_without_a_break(fleet):
    steps = [(0, dead), (0.5, well), (1, dead), (1.9, dead), (2, dead)]
    assert [fleet.sweep(minute, a=a) for minute, a in steps] == [{}] * 4 + [{"a": CRITICAL}]
    steps = [(3, well), (3.5, dead), (4, well), (4.9, well), (5, well)]
    assert [fleet.sweep(minute, a=a) for minute, a in steps] == [{"a": CRITICAL}] * 4 + [{}]
    incident = fleet.incidents["a"]
    assert (incident.began, incident.ended) == (START + MINUTE, START + 4 * MINUTE)


def test_getting_worse_keeps_the_beginning(fleet):
    levels = [fleet.sweep(minute, a=a) for minute, a in enumerate([stale, stale, dead, dead])]
    assert levels == [{}, {"a": DEGRADED}, {"a": DEGRADED}, {"a": CRITICAL}]
    assert fleet.incidents["a"].began == START


@pytest.mark.parametrize(
    ("before", "level"), [(dead, CRITICAL), (stale, DEGRADED), (well, DEGRADED)]
)
def test_an_unreadable_seed_is_trouble_and_no_recovery(fleet, before, level):
    for minute, a in enumerate([before, before, unreadable, unreadable]):
        fleet.sweep(minute, a=a)
    assert fleet.sweep(60, a=unreadable) == {"a": level}


def test_only_stale_content_pages_where_that_is_asked(fleet):
    fleet.settings = {"page_on_stale_content": True}
    fleet.sweep(0, a=stale)
    assert fleet.sweep(1, a=stale) == {"a": PAGED}
    fleet.settings |= {"min_records": 2}
    fleet.sweep(2, a=stale, b=well)
    assert fleet.sweep(3, a=stale, b=well) == {"a": PAGED, "b": DEGRADED}


@pytest.mark.parametrize(("failure", "minutes"), [(REFUSED, 240), (Failure("store"), 1)])
def test_a_new_seed_has_its_run_budget_unless_the_store_refuses_it(fleet, failure, minutes):
    new = state(published=None, failure=failure)
    levels = [fleet.sweep(minute, a=new) for minute in (0, minutes - 0.1, minutes)]
    assert levels == [{}, {}, {"a": CRITICAL}]


@pytest.mark.parametrize(("well_for", "delay"), [(10, 20), (179, 358), (180, 1)])
def test_a_relapse_must_stay_well_twice_as_long(fleet, well_for, delay):
    back = 2 + well_for
    for minute, a in [(0, dead), (1, dead), (2, well), (3, well), (back - 1, well)]:
        fleet.sweep(minute, a=a)
    for minute, a in [(back, dead), (back + 1, dead), (back + 2, well)]:
        fleet.sweep(minute, a=a)
    assert fleet.sweep(back + 1.9 + delay, a=well) == {"a": CRITICAL}
    assert fleet.sweep(back + 2 + delay, a=well) == {}


def test_an_incident_is_forgotten_only_when_nothing_needs_it(fleet):
    for minute, it in enumerate([dead, dead, well, well]):
        fleet.sweep(minute, over=it, unheard=it, left=dead)
    fleet.incidents["unheard"].notified["chat"] = Notified(CRITICAL, START, [], 0)
    remembered = []
    for minute in (182, 183, 1443, 1444):
        fleet.sweep(minute, over=well, unheard=well)
        remembered.append(len(fleet.incidents))
    assert (remembered, list(fleet.incidents)) == ([3, 2, 2, 1], ["unheard"])


@pytest.mark.parametrize(
    ("others", "offline"),
    [
        ([cut_off("x"), cut_off("y")], True),
        ([cut_off("x"), cut_off("x")], False),
        ([cut_off("x"), cut_off("y"), cut_off("y", tried=30)], True),
        ([cut_off("x"), cut_off("y"), cut_off("z", tried=30)], True),
        ([cut_off("x"), cut_off("y", tried=8.9)], True),
        ([cut_off("x"), cut_off("y", tried=9)], False),
        ([cut_off("x"), cut_off("y"), well], False),
        ([cut_off("x"), state(failure=Failure("answer", "y", 503))], False),
        ([cut_off("x", tried=-1440), cut_off("y", tried=-1440)], False),
        ([cut_off("x"), cut_off("y"), state(tried=-1440)], True),
    ],
)
def test_no_publisher_is_blamed_while_no_host_answers(fleet, others, offline):
    states = {"a": state(content=2000, tried=10)} | {f"s{n}": s for n, s in enumerate(others)}
    fleet.sweep(0, **states)
    assert ("a" in fleet.sweep(1, **states), fleet.offline) == (not offline, offline)


@pytest.mark.parametrize(("minutes", "offline"), [(59, True), (60, False)])
def test_only_the_last_hour_shows_that_we_are_offline(fleet, minutes, offline):
    fleet.sweep(0, a=cut_off("x"), b=cut_off("y", tried=minutes))
    assert fleet.offline == offline


def test_a_sweep_a_day_ahead_holds_neither_an_alert_nor_a_recovery(fleet):
    assert [fleet.sweep(minute, a=dead) for minute in (1440, 0, 1)] == [{}, {}, {"a": CRITICAL}]
    assert [fleet.sweep(minute, a=well) for minute in (1440, 2, 3)][1:] == [{"a": CRITICAL}, {}]


def test_a_sweep_a_day_ahead_leaves_no_moment_in_the_future(fleet):
    for minute, a in enumerate([dead, dead, stale, stale], 1440):
        fleet.sweep(minute, a=a)
    incident = fleet.incidents["a"]
    incident.notified["chat"] = Notified(CRITICAL, START + DAY, [], 0)
    incident.notified["pager"] = Notified(CRITICAL, START - HOUR, [], 0)
    fleet.sweep(0)
    assert {incident.seen, incident.began, incident.ended, incident.opened_at} == {START}
    assert [one.at for one in incident.notified.values()] == [START, START - HOUR]


def test_a_healthy_seed_has_no_incident_and_hides_none(fleet):
    fleet.sweep(0, a=well, b=dead)
    assert (fleet.sweep(1, a=well, b=dead), list(fleet.incidents)) == ({"b": CRITICAL}, ["b"])


@pytest.mark.parametrize(
    ("kinds", "offline"),
    [(["unreachable"] * 2, True), (["unreachable"], False), (["unreachable", "answer"], False)],
)
def test_a_seed_with_parts_is_cut_off_only_if_all_of_them_are(fleet, kinds, offline):
    def parted(seed, now):
        facts = well(seed, now)
        facts.meta = read_meta(b'{"fetchedAt": %d, "parts": {"0": {}, "1": {}}}' % now)
        for part, kind in enumerate(kinds):
            facts.record.failing[str(part)] = Failing(now, "it failed", Failure(kind, "x"))
        return facts

    fleet.sweep(0, a=parted, b=cut_off("y"), c=cut_off("z"))
    assert fleet.offline == offline


def test_stale_content_with_a_failing_run_is_not_critical(fleet):
    failing = state(content=2000, failure=REFUSED)
    assert [fleet.sweep(minute, a=failing) for minute in (0, 1)] == [{}, {"a": DEGRADED}]


def test_a_seed_within_its_budget_is_not_critical_however_many_others_are(fleet):
    states = dict.fromkeys("abcde", dead) | {"near": state(published=239, failure=REFUSED)}
    fleet.sweep(0, **states)
    assert fleet.sweep(1, **states) == dict.fromkeys("abcde", CRITICAL)
