"""Ways in which freshness has failed in production, and where each is shown to be handled."""

import asyncio

import pytest

from bestbefore import Seed, run_seed
from bestbefore.stores import leases as lease
from bestbefore.stores.protocol import Keep
from tests.support import ROOT, ms, put
from tests.support.servers import eventually

SHOWN_BY = {
    "a fresh run serves old content": "the_incident_and_then_a_dead_job",
    "the clock stands in for a date": "an_undated_item_gets_the_fetch_time_and_is_never_fresh",
    "old data gets a new stamp": "republished_topics_are_no_fresher",
    "one live part hides dead ones": "a_fresh_part_never_hides_a_stale_one",
    "a frozen source looks calm": "an_allowed_empty_result_can_still_be_silent",
    "a forecast counts as newest": "a_frozen_outlook_does_not_advance_in_january",
    "a stamp lies in the future": "an_advance_from_the_future_is_unusable_until_the_next_run",
    "a budget forgets the lag": "a_yearly_series_three_years_behind",
    "weekends raise alarms": "the_ecbs_real_publication_days_raise_no_alarm",
    "budget and schedule disagree": "the_run_budget_follows_the_schedule",
    "the date hook breaks": "a_broken_hook_is_told_apart_from_old_content",
    "a failed part erases the dates": "a_part_is_filled_from_its_own_copy",
    "a failed run spoils the meta": "failed_runs_change_neither_the_copy_nor_its_age",
    "a failed run uses up its turn": "retries_come_sooner_and_never_end",
    "a valid zero fails": "an_allowed_empty_result_is_published",
    "an empty answer replaces data": "a_bad_answer_names_its_cause_and_replaces_nothing",
    "a web page passes for a feed": "an_error_with_status_200_is_a_failed_fetch",
    "a fraction passes for the whole": "a_partial_reply_is_rejected",
    "a publish is torn": "200_kills_during_publishing",
    "envelope and meta disagree": "a_seed_that_has_not_opted_in_has_exactly_the_legacy_fields",
    "data expires before its warning": "a_wrong_declaration_names_the_seed_the_setting_and_the_fix",
    "the meta expires first": "keeping_never_shortens_and_never_creates",
    "the copy expires in an outage": "we_store_what_was_recorded_apart_from_the_listed_differences",
    "the unknown reads as OK": "what_cannot_be_assessed_is_never_ok",
    "a failed read passes for absence": "hanging_topics_and_a_read_that_times_out",
    "a store's blip ends a run": "one_timeout_changes_no_outcome",
    "a long run outlives its lock": "a_long_run_renews_its_lease",
    "a lock is left behind": "sigterm_abandons_a_run_and_frees_its_seed",
    "a fetch hangs": "a_hanging_part_starves_none_of_the_rest",
    "a job never starts": "a_new_seed_has_its_run_budget",
    "writer and checker name two keys": "default_keys",
    "a reader forgets the envelope": "payloads_come_without_envelope_or_helpers",
    "an excuse hides a dead job": "on_demand_excuses_only_absence",
    "a cache hides the truth": "no_report_never_passes",
    "the wrong clock shows": "stale_content_is_listed_with_its_own_clock_and_fails_only_strict",
}


def test_each_still_has_its_test():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [kind for kind, name in SHOWN_BY.items() if f"def test_{name}(" not in tests] == []


@pytest.mark.parametrize(
    ("schedule", "hours"), [({"every": "6h"}, 12), ({"cron": "0 6 * * 1-5"}, 96)]
)
def test_the_run_budget_follows_the_schedule(check, schedule, hours):
    assert check(Seed("it", **schedule))["maxStaleMin"] == hours * 60


def test_on_demand_excuses_only_absence(store, check, clock):
    seed = Seed("it", on_demand=True)
    assert check(seed)["status"] == "EMPTY_ON_DEMAND"
    put(store, {seed.key: "[1]", seed.meta_key: {"fetchedAt": ms(clock.ago(hours=16))}})
    assert check(seed)["status"] == "STALE_SEED"


def test_a_long_run_renews_its_lease(store, monkeypatch):
    async def at_once(seconds):
        waited.append(seconds)
        await (sleep(0) if len(waited) < 3 else sleep(600))

    def write(held, writes, seconds):
        renewals.extend(one for one in writes if one == Keep(held.key, held.ms))
        return real_write(held, writes, seconds)

    waited, renewals, sleep, real_write = [], [], asyncio.sleep, store.backend.write
    monkeypatch.setattr(lease.asyncio, "sleep", at_once)
    monkeypatch.setattr(store.backend, "write", write)
    seed = Seed("it", fetch=lambda run: [eventually(lambda: len(renewals) == 2)])
    assert (run_seed(seed, store=store).outcome, waited[0]) == ("published", 20)
