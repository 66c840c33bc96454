"""What may not replace the last good copy, and what must."""

import json
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bestbefore import ConfigError, FetchError, Seed, health, load_config, read, run_seed
from bestbefore.engine.rejected import rejected_answers
from tests.support import Reply, Upstream, dated_seed, put, rss

NOTICES = [
    '{"code":10004,"msg":"rate limit exceeded"}',
    '{"status":"maintenance"}',
    '{"message":"API rate limit exceeded"}',
    '[{"fehler":"Zugriff verweigert"}]',
    "Service unavailable\nPlease try again later\n",
    "Error 503\nBackend fetch failed",
    "<html><title>Just a moment</title></html>",
    '<?xml version="1.0"?><Error><Code>SlowDown</Code></Error>',
    "%PDF-1.4\n1 0 obj\n",
    "",
]


def items(luck, count, dated, extra=False):
    """Made-up items, one a day up to yesterday."""
    found = [{"id": n, "status": "open", "price": luck.randrange(100, 999)} for n in range(count)]
    for n, item in enumerate(found):
        if dated:
            item["date"] = f"{datetime.now(UTC) - timedelta(days=n + 1):%Y-%m-%dT06:00:00Z}"
        if extra:
            item["colour"] = "red"
    return found


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *map(dict.values, rows)])


FORMATS = {
    "feed": lambda rows: rss(*((f"item {r['id']}", r.get("date", "")) for r in rows)),
    "list": json.dumps,
    "wrapped": lambda rows: json.dumps({"results": rows}),
    "by id": lambda rows: json.dumps({f"k{row['price']}x{row['id']}": row for row in rows}),
    "table": as_csv,
    "command": json.dumps,
}


