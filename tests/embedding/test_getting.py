"""`bestbefore.get`, and what a repeated `Project.get` costs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import bestbefore
from bestbefore import ConfigError, FetchError, Project, Seed, StaleError, StaleWarning, StoreError
from bestbefore.engine import framing
from bestbefore.store.store import Store
from tests.support import Reply, put, rss
from tests.support.servers import Meddling


def table(days=9, heading="day,n"):
    today = datetime.now(UTC).date()
    return f"{heading}\n" + "".join(f"{today - timedelta(n + 1)},{n * n}\n" for n in range(days))


def test_it_probes_once_fetches_when_due_and_outlasts_the_publisher(publisher):
    publisher.routes["/"], url = table(), f"{publisher.url}/gdp.csv"
    copy, asked = bestbefore.get(url), len(publisher.requests)
    assert (copy.status, copy.version, copy.path.read_text()) == ("OK", 1, table())
    assert (bestbefore.get(url).data, len(publisher.requests)) == (copy.data, asked)
    publisher.routes["/"] = table(10)
    assert (bestbefore.get(url, "always").version, len(publisher.requests)) == (2, asked + 1)
    publisher.routes["/"] = Reply("", 404)
    assert len(bestbefore.get(url, refresh="always").to_pandas()) == 10
    assert len(bestbefore.get(url, version=1).data) == 9


def test_a_budget_that_is_given_counts(tmp_path):
    (path := tmp_path / "it.csv").write_text(table().replace(f"{datetime.now(UTC).year}", "2019"))
    assert bestbefore.get(path, max_content_age="99y").status == "OK"
    with pytest.warns(StaleWarning) as caught:
        assert bestbefore.get(path, max_content_age="1m").version == 1
    assert caught[0].filename == __file__
    with pytest.raises(StaleError):
        bestbefore.get(path, max_content_age="1m", on_stale="raise")


def test_a_changed_file_is_read_again_and_a_path_is_of_its_folder(tmp_path, monkeypatch):
    for folder, days in [("a", 9), ("b", 5), ("a", 10)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        (tmp_path / folder / "it.csv").write_text(table(days))
        assert len(bestbefore.get("it.csv").data) == days


def test_accept_takes_a_source_that_has_changed_its_shape(tmp_path):
    (path := tmp_path / "it.csv").write_text(table())
    bestbefore.get(path)
    path.write_text(table(4, "Datum,Wert"))
    assert list(bestbefore.get(path).data[0]) == ["day", "n"]
    assert list(bestbefore.get(path, accept=True).data[0]) == ["Datum", "Wert"]
    assert bestbefore.get(path).status == "OK"


@pytest.mark.parametrize(
    ("text", "offered", "answer"),
    [
        (
            "sent_date,paid_date\n2026-03-01,2026-03-05\n2026-03-02,2026-03-09\n",
            "date='paid_date'",
            {"date": "paid_date"},
        ),
        ("town,n\nBern,1\nChur,2\n", "no_date=True", {"no_date": True}),
        (
            "date,n\n01/02/2026,1\n01/03/2026,2\n",
            "date_format='%d/%m/%Y'",
            {"date_format": "%d/%m/%Y"},
        ),
    ],
)
def test_where_add_would_ask_it_names_the_keyword(tmp_path, text, offered, answer):
    (path := tmp_path / "it.csv").write_text(text)
    with pytest.raises(ConfigError, match=offered) as caught:
        bestbefore.get(path)
    assert "--" not in str(caught.value)
    assert len(bestbefore.get(path, on_stale="ignore", **answer).to_pandas()) == 2


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"max_content_ag": "1d"}, ConfigError, "did you mean 'max_content_age'"),
        ({"transform": list}, ConfigError, "declare a Seed"),
        ({"kind": "csv"}, ConfigError, "one of"),
        ({"refresh": "never"}, FetchError, "no copy"),
        ({}, FetchError, "cannot be read"),
    ],
)
def test_a_wrong_call(tmp_path, options, error, said):
    with pytest.raises(error, match=said):
        bestbefore.get(tmp_path / "absent.csv", **options)


def test_no_secret_reaches_the_cache(publisher, tmp_path):
    link = '<html><link type="application/rss+xml" href="/feed"></html>'
    publisher.routes = {"/feed": rss(("a", "2026-05-01")), "/page": link, "/": table()}
    url = publisher.url.replace("//", "//me:hunter2-hunter2@")
    for path in ("/it.csv?api_key=f3a9c1d07be2aa", "/page"):
        for _ in range(2):
            assert bestbefore.get(
                url + path, on_stale="ignore", headers={"X-Token": "s3cr3t-t0k3n"}
            ).data
    cached = b"".join(file.read_bytes() for file in (tmp_path / "cache").glob("cache.db*"))
    assert [s for s in (b"hunter2", b"f3a9c1d07be2", b"s3cr3t", b"probed") if s in cached] == [
        b"probed"
    ]


@pytest.mark.parametrize("rows", [9, 10_001])
def test_an_unchanged_version_costs_one_round_trip_and_no_parse(
    each_store, tmp_path, rows, monkeypatch
):
    calls, parses, parse = [], [], framing.table_of
    monkeypatch.setattr(framing, "table_of", lambda *given: parses.append(1) or parse(*given))
    store = Store(Meddling(each_store.backend, lambda name, call: calls.append(name) or call()))
    (path := tmp_path / "it.csv").write_text(table(rows))
    project = Project([Seed("it", table=path, date="day", max_content_age="9d")], store)
    first = project.get("it")
    first.data.clear()
    frame = first.to_pandas()
    frame.loc[0, "n"] = -1
    project.run("it")
    calls.clear()
    again = project.get("it")
    assert (len(again.data), again.to_pandas()["n"][0]) == (rows, 0)
    assert (calls, parses) == (["read"], [1])
    unread = Project(project.seeds, store).get("it")
    path.write_text(table(rows + 1))
    assert len(project.get("it", "always").to_pandas()) == rows + 1
    assert (len(unread.data), len(unread.to_pandas())) == (rows, rows)  # a copy stays as it was
    project.rollback("it")
    assert len(project.get("it").to_polars()) == rows


def test_a_large_frame_is_saved_for_the_next_process(store, tmp_path, monkeypatch):
    (path := tmp_path / "it.csv").write_text(table(10_001))
    seeds = [Seed("it", table=path, date="day")]
    frame = Project(seeds, store).get("it").to_pandas()
    (saved,) = (tmp_path / "cache/frames").glob("*/*")
    saved.write_bytes(saved.read_bytes()[:-99])
    assert Project(seeds, store).get("it").to_pandas().equals(frame)
    monkeypatch.setattr(framing, "table_of", None)
    assert Project(seeds, store).get("it").to_pandas().equals(frame)


def test_files_are_saved_anew_if_they_were_changed_and_few_are_kept(source, tmp_path):
    it = source("table")
    for days in range(5, 13):
        it.send(table(days))
        it.get().path.write_text("oops")
        assert it.get().path.read_text() == table(days)
    assert len(list((tmp_path / "cache/files").iterdir())) == 5


def test_the_verdict_is_about_the_copy_that_is_given(store, clock, tmp_path):
    (path := tmp_path / "it.csv").write_text("day,n\n2026-05-03,1\n")
    seeds = [Seed("it", table=path, date="day", max_content_age="9d", tolerate="all")]
    (other := Project(seeds, store, clock=clock)).run("it")
    pending = ["day,n\n2020-01-01,1\n"]

    def publish_after_the_verdict(name, call):
        found = call()
        if pending:
            path.write_text(pending.pop())
            clock.advance(minutes=1)
            other.run("it")
        return found

    project = Project(seeds, Store(Meddling(store.backend, publish_after_the_verdict)), clock=clock)
    copy = project.get("it", on_stale="ignore")
    assert (copy.status, copy.version, copy.data[0]["day"]) == ("STALE_CONTENT", 2, "2020-01-01")


def test_a_copy_that_is_gone_is_fetched_though_the_seed_is_not_due(source, store):
    (it := source("table")).send(table())
    put(store, {it.seed.key: None})
    assert len(it.get().data) == 9


def test_a_first_run_of_another_worker_is_waited_for(store):
    began, may_end, is_refused = threading.Event(), threading.Event(), []
    seeds = [Seed("it", fetch=lambda run: began.set() or (may_end.wait() and [1]))]

    def watch(name, call):
        if (found := call()) is None and name == "acquire":
            is_refused.append(may_end.set())
        return found

    with ThreadPoolExecutor(1) as thread:
        thread.submit(Project(seeds, store).run, "it")
        began.wait()
        assert Project(seeds, Store(Meddling(store.backend, watch))).get("it").data == [1]
    assert is_refused


def test_a_variable_or_a_link_that_points_elsewhere(tmp_path, monkeypatch):
    for days in (5, 6):
        (tmp_path / f"{days}.csv").write_text(table(days))
    for days in (5, 6):
        monkeypatch.setenv("SOURCE", str(tmp_path / f"{days}.csv"))
        (link := tmp_path / "latest.csv").unlink(missing_ok=True)
        link.symlink_to(f"{days}.csv")
        assert len(bestbefore.get("${SOURCE}").data) == len(bestbefore.get(link).data) == days


def test_a_copy_that_was_given_outlasts_its_store_but_is_not_ok(source, store):
    (it := source("table")).send(table())
    is_down = []

    def meddle(name, call):
        if is_down:
            raise StoreError("it is down")
        return call()

    project = Project([it.seed], Store(Meddling(store.backend, meddle)), clock=it.clock)
    is_down.append(project.get("it"))
    with pytest.warns(StaleWarning, match="it is down"):
        copy = project.get("it")
    assert (copy.status, copy.version, copy.data) == ("REDIS_PARTIAL", 1, is_down[0].data)
    with pytest.raises(StoreError):
        Project([it.seed], project.store).get("it")


def test_its_advice_is_for_python(tmp_path):
    (path := tmp_path / "it.csv").write_text(table(40))
    bestbefore.get(path)
    path.write_text(table(10))
    with pytest.warns(StaleWarning, match="give accept=True") as caught:
        copy = bestbefore.get(path)
    with pytest.raises(bestbefore.BestBeforeError) as refusal:
        bestbefore.get(path, version=9)
    assert "`bestbefore" not in f"{caught[0].message} {copy.reason} {refusal.value}"


def test_a_page_with_a_table_is_not_swapped_for_its_feed(publisher):
    link = '<link rel="alternate" type="application/rss+xml" href="/feed">'
    rows = "".join(f"<tr><td>{line.replace(',', '<td>')}" for line in table().splitlines())
    publisher.routes = {
        "/feed": rss(("An edit", datetime.now(UTC).isoformat())),
        "/page": f"<!doctype html><head>{link}</head><body><table>{rows}</table></body>",
    }
    with pytest.raises(ConfigError, match=f'kind="table".*{publisher.url}/feed'):
        bestbefore.get(f"{publisher.url}/page")
    assert len(bestbefore.get(f"{publisher.url}/page", kind="table").data) == 9


def test_each_call_says_why_there_is_no_data(publisher, store):
    project = Project([Seed("it", json=f"{publisher.url}/gone")], store)
    for _ in range(2):
        with pytest.raises(FetchError, match="HTTP 404"):
            project.get("it")
