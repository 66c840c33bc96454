"""A secret in any place that a user can put one is in no log, store, report, page or alert."""

import base64
import hashlib
import json
import logging
import re
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from bestbefore import Seed, load_config, run_seed
from bestbefore.errors import start_of
from bestbefore.monitor.sweeper import ServerState, Sweeper
from bestbefore.runtime.logs import describe, redact
from bestbefore.web.app import create_app
from bestbefore.web.site import Site
from tests.support import Clock, Publisher, Reply, stored
from tests.support.servers import TOKEN

# In each, URL is the source and SECRET the secret, which is also the variable ${VALUE}.
PLACES = {
    "header": 'json = "URL/a"\nheaders.Authorization = "Bearer SECRET"',
    "header of any name": 'json = "URL/a"\nheaders.X-Tenant = "SECRET"',
    "one cookie of two": 'json = "URL/a"\nheaders.Cookie = "sid=SECRET; theme=dark"',
    "query": 'json = "URL/a?api_key=SECRET"',
    "query of any name": 'json = "URL/a?k=SECRET&b=1"',
    "path": 'json = "URL/private/SECRET/feed.json"',
    "file name": 'json = "URL/private/feed-SECRET.json"',
    "path of a part": 'json = { one = "URL/private/SECRET/feed.json" }',
    "table body": 'json = "URL/a"\nbody = { login = { password = "SECRET" } }',
    "form body": 'json = "URL/a"\nbody = "user=me&password=SECRET"',
    "JSON body": """json = "URL/a"\nbody = '{"user": "me", "password": "SECRET"}'""",
    "XML body": 'json = "URL/a"\nbody = "<login><password>SECRET</password></login>"',
    "GraphQL body": """json = "URL/a"\nbody.query = '{ rows(token: "SECRET") { at } }'""",
}
WORDS_ARE_KNOWN_IN = {"header", "one cookie of two", "query"} | {p for p in PLACES if "body" in p}


def echo(request):
    """The request in pieces, so that each secret also comes back without its surroundings."""
    whole = f"{request.path} {dict(request.headers)} {request.body.decode()}"
    pieces = whole.translate(str.maketrans("/?&=;:\"'<>.", " " * 11)).split()
    pieces = [piece.removeprefix("feed-") for piece in pieces if len(piece) > 11]
    spelled = [quote(whole), base64.b64encode(whole.encode()).decode()]
    return " ".join([*pieces, whole, *spelled])


def hang_up(request):
    request.wfile.write(f"{echo(request)}\r\n\r\n".encode())


ANSWERS = {
    "data": lambda r: [{"at": "2026-05-04", "asked": echo(r), echo(r): 1}],
    "an unreadable date": lambda r: [{"at": echo(r)}],
    "an error with 200": lambda r: {"error": echo(r)},
    "another shape": lambda r: {"said": echo(r)},
    "a page": lambda r: f"<html><title>{start_of(echo(r), 190)}</title>{echo(r)}</html>",
    "half a document": lambda r: json.dumps([echo(r)])[:-1],
    "401": lambda r: Reply(echo(r), 401, {"X-Asked": echo(r)}),
    "404": lambda r: Reply(f"Cannot GET {r.path}: {echo(r)}", 404),
    "500": lambda r: Reply(echo(r), 500),
    "a loop": lambda r: Reply("", 307, {"Location": r.path}),
    "no HTTP": hang_up,
}

RANDOM = st.binary().map(lambda seed: hashlib.sha256(seed).hexdigest()[:24])