@pytest.mark.parametrize("dated", [True, False], ids=["dated", "undated"])
@pytest.mark.parametrize("kind", FORMATS)
def test_under_what_add_writes_garbage_is_kept_out_and_ordinary_change_is_not(
    cli, tmp_path, kind, dated
):
    luck, write, file = random.Random(kind), FORMATS[kind], tmp_path / "source"
    good = write(items(luck, 30, dated))
    file.write_text(good)
    source = [file]
    if kind == "command":
        source = [f"{sys.executable} -S -c \"print(open('source').read())\"", "--kind", "command"]
    if not dated and kind != "feed":
        source.append("--no-date")
    assert cli("add", *source, "--name", "it").code == 0
    config = load_config().config
    (seed,), store, now = config.seeds, config.store, datetime.now(UTC)

    def run(text):
        nonlocal now
        now += timedelta(minutes=1)
        file.write_text(text)
        return run_seed(seed, store=store, clock=lambda: now)

    assert run(good).outcome == "published"
    before, data = store.read([seed.key, seed.meta_key]), read(seed, store=store)
    cuts = [good[: luck.randrange(1, len(good) // 3)] for _ in range(5)]
    for garbage in [*NOTICES, *cuts, FORMATS["list" if kind == "feed" else "feed"]([{"id": 1}])]:
        outcome, after = run(garbage).outcome, store.read([seed.key, seed.meta_key])
        if kind == "table" and garbage in cuts and outcome == "held":  # it has some whole rows
            assert read(seed, store=store) == data
        else:
            assert (outcome, after) == ("kept", before), garbage
        before = after
    for turn in range(6):
        rows = items(luck, luck.randint(28, 33), dated, extra=turn > 2)
        luck.shuffle(rows)
        assert (result := run(write(rows))).outcome == "published", result.error


@pytest.fixture
def answering(declare, tmp_path, run):
    """Runs a JSON seed with these settings on each answer in turn; gives the last result."""

    def answer(*answers, settings=()):
        answer.seed = declare('json = "it.json"', *settings)
        for one in answers:
            (tmp_path / "it.json").write_text(json.dumps(one))
            result = run(answer.seed)
        return result

    return answer


@pytest.mark.parametrize(
    "answers",
    [
        [{"2026-05-01": 1}, {"2026-05-02": 2, "unit": "EUR"}],
        [{"alice": {"score": 1}}, {"bob": {"score": 2}}],
        [{"EUR": 1.1}, {"GBP": 0.9}],
        [{"alerts": [{"text": "a"}]}, {"alerts": []}],
        [[{"text": "a"}], [], [{"Text": "b"}]],
        [[], [{"text": "a"}]],
    ],
)
def test_the_shape_guard_passes_ordinary_change(answering, answers):
    assert answering(*answers, settings=["allow_empty = true"]).outcome == "published"


def test_the_shape_guard_remembers_over_a_quiet_day_and_can_be_turned_off(answering):
    result = answering([{"text": "a"}], [], {"msg": "slow down"}, settings=["allow_empty = true"])
    assert all(words in result.error for words in ("shape guard", "accept it", "slow down"))
    for setting in ("reject = { shape = false }", 'source_version = "2"'):
        answering([{"text": "a"}], settings=["reject = { shape = false }"])
        assert answering({"msg": "new"}, settings=[setting]).outcome == "published"


def test_an_answer_with_a_date_is_no_notice(answering, clock):
    dated = ['date = "at || when"', 'max_content_age = "1d"']
    old, new = {"at": clock.ago(hours=2)}, {"when": clock.ago(hours=1)}
    assert answering(old, new, settings=dated).outcome == "published"


def test_a_first_answer_without_a_usable_date_is_published_and_stale(answering, clock, check):
    dated = ['date = "at"', 'max_content_age = "1d"']
    assert answering([{"at": "soon", "v": 1}], settings=dated).outcome == "published"
    assert check(answering.seed)["status"] == "STALE_CONTENT"
    answering([{"time": clock.ago(hours=1), "v": 1}], settings=dated)
    gone = check(answering.seed)
    assert (gone["status"], gone["cause"], "'at'" in gone["reason"]) == (
        "STALE_CONTENT",
        "fetch",
        True,
    )


def rows(clock, count, days=1, price=1):
    return [{"at": days and clock.ago(days=days), "price": price}] * count


GUARDS = {
    "require": ({"require": ["price"]}, {"price": None}, {"price": 0}),
    "reject.shrink": ({"reject": {"shrink": "50%"}}, {"count": 5}, {"count": 6}),
    "reject.older": ({"reject": {"older": True}}, {"days": 2}, {"days": 1}),
    "reject.undated": ({"reject": {"undated": True}}, {"days": None}, {"days": 2}),
}


@pytest.mark.parametrize("in_parts", [False, True], ids=["whole", "part"])
@pytest.mark.parametrize("guard", GUARDS)
def test_each_guard_holds_for_a_whole_and_for_a_part(each_store, clock, guard, in_parts):
    settings, bad, fine = GUARDS[guard]
    upstream, good = Upstream(rows(clock, 10)), rows(clock, 10)
    fetching = {"fetch": upstream, "content_dates": lambda data: [row["at"] for row in data]}
    if in_parts:
        fetching = {"parts": {"a": upstream, "b": Upstream(good)}}
        fetching["content_dates"] = lambda data: [r["at"] for part in data.values() for r in part]
    seed = Seed("it", max_content_age="9d", **fetching, **settings)

    def run(change):
        upstream.answer = rows(clock, **{"count": 10} | change)
        data = run_seed(seed, store=each_store, clock=clock).data
        check = health([seed], store=each_store, at=clock()).to_dict()["checks"]["it"]
        said = check["parts"]["a"].get("error", "") if in_parts else check["reason"]
        return (data["a"] if in_parts else data), guard in said and "bestbefore accept it" in said

    assert [run({}), run(bad)] == [(good, False), (good, True)]
    assert run(fine) == (upstream.answer, False)


def test_a_notice_in_one_part_leaves_that_part_as_it_was(declare, publisher, run):
    publisher.routes |= {"/a": [{"v": 1}], "/b": [{"v": 1}]}
    seed = declare(f'json = {{ a = "{publisher.url}/a", b = "{publisher.url}/b" }}')
    run(seed)
    publisher.routes |= {"/a": {"msg": "busy"}, "/b": [{"v": 2}]}
    assert run(seed).data == {"a": [{"v": 1}], "b": [{"v": 2}]}
    publisher.routes["/b"] = {"msg": "busy"}
    assert run(seed).outcome == "kept"


@pytest.mark.parametrize(
    "reject", [{"shrink": 50}, {"shrink": "0%"}, {"oldre": True}, {"older": True}, True]
)
def test_a_wrong_guard_is_refused(reject):
    with pytest.raises(ConfigError, match="reject"):
        Seed("it", fetch=print, reject=reject)


def test_the_rejected_answer_is_shown_without_secrets_and_can_be_accepted(
    cli, configure, publisher, monkeypatch
):
    monkeypatch.setenv("API_KEY", "s3cr3t-value")
    configure(f'[seeds.it]\njson = "{publisher.url}/?key=${{API_KEY}}"')
    publisher.routes["/"] = [{"v": 1}]
    assert (cli("run").code, cli("get", "it", "--rejected").code) == (0, 1)
    headers = {"X-Why": "moved", "Set-Cookie": "session=abcdef"}
    publisher.routes["/"] = Reply({"msg": "bad key s3cr3t-value"}, 200, headers)
    assert "kept" in cli("run").out
    _, out, err = cli("get", "it", "--rejected")
    assert all(words in out for words in ("HTTP 200", "x-why: moved", "bad key ${API_KEY}"))
    assert ("abcdef" in out, "s3cr3t" in out + err, "shape guard" in err) == (False, False, True)
    assert (cli("accept", "it").code, "published" in cli("run").out) == (0, True)
    assert "accept" in cli("history", "it").out
    publisher.routes["/"] = Reply("x" * 200_000, 400)
    cli("run")
    assert cli("get", "it", "--rejected").out.split("\n\n")[1] == "x" * 65536 + "\n"


@pytest.mark.parametrize("answers", [[[1], [2], [1]], [[{"a": 1}, {"a": 2}], [{"a": 2}, {"a": 1}]]])
def test_an_earlier_state_or_a_new_order_is_no_advance(run, check, clock, answers):
    seed = Seed("it", fetch=(upstream := Upstream()), max_silence="1d")
    for upstream.answer in answers:
        clock.advance(days=2)
        run(seed)
    assert check(seed)["status"] == "STALE_CONTENT"


@pytest.mark.parametrize(
    ("status", "outcome", "verdict"),
    [(404, "kept", "STALE_SEED"), (503, "published", "COVERAGE_PARTIAL")],
)
def test_a_total_brownout_is_never_ok(run, check, clock, store, status, outcome, verdict):
    upstream = Upstream([clock.ago(hours=1)])
    parts = dict.fromkeys("ab", upstream)
    seed = dated_seed(None, parts=parts, content_dates=dict, max_part_age="30d")
    run(seed)
    upstream.answer = FetchError("down", status=status)
    clock.advance(hours=3)
    assert (run(seed).outcome, check(seed)["status"], check(seed)["cause"]) == (
        outcome,
        verdict,
        "fetch",
    )
    assert read(seed, store=store)


@pytest.mark.parametrize(("budget", "hours"), [("30d", 25), ("5h", 3.5)])
def test_a_frozen_validator_is_doubted_daily_and_before_the_publisher_is_blamed(
    declare, publisher, run, check, clock, budget, hours
):
    def frozen(request):
        if request.headers["if-none-match"]:
            return Reply("", 304)
        return Reply([{"at": clock.ago(hours=1)}], 200, {"ETag": '"same"'})

    publisher.routes["/"] = frozen
    seed = declare(f'json = "{publisher.url}"', 'date = "at"', f'max_content_age = "{budget}"')
    ages = []
    for step in (0, 1, hours - 1):
        clock.advance(hours=step)
        run(seed)
        ages.append(check(seed)["contentAgeMin"])
    assert ages == [60, 120, 60]


def test_shrink_holds_against_a_copy_that_another_program_wrote(run, store):
    put(store, {"seed:it": {"_seed": {"fetchedAt": 1, "recordCount": 10}, "data": [1] * 10}})
    assert run(Seed("it", fetch=Upstream([1]), reject={"shrink": "50%"})).outcome == "kept"


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        ('json = "URL"\nrequire = ["a"]', [{"a": 1}], [{"a": None, "who": "private"}]),
        ('json = { one = "URL" }\nrequire = ["a"]', [{"a": 1}], [{"a": None, "who": "private"}]),
        ('json = "URL"', [{"price": 1}], {"who": "private"}),
        ('json = "URL"\nitems = "rows"', {"rows": [1]}, {"renamed": ["private"]}),
        ('table = "URL"\nvalue = "n"', "who,n\nx,1\n", "private,1\nsecret,2\n"),
        ('json = "URL"', [1], "who,what\nprivate,1\n"),
        ('table = "URL"', "a,b,c\nx,1,2\ny,1,2\n", "a,b,c\nx,1,2\ny,1,2\nz,3,4\nprivate,1"),
    ],
)
def test_a_seed_that_keeps_no_data_keeps_no_rejected_rows(
    source, good, bad, served, cli, publisher, tmp_path
):
    client = served(f"[seeds.it]\nkeep_data = false\n{source.replace('URL', publisher.url)}")
    for publisher.routes["/"], outcome in ((good, "published"), (bad, "kept")):
        assert outcome in cli("run").out
    shown = [client.get("/seeds/it").text, cli("get", "it", "--rejected").out]
    assert all("keep_data = false" in text for text in shown)
    assert "private" not in str([*shown, *map(Path.read_bytes, tmp_path.glob("*.db*"))])


def test_rows_that_were_rejected_go_when_the_data_is_no_longer_kept(declare, run, store, publisher):
    publisher.routes["/"] = [{"who": "private"}]
    run(declare(f'json = "{publisher.url}"', 'require = ["a"]'))
    assert "private" in rejected_answers(declare(f'json = "{publisher.url}"'), store)[0].body
    seed = declare(f'json = "{publisher.url}"', "keep_data = false")
    assert "private" not in rejected_answers(seed, store)[0].body
    run(seed)
    assert rejected_answers(seed, store) == []
