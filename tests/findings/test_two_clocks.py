"""`max_unchanged` and `min_ahead`."""

from datetime import timedelta

import pytest

from bestbefore import Project, Seed
from tests.support import NOW, end_of, ms
from tests.support.regions import as_file, changed, daily

AUTO = {"date": "day", "max_content_age": "2d"}


def check_of(it):
    return it.status().to_dict()["checks"]["it"]


def series(figures, last=-1):
    days = range(last - len(figures) + 1, last + 1)
    return [
        {"day": str(NOW.date() + timedelta(n)), "x": x} for n, x in zip(days, figures, strict=True)
    ]


def test_new_dates_are_not_new_data(source):
    it = source("table", **AUTO)
    it.send(as_file(series([*range(20), *[19] * 9])))
    check = check_of(it)
    assert (check["status"], check["cause"]) == ("STALE_CONTENT", "publisher")
    assert "The dates move on, but every figure has stood still since 24 April." in check["reason"]
    assert check["unchangedMin"] == round((ms(it.clock()) - end_of("2026-04-24")) / 60_000)
    assert check["maxUnchangedMin"] == 4 * 24 * 60
    it.send(as_file(series([*range(20), *[19] * 9, 20], 0)))
    assert check_of(it)["status"] == "OK"


@pytest.mark.parametrize(
    ("figures", "settings", "status"),
    [
        ([*range(8), *[7] * 30], {}, "OK"),
        ([*range(9), *[8] * 30], {}, "STALE_CONTENT"),
        ([*range(9), *[8] * 30], {"max_unchanged": "never"}, "OK"),
        ([*[0] * 20, *range(9), *[8] * 30], {}, "OK"),
        ([*[0] * 20, *range(9), *[8] * 45], {}, "STALE_CONTENT"),
        ([5] * 9, {"max_unchanged": "3d"}, "STALE_CONTENT"),
        ([5] * 9, {"max_unchanged": "3d", "keep_data": False}, "STALE_CONTENT"),
        ([*range(9), *["8.0", 8] * 15], {}, "STALE_CONTENT"),
    ],
)
def test_the_budget(source, figures, settings, status):
    it = source("table", **AUTO, **settings)
    it.send(as_file(series(figures)))
    assert check_of(it)["status"] == status


def test_one_still_series_does_not_count(source):
    it = source("json", **AUTO)
    rows = changed(daily(-1), "total", lambda _: 1)
    it.send(changed(rows, "cases", lambda _: 5, lambda row: row["region"] != "region c"))
    assert check_of(it)["status"] == "OK"


def test_old_content_is_not_also_called_unchanged(source):
    it = source("json", **AUTO)
    it.send(daily(-20))
    assert "figure" not in check_of(it)["reason"]


def statuses(it, answers):
    """Return the status after each answer, a day apart."""
    found = []
    for day, answer in enumerate(answers):
        it.clock.now = NOW + timedelta(day)
        it.send(answer)
        found.append(check_of(it)["status"])
    return found


