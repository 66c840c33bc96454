"""The short cut gives the verdict that `judge` gives, or none."""

import random

from bestbefore import Seed
from bestbefore.config import ConfigFile
from bestbefore.model.seed import FILE_SETTINGS
from bestbefore.verdict.judge import Facts, judge
from bestbefore.verdict.plain_verdict import judge_if_plain
from bestbefore.verdict.records import Attempt, Failing, Meta, PartMeta, RunRecord
from tests.support import NOW, ms

HOUR, DAY = 3_600_000, 86_400_000
AGES_MS = [0, 1, 29_999, 30_000, HOUR, -1, -HOUR, -HOUR - 1, 3 * DAY, 400 * DAY]
AGES_MS += [budget + step for budget in (2 * HOUR, 2 * DAY) for step in (0, 29_999, 30_000)]
DATED = {"fetch": list, "content_dates": list, "max_content_age": "2d"}
JUDGED = {
    "max_stale": ["5d", "1 business day"],
    "max_content_age": ["3d", "2 business days"],
    "max_part_age": ["1d"],
    "max_silence": ["1d", "auto"],
    "due": ["0 6 * * *"],
    "min_records": [1, 5],
    "allow_empty": [True],
    "cascade": ["group"],
}
NOT_JUDGED = """grace early met_by depends_on escalate require reject keep every cron
    timeout request_interval proxy timezone calendar period date_format ignore key meta_key ttl
    source_version schema_version was owner description runbook publisher tags
    page_on_stale_content not_secret"""


def seeds(folder):
    tables = {
        "portal": {"portal": "listing.json"},
        "warehouse": {"sql": "sqlite://", "query": "q", "empty_is_stale": True, "date": "at"}
        | {"max_content_age": "2d"},
    }
    found = ConfigFile(folder / "bestbefore.toml", {"seeds": tables}, {}).seeds
    bases = [Seed("watched"), Seed("dated", **DATED)]
    found += [*bases * 6, Seed("undated", fetch=list), Seed("lazy", on_demand=True)]
    found.append(Seed("parts", parts={"a": list}))
    for setting, values in JUDGED.items():
        found += [base.replace(**{setting: value}) for base in bases for value in values]
    return found


def facts_from(luck, now):
    def rarely(value, usual=None):
        return value if luck.random() < 0.04 else usual

    def moment():
        return rarely(None, now - luck.choice([*AGES_MS, *luck.choices(range(2 * HOUR), k=8)]))

    if luck.random() < 0.1:
        return Facts(garbled=rarely("it is garbled"), is_running=rarely(True, False))
    meta = Meta(moment(), rarely(luck.choice([None, 0]), 3), "", moment(), moment())
    meta.max_content_age_min = luck.choice([None, 2880, 2880, 0, 10**12])
    meta.parts, meta.error = rarely({"a": PartMeta(now, now - DAY, 60)}), rarely("it broke")
    last = Attempt("1", moment() or now, "published", error=rarely("slow"), newest_item_at=moment())
    record = RunRecord(
        last,
        failures=rarely(2, 0),
        warnings=rarely(("Mind this.",), ()),
        failing=rarely({"a": Failing(now - DAY, "HTTP 500")}, {}),
        doubts=rarely({"": "there are more pages"}, {}),
        is_undated=rarely(True, False),
    )
    return Facts(
        has_data=rarely(False, True),
        meta=rarely(None, meta),
        record=luck.choice([record, record, None]),
        unreadable=rarely("WRONGTYPE"),
        garbled=rarely("it is garbled"),
        warning=rarely("Its record is unreadable."),
        reported=rarely(True, False),
    )


def test_it_agrees_with_judge(tmp_path):
    luck, now, fleet = random.Random(1), ms(NOW), seeds(tmp_path)
    taken = []
    for _ in range(30_000):
        seed, facts = luck.choice(fleet), facts_from(luck, now)
        if quick := judge_if_plain(seed, facts, now):
            assert quick == judge(seed, facts, now, seed.cascade and "other"), (seed, facts)
            taken.append((seed.name, quick.status))
    assert len(taken) > 3000
    assert {("undated", "OK"), ("watched", "OK")} <= set(taken)
    assert {("dated", status) for status in ("OK", "STALE_CONTENT", "EMPTY")} <= set(taken)


def test_each_setting_is_either_tried_above_or_known_to_leave_a_plain_verdict_alone():
    assert set(FILE_SETTINGS) == {*JUDGED, "on_demand"} | set(NOT_JUDGED.split())
