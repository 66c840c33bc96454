"""What follows from findings: the hold, its end, open findings, and where they are shown."""

import json
import random
from concurrent.futures import wait
from datetime import timedelta

import pytest

from bestbefore import ConfigError, Project, Seed, load_config
from bestbefore.dates.moments import HOUR
from bestbefore.engine.scheduler import Scheduler
from bestbefore.errors import Unusable
from bestbefore.monitor.sweeper import Sweeper
from tests.support import Reply, ms, stored
from tests.support.regions import as_file, changed, daily, without

GOOD, NEXT = as_file(daily(-2)), as_file(daily(-1))
BROKEN = as_file(without(daily(-1), "total"))
SETTINGS = {"date": "day", "max_content_age": "9d"}


def check_of(it):
    return it.status().to_dict()["checks"]["it"]


def scaled(last):
    return as_file(changed(daily(last), "cases", lambda n: n * 1000))


@pytest.fixture
def it(source):
    (it := source("table", **SETTINGS)).send(GOOD)
    return it


def test_a_held_run_is_a_good_run_that_advances_nothing(source_on_each_store, clock):
    it = source_on_each_store("table", **SETTINGS, max_silence="9d", ttl="30d")
    good, before = it.send(GOOD).data, check_of(it)
    for _ in range(2):
        clock.advance(hours=3)
        result = it.send(BROKEN)
        assert (result.outcome, result.error, result.data) == ("held", None, good)
    check = check_of(it)
    assert (check["status"], check["cause"]) == ("COVERAGE_PARTIAL", "publisher")
    assert check["findings"] == [{"kind": "columns", "message": "the column total is gone"}]
    assert (check["heldVersion"], check["seedAgeMin"], check["silenceMin"]) == (2, 0, 380)
    assert check["newestItemAt"] == before["newestItemAt"]
    assert "bestbefore accept it --version 2" in check["reason"]
    assert stored(it.store, "seed:it")["_seed"]["fetchedAt"] == ms(clock())
    assert it.states() == {1: "served", 2: "held"}
    assert it.versions()[1].findings == check["findings"]


@pytest.mark.parametrize("mended", [GOOD, NEXT])
def test_a_mended_release_ends_it(it, mended):
    assert it.send(BROKEN, mended).outcome == "published"
    check = check_of(it)
    assert (check["status"], check.keys() & {"findings", "heldVersion"}) == ("OK", set())


def test_a_304_for_a_held_release_does_not_publish_or_end_it(publisher, store, clock):
    def answer(request):
        tag = f'"{len(body)}"'
        is_known = request.headers.get("If-None-Match") == tag
        return Reply(b"" if is_known else body, 304 if is_known else 200, {"ETag": tag})

    publisher.routes["/"], outcomes = answer, []
    project = Project([Seed("it", table=publisher.url, **SETTINGS)], store, clock=clock)
    for body in (GOOD, GOOD, BROKEN, BROKEN, GOOD):  # noqa: B007
        clock.advance(hours=1)
        outcomes.append(project.run("it").outcome)
    assert outcomes == ["published", "published", "held", "held", "published"]


def test_a_held_release_meets_no_deadline_and_hides_no_stale_content(source, clock):
    it = source("table", **SETTINGS, due="0 16 * * *", grace="1h")
    it.send(GOOD)
    clock.advance(hours=4)
    it.send(BROKEN)
    check = check_of(it)
    assert (check["status"], check["heldVersion"]) == ("STALE_CONTENT", 2)
    assert check["lateMin"] > 60


@pytest.mark.parametrize(
    ("settings", "hours"), [({}, 24), ({"hold": "3h"}, 3), ({"max_content_age": "5h"}, 5)]
)
def test_the_hold_runs_from_the_first_held_answer(source, clock, settings, hours):
    it = source("table", **SETTINGS | settings)
    it.send(GOOD, scaled(-1))
    clock.advance(hours=hours, minutes=-20)
    assert it.send(BROKEN).outcome == "held"
    assert it.send(BROKEN).outcome == "published"
    assert it.states() == {1: "earlier", 2: "held", 3: "served"}
    assert (it.file(), it.file(1)) == (BROKEN.encode(), GOOD.encode())


