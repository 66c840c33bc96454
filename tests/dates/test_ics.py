import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from bestbefore.dates.ics import MOST_BYTES, due_moments
from bestbefore.dates.moments import iso
from bestbefore.errors import FetchError
from tests.support import end_of, manifest, ms, shared
from tests.support.calendars import event, ics

NEW_YORK = ZoneInfo("America/New_York")
START = "DTSTART;TZID=America/New_York:20260305T083000"


def read(*events, match=None):
    return [iso(m) for m in due_moments(ics(*events).encode(), match, NEW_YORK, ms("2026-05-04"))]


@pytest.mark.parametrize("row", [r for r in manifest("fleets") if not r.id or ".ics" in r.id])
def test_recorded_calendars(row):
    expected, content = json.loads(row["expected"]), shared(f"fleets/{row['file']}").read_bytes()
    moments = due_moments(content, expected["summary_regex"], UTC, ms("2026-01-01"))
    ends = [expected["first_matching"], expected["last_matching"]]
    assert len(moments) == expected["matching"]
    assert [moments[0], moments[-1]] == [end_of(e) if "T00:00" in e else ms(e) for e in ends]


@pytest.mark.parametrize("zone", [";TZID=America/New_York", ""])
def test_a_weekly_time_holds_across_both_clock_changes(zone):
    moments = read(event(f"DTSTART{zone}:20260305T083000", "RRULE:FREQ=WEEKLY"))
    assert moments[:2] == ["2026-03-05T13:30:00Z", "2026-03-12T12:30:00Z"]
    assert moments[34:36] == ["2026-10-29T12:30:00Z", "2026-11-05T13:30:00Z"]


def test_excluded_moved_and_cancelled_occurrences():
    on = ";TZID=America/New_York:202603{}T083000".format
    assert read(
        event(START, "UID:a", "RRULE:FREQ=WEEKLY;COUNT=4", f"EXDATE{on(12)}"),
        event("UID:a", f"RECURRENCE-ID{on(19)}", f"DTSTART{on(20)}", summary=None),
        event("UID:a", f"RECURRENCE-ID{on(26)}", "STATUS:CANCELLED"),
        match="^Jobs$",
    ) == ["2026-03-05T13:30:00Z", "2026-03-20T12:30:00Z"]


def test_only_the_latest_version_counts():
    first, moved = event(START, "UID:a"), event("DTSTART:20260306T120000Z", "UID:a", "SEQUENCE:1")
    assert read(moved, first) == read(first, moved) == ["2026-03-06T12:00:00Z"]
    assert read(first, event(START, "UID:a", "SEQUENCE:1", "STATUS:CANCELLED")) == []


def test_events_that_merely_share_a_uid_all_count():
    assert len(read(event(START, "UID:a"), event("DTSTART:20260306T120000Z", "UID:a"))) == 2


def test_whole_days_are_due_at_their_end():
    assert read(
        event("DTSTART;VALUE=DATE:20260308"),
        event("DTSTART;VALUE=DATE:20260616", "DTEND;VALUE=DATE:20260618"),
    ) == ["2026-03-09T03:59:59Z", "2026-06-18T03:59:59Z"]


def test_two_files_may_define_one_zone_name_differently():
    for offset, hour in (("+0100", "11"), ("+0300", "09")):
        zone = (
            "BEGIN:VTIMEZONE\nTZID:Ours\nBEGIN:STANDARD\nDTSTART:19700101T000000\n"
            f"TZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}\nEND:STANDARD\nEND:VTIMEZONE"
        )
        assert read(zone, event("DTSTART;TZID=Ours:20260306T120000")) == [
            f"2026-03-06T{hour}:00:00Z"
        ]


def test_a_dense_calendar_keeps_the_nearest():
    moments = read(event(START, "RRULE:FREQ=HOURLY"))
    assert (len(moments), moments[100]) == (500, "2026-05-04T00:30:00Z")


def test_a_broken_event_that_does_not_match_does_no_harm():
    assert len(read(event(START), event("DTSTART:soon", summary="Other"), match="Jobs")) == 1


def ruled(rule):
    return ics(event("DTSTART:19700101T000000Z", f"RRULE:{rule}"))


REFUSED = {
    "HTML": "<!doctype html><title>Access denied</title>",
    "is empty": "\n",
    "not a calendar": "date,title",
    "cut short": ics(event(START))[:-20],
    "larger than": "x" * (MOST_BYTES + 1),
    "finest allowed": ruled("FREQ=SECONDLY"),
    "over 200,000": ruled("FREQ=HOURLY;BYMINUTE=0,15,30,45"),
    "never falls": ruled("FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30;COUNT=3"),
    "never moves on": ruled("FREQ=DAILY;INTERVAL=0"),
    "DTSTART of 'Jobs'": ics(event("DTSTART:soon")),
    "neither known nor defined": ics(event("DTSTART;TZID=Nowhere:20260306T120000")),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals(words):
    with pytest.raises(FetchError, match=words):
        due_moments(REFUSED[words].encode(), None, UTC, ms("2026-05-04"))
