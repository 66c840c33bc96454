"""A seed whose content rule cannot be assessed is never OK, and the publisher is not blamed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bestbefore import Seed, read, run_seed
from bestbefore.dates.moments import DAY, HOUR
from bestbefore.engine.pointing import roll_back
from bestbefore.errors import StoreError
from bestbefore.model.deadline import Arrival, CalendarCopy
from bestbefore.verdict.judge import Facts, judge
from bestbefore.verdict.records import Attempt, Meta, PartMeta, RunRecord, WatchRecord
from tests.support import NOW, Reply, Upstream, dated_seed, ms, put
from tests.support.calendars import noons

T = ms(NOW)
# Each clock's setting, and whether what is `known` lets it be assessed.
RULES = {
    "age": ({"max_content_age": "9d"}, lambda known: "newest" in known),
    "part": ({"max_part_age": "9d"}, lambda known: "part" in known),
    "silence": ({"max_silence": "9d"}, lambda known: "advance" in known),
    "list": ({"due": ["2026-01-01"]}, lambda known: False),
    "calendar": ({"due": {"ics": "releases.ics"}}, lambda known: "calendar" in known),
}


@given(
    rules=st.sets(st.sampled_from(sorted(RULES)), min_size=1, max_size=3),
    known=st.sets(st.sampled_from(["newest", "part", "advance", "calendar"]), min_size=2),
    unknown_date=st.sampled_from([None, T + DAY]),
    no_calendar=st.sampled_from([None, CalendarCopy(), CalendarCopy((T - 400 * DAY,), "", T)]),
    is_watched=st.booleans(),
)
def test_it_is_ok_only_if_every_clock_can_be_assessed(
    rules, known, unknown_date, no_calendar, is_watched
):
    rules -= {"calendar"} if "list" in rules else set()
    known -= {"newest"} if is_watched and "advance" not in known else set()  # it stands in for one
    settings = {name: value for rule in rules for name, value in RULES[rule][0].items()}
    if not is_watched:
        settings |= {"fetch": list, "content_dates": list if {"age", "part"} & rules else None}
    newest, part, advance = (
        T - HOUR if name in known else unknown_date for name in ("newest", "part", "advance")
    )
    meta = Meta(T, 1, "", newest, newest, None, advance)
    meta.parts = {"a": PartMeta(T, part)} if "part" in rules else None
    calendar = CalendarCopy((T + 90 * DAY,), "", T) if "calendar" in known else no_calendar
    facts, arrival = Facts(True, meta), Arrival(T - HOUR, seen=True)
    if is_watched:
        facts.watch = WatchRecord(arrival, calendar)
    else:
        last = Attempt("run", T, "published", fetched_at=T, newest_item_at=newest)
        facts.record = RunRecord(last, arrival=arrival, calendar=calendar)
    seed = Seed("it", **settings)
    check = judge(seed, facts, T)
    is_assessed = all(RULES[rule][1](known) for rule in rules)
    assert check.status == ("OK" if is_assessed else "STALE_CONTENT")


@pytest.mark.parametrize("rule", [{"max_silence": "auto"}, {"due": "0 6 1 * *"}])
def test_a_clock_that_is_still_learning_is_ok(rule, run, check):
    run(seed := Seed("it", fetch=Upstream([1]), **rule))
    assert check(seed)["status"] == "OK"


@pytest.mark.parametrize(
    ("calendar", "match", "words"),
    [
        (Reply("", 404), None, "its calendar is unread"),
        (noons(1, 20), "^Another$", "no event of its calendar matches"),
        (noons(1).replace("202605", "202503"), None, "has run out"),
    ],
)
def test_a_calendar_that_gives_no_deadline(calendar, match, words, served, publisher, cli, clock):
    publisher.routes = {"/releases": calendar, "/data": [{"at": "2025-03-01T12:00Z"}]}
    due = f'{{ ics = "{publisher.url}/releases", match = "{match or "."}" }}'
    client = served(f'[seeds.it]\njson = "{publisher.url}/data"\ndate = "at"\ndue = {due}')
    client.post("/api/accept/it")
    found = client.get("/api/health").json()["checks"]["it"]
    assert (found["status"], found["cause"]) == ("STALE_CONTENT", "fetch")
    assert words in found["reason"]
    assert "Add later moments" in client.get("/seeds/it").text
    assert {client.get(path).status_code for path in ("/", "/metrics", "/badge/it.svg")} == {200}


def test_our_own_rollback_is_not_the_publisher_s_fault(run, check, store, clock):
    upstream = Upstream([clock.ago(days=11)])
    run(seed := dated_seed(upstream))
    upstream.answer = [clock.ago(days=1)]
    clock.advance(minutes=5)
    run(seed)
    roll_back(seed, None, 1, None, store, ms(clock()))
    assert (check(seed)["status"], check(seed)["cause"]) == ("STALE_CONTENT", "fetch")


def test_a_job_that_reports_no_date_is_not_the_publisher_s_fault(served):
    client = served('[seeds.it]\nmax_content_age = "1d"')
    found = client.post("/api/report/it", json={"recordCount": 5}).json()
    assert (found["status"], found["cause"]) == ("STALE_CONTENT", "fetch")
    assert "newestItemAt" in found["reason"]
    found = client.post("/api/report/it", json={"newestItemAt": "2020-01-01"}).json()
    assert found["cause"] == "publisher"


@pytest.mark.parametrize("command", ["status", "check"])
@pytest.mark.parametrize("has_run", [False, True])
def test_a_past_time_is_refused(command, has_run, cli, configure):
    configure('[seeds.it]\njson = "it.json"').with_name("it.json").write_text("[1]")
    if has_run:
        cli("run")
    code, _, err = cli(command, "--at", "2020-01-01")
    assert (code, "history" in err) == (2, True)


@pytest.mark.parametrize("reader", ["/api/data/it", "/api/bootstrap", "get", "read"])
@pytest.mark.parametrize("items", [1, 100_000])
def test_the_first_read_of_a_damaged_payload_records_it(
    reader, items, served, publisher, cli, clock
):
    def status():
        return client.get("/api/health").json()["checks"]["it"]["status"]

    def answer(request):
        is_known = request.headers["if-none-match"]
        return Reply("", 304) if is_known else Reply([1234] * items, headers={"ETag": '"1"'})

    publisher.routes["/"] = answer
    client = served(f'[seeds.it]\njson = "{publisher.url}"')
    (seed,), store = client.state.config.seeds, client.state.config.store
    run_seed(seed, store=store, clock=clock)
    put(store, {seed.key: store.read([seed.key])[0][0].decode().replace("1234]", "12}4]")})
    assert status() == "OK"
    if reader == "read":
        with pytest.raises(StoreError):
            read(seed, store=store)
    else:
        cli("get", "it") if reader == "get" else client.get(reader)
    assert status() == "SEED_ERROR"
    clock.advance(minutes=1)
    run_seed(seed, store=store, clock=clock)
    assert (status(), len(client.get("/api/data/it").json())) == ("OK", items)
