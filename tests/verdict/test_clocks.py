"""What each clock says, and whose fault a spent one is. Times are minutes before NOW."""

import pytest

from bestbefore import Seed, health
from bestbefore.verdict.clocks import CLOCK_KINDS
from bestbefore.verdict.judge import Facts, judge
from bestbefore.verdict.records import Attempt, Failing, Failure, Meta, PartMeta, RunRecord
from tests.support import NOW, Upstream, dated_seed, ms

MINUTE = 60_000
FETCH = Upstream()


def before(minutes):
    return None if minutes is None else ms(NOW) - minutes * MINUTE


def verdict(seed, *, ran=0, newest=None, advanced=None, parts=None, failure=None, **record):
    """The check of a seed with one record, whose parts' newest items are `parts`."""
    stored = parts and {name: PartMeta(before(ran), before(at)) for name, at in parts.items()}
    meta = Meta(before(ran), 1, "", before(newest), None, 60, before(advanced), stored)
    last = Attempt("", before(ran), "kept" if failure else "published", failure=failure)
    record = {"source": seed.fingerprint(), "failures": int(bool(failure))} | record
    return judge(seed, Facts(True, meta, RunRecord(last, **record)), ms(NOW))


def in_parts(**settings):
    return Seed("it", parts=dict.fromkeys("ab", FETCH), content_dates=dict, **settings)


@pytest.mark.parametrize(
    ("times", "status", "reason"),
    [
        ({"ran": 120}, "OK", "The job ran 2 hours ago, the newest item is 5 minutes old, and"),
        ({"ran": 121}, "STALE_SEED", "The job last published over 2 hours ago (budget: 2 hours)"),
        ({"ran": -90}, "STALE_SEED", "The data claims to have been fetched in the future"),
        ({"ran": 200, "newest": 61}, "STALE_SEED", "hours), and the newest item is 61 minutes"),
        ({"newest": 60}, "OK", "60 minutes old, and the content advanced 5 minutes ago."),
        ({"newest": 61}, "STALE_CONTENT", ", but the newest item is 61 minutes old (budget: 1"),
        ({"newest": None}, "STALE_CONTENT", ", but no item has a usable date."),
        ({"advanced": 91}, "STALE_CONTENT", ", but the content has not advanced for 91 minutes ("),
        ({"advanced": None}, "STALE_CONTENT", ", but nothing says when the content last advanced."),
        ({"advanced": 91, "advance_seen": False}, "STALE_CONTENT", "minutes, since the first run"),
        ({"advance_seen": False}, "OK", "and no advance has been seen yet since the first run, 5"),
    ],
)
def test_each_clock_is_spent_only_past_its_budget(times, status, reason):
    seed = dated_seed(FETCH, max_content_age="1h", max_silence="90m")
    check = verdict(seed, **{"newest": 5, "advanced": 5, "advance_seen": True} | times)
    assert check.status == status
    assert reason in check.reason


@pytest.mark.parametrize(
    ("parts", "failing", "cause", "reason"),
    [
        ({"a": 0, "b": 60}, "b", None, "and every part is within its budget."),
        ({"a": 0, "b": 61}, "a", "publisher", "but the part b is 61 minutes old (budget: 1 hour)."),
        ({"a": 0, "b": 61}, "b", "fetch", "but the part b is 61 minutes old"),
        ({"a": 70, "b": 80}, "", "publisher", "2 of 2 parts are stale (a and b), of which b is 80"),
        ({"a": 0, "b": None}, "", "publisher", "but the part b has no usable date."),
        ({"a": 0}, "b", "fetch", "but the part b has never answered."),
    ],
)
def test_a_stale_part_is_our_fault_only_if_it_is_the_one_that_fails(parts, failing, cause, reason):
    failing = {name: Failing(before(500), "down") for name in failing}
    check = verdict(in_parts(max_part_age="1h"), parts=parts, failing=failing)
    assert check.cause == cause
    assert reason in check.reason


@pytest.mark.parametrize(
    ("part", "minutes", "status", "cause"),
    [
        ("a", 120, "STALE_CONTENT", "fetch"),
        ("b", 120, "STALE_CONTENT", "publisher"),
        ("b", 121, "COVERAGE_PARTIAL", "fetch"),
    ],
)
def test_an_old_whole_is_our_fault_if_its_newest_part_fails(part, minutes, status, cause):
    failing = {part: Failing(before(minutes), "down")}
    seed = in_parts(max_content_age="1h")
    check = verdict(seed, newest=70, parts={"a": 70, "b": 80}, failing=failing)
    assert (check.status, check.cause) == (status, cause)