def test_findings_stay_open_until_the_data_is_whole(source, clock):
    it = source("table", **SETTINGS, keep=0)
    it.send(as_file(daily(-4)), scaled(-3))
    clock.advance(days=1)
    for last in (-3, -2, -1):
        assert it.send(scaled(last)).outcome == "published"
        check = check_of(it)
        assert (check["status"], check["findings"][0]["kind"]) == ("COVERAGE_PARTIAL", "scale")
        assert "heldVersion" not in check
    assert it.versions()[0].version == 1  # the sound one
    assert it.send(as_file(daily(0))).outcome == "published"  # though its scale is another again
    assert check_of(it)["status"] == "OK"


def test_a_return_to_the_sound_version_is_never_held_unless_it_was_withdrawn(source):
    it = source("table", **SETTINGS, hold=False)
    assert it.send(GOOD, BROKEN).outcome == "published"
    assert check_of(it)["status"] == "COVERAGE_PARTIAL"
    it.use(it.seed.replace(hold=None))
    assert (it.send(GOOD).outcome, check_of(it)["status"]) == ("published", "OK")
    it.send(NEXT)
    it.rollback()
    assert it.send(NEXT).outcome == "kept"


def test_a_new_break_is_held_while_another_is_open(it, clock):
    it.send(BROKEN)
    clock.advance(days=1)
    it.send(BROKEN)
    assert it.send(as_file(without(daily(0), "total")[-100:])).outcome == "held"
    assert {one["kind"] for one in check_of(it)["findings"]} >= {"columns", "shrunk"}


def test_open_findings_end_after_30_days(source, clock):
    it = source("table", date="day", hold=False)
    it.send(GOOD, BROKEN)
    for days, status in ((29, "COVERAGE_PARTIAL"), (1, "OK")):
        clock.advance(days=days)
        it.send(BROKEN)
        assert check_of(it)["status"] == status


def test_accept_publishes_what_was_seen_and_suggests_tolerate_the_second_time(it, clock):
    it.send(BROKEN)
    clock.advance(hours=20)
    it.send(BROKEN)
    it.path.unlink()
    result = it.accept()
    assert (result.outcome, result.version, result.remark) == ("published", 2, "")
    assert (check_of(it)["status"], it.file()) == ("OK", BROKEN.encode())
    it.send(NEXT, as_file(without(daily(0), "total")))
    assert 'tolerate = ["columns"]' in it.accept().remark


@pytest.mark.parametrize("keep_data", [True, False])
def test_accept_ends_open_findings_and_fetches_nothing(source, keep_data):
    it = source("table", **SETTINGS, hold=False, keep_data=keep_data)
    it.send(GOOD, BROKEN)
    it.path.unlink()
    assert (it.accept().outcome, check_of(it)["status"]) == ("published", "OK")
    it.send(as_file(without(daily(0), "total")))
    assert check_of(it)["status"] == "OK"


def test_a_rollback_takes_the_findings_with_it(source):
    it = source("table", **SETTINGS, hold=False)
    it.send(GOOD, BROKEN)
    it.rollback()
    assert "findings" not in check_of(it)
    it.rollback(version=2)
    assert check_of(it)["findings"]


@pytest.mark.parametrize(
    ("tolerate", "outcome"), [(["columns"], "published"), ("all", "published"), ("older", "held")]
)
def test_tolerate(source, tolerate, outcome):
    it = source("table", **SETTINGS, tolerate=tolerate)
    assert it.send(GOOD, BROKEN).outcome == outcome
    assert ("findings" in check_of(it)) == (outcome == "held")


def test_tolerating_a_kind_lets_pass_what_follows_from_it(source):
    it = source("table", **SETTINGS, tolerate="shrunk")
    assert it.send(GOOD, as_file(daily(-1, 3))).outcome == "published"


@pytest.mark.parametrize(
    ("kind", "good", "page"),
    [
        ("json", daily(-1), {"fault": "down", "trace": ["at a line"] * 900}),
        ("json", {"ok": 1, "data": daily(-1)}, {"ok": 1, "data": [{"msg": "try later"}]}),
        ("table", GOOD, "notice,detail\n" + "closed,until later\n" * 900),
        ("html", "<html><body><p>All is well</p></body></html>", "<html><body></body></html>"),
    ],
    ids=["large", "in-the-envelope", "table", "blank-page"],
)
def test_an_error_page_is_never_published_by_waiting(source, clock, kind, good, page):
    it = source(kind)
    data = it.send(good).data
    for _ in range(3):
        result = it.send(page)
        assert (result.outcome, result.data) == ("kept", data)
        assert "the shape guard" in result.error
        clock.advance(days=20)
    assert it.accept().outcome == "published"