def traces(table, publisher, caplog):
    """Yield all that anyone could see, as the source gives each answer and alerts are sent."""
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder, Publisher().serving() as pager:
        pager.routes["/"] = "{}"
        file = Path(folder, "bestbefore.toml")
        file.write_text(
            f'[[alerts]]\nurl = "{pager.url.replace("http", "json")}"\nremind = "1d"\n'
            f'[seeds.it]\ndate = "at"\nmax_content_age = "1d"\n{table}'
        )
        state = ServerState(load_config(file).config, clock)
        client = TestClient(create_app(Site(state, TOKEN)))
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        with state.config.store as store, caplog.at_level(logging.DEBUG), client:
            for publisher.routes["/"] in ANSWERS.values():
                yield run_seed(state.config.seeds[0], store=store, clock=clock)
                clock.advance(days=3)
                Sweeper(state, 60_000).sweep()
                for path in ("/seeds/it", "/api/health", "/api/data/it"):
                    yield client.get(path).raise_for_status().text
            yield [client.get(path).text for path in ("/", "/api/history/it", "/metrics")]
            yield [path.read_bytes() for path in Path(folder).iterdir() if path != file]
        assert len(pager.requests) == len(ANSWERS) - 1
        yield [request.body for request in pager.requests], caplog.text


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("is_typed", [True, False], ids=["typed", "variable"])
@settings(
    max_examples=2,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(secret=RANDOM)
@example(secret="correcthorsebattery")
def test_it_is_found_nowhere(place, is_typed, secret, publisher, caplog, monkeypatch):
    if secret.isalpha() and place not in WORDS_ARE_KNOWN_IN:
        return  # in a path, a word cannot be told from any other
    caplog.clear()
    monkeypatch.setenv("VALUE", secret)
    table = PLACES[place].replace("URL", publisher.url)
    table = table.replace("SECRET", secret if is_typed else "${VALUE}")
    seen = str(list(traces(table, publisher, caplog)))
    asked = publisher.requests[-1]
    assert secret in f"{asked.path} {asked.headers} {asked.body}"
    assert [
        seen[found.start() - 99 : found.end()] for found in re.finditer(secret[3:-3], seen)
    ] == []


@pytest.mark.parametrize("name", ["GH_PAT", "DB_PW"])
def test_a_variable_that_is_named_in_short(name, declare, run, store, publisher):
    publisher.routes["/"] = lambda request: [request.path]
    seed = declare(f'json = "{publisher.url}/${{{name}}}/a"')
    run(seed, env={name: "correcthorsebattery"})
    assert stored(store, seed.key)["data"] == [f"/${{{name}}}/a"]


@pytest.mark.parametrize(
    "arguments",
    [["--password", "SECRET"], ["--api-key=SECRET"], ["X-Token: SECRET"], ["-u", "me:SECRET"]],
)
def test_a_command_s_arguments(arguments, declare, run, store):
    arguments = [one.replace("SECRET", "correcthorsebattery") for one in arguments]
    script = "import json, sys; print(json.dumps(sys.argv))"
    seed = declare(f"command = {json.dumps([sys.executable, '-c', script, *arguments])}")
    assert run(seed).outcome == "published"
    assert "horse" not in str(stored(store, seed.key))


def test_a_secret_that_comes_back_as_a_number(declare, run, store, publisher):
    publisher.routes["/"] = [{"pin": 8402719365, "other": 1234567890}]
    seed = declare(f'json = "{publisher.url}/a?token=8402719365"')
    run(seed)
    assert stored(store, seed.key)["data"] == [{"pin": "${token}", "other": 1234567890}]


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"Authorization": "Bearer correcthorsebattery"}},
        {"headers": {"Cookie": "a=correcthorsebattery; b=2"}},
        {"params": {"api_key": "correcthorsebattery"}},
        {"data": {"password": "correcthorsebattery"}},
        {"json": {"password": "correcthorsebattery"}},
    ],
)
@pytest.mark.parametrize("status", [200, 401])
def test_what_a_fetch_function_sends(options, status, run, store, publisher, caplog):
    publisher.routes["/"] = lambda request: Reply([echo(request)], status)
    seed = Seed("it", fetch=lambda run: run.http.post(publisher.url, **options).json())
    result = run(seed)
    kept = [stored(store, key) for key in (seed.key, "bestbefore:rejected:seed:it")]
    assert "${" in str(kept)
    assert "horse" not in f"{result} {kept} {caplog.text}"


def test_a_fetch_function_s_ids_stay_in_its_data_and_out_of_its_errors(run, store, publisher):
    item = "f3a9c1d07be2aa91c4d7"
    publisher.routes["/"] = data = [{"id": item, "next": "opaquecursorvalue"}]
    address = f"{publisher.url}/items/{item}?page_token=opaquecursorvalue&token_address={item}"
    seed = Seed("it", fetch=lambda run: run.http.get(address).json())
    assert run(seed).data == data
    publisher.routes["/"] = Reply(f"no {item} here", 404)
    assert item not in run(seed).error


def test_what_a_fetch_function_sends_is_forgotten_after_its_run(run, publisher):
    headers = {"X-Signature": "new-in-every-request"}
    run(Seed("it", fetch=lambda run: run.http.get(publisher.url, headers=headers).json()))
    assert redact("new-in-every-request") == "new-in-every-request"


@pytest.mark.parametrize(
    ("address", "secret"),
    [
        ("/v6/SECRET/latest", "K7QX2M9PLW4ZT8RB3NVC"),
        ("/v6/SECRET/latest", "CUUR0000SA0L1E"),
        ("/s/SECRET/x", "qzxkvbnwrtplmdhgfjsc"),
        ("/a?code=SECRET==", "xYz9Ab3Cd8Ef1Gh7Ij2Kl6Mn4Op5Qr0St"),
        ("/a?UserID=SECRET", "0a4f7c1e-93b2-4d6a-8e15-7c2b9f3d1a60"),
        ("/a?resource_id=SECRET", "0a4f7c1e-93b2-4d6a-8e15-7c2b9f3d1a60"),
    ],
)
def test_an_error_hides_whatever_the_address_hides(address, secret, declare, run, store, publisher):
    publisher.routes["/"] = lambda request: Reply(f"Cannot GET {request.path}", 404)
    result = run(declare(f'json = "{publisher.url}{address.replace("SECRET", secret)}"'))
    assert secret not in f"{result.error} {stored(store, 'bestbefore:rejected:seed:it')}"


