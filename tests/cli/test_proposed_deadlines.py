import json
import random
import tomllib
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bestbefore import health, load_config, run_seed
from tests.support import at, shared

MONTHLY = [f"2024-{month:02}-01T03:00:00Z" for month in range(1, 13)]
DAYS = [datetime(2025, 1, 1, 6, 30, tzinfo=UTC) + timedelta(days=n) for n in range(200)]
THURSDAYS = [day.replace(tzinfo=ZoneInfo("America/New_York")) for day in DAYS[1::7]]


def write(dates):
    with open("loads.json", "w") as file:
        json.dump([{"at": str(date), "rows": 1} for date in dates], file)


def run_at(moment):
    config = load_config("bestbefore.toml").config
    with config.store:
        run_seed(config.seeds[0], store=config.store, clock=lambda: moment)
        return health(config.seeds, store=config.store, at=moment).to_dict()["checks"]["loads"]


def pasted(cli):
    return cli("suggest").out.partition("\n\n")[2]


def assert_january_is_missed():
    for moment in ("2024-12-01T05:00", "2024-12-20T00:00", "2025-01-01T02:59"):
        assert run_at(at(moment))["status"] == "OK"
    assert run_at(at("2025-01-10T12:00"))["status"] == "STALE_CONTENT"


def test_suggest_settles_monthly_loads(cli, configure):
    table = '[seeds.loads]\njson = "loads.json"\ndate = "at"\nmax_silence = "auto"\n'
    configure(table)
    for month in range(1, 13):
        write(MONTHLY[:month])
        run_at(at(f"2024-{month:02}-01T04:00"))
    lines = pasted(cli)
    assert tomllib.loads(lines) == {"due": "0 4 1 * *", "grace": "1h"}
    configure(table + lines)
    assert_january_is_missed()
    assert pasted(cli) == ""


def test_add_settles_monthly_loads(cli):
    write(MONTHLY)
    assert 'due = "0 3 1 * *"' in cli("probe", "loads.json").out
    assert cli("add", "loads.json").code == 0
    assert_january_is_missed()


def scattered():
    return sorted(DAYS[0] + timedelta(hours=h) for h in random.Random(1).sample(range(2400), 90))


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (DAYS, {"due": "30 6 * * *"}),
        ([day for day in DAYS if day.weekday() < 5], {"due": "30 6 * * MON-FRI"}),
        (THURSDAYS, {"due": "30 6 * * THU", "timezone": "America/New_York"}),
        (
            [day.astimezone(UTC).replace(tzinfo=None) for day in THURSDAYS],
            {"due": "30 10 * * THU", "grace": "2h"},
        ),
        (
            [at(date[:16]) - timedelta(hours=9) for date in MONTHLY[1:]] + [at("2024-12-31T18:07")],
            {"due": "0 18 L * *"},
        ),
        ([day.date() for day in DAYS], None),
        ([day.replace(hour=0, minute=0).astimezone(UTC) for day in THURSDAYS], None),
        ([date.replace("03:00:00Z", "00:00:00-03:00") for date in MONTHLY], None),
        (scattered(), None),
        (DAYS[:7], None),
    ],
    ids=[
        "daily",
        "weekdays",
        "summer time",
        "no zone",
        "month's end",
        "days",
        "midnights",
        "months",
        "scattered",
        "too few",
    ],
)
def test_what_probe_proposes(cli, dates, expected):
    write(dates)
    found = json.loads(cli("probe", "loads.json", "--json").out)["deadline"]
    assert found == (expected and {"grace": "1h"} | expected)


@pytest.mark.parametrize(("lag_hours", "proposed"), [(0, True), (9, False)])
def test_dates_that_are_seen_to_appear_late_give_no_deadline(cli, configure, lag_hours, proposed):
    configure('[seeds.loads]\njson = "loads.json"\ndate = "at"\nmax_silence = "auto"\n')
    for count in (20, 21, 22):
        write(DAYS[:count])
        run_at(DAYS[count - 1] + timedelta(hours=lag_hours))
    assert ("due =" in pasted(cli)) == proposed


def test_add_finds_the_schedule_of_jobless_claims(cli):
    write(shared("histories/us-jobless-claims.txt").read_text().split())
    assert cli("add", "loads.json").code == 0
    seed = load_config("bestbefore.toml").seeds[0]
    assert (seed.due, seed.timezone) == ("30 8 * * THU", "America/New_York")


@pytest.mark.parametrize("setting", ["max_content_age", "max_silence"])
@pytest.mark.parametrize(("days_old", "is_said"), [(0, False), (30, True)])
def test_a_budget_that_would_be_spent_already_says_so(cli, configure, setting, days_old, is_said):
    configure(f'[seeds.loads]\njson = "loads.json"\ndate = "at"\n{setting} = "90d"')
    newest = datetime.now(UTC) - timedelta(days=days_old, minutes=1)
    write([newest - timedelta(days=n) for n in range(60)])
    run_at(newest)
    assert ("it would be stale now" in cli("suggest").out) == is_said
