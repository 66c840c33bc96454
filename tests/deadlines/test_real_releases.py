"""Real release times, replayed through the runner at the moments that the planner would choose."""

from bisect import bisect_right
from itertools import pairwise

from bestbefore import Seed, health, open_store, run_seed
from bestbefore.dates.moments import MINUTE, from_ms
from bestbefore.engine.due import due_at
from bestbefore.engine.scheduler import last_runs
from tests.support import ms, shared

CLAIMS = {"due": "30 8 * * THU", "timezone": "America/New_York", "calendar": "US", "grace": "1h"}


def alarms(releases, until, **settings):
    """The moments at which the seed goes from OK to anything else."""

    async def fetch(run):
        return [releases[bisect_right(releases, now) - 1]]

    seed = Seed("it", fetch=fetch, content_dates=list, every="30d", **settings)
    store, now, found, was_ok = open_store("sqlite:///:memory:"), releases[0], [], True
    while now < until:
        run_seed(seed, store=store, clock=lambda: from_ms(now))  # noqa: B023
        is_ok = health([seed], store=store, at=from_ms(now)).overall == "ok"
        found += [now] if was_ok and not is_ok else []
        was_ok, ((_, record),) = is_ok, last_runs([seed], store)
        now = due_at(seed, record, now)
    return found


def claims():
    return [ms(line) for line in shared("histories/us-jobless-claims.txt").read_text().split()]


def test_jobless_claims_raise_no_false_alarm():
    assert alarms(claims(), claims()[-1], **CLAIMS) == []


def test_any_withheld_release_is_noticed_within_61_minutes_of_being_due():
    releases, deadline = claims(), Seed("it", **CLAIMS).deadline
    for before, withheld in pairwise(releases):
        due = next(deadline.moments_after(withheld - 60 * MINUTE))
        assert alarms([before], due + 61 * MINUTE, **CLAIMS) == [due + 60 * MINUTE], from_ms(
            withheld
        )
