"""`items`, `date`, `require` and `ignore` take one syntax."""

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bestbefore import ConfigError, Seed
from bestbefore.model.paths import json_path
from tests.support.reading import read_as

OBJECTS = st.recursive(
    st.none() | st.integers(), lambda v: st.dictionaries(st.sampled_from("ab"), v)
)


@given(st.lists(OBJECTS), st.sampled_from(["a", "a.b", '"a"."b"', "a.b.a", "a.*", "*.b"]))
def test_a_plain_path_finds_what_jmespath_finds(items, path):
    assert json_path(path).find_in_each(items) == [jmespath.search(path, item) for item in items]


def document():
    return {"my data": {"the-rows": [{"at": "2026-05-01", "ok": True}, {"at": "2026-05-02"}]}}


@pytest.mark.parametrize(
    "path",
    [
        "my data.the-rows[*].at",
        "my data.the-rows[].at",
        "my data.the-rows.at",
        "$.my data.the-rows[*].at",
        '"my data"."the-rows"[*].at',
        '"my\\u0020data"."the-rows"[?at].at',
    ],
)
def test_each_setting_takes_each_spelling(path):
    assert read_as("json", document(), items=path).records == 2
    assert read_as("json", [document()], date=path).content.dates.usable() == 2
    assert read_as("json", [document()], require=[path]).content.filled == {path: 1}
    (ignored,), data = Seed("it", ignore=[path]).ignore, document()
    assert json_path(ignored).remove(data) == 2
    assert data == {"my data": {"the-rows": [{"ok": True}, {}]}}


@pytest.mark.parametrize("path", ['"my data"."the-rows"[?ok]', "my data.the-rows[0]"])
def test_whole_items_can_be_ignored(path):
    assert json_path(path).remove(data := document()) == 1
    assert data == {"my data": {"the-rows": [{"at": "2026-05-02"}]}}


def test_a_key_that_is_spelled_as_a_path_is_found():
    assert json_path("a.b").find({"a.b": 1, "a": {"b": 2}}) == 1
    assert json_path("rows.1").find({"rows": [1, 2]}) == 2


@pytest.mark.parametrize("setting", ["items", "date", "ignore"])
@pytest.mark.parametrize("text", ["a[", "[" + "9" * 5000], ids=["open", "long"])
def test_each_setting_refuses_what_is_no_path(setting, text):
    with pytest.raises(ConfigError, match="is not a path"):
        Seed("it", json="it", **{setting: text})
