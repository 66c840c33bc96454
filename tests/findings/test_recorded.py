"""What `add` writes for findings, and the recorded cases and releases."""

import runpy

import pytest

from bestbefore import Project, load_config
from tests.support import at, shared
from tests.support.regions import as_file, changed, daily


def test_series_that_are_all_up_to_date_are_groups(added):
    table = added(as_file(daily(-1)))
    assert (table["row_key"], table["group_by"]) == (["day", "region"], "region")
    assert not table.keys() & {"reject", "missing", "min_ahead"}


def test_a_series_that_has_ended_makes_no_groups(added):
    rows = [row for row in daily(-1) if row["region"] != "region c" or row["day"] < "2026-04-20"]
    assert "group_by" not in added(as_file(rows))


def test_events_are_known_by_their_ids(added, clock):
    fires = [{"id": f"f{n}", "state": "open", "updated": clock.ago(hours=n * n)} for n in range(9)]
    assert added(fires)["row_key"] == ["id"]


@pytest.mark.parametrize("stand_in", ["-99.99", "-999", "9999"])
def test_stand_ins_are_missing_and_make_nothing_fresh(added, clock, stand_in):
    rows = [{"month": f"{2023 + n // 12}-{n % 12 + 1:02}", "ppm": 420 + n % 5} for n in range(41)]
    rows = changed(rows, "ppm", lambda _: stand_in, lambda row: row["month"] > "2025-05")
    assert added(as_file(rows))["missing"] == [stand_in]
    (project := load_config(clock=clock)).run("it")
    assert project.status().checks["it"].status == "STALE_CONTENT"


def test_a_real_figure_of_nines_is_no_stand_in(added):
    rows = [row | {"cases": at * 50 - 999} for at, row in enumerate(daily(-1, regions=1))]
    assert "missing" not in added(as_file(rows))


def test_one_date_in_the_future_is_no_forecast(added):
    rows = daily(-1, regions=1)
    assert "min_ahead" not in added(as_file([*rows, rows[0] | {"day": "2062-05-01"}]))


CASES = {
    "carried-forward": ("1.csv 2025-06-01T09:00", "2.csv 2025-06-10T09:00 since 31 May"),
    "one-series-stops": ("1.csv 2025-06-01T09:00", "2.csv 2025-06-10T09:00 smoothed"),
    "one-reading": (".json 2025-06-07T10:05", ".json 2025-06-09T08:00 46 hours old"),
    "revised": ("1.csv 2025-06-01T09:00", "2.csv 2025-06-10T09:00"),
    "day-ahead": (
        *("1.json 2025-06-08T13:05", "1.json 2025-06-09T12:55", "2.json 2025-06-09T13:05"),
        *("2.json 2025-06-10T15:05 only 7 hours ahead", "2.json 2025-06-11T09:05 ran out"),
    ),
    "timetable-runs-out": (
        *(".csv 2025-03-02T09:00", ".csv 2025-06-05T09:00", ".csv 2025-06-10T09:00 2025-06-08"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_case(added, tmp_path, clock, case):
    """Each step is a file and a time, with some words of the reason where the seed is stale."""
    project = None
    for step in CASES[case]:
        end, moment, *words = step.split(" ", 2)
        text = shared(f"cases/{case}{'-' * end[0].isdecimal()}{end}").read_text()
        clock.now = at(moment)
        if project is None:
            added(text, *(["--date", "end_date"] if "timetable" in case else []))
            project = load_config(clock=clock)
        (tmp_path / "it").write_text(text)
        assert project.run("it").outcome == "published"
        check = project.status().checks["it"]
        assert check.status == ("STALE_CONTENT" if words else "OK"), check.reason
        assert "".join(words) in check.reason


def test_the_blank_page(added, tmp_path, clock):
    added(shared("cases/blank-page-1.html").read_text(), "--no-date")
    good = (project := load_config(clock=clock)).run("it").data
    (tmp_path / "it").write_text(shared("cases/blank-page-2.html").read_text())
    result = project.run("it")
    assert (result.outcome, result.data) == ("kept", good)


@pytest.mark.parametrize(
    ("name", "majors"), [("nyc-mpox-daily", 1), ("sydney-dams", 2), ("europe-fuel-prices", 1)]
)
def test_recorded_releases(name, majors, monkeypatch):
    """Three short histories. The benchmark replays all."""
    tool, run = runpy.run_path(str(shared("tools/score_releases.py"))), Project.run

    def watched_run(project, name):
        result = run(project, name)
        assert "stood still" not in project.status().checks[name].reason
        return result

    monkeypatch.setattr(Project, "run", watched_run)
    monkeypatch.setattr("logging.disable", lambda level: None)
    total = tool["score"](tool["RELEASES"], tool["archived"], [name])
    assert (total["major", True], total["major", False], total["ordinary", True]) == (majors, 0, 0)
