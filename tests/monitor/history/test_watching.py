import threading

import pytest

from bestbefore.dates.moments import HOUR
from bestbefore.engine.upkeep import forget
from bestbefore.monitor.report import report_on
from bestbefore.monitor.sweeper import Sweeper
from bestbefore.store.keys import own_key
from tests.support import at, ms, put, stored
from tests.support.calendars import noons


class Watched:
    """A seed that another program writes. Each sweep is a new process's, as under cron."""

    def __init__(self, live, clock, url, more="", name="it"):
        self.clock = clock
        self.server = live(f"""
            [seeds.{name}]
            key = "jobs"
            meta_key = "seed-meta:jobs"
            due = {{ ics = "{url}/releases.ics" }}
            grace = "1h"
            {more}
        """)
        self.store, self.seed = self.server.config.store, self.server.config.seeds[0]

    def publish(self, newest, data=(1,)):
        meta = {"fetchedAt": ms(self.clock.now), "recordCount": 1, "newestItemAt": ms(newest)}
        put(self.store, {"jobs": list(data), "seed-meta:jobs": meta})

    def sweep(self, moment=None):
        self.clock.now = at(moment) if moment else self.clock.now
        Sweeper(self.server, HOUR).sweep()
        return report_on(self.server.config, at=self.clock.now).checks[self.seed.name]


@pytest.fixture
def watch(live, clock, publisher):
    publisher.routes["/releases"] = noons(1, 5, 12)

    def make(*more, **options):
        watched = Watched(live, clock, publisher.url, *more, **options)
        watched.publish("2026-05-01T12:00")
        return watched

    return make


def test_a_miss_lasts_until_the_newest_date_advances(watch, publisher):
    it = watch()
    assert it.sweep().due_at == ms("2026-05-05T12:00")
    it.sweep("2026-05-04T15:00")
    assert len(publisher.requests) == 1
    assert it.sweep("2026-05-05T13:00").status == "STALE_CONTENT"
    it.publish("2026-05-01T12:00", [2])
    assert it.sweep().status == "STALE_CONTENT"
    it.publish("2026-05-02T12:00")
    assert (it.sweep().status, it.sweep().due_at) == ("OK", ms("2026-05-12T12:00"))
    it.clock.now = at("2026-05-12T12:30")
    it.publish("2026-05-02T12:00")
    assert it.sweep("2026-05-12T13:00").status == "STALE_CONTENT"


def test_a_moved_release_raises_no_alarm(watch, publisher):
    it = watch()
    it.sweep("2026-05-05T12:00")
    publisher.routes["/releases"] = noons(1, 7, 12)
    assert it.sweep("2026-05-05T13:00").status == "OK"


@pytest.mark.parametrize(
    ("data", "status"), [({"n": 2, "at": 1}, "OK"), ({"n": 1, "at": 2}, "STALE_CONTENT")]
)
def test_a_change_outside_ignore_can_meet_it(watch, data, status):
    it = watch('met_by = "change"\n            ignore = ["[].at"]')
    it.publish("2026-05-01T12:00", [{"n": 1, "at": 1}])
    it.sweep()
    it.clock.now = at("2026-05-05T12:00")
    it.publish("2026-05-01T12:00", [data])
    assert it.sweep("2026-05-05T13:00").status == status


def test_a_servers_sweep_does_not_wait_for_the_calendar(watch, publisher):
    it, allowed = watch(), threading.Event()
    publisher.routes["/releases"] = lambda request: allowed.wait(60) and noons(1, 5)
    sweeper = Sweeper(it.server, HOUR)
    sweeper.sweep_without_waiting()
    assert "calendar" not in stored(it.store, own_key(it.seed, "watch"))
    allowed.set()
    sweeper.finish(60)
    sweeper.sweep_without_waiting()
    assert len(stored(it.store, own_key(it.seed, "watch"))["calendar"]["moments"]) == 2


def test_was_moves_it_and_forget_drops_it(watch):
    old = watch()
    old.sweep()
    new = watch('was = "it"', name="renamed")
    assert report_on(new.server.config, at=new.clock.now).checks["renamed"].due_at
    assert stored(old.store, own_key(old.seed, "watch")) is None
    forget(new.seed, None, new.store, ms(new.clock.now))
    assert stored(new.store, own_key(new.seed, "watch")) is None
