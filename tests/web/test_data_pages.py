"""A seed's rows and its plot, its versions, and the changes between two."""

import csv
import json
import re
import threading
from datetime import date, timedelta
from io import StringIO

import lxml.html
import pytest

from bestbefore.web.site import Kept
from tests.support.servers import eventually

MOST_BYTES = 200_000
ANY = 'tolerate = "all"'
FIRST = date(2026, 3, 1)


def table(days=60, places=("North", "South"), figure=lambda day, place: 100 * place + day):
    rows = (
        f"{FIRST + timedelta(day)},{name},{figure(day, place)},{day % 5}\n"
        for day in range(days)
        for place, name in enumerate(places, 1)
    )
    return f"day,place,cases,tests\n{''.join(rows)}"


@pytest.fixture
def site(served, publisher, clock):
    """A client for the seed `it`, which has been given these answers in turn."""

    def start(*answers, settings='table = "URL"\ndate = "day"'):
        client = served(f"[seeds.it]\n{settings.replace('URL', publisher.url)}")
        for answer in answers:
            publisher.routes["/"] = answer
            clock.advance(minutes=1)
            client.app.state.site.project.run("it")
        return client

    return start


def page_of(client, path="/seeds/it", **query):
    def read():
        text = client.get(path, params=query).text
        return "are being read" not in text and text

    text = eventually(read)
    assert len(text.encode()) < MOST_BYTES
    return lxml.html.fromstring(text)


def rows_of(page):
    return [[one.text_content() for one in row] for row in page.cssselect("table.cells tr")]


def words_of(page):
    return " ".join(page.text_content().split())


def heights(page, line="served"):
    """The figures of a line, as its axis gives them."""
    top, *_, bottom = (float(one.text.replace(",", "")) for one in page.cssselect(".scale span"))
    path = page.cssselect(f"g.{line} path")[0].get("d")
    return [top - float(y) / 100 * (top - bottom) for y in re.findall(r" ([\d.]+)", path)]


def test_the_newest_rows_and_the_plot_of_a_chosen_series(site):
    client = site(table())
    page = page_of(client)
    assert rows_of(page)[:2] == [
        ["day the date", "place", "cases", "tests"],
        ["2026-04-29", "South", "259", "4"],
    ]
    assert "The newest 10 of 120 rows" in words_of(page)
    for query, figures in [
        ({}, range(100, 160)),
        ({"series": "South"}, range(200, 260)),
        ({"series": "*"}, range(300, 420, 2)),
        ({"figure": "tests"}, [day % 5 for day in range(60)]),
    ]:
        assert heights(page_of(client, **query)) == pytest.approx(list(figures), abs=0.2)
    assert {row[1] for row in rows_of(page_of(client, series="south"))[1:]} == {"South"}
    assert "has no such figures" in words_of(page_of(client, series="West"))


def test_a_held_version_is_plotted_over_the_served_one(site):
    client = site(table(59), table(figure=lambda day, place: 1000 * (100 * place + day)))
    (findings,) = page_of(client).cssselect("#findings")
    assert "version 2, held" in words_of(findings)
    assert (len(heights(findings)), heights(findings, "held")[-1]) == (
        59,
        pytest.approx(418e3, 0.01),
    )
    client.app.state.site.public = True
    del client.headers["Authorization"]
    assert not page_of(client).cssselect("g.held")


def test_changes_have_old_and_new_values_and_pages(site):
    client = site(table(), table(90, figure=lambda d, p: 100 * p + d + (d == 58 and p == 1)))
    assert rows_of(page_of(client, "/seeds/it/changes"))[1:] == [
        ["2026-04-28", "North", "158 → 159", "3"]
    ]
    last = page_of(client, "/seeds/it/changes", show="added", page=3)
    assert (len(rows_of(last)), "rows 51 to 60 of 60" in words_of(last)) == (11, True)
    assert rows_of(last)[-1][:2] == ["2026-05-29", "South"]
    backwards = page_of(client, "/seeds/it/changes", **{"from": 2, "to": 1, "show": "removed"})
    assert len(rows_of(backwards)) == 26
    assert client.get("/seeds/it/changes?from=9").status_code == 404


def test_headings_and_cells_stay_text(site):
    def hostile(figure):
        lines = [["day", "<b>=1+1</b>", "=SUM(A1)"], ["2026-05-01", "<script>x</script>", figure]]
        lines += [[f"2026-04-{day:02}", "<script>x</script>", day] for day in range(1, 20)]
        csv.writer(text := StringIO()).writerows(lines)
        return text.getvalue()

    client = site(hostile("@o\rld"), hostile("=new()"))
    for path in ("", "/changes", "/versions"):
        page = page_of(client, f"/seeds/it{path}", series="<i>")
        assert not page.cssselect("main script, main i:not([class]), th b")
    assert "<script>x</script>" in rows_of(page_of(client))[1]
    reply = client.get("/api/changes/it?csv=1")
    assert reply.headers["content-disposition"] == 'attachment; filename="it-v1-v2.csv"'
    assert list(csv.reader(StringIO(reply.text))) == [
        ["change", "day", "<b>=1+1</b>", "'=SUM(A1)", "'=SUM(A1) (old)"],
        ["revised", "2026-05-01", "<script>x</script>", "'=new()", "'@o\rld"],
    ]


