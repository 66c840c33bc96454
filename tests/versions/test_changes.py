"""What changed from one version to another."""

import csv
import io
import json
import re
import sqlite3
import sys
from collections import Counter
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bestbefore import Project, Seed, open_store
from bestbefore.data import arrays
from bestbefore.data.arrays import ColumnTable
from bestbefore.data.dataset import Header, Table
from bestbefore.data.spellings import Spelling, as_figure
from bestbefore.dates.parser import DateParser
from tests.support import Upstream, rss

DAYS = [date(1965, 7, 1), date(2020, 1, 7), date(2020, 7, 1), date(2020, 7, 2)]
ANCHOR = (date(2020, 3, 25), "anchor", Decimal("0.5"), Decimal(1))  # shows how it is spelled
FIGURES = st.none() | st.sampled_from(["0", "5", "-5", "0.25", "1234.5"]).map(Decimal)
ROWS = st.lists(
    st.tuples(st.sampled_from(DAYS), st.sampled_from(["DE", "a, b", 'say "x"']), FIGURES, FIGURES),
    max_size=12,
).map(lambda rows: [ANCHOR, *rows])
STYLES = st.fixed_dictionaries(
    {
        "day": st.sampled_from(
            ["{0:%Y-%m-%d}", "{0.month}/{0.day}/{0.year}", "{0:%d/%m/%Y}", "{0:%d %b %Y}"]
        ),
        "figure": st.sampled_from(["{}", "{:.2f}", "{:,.3f}"]),
        "gap": st.sampled_from(["", "NA", "-99.99"]),
        "separator": st.sampled_from(",;\t"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "has_decimal_comma": st.booleans(),
        "order": st.randoms(use_true_random=False),
    }
)


def written(rows, style):
    """Return the CSV, and the row of values for each row of texts in it."""

    def figure(value):
        text = style["gap"] if value is None else style["figure"].format(value)
        is_turned = style["has_decimal_comma"]
        return text.translate(str.maketrans(",.", ".,")) if is_turned else text

    lines = [(style["day"].format(day), geo, figure(a), figure(b)) for day, geo, a, b in rows]
    values = dict(zip(lines, rows, strict=True))
    style["order"].shuffle(lines)
    writer = csv.writer(
        out := io.StringIO(), delimiter=style["separator"], quoting=style["quoting"]
    )
    writer.writerows([("day", "geo", "a", "b"), *lines])
    return out.getvalue(), lambda row: values[tuple(row.values())]


def compared(folder, *texts, **settings):
    seed = Seed("it", table=folder / "it", date="day", missing=[-99.99], tolerate="all", **settings)
    project = Project([seed], open_store("sqlite:///:memory:"))
    for text in texts:
        (folder / "it").write_text(text)
        assert project.run("it").outcome == "published"
    return project.changes("it"), project.versions("it")[-1]


@given(ROWS, ROWS, STYLES, STYLES, st.sampled_from([None, ["day", "geo"], "geo"]))
def test_applying_the_changes_to_one_versions_rows_gives_the_next_ones(
    tmp_path_factory, before, after, old_style, new_style, row_key
):
    (old, old_values), (new, new_values) = written(before, old_style), written(after, new_style)
    changes, listed = compared(tmp_path_factory.mktemp("it"), old, new, row_key=row_key)
    rows, kinds = Counter(before), Counter()
    for row in changes:
        was, now = row.old and old_values(row.old), row.new and new_values(row.new)
        rows.subtract([was] if was else [])
        assert min(rows.values()) >= 0
        kinds[row.change] += 1
        if row.change == "revised":
            assert row.columns == [n for n, a, b in zip(row.new, was, now, strict=True) if a != b]
    rows.update(new_values(row.new) for row in changes if row.new)
    assert +rows == Counter(after)
    assert kinds["added"] + kinds["revised"] == (Counter(after) - Counter(before)).total()
    counts = kinds["added"], kinds["removed"], kinds["revised"]
    assert counts == (changes.added, changes.removed, changes.revised)
    assert listed.version == 1 or counts == (listed.added, listed.removed, listed.revised)


@given(ROWS, STYLES, STYLES)
def test_another_order_separator_quoting_or_spelling_is_no_change(tmp_path_factory, rows, a, b):
    texts = [written(rows, style)[0] for style in (a, b)]
    assert list(compared(tmp_path_factory.mktemp("it"), *texts)[0]) == []


@given(st.lists(st.from_regex(r"-?\d{0,3}\.?\d{0,3}0?", fullmatch=True), min_size=1), st.booleans())
def test_a_long_column_of_figures_is_read_as_a_short_one(texts, has_missing):
    missing = {as_figure(texts[0])} if has_missing else set()
    spelling, filler = Spelling("figures"), [f"{n}.50" for n in range(300)]

    def values(column):
        return spelling.values(pa.chunked_array([arrays.strings(column)]), DateParser(), missing)

    assert values(texts + filler).to_pylist()[: len(texts)] == values(texts).to_pylist()


@given(st.lists(st.tuples(st.text(max_size=3), st.text("ab é", max_size=3)), min_size=1), st.text())
def test_arrow_writes_a_row_as_msgspec_does(rows, heading):
    columns = [arrays.strings(column) for column in zip(*rows, strict=True)]
    table = ColumnTable(len(rows), 2, columns.__getitem__, Header([heading, "b"]))
    for indexes in (range(len(rows)), range(0, len(rows), 2)):
        for without in ((), ("b",)):
            assert table.json_lines(indexes, without) == Table.json_lines(table, indexes, without)


def test_many_instants_compare_by_value(source):
    it = source("table", date="at")
    for spelling in (
        "2020-01-01T{:02}:{:02}:00Z",
        "2020-01-01 {:02}:{:02}:00+00:00",
        "1 Jan 2020 {}:{:02}",
    ):
        it.send("at,n\n" + "".join(f"{spelling.format(*divmod(n, 60))},{n}\n" for n in range(900)))
    assert it.counts(1, 2) == it.counts(2, 3) == (0, 0, 0)


TABLES = {
    "a revision": ("id,n\na,1\nb,2", "id,n\na,1\nb,3\nc,4", {}, (1, 0, 1)),
    "codes stay text": ("zip,n\n007,1\n7,2", "zip,n\n007,2\n7,1", {}, (0, 0, 2)),
    "a spreadsheet's days": (
        "d,n\n2020-01-01,1\n2020-01-02,1",
        "d,n\n43831,1\n43832,1",
        {"date": "d"},
        (0, 0, 0),
    ),
    "spaces in figures": ("id;n\na;1234,5\nb;1", "id;n\na;1\u00a0234,50\nb;1", {}, (0, 0, 0)),
    "accents": ("id,n\nZ\u00fcrich,1\nb,1", "id,n\nZu\u0308rich,1\nb,1", {}, (0, 0, 0)),
    "points for thousands": (
        "id;n\na;1.234.567\nb;1.000",
        "id;n\na;1234567\nb;1000",
        {},
        (0, 0, 0),
    ),
    "a key that some rows share": (
        "k,n\na,1\na,2\nb,1",
        "k,n\na,1\na,3\nb,2",
        {"row_key": "k"},
        (1, 1, 1),
    ),
    "a comma that shows late": (
        "k;v\na;1,234\nb;2,345",
        "k;v\na;1,234\nb;2,345\nc;3,4",
        {},
        (1, 0, 0),
    ),
    "no key": ("id,n\n1,5\n2,6", "id,n\n1,5\n2,7", {}, (1, 1, 0)),
    "row_key": ("id,n\n1,5\n2,6", "id,n\n1,5\n2,7", {"row_key": "ID"}, (0, 0, 1)),
    "row_key by position": ("id,t\n1,a\n2,b", "id,t\n1,a\n2,c", {"row_key": 1}, (0, 0, 1)),
    "years": ("y,n\n2020,1\n2021,2", "y,n\n2020,1\n2021,3", {"date": "y"}, (0, 0, 1)),
    "a date in parts": (
        *(f"y,m,n\n2020,1,1\n2020,2,{n}" for n in (2, 3)),
        {"date": ["y", "m"]},
        (0, 0, 1),
    ),
    "numbered groups": (
        *(f"d,g,n\n2020-01-01,1,1\n2020-01-01,2,{n}" for n in (2, 3)),
        {"date": "d", "group_by": "g", "max_part_age": "9y"},
        (0, 0, 1),
    ),
    "flags and units": ("id,n\na,1.5 p\nb,$2", "id,n\na,1.5\nb,$3", {}, (0, 0, 2)),
    "a doubled row": ("id,n\na,1\nb,2", "id,n\na,1\nb,2\nb,2", {}, (1, 0, 0)),
    "a footer": (
        *(f"d,n\n2020-01-01,{n}\n2020-01-02,1\nTotal,{n}" for n in (1, 2)),
        {"date": "d"},
        (0, 0, 1),
    ),
    "where": ("g,n\na,1\nb,1", "g,n\na,2\nb,2", {"where": {"g": "a"}}, (0, 0, 1)),
    "ignore": ("g,n,at\na,1,x\nb,1,x", "g,n,at\na,2,y\nb,1,y", {"ignore": "at"}, (0, 0, 1)),
    "a filled gap": ("g,n\na,1\nb,", "g,n\na,1\nb,2", {"value": "n"}, (0, 0, 1)),
    "wide": (
        "geo,2020,2021\nDE,1,2\nFR,3,4",
        "geo,2020,2021,2022\nDE,1,9,5\nFR,3,4,:",
        {"layout": "wide"},
        (1, 0, 1),
    ),
    "grid": (
        "Year,Jan,Feb,Mar,Apr,Annual\n2020,1,2,3,4,10\n2021,1,,,,1",
        "Year,Jan,Feb,Mar,Apr,Annual\n2020,1,2,3,4,10\n2021,1,2,,,3",
        {"layout": "grid"},
        (1, 0, 0),
    ),
    "nothing in common": ("a,b\nx,1", "c,d\nx,1\ny,2", {"reject": {"shape": False}}, (2, 1, 0)),
}
DOCUMENTS = {
    "nested": (*([{"id": "a", "v": {"n": n, "l": [1]}}] for n in (1, 2)), {}, (0, 0, 1)),
    "a list in a cell": (*([{"id": "a", "l": [1, n]}] for n in (1, 2)), {}, (0, 0, 1)),
    "a flag": (*([{"id": "a", "on": on}, {"id": "b"}] for on in (True, False)), {}, (0, 0, 1)),
    "5.0": ([{"id": "a", "n": 5}], [{"id": "a", "n": "5.0"}], {}, (0, 0, 0)),
    "a field of one item": (
        [{"id": "a"}, {"id": "b"}],
        [{"id": "a", "n": 1}, {"id": "b"}],
        {},
        (0, 0, 1),
    ),
    "a note on one item": (
        [{"id": "a"}, {"id": "b"}],
        [{"id": "a", "t": "late"}, {"id": "b"}],
        {},
        (0, 0, 1),
    ),
    "under ids": (*({"a": {"n": n}, "b": {"n": 3 - n}} for n in (1, 2)), {}, (0, 0, 2)),
    "without `items`": (
        *({"n": 2, "d": {"i": [{"k": "a", "v": v}, {"k": "b"}]}} for v in (1, 2)),
        {},
        (0, 0, 1),
    ),
    "side by side": (
        {"h": {"t": [2020, 2021], "v": [1, 2]}},
        {"h": {"t": [2021, 2022], "v": [3, 4]}},
        {"date": "h.t[]"},
        (1, 1, 1),
    ),
    "ids through an expression": (
        *({"r": {"a": {"n": n}, "b": {"n": 3 - n}}} for n in (1, 2)),
        {"items": "r.*"},
        (0, 0, 2),
    ),
    "a dotted name": (*([{"k": "a", "x.y": n, "x": {"y": 1}}] for n in (1, 2)), {}, (0, 0, 1)),
    "one reading": (*({"t": n, "tags": ["x"]} for n in (1, 2)), {}, (0, 0, 1)),
    "an ignored field": (
        *({"i": [{"k": "a", "v": 1, "s": n}, {"k": "b", "v": n, "s": n}]} for n in (1, 2)),
        {"items": "i", "ignore": "i[*].s"},
        (0, 0, 1),
    ),
    "emptied": ([{"a": 1}], [], {"allow_empty": True}, (0, 1, 0)),
    "plain values": ([1, 2], [2, 3, 4], {}, (2, 1, 0)),
}


@pytest.mark.parametrize("case", [*TABLES, *DOCUMENTS])
def test_the_rows_that_changed(case, source):
    old, new, settings, counts = (TABLES | DOCUMENTS)[case]
    it = source("table" if case in TABLES else "json", tolerate="all", **settings)
    result = it.send(*(f"{one}\n" if case in TABLES else one for one in (old, new)))
    assert it.counts() == counts
    assert (result.changes.added, result.changes.removed, result.changes.revised) == counts
    assert it.counts(2, 1) == (counts[1], counts[0], counts[2])


@pytest.mark.parametrize("case", sorted(DOCUMENTS.keys() - {"ids through an expression"}))
def test_a_seed_with_its_own_fetch_has_them_too(case, store):
    old, new, settings, counts = DOCUMENTS[case]
    own = {name: value for name, value in settings.items() if name not in ("items", "date")}
    own |= {"row_key": "h.t"} if "date" in settings else {}
    project = Project([Seed("it", fetch=(upstream := Upstream()), **own)], store)
    for upstream.answer in (old, new):
        project.run("it")
    found = project.changes("it")
    assert (found.added, found.removed, found.revised) == counts


def test_by_default_a_version_is_compared_with_the_one_that_was_served_when_it_came(source):
    it = source("json", reject={"shrink": "50%"})
    it.send([1, 2, 3, 4], [5], [6])
    assert (it.changes().start, it.changes().end, it.counts()) == (1, 3, (1, 4, 0))


def test_a_column_that_came_or_went_is_named_and_revises_no_row(source):
    it = source("table")
    it.send("ID,n,old\na,1,x\nb,2,y\n", "id,n,new\na,1,7\nb,3,8\n")
    found = it.changes()
    assert (found.columns_added, found.columns_removed) == (["id", "new"], ["ID", "old"])
    assert [(row.old["n"], row.new["n"], row.columns) for row in found] == [("2", "3", ["n"])]


def test_a_row_key_that_names_no_column_gives_a_warning(source):
    it = source("table", row_key="code")
    assert it.send("id,n\na,1\n", "id,n\na,2\n").changes.text == "1 revised"
    assert "'code', which `row_key`" in it.status().checks["it"].warnings[0]


def test_an_item_of_a_feed_is_known_by_its_id(source, clock):
    it = source("feed")
    first = rss(("one", clock.ago(days=2)), ("two", clock.ago(days=1)))
    first = re.sub(r"<title>(one|two)", r"<guid>\1</guid><title>\1", first)
    it.send(first, first.replace("<title>two", "<title>second"))
    assert [(row.change, row.columns) for row in it.changes()] == [("revised", ["title"])]


def test_xml_names_its_key_as_its_other_settings_do(source):
    it = source("xml", items="r", date="@on", row_key="@id")
    it.send(*(f'<a><r id="1" on="2020-01-0{n}"/><r id="2" on="2020-01-01"/></a>' for n in (1, 2)))
    assert it.counts() == (0, 0, 1)


def test_a_listing_a_query_and_a_command_have_changes(tmp_path, store):
    (folder := tmp_path / "in").mkdir()
    database = sqlite3.connect(tmp_path / "db", isolation_level=None)
    database.execute("create table t as select 'a' as k, 0 as n union select 'b', 0")
    program = "import sys; print(open(sys.argv[1]).read())"
    seeds = [
        Seed("listing", files=f"{folder}/*"),
        Seed("query", sql=f"sqlite:///{tmp_path}/db", query="select * from t", keep_data=True),
        Seed("command", command=[sys.executable, "-c", program, str(folder / "a")], items="i"),
    ]
    project = Project(seeds, store)
    for n in (1, 22):
        (folder / "a").write_text(json.dumps({"i": [{"k": "a", "n": n}, {"k": "b", "n": 0}]}))
        database.execute(f"update t set n = {n} where k = 'a'")
        results = project.run_all()
    assert [results[seed.name].changes.text for seed in seeds] == ["1 revised"] * 3


def test_each_part_is_compared_with_itself(store):
    a, b = Upstream([{"k": "x", "n": 1}]), Upstream([{"k": "x", "n": 2}])
    (project := Project([Seed("it", parts={"a": a, "b": b})], store)).run("it")
    b.answer = [{"k": "x", "n": 1}]
    project.run("it")
    assert [(row.part, row.change) for row in project.changes("it")] == [("b", "revised")]


def test_a_figure_that_is_missing_dates_nothing(source):
    it = source("table", date="month", missing="-99.99", max_content_age="40d")
    it.send("month;n\n2025-01;1,5\n2026-03;-99,99\n2026-04;-99.990\n")
    assert it.status().checks["it"].status == "STALE_CONTENT"


def test_a_failure_to_compare_keeps_no_release_out(source, monkeypatch):
    monkeypatch.setattr("bestbefore.data.rows.MAX_COMPARED_BYTES", 10)
    it = source("table")
    assert it.send("id,n\na,1\nb,1\n", "id,n\na,2\nb,1\n").changes is None
    assert "could not be compared" in it.status().checks["it"].warnings[0]
    assert json.dumps(it.data()[0]) == '{"id": "a", "n": "2"}'
