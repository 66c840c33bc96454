"""Seeds that differ only in place, keys and labels are made from one model, to the same end."""

import random
from functools import partial
from types import MethodType

import pytest

from bestbefore import ConfigError
from bestbefore.config.layers import Verbatim
from bestbefore.config.seeds import SeedReader
from bestbefore.runtime.secrets import Secrets

KINDS = {
    "json": {"date": "at"},
    "feed": {},
    "table": {"date": "day"},
    "xml": {"items": "//row", "date": "@at"},
    "html": {"date": "time"},
    "files": {"date": "name"},
    "portal": {},
    "description": {"max_stale": "1h"},  # no source, so a watched seed
    "sql": {"query": "SELECT 1", "date": "at"},
}
PLACES = ["https://a.example/1", " data/{today:%Y}.csv", "${URL}", "sqlite:///a.db", "ftp://a", ""]
EXTRAS = [
    *({}, {"max_content_age": "2d"}, {"max_silence": "auto", "tags": ["a"]}, {"keep_data": False}),
    *({"keep_data": 0}, {"key": "a:v1"}, {"was": "s1"}, {"look_back": 2}, {"due": "0 6 * * *"}),
    *(
        {"headers": {"a": "b"}},
        {"every": "${EVERY}"},
        {"max_content_age": "1d", "group_by": "name"},
    ),
]
OWN = {
    "key": ["a:v1", "b", "", 1],
    "meta_key": ["b", "seed-meta:c", "seed-lock:x"],
    "description": ["One", " Two ", "${EVERY}", Verbatim("${EVERY}")],
    "owner": ["ops", "data", ["ops"]],
    "publisher": ["The mint", "The bank"],
    "runbook": ["https://a.example/", "https://b.example/", "javascript:1"],
}
DEFAULTS = [
    {},
    {"owner": "all"},
    {"look_back": 1},
    {"max_content_age": "3d", "timezone": "Europe/Berlin"},
]


def comparable(value):
    if isinstance(value, partial):
        return comparable(value.func), value.args
    if isinstance(value, MethodType):
        return value.__func__
    if isinstance(value, dict):
        return {name: comparable(inner) for name, inner in value.items()}
    return value


def outcome(make):
    """All that each seed holds, but for its source's own identity; or the first error."""
    try:
        return [
            comparable(vars(seed) | {"origin": seed.origin._replace(reader=None), "deadline": None})
            | {"digests": (seed.fingerprint(), seed.settings_digest())}
            for seed in make()
        ]
    except ConfigError as error:
        return str(error)


@pytest.fixture
def reader(tmp_path):
    return SeedReader(tmp_path, Secrets({"EVERY": "5m"}), None)


def test_together_they_are_what_each_is_alone(reader):
    luck, made = random.Random(1), 0
    for _ in range(3000):
        kind, extra, defaults = luck.choice([*KINDS]), luck.choice(EXTRAS), luck.choice(DEFAULTS)
        own = luck.sample([*OWN], luck.randrange(3))
        tables = {
            name: {kind: luck.choice(PLACES[: luck.choice([3, 6])])}
            | KINDS[kind]
            | {setting: luck.choice(OWN[setting][: luck.choice([2, 4])]) for setting in own}
            | luck.choice([extra, extra, extra, luck.choice(EXTRAS)])
            for name in ("s0", "s1", luck.choice(["s2", "s2", "s2", "no name"]))
        }

        def alone(tables=tables, defaults=defaults):
            return [reader.each({name: table}, defaults)[0] for name, table in tables.items()]

        together = outcome(partial(reader.each, tables, defaults))
        assert together == outcome(alone)
        made += isinstance(together, list)
    assert made > 200


def test_they_share_a_source_and_nothing_that_a_user_may_assign(reader):
    first, second = reader.each({name: {"feed": f"{name}.xml"} for name in "ab"}, {})
    assert first.origin.reader is second.origin.reader
    first.owner = "payments"
    assert second.owner is None
    assert second.replace(every="5m").fetch.args == ("b.xml",)


def test_a_key_that_is_its_own_meta_key_is_refused_in_any_of_them(reader):
    tables = {name: {"feed": "a.xml", "key": name, "meta_key": "b"} for name in "ab"}
    with pytest.raises(ConfigError, match="must differ from `key`"):
        reader.each(tables, {})