def test_a_word_under_a_credential_s_name_is_a_guess(declare, run, check, publisher):
    publisher.routes["/"] = ["ethereum"]
    run(seed := declare(f'json = "{publisher.url}/?token=ethereum"'))
    assert "`not_secret`" in check(seed)["warnings"][0]


def test_an_address_is_shown_alike_everywhere(served, publisher, clock):
    client = served(f'[seeds.it]\njson = "{publisher.url}/private/f3a9c1d07be2aa91c4d7/feed.json"')
    error = run_seed(client.state.config.seeds[0], store=client.state.config.store).error
    shown = f"{publisher.url}/private/***/feed.json"
    assert f"from {shown}" in error
    assert f">{shown}<" in client.get("/seeds/it").text


def test_an_address_in_any_library_s_error():
    said = "failed for url: (https://example.org/f3a9c1d07be2aa91c4d7.xml?a=1&token=word), twice"
    assert (
        describe(OSError(said))
        == "OSError: failed for url: (https://example.org/***.xml?a=1&token=***), twice"
    )


@pytest.mark.parametrize(
    ("address", "value"),
    [
        ("/a?resource_id=VALUE", "0a4f7c1e-93b2-4d6a-8e15-7c2b9f3d1a60"),
        ("/a?channelId=VALUE", "UCx9Kq2mPz7Lw4Rt8Yb3Nd5A"),
        ("/timeseries/VALUE", "CUUR0000SA0L1E"),
        ("/resource/VALUE.json", "h9gi-nx95"),
        ("/VALUE/latest", "covid19-cases-2020q1-v2"),
        ("/a?session=VALUE", "2025-2026"),
        ("/a?sid=VALUE", "USW00094728"),
        ("/a?mountain_pass=VALUE", "Snoqualmie"),
        ("/a?devices=VALUE,other", "0a4f7c1e-93b2-4d6a-8e15-7c2b9f3d1a60"),
        ('/a"\nheaders.Cookie = "tz=VALUE', "America/New_York"),
        ("/${REGION}/a", "north-america"),
        ("/${SERIES}/a", "CUUR0000SA0L1E"),
        ("/${STATION_ID}/a", "f3a9c1d07be2aa91c4d7"),
    ],
)
def test_ids_and_codes_stay_in_the_data(address, value, declare, run, check, publisher):
    publisher.routes["/"] = data = [{"of": value}]
    seed = declare(f'json = "{publisher.url}{address.replace("VALUE", value)}"')
    assert run(seed, env=dict.fromkeys(["REGION", "SERIES", "STATION_ID"], value)).data == data
    assert "warnings" not in check(seed)


def test_a_guess_is_told_of_and_can_be_overruled(declare, run, check, publisher):
    station = "f3a9c1d07be2aa91c4d7"
    publisher.routes["/"] = data = [{"station": station}]
    source = f'json = "{publisher.url}/stations/{station}"'
    assert run(seed := declare(source)).data[0]["station"].startswith("***")
    assert "`not_secret`" in check(seed)["warnings"][0]
    assert run(seed := declare(source, f'not_secret = ["{station}"]')).data == data
    assert "warnings" not in check(seed)


def test_a_variable_in_a_header_is_a_guess_too(declare, run, check, publisher):
    publisher.routes["/"] = ["acme-corporation"]
    lines, env = (
        (f'json = "{publisher.url}"', 'headers.X-Tenant = "${ORG}"'),
        {"ORG": "acme-corporation"},
    )
    assert run(seed := declare(*lines), env=env).data == ["${ORG}"]
    assert "`not_secret`" in check(seed)["warnings"][0]
    assert run(declare(*lines, 'not_secret = ["ORG"]'), env=env).data == ["acme-corporation"]


def test_guesses_merge_no_groups_and_touch_no_other_seed(declare, run, check, publisher, clock):
    dead, live = "f3a9c1d07be2aa91c4d7", "0c5d7e1f9a2b4c68d1e3"
    publisher.routes["/"] = [
        {"of": dead, "at": "2020-01-01"},
        {"of": live, "at": clock.ago(hours=1)},
    ]
    lines = 'date = "at"', 'group_by = "of"', 'max_part_age = "1d"'
    run(seed := declare(f'json = "{publisher.url}/{dead}?and={live}"', *lines))
    assert (len(check(seed)["parts"]), len(check(seed)["staleParts"])) == (2, 1)
    assert dead not in str(check(seed))
    run(seed := declare(f'json = "{publisher.url}/all"', *lines))
    assert check(seed)["staleParts"] == [dead]


def test_a_token_that_holds_another_is_hidden_whole(declare, run, publisher):
    token = "Ab3dE5gH7jK9mN1pQr-xY2_Qz8-Lm4Pw"
    publisher.routes["/"] = Reply(f"bad token {token}", 401)
    error = run(
        declare(f'json = "{publisher.url}/a?t=${{API_TOKEN}}"'), env={"API_TOKEN": token}
    ).error
    assert error.endswith("bad token ${API_TOKEN}")