def test_an_error_page_neither_ends_a_hold_nor_takes_its_version(source):
    it = source("table", keep=0)
    it.send(GOOD, BROKEN, "notice,detail\nclosed,today\n")
    assert check_of(it)["heldVersion"] == 2
    assert (it.accept(2).outcome, it.file()) == ("published", BROKEN.encode())


def test_escalate_counts_from_the_first_held_answer(source, clock):
    it = source("table", **SETTINGS, escalate="2h")
    it.send(GOOD, BROKEN)
    assert check_of(it)["severity"] == "degraded"
    clock.advance(hours=2)
    it.send(BROKEN)
    assert check_of(it)["severity"] == "critical"


@pytest.mark.parametrize("transform", [None, dict])
def test_each_part_is_held_by_itself(tmp_path, store, clock, transform):
    def send(north, south, **later):
        (tmp_path / "north").write_text(north)
        (tmp_path / "south").write_text(south)
        clock.advance(minutes=10, **later)
        result = project.run("it")
        return result.outcome, {part: (len(r[0]), r[-1]["day"]) for part, r in result.data.items()}

    places = {name: str(tmp_path / name) for name in ("north", "south")}
    seed = Seed("it", table=places, **SETTINGS, transform=transform)
    project = Project([seed], store, clock=clock)
    send(GOOD, GOOD)
    served = {"north": (4, "2026-05-02"), "south": (4, "2026-05-03")}
    assert send(BROKEN, NEXT) == send(BROKEN, NEXT) == ("held", served)
    check = project.status().checks["it"]
    assert [(one.kind, one.part) for one in check.findings] == [("columns", "north")]
    assert "accept it/north --version 2" in check.reason
    assert send(BROKEN, NEXT, days=1) == ("published", served | {"north": (3, "2026-05-03")})
    assert project.status().checks["it"].status == "COVERAGE_PARTIAL"
    assert send(NEXT, scaled(0))[0] == "held"
    assert [one.part for one in project.status().checks["it"].findings] == ["south"]
    project.accept("it/south")
    assert project.status().checks["it"].status == "OK"


@pytest.fixture
def running(live, clock, publisher, tmp_path):
    """The real scheduler and sweeps, ten minutes at a time."""

    class Running:
        def start(self, every):
            self.heard, self.paged, self.served = [], [], set()
            self.state = live(
                f"""
                [seeds.it]
                table = "{publisher.url}/it.csv"
                date = "day"
                max_content_age = "4d"
                every = "{every}"
                [[alerts]]
                url = "json://127.0.0.1/chat"
                [[alerts]]
                url = "json://127.0.0.1/pager"
                on = "critical"
                """
            )
            for sender, box in zip(
                self.state.senders.values(), (self.heard, self.paged), strict=True
            ):
                sender.send = box.append
            self.project = Project(self.state.config, clock=clock)
            self.scheduler, self.sweeper = Scheduler(self.state), Sweeper(self.state, HOUR)

        def sends(self, body, hours):
            publisher.routes["/"] = body
            for _ in range(round(hours * 6)):
                for _ in range(2):
                    self.scheduler.tick()
                    wait([job.done for job in self.scheduler.running.values()])
                self.sweeper.sweep()
                self.served.add(self.project.files("it")[0].content.decode())
                clock.advance(minutes=10)
            return self.project.status().checks["it"]

    return Running()


def test_a_release_that_is_broken_for_three_hours(running):
    running.start(every="1h")
    running.sends(GOOD, 2)
    running.sends(BROKEN, 3)
    assert running.sends(NEXT, 3).status == "OK"
    assert (running.served, running.paged) == ({GOOD, NEXT}, [])
    opened, recovered = running.heard
    assert (opened.kind, recovered.kind) == ("warning", "success")
    assert "the column total is gone" in opened.body
    assert "bestbefore accept it --version 2" in opened.body
    (row,) = running.project.scorecard().entries()
    assert (row["brokenReleases"], 170 <= row["brokenMin"] <= 220) == (1, True)


def test_a_release_that_stays_broken_is_published_when_the_hold_ends(running):
    running.start(every="5h")
    running.sends(GOOD, 1)
    assert running.sends(BROKEN, 28).held_version == 2
    check = running.sends(BROKEN, 0.5)  # which is no turn of its schedule
    assert (check.status, bool(check.held_version)) == ("COVERAGE_PARTIAL", False)
    assert (running.served, len(running.heard), running.paged) == ({GOOD, BROKEN}, 1, [])


