"""The recorded listings, against their manifest."""

import json
from collections import Counter

import pytest

from bestbefore.sources.portal.listings import overdue_days, read_frequency
from tests.support import at, manifest, ms, shared, stored

KINDS = ("ckan", "socrata", "dcat-us", "dcat-ap")
ROWS = [
    row for row in manifest("fleets") if not row.values[0] or set(KINDS) & {*row.values[0].values()}
]


# The manifest counts no resource's `created`, which is all that some have.
DATED_BY_CREATION = {
    "ckan-birmingham.json": {"with_modified": 10},
    "ckan-opendata-swiss.json": {"with_modified": 10},
}


@pytest.mark.parametrize("row", ROWS)
def test_a_recorded_listing(row, declare, run, check, store, clock, cli):
    expected = json.loads(next(cell for cell in row.values() if cell.startswith("{")))
    expected |= DATED_BY_CREATION.get(row["file"], {})
    clock.now, path = at("2026-09-01"), shared(f"fleets/{row['file']}")
    seed = declare(f'portal = "{path}"')
    run(seed)
    listed, parts = stored(store, seed.key)["data"], stored(store, seed.meta_key)["parts"]
    assert len(listed) == len(parts) == check(seed)["records"] == expected["datasets"]
    frequencies = Counter(one["frequency"] for one in listed if one["frequency"])
    assert frequencies == expected["frequencies"]
    assert "unreadable" not in map(read_frequency, frequencies)
    dates = [part["newestItemAt"] for part in parts.values() if "newestItemAt" in part]
    assert len(dates) == sum(bool(one["date"]) for one in listed) == expected["with_modified"]
    for pick, name in ((max, "newest"), (min, "oldest")):
        if expected[name]:  # a day counts as its last second
            assert (pick(dates) - ms(expected[name])) // 1000 in (0, 86_399)
    assert json.loads(cli("probe", path, "--json").out)["kind"] == "portal"


@pytest.mark.parametrize(
    ("declared", "days"),
    {
        "1": 2, "14": 21, "365": 425, "R/P1W": 14, "P1M": 44, "R/P3M": 120, "R/P6M": 210,
        "P12M": 425, "R/P2Y": 785, "R/P3Y": 1150, "R/PT1H": 2, "R/P3.5D": 7, "P0.5M": 23,
        "http://publications.europa.eu/resource/authority/frequency/ANNUAL_2": 210,
        "Semi-annually": 210, "Twice weekly": 7, "Data is updated weekly": 14, "Diària": 2,
        "Every 2 Minutes": 2, "every three months": 120, "Twice a year": 210, "jaehrlich": 425,
        "R/P1Y6M": 603, "P1DT12H": 3, "biannually": 210, "threeTimesAWeek": 5,
        "threeTimesAYear": 147,
        "http://publications.europa.eu/resource/authority/frequency/15MIN": 2, "12HRS": 2,
    }.items(),
)  # fmt: skip
def test_overdue_ages(declared, days):
    assert overdue_days(read_frequency(declared)) == days


@pytest.mark.parametrize(
    ("meaning", "texts"),
    [
        ("unscheduled", ["0", "-1", "-2", "R/PT1S", "notPlanned", "as_needed", "Ad Hoc"]),
        ("undeclared", [None, " ", "unknown"]),
        ("unreadable", ["not daily", "daily or monthly", "P0D", "every 0 days", "毎日", "?"]),
    ],
)
def test_frequencies_without_a_number(meaning, texts):
    assert {text: read_frequency(text) for text in texts} == dict.fromkeys(texts, meaning)