@pytest.mark.parametrize("window", [7, 5000])
def test_a_policy_rate_that_moves_twice_a_year(source, window):
    rates = [1 + (day // 182) % 5 / 4 for day in range(2200)]
    it = source("table", **AUTO)
    for day in range(1800, 2200, 6):
        it.clock.now = NOW + timedelta(day)
        it.send(as_file(series(rates[:day][-window:], day - 1)))
        assert check_of(it)["status"] == "OK"
    assert ("maxUnchangedMin" in check_of(it)) == (window > 7)


def test_a_standstill_outlasts_a_rolling_window(source):
    figures = [*range(18), *[17] * 14]
    answers = [as_file(series(figures[day : day + 6], day - 1)) for day in range(27)]
    assert statuses(source("table", **AUTO), answers) == ["OK"] * 16 + ["STALE_CONTENT"] * 11


def test_the_same_figures_under_later_dates_have_not_moved(source):
    answers = [as_file(series(range(20), day - 1)) for day in range(6)]
    assert statuses(source("table", **AUTO), answers) == ["OK"] * 4 + ["STALE_CONTENT"] * 2


@pytest.mark.parametrize(
    "snapshot",
    [
        lambda day, x: {"day": day, "price": x, "timestamp": ms(day) // 1000},
        lambda day, x: {"day": day, "shops": [{"shop": n, "price": x} for n in "abc"]},
        lambda day, x: [{"day": day, "shop": n, "price": x} for n in "abc"],
    ],
)
def test_a_snapshot_moves_from_version_to_version(source, snapshot):
    answers = [snapshot(str(NOW.date() + timedelta(n - 1)), min(n, 9)) for n in range(15)]
    assert statuses(source("json", **AUTO), answers) == ["OK"] * 13 + ["STALE_CONTENT"] * 2


def test_a_seed_with_its_own_fetch_may_ask_for_it(run, check, clock):
    seed = Seed("it", fetch=lambda run: {"at": clock.ago(), "level": 3}, max_unchanged="2h")
    for status in ("OK", "STALE_CONTENT"):
        run(seed)
        assert check(seed)["status"] == status
        clock.advance(hours=3)


def test_each_part_has_its_own_clock(tmp_path, store, clock):
    (tmp_path / "a").write_text(as_file(series(range(30))))
    (tmp_path / "b").write_text(as_file(series([*range(20), *[19] * 9])))
    seed = Seed("it", table={name: str(tmp_path / name) for name in "ab"}, **AUTO)
    (project := Project([seed], store, clock=clock)).run("it")
    check = project.status().checks["it"]
    assert (check.status, check.stale_parts) == ("STALE_CONTENT", ["b"])
    assert check.reason.startswith("In b, the dates move on")


def hours_ahead(count):
    return [
        {"at": (NOW + timedelta(hours=n)).isoformat(), "price": n} for n in range(-3, count + 1)
    ]


def test_data_that_reaches_too_little_ahead(source, clock):
    it = source("json", date="at", min_ahead="6h", every="1d")
    it.send(hours_ahead(10))
    check = check_of(it)
    assert (check["status"], check["validUntil"]) == ("OK", ms(NOW + timedelta(hours=10)))
    assert check["bestBefore"] == "2026-05-04T18:16:47Z"
    clock.advance(hours=4)
    check = check_of(it)
    assert (check["status"], check["cause"]) == ("STALE_CONTENT", "publisher")
    assert check["reason"].startswith("The data reaches only 5 hours ahead (minimum: 6 hours).")


def test_a_timetable_holds_to_the_end_of_its_last_day(source, clock):
    it = source("table", date="end", min_ahead="0m")
    for hours, status in ((0, "OK"), (33, "OK"), (1, "STALE_CONTENT")):
        clock.advance(hours=hours)
        it.send("line,end\nA,20260505\nB,20260505\n")
        assert check_of(it)["status"] == status


def test_future_dates_still_make_nothing_fresh(source):
    it = source("json", date="at", min_ahead="1h", max_content_age="1d")
    it.send(hours_ahead(30)[9:])
    assert check_of(it)["status"] == "STALE_CONTENT"


def test_without_any_date_it_cannot_be_assessed(source):
    it = source("json", date="at", min_ahead="1h")
    it.send([{"at": "soon", "price": 1}])
    assert (check_of(it)["status"], check_of(it)["validUntil"]) == ("STALE_CONTENT", None)


def test_dates_that_only_came_to_pass_have_not_moved_on(source, clock):
    it, rows = source("table", **AUTO), series(range(40), 15)
    it.send(as_file(rows))
    clock.advance(days=9)
    it.send(as_file(rows[::-1]))
    assert "figure" not in check_of(it)["reason"]


def test_new_ids_are_not_new_data(source):
    it = source("json", **AUTO, max_unchanged="3d")
    for day in range(6):
        it.clock.advance(days=1)
        it.send([{"id": 100 + 3 * day + n, "day": it.clock.ago(), "x": n + 0.5} for n in range(3)])
    assert check_of(it)["status"] == "STALE_CONTENT"