def test_it_is_shown_everywhere(cli, configure, served, tmp_path):
    text = '[seeds.it]\ntable = "it.csv"\ndate = "day"'
    configure(text)
    for body in (GOOD, as_file(without(daily(-1), "total")).replace("cases", "<b>")):
        (tmp_path / "it.csv").write_text(body)
        done = cli("run", "--strict")
    assert done.code == 1
    for command in (["run"], ["status"], ["check"], ["versions", "it"], ["history", "it"]):
        assert "the columns cases and total are gone" in " ".join(cli(*command).out.split())
    assert (cli("check").code, cli("check", "--strict").code) == (0, 1)
    client = served(text)
    client.state.clock.now = load_config().clock()
    metrics, page = client.get("/metrics").text, client.get("/seeds/it").text
    assert 'bestbefore_seed_findings{seed="it"} 1.0' in metrics
    assert 'bestbefore_seed_held_version{seed="it"} 2.0' in metrics
    assert 'bestbefore_runs_total{outcome="held",seed="it"} 2.0' in metrics
    assert "bestbefore changes it --to 2" in page
    assert 'id="findings"' in page
    assert client.post("/api/accept/it", json={"version": 2}).json()["version"] == 2
    assert json.loads(cli("status", "--json").out)["overall"] == "ok"


def test_validate_in_the_file(declare, tmp_path, run, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_checks.py").write_text("def has_two(rows):\n    return len(rows) == 2\n")
    (tmp_path / "it.json").write_text("[1]")
    assert "validate" in run(declare('json = "it.json"', 'validate = "own_checks:has_two"')).error
    with pytest.raises(ConfigError, match="module:function"):
        declare('json = "it.json"', 'validate = "own_checks:missing"')


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"json": "a", "tolerate": ["oldr"]}, "older"),
        ({"json": "a", "hold": "soon"}, "false"),
        ({"json": "a", "max_unchanged": "sometimes"}, "never"),
        ({"json": "a", "min_ahead": "6h"}, "needs `date`"),
        ({"fetch": print, "hold": "1h"}, "only a source with a kind"),
        ({"max_unchanged": "1d"}, "watched"),
    ],
)
def test_a_wrong_setting_names_its_fix(settings, words):
    with pytest.raises(ConfigError, match=words):
        Seed("it", **settings)


def test_defaults_reach_only_the_seeds_that_can_take_them(configure):
    defaults = '[defaults]\nhold = "2h"\ntolerate = "older"\nmax_unchanged = "9d"\n'
    seeds = load_config(configure(f'{defaults}[seeds.a]\njson = "a"\n[seeds.b]')).seeds
    assert [seed.tolerate for seed in seeds] == [("older",), ()]


def test_a_seed_with_its_own_fetch_has_no_findings_and_no_new_fields(store, clock, run, check):
    answers = [daily(-2), daily(-9)[:3]]
    dates = {"content_dates": lambda rows: [row["day"] for row in rows], "max_content_age": "99d"}
    seed = Seed("it", fetch=lambda run: answers.pop(0), **dates)
    assert [run(seed).outcome, run(seed).outcome] == ["published"] * 2
    assert not check(seed).keys() & {"findings", "unchangedMin", "validUntil"}
    assert stored(store, "bestbefore:memory:seed:it")["outlines"] == {"": {}}


@pytest.mark.parametrize("number", range(8))
def test_any_order_of_answers_and_actions(source, clock, number):
    """A broken release is served only after its hold or an accept, and never as `OK` by waiting."""
    chance, it = random.Random(number), source("table", date="day", keep=2)
    it.send(as_file(daily(-40)))
    first_held, is_accepted = None, False
    for day in range(-39, -9):
        clock.advance(hours=chance.choice([1, 1, 9]))
        before, luck = it.file(), chance.random()
        if luck < 0.15:
            assert it.send("notice,detail\nclosed,today\n").outcome == "kept"
            assert it.file() == before
        elif luck < 0.25 and (version := check_of(it).get("heldVersion")):
            it.accept(version)
            first_held, is_accepted = None, True
        else:
            is_broken = luck < 0.8
            body = as_file(without(daily(day), "total") if is_broken else daily(day))
            is_new_break = is_broken and b"total" in before
            outcome = it.send(body).outcome
            first_held = (first_held or clock()) if is_new_break else None
            is_held = is_new_break and clock() - first_held < timedelta(days=1)
            assert (outcome, it.file()) == (
                ("held", before) if is_held else ("published", body.encode())
            )
            is_accepted &= is_broken
            assert (check_of(it)["status"] == "OK") == (not is_broken or is_accepted)
        assert list(it.states().values()).count("served") == 1


NOTICE = "notice,detail\nclosed,today\n"