def test_a_million_rows(site):
    places = [f"place {n}" for n in range(1000)]
    first = table(1000, places, lambda day, place: 5000 if (day, place) == (33, 1) else day % 9)
    client = site(
        first, first.replace(",3\n", ",7\n"), settings=f'table = "URL"\ndate = "day"\n{ANY}'
    )
    page = page_of(client)
    for words in (
        "10 of 1,000,000 rows",
        "100 of 1,000 are listed",
        "only the least and the greatest",
    ):
        assert words in words_of(page)
    assert max(heights(page)) == pytest.approx(5000, abs=6)  # a thousandth of the axis
    assert "to 200,000 of 200,000" in words_of(page_of(client, "/seeds/it/changes", page=10**6))


def test_wide_and_long_cells(site):
    def wide(sign):
        rows = [[f"2026-04-{day:02}", *[f"{sign * 900}{day}"] * 200] for day in range(1, 31)]
        csv.writer(text := StringIO()).writerows(
            [["day", *(f"{'&' * 500}{n}" for n in range(200))], *rows]
        )
        return text.getvalue()

    client = site(
        wide('"'), wide("'"), settings=f'table = "URL"\ndate = "day"\nrow_key = ["day"]\n{ANY}'
    )
    assert "10 of 201 columns" in words_of(page_of(client))
    assert "10 of 201 columns, and others were revised" in words_of(
        page_of(client, "/seeds/it/changes")
    )


def test_a_thousand_versions(site):
    client = site(*([{"n": n}] for n in range(1000)), settings=f'json = "URL"\nkeep = 1000\n{ANY}')
    assert "All 1,000" in words_of(page_of(client))
    last = page_of(client, "/seeds/it/versions", page=40)
    assert "rows 976 to 1,000 of 1,000" in words_of(last)
    link = last.xpath("//li[@id='version-2']//a[.='File']/@href")[0]
    assert client.get(link.removeprefix("../..")).json() == [{"n": 1}]


def test_each_part_has_its_rows_and_its_file(served, publisher):
    publisher.routes = {"/a": table(3), "/b": table(4)}
    parts = ", ".join(f'{name} = "{publisher.url}/{name}"' for name in "ab")
    client = served(f'[seeds.it]\ntable = {{ {parts} }}\ndate = "day"')
    client.app.state.site.project.run("it")
    assert [len(rows_of(page_of(client, of=part))) for part in "ab"] == [7, 9]
    links = page_of(client, "/seeds/it/versions/1").xpath("//ul//a/@href")
    assert [client.get(link.removeprefix("../../..")).text for link in links] == [
        table(3),
        table(4),
    ]


@pytest.mark.parametrize(
    "data", [[7], ["text"], {"a": {"b": 1}}, [[1, 2], [3]], [1, None, {"at": []}]]
)
def test_data_that_is_no_table_has_a_page(site, data):
    client = site(json.dumps(data), settings='json = "URL"')
    assert rows_of(page_of(client))


def test_years_among_months_and_a_date_for_never_are_not_plotted(site):
    rows = [f"{year}-{month:02},{month}" for year in (2024, 2025) for month in range(1, 13)]
    client = site("\n".join(["day,n", *rows, "2024,78", "2025,78", "9999-12,5"]))
    assert heights(page_of(client)) == pytest.approx([*range(1, 13)] * 2, abs=0.1)


def test_rows_that_lie_ahead(site):
    page = page_of(site(table(70), settings='table = "URL"\ndate = "day"\nmin_ahead = "1d"'))
    assert rows_of(page)[1][0] == "2026-05-09"
    page = page_of(site(table(70), settings='table = "URL"\ndate = "day"\nmax_content_age = "9d"'))
    assert rows_of(page)[1][0] == "2026-05-04"
    assert "10 rows with a later date lie ahead" in words_of(page)


def test_rows_that_are_lists_have_their_date_and_a_plot(site):
    rows = [[1777000000 + 86400 * n, n + 0.5] for n in range(9)]
    page = page_of(site(rows, settings='json = "URL"\ndate = "[0]"'))
    assert (rows_of(page)[0][0], len(heights(page))) == ("0 the date", 9)


def test_only_a_few_results_wait_to_be_made():
    kept, go_on, made = Kept(), threading.Event(), []
    for key in range(20):
        with pytest.raises(TimeoutError):
            kept.get(key, lambda: made.append(go_on.wait()), 0.001)
    go_on.set()
    for key in range(3):
        kept.get(key, list)
    assert len(made) == 3


def test_a_job_that_only_reports_has_no_rows_to_miss(served):
    client = served("[seeds.it]")
    client.app.state.site.project.report("it", records=3)
    assert "cannot be shown" not in page_of(client).text_content()