@pytest.mark.parametrize(
    ("ran", "failure", "cause"),
    [
        (120, Failure("answer"), "fetch"),
        (121, Failure("answer"), "job"),
        (120, Failure("store"), "store"),
        (121, Failure("store"), "job"),
        (600, Failure("answer", status=429, retry_after=601 * MINUTE), "fetch"),
        (600, Failure("answer", status=429, retry_after=600 * MINUTE), "job"),
    ],
)
def test_the_last_failure_gives_the_cause_while_we_still_try(ran, failure, cause):
    record = RunRecord(Attempt("", before(ran), "failed", failure=failure), failures=1)
    for meta, status in ((None, "EMPTY"), (Meta(before(900)), "STALE_SEED")):
        check = judge(Seed("it", fetch=FETCH), Facts(bool(meta), meta, record), ms(NOW))
        assert (check.status, check.cause) == (status, cause)


def test_old_content_is_the_stores_fault_while_it_refuses_new_content():
    check = verdict(dated_seed(FETCH, max_content_age="1h"), newest=61, failure=Failure("store"))
    assert (check.status, check.cause) == ("STALE_CONTENT", "store")
    assert check.reason.startswith("The job last published just now, but")


@pytest.mark.parametrize(("days", "status"), [(2, "OK"), (10, "STALE_CONTENT")])
def test_a_budget_added_later_goes_by_the_dates_of_the_last_run(run, check, clock, days, status):
    run(seed := dated_seed(Upstream([clock.ago(days=days)]), max_silence="30d"))
    found = check(seed.replace(max_content_age="9d"))
    assert (found["status"], found["contentAgeMin"]) == (status, days * 1440)


@pytest.mark.parametrize("budget", ["max_content_age", "max_part_age", "max_silence"])
def test_a_copy_from_before_the_dates_were_declared_blames_no_publisher(run, check, clock, budget):
    seed = Seed("it", fetch=Upstream([clock.ago(days=1)]))
    run(seed)
    seed = seed.replace(content_dates=lambda data: {"a": data}, **{budget: "9d"})
    assert check(seed)["cause"] == "job"
    assert "published under other settings" in check(seed)["reason"]
    run(seed)
    assert check(seed)["status"] == "OK"


def test_a_report_gives_the_readings_behind_its_verdict(store, run, clock):
    run(seed := dated_seed(Upstream([clock.ago(days=10)]), max_silence="1d", max_content_age="9d"))
    report = health([seed], store=store, at=NOW)
    assert [(r.kind.title, r.since, r.deadline, r.spent) for r in report.readings("news")] == [
        ("Run age", before(0), before(-120), False),
        ("Content age", before(10 * 1440), before(1440), True),
        ("Silence", before(0), before(-1440), False),
    ]
    assert report.checks["news"].best_before == "2026-05-03T14:16:47Z"


@pytest.mark.parametrize("fetched_at", [before(5), None])
def test_the_dates_of_another_copy_make_nothing_fresh(fetched_at):
    last = Attempt("", before(9), "published", newest_item_at=before(9))
    last.fetched_at = fetched_at and before(9)
    facts = Facts(True, Meta(fetched_at), RunRecord(last))
    assert judge(dated_seed(FETCH), facts, ms(NOW)).content_age_min is None


@pytest.mark.parametrize(("records", "status"), [(2, "COVERAGE_PARTIAL"), (3, "OK"), (4, "OK")])
def test_min_records_is_a_least_number(records, status):
    facts = Facts(True, Meta(before(0), records))
    assert judge(Seed("it", min_records=3), facts, ms(NOW)).status == status


def test_a_watched_seeds_parts_go_by_their_stored_budgets_unless_it_declares_one():
    facts = Facts(True, Meta(before(0), parts={"a": PartMeta(before(0), before(61), 60)}))
    assert judge(Seed("it"), facts, ms(NOW)).stale_parts == ["a"]
    assert judge(Seed("it", max_part_age="2h"), facts, ms(NOW)).status == "OK"


def test_data_that_is_gone_has_no_records():
    check = judge(Seed("it"), Facts(False, Meta(before(0), 5)), ms(NOW))
    assert (check.records, check.reason) == (0, "The job ran just now, but the data is gone.")


@pytest.mark.parametrize(
    ("age_min", "figures"),
    [(60, []), (61, ["silence=61m max=60m"]), (None, ["silence=unknown max=60m"])],
)
def test_the_gate_shows_only_spent_clocks(age_min, figures):
    entry = {"silenceMin": age_min, "maxSilenceMin": 60, "contentAgeMin": 900}
    shown = [kind.gate_figures(entry) for kind in CLOCK_KINDS if kind.of_content]
    assert list(filter(None, shown)) == figures