def test_the_advice_for_open_findings_publishes_nothing_else(source):
    it = source("table", hold=False)
    it.send(GOOD, BROKEN, NOTICE)
    assert "accept it --version 2" in check_of(it)["reason"]
    it.accept(2)
    assert (it.file(), "findings" in check_of(it)) == (BROKEN.encode(), False)


def test_accept_asks_which_when_an_error_page_has_followed_a_held_release(source):
    it = source("table")
    it.send(GOOD, BROKEN, NOTICE)
    with pytest.raises(Unusable, match="version 2 is held, and version 3"):
        it.accept()


@pytest.mark.parametrize(
    ("rows", "outcome"), [([{"msg": "later"}], "kept"), (without(daily(-1), "total"), "held")]
)
def test_an_empty_answer_does_not_wipe_the_columns(source, rows, outcome):
    it = source("json", items="data", allow_empty=True)
    assert it.send(*({"data": one} for one in (daily(-2), [], [], rows))).outcome == outcome


def test_a_notice_with_a_date_is_no_release(source):
    it = source("table", date=1)
    assert it.send(GOOD, "since,notice\n2026-05-04,closed\n").outcome == "kept"


def test_a_day_of_zeros_stays_open_when_other_days_follow(source):
    it = source("table", **SETTINGS, hold=False)
    for last in (-3, -2, -1):
        it.send(
            as_file(changed(daily(last), "cases", lambda _: 0, lambda r: r["day"] == "2026-05-02"))
        )
    assert check_of(it)["findings"][0]["kind"] == "zeros"


@pytest.mark.parametrize(
    ("days", "cell", "outcome"), [(1, "", "published"), (1, "#REF!", "held"), (5, "", "held")]
)
def test_new_periods_without_figures(source, days, cell, outcome):
    it, first = source("table", **SETTINGS), daily(-1 - days)
    rows = changed(daily(-1), "cases", lambda _: cell, lambda row: row["day"] > first[-1]["day"])
    assert it.send(as_file(first), as_file(rows)).outcome == outcome


def test_a_transform_that_comes_or_goes_is_not_the_publishers_fault(it):
    for transform in (lambda rows: without(rows, "total"), lambda rows: rows, None):
        it.use(it.seed.replace(transform=transform))
        assert it.send(GOOD).outcome == "published"


def test_accepting_an_earlier_held_version_does_not_make_the_job_stale(it, clock):
    it.send(BROKEN)
    clock.advance(hours=4)
    it.send(scaled(-1))
    it.accept(2)
    assert check_of(it)["status"] == "OK"


def test_a_correction_is_not_held_though_the_sound_version_is_lost(source):
    it = source("table", **SETTINGS, hold=False)
    it.send(GOOD, scaled(-2))
    it.damage(1, lambda content: content[:-9])
    it.use(it.seed.replace(hold=None))
    assert it.send(NEXT).outcome == "published"


def test_a_copy_that_is_no_version_is_compared_too(it):
    it.damage(1, lambda content: content[:-9])
    assert it.send(scaled(-1)).outcome == "held"


def test_a_shorter_hold_makes_the_seed_due(it):
    it.send(BROKEN)
    it.use(it.seed.replace(hold=False))
    assert it.project.run_due()["it"].outcome == "published"


def test_another_break_after_an_outage_gets_a_hold_of_its_own(source, clock):
    it = source("table", date="day")
    it.send(GOOD, BROKEN)
    clock.advance(days=3)
    it.send(NOTICE)
    assert "held until the next good run" in check_of(it)["reason"]
    assert it.send(scaled(-1)).outcome == "held"


def test_held_bytes_are_not_read_again_until_the_hold_ends(it, clock, monkeypatch):
    it.send(BROKEN)
    with monkeypatch.context() as patch:
        patch.setattr(type(it.seed.source), "read", None)
        assert (it.send(BROKEN).outcome, check_of(it)["heldVersion"]) == ("held", 2)
    clock.advance(days=1)
    assert (it.send(BROKEN).version, it.file()) == (2, BROKEN.encode())


def test_a_credential_in_a_heading_is_no_lost_column(publisher, store, clock):
    seed = Seed("it", table=publisher.url + "/?key=${API_KEY}", date="day")
    project = Project([seed], store, clock=clock, env={"API_KEY": "k3y-0f-0urs-12345"})
    for body in (GOOD, NEXT):
        publisher.routes["/"] = body.replace("total", "total for k3y-0f-0urs-12345")
        assert project.run("it").outcome == "published"
