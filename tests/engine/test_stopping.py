import subprocess
import sys
import threading
from queue import SimpleQueue

import pytest

from bestbefore import Seed

PROGRAM = """
import sys, threading
from bestbefore import Seed, open_store, run_seed

gate, ended = threading.Event(), threading.Event()

def fetch(run):
    try:
        gate.wait()
    finally:
        ended.set()

seed = Seed("it", fetch=fetch, timeout="100ms")
assert "timed out" in run_seed(seed, store=open_store("sqlite:///:memory:")).error
if sys.argv[1] == "has ended":
    gate.set()
    ended.wait()
sys.setprofile(lambda *event: None)
for _ in range(100_000):
    (lambda: None)()
"""


@pytest.mark.parametrize("thread", ["still blocks", "has ended"])
def test_a_profiler_works_after_a_fetch_was_stopped(thread):
    assert subprocess.run([sys.executable, "-c", PROGRAM, thread], timeout=30).returncode == 0


@pytest.mark.parametrize("at_the_timeout", ["loops", "blocks"])
def test_a_fetch_that_has_timed_out_is_stopped(run, at_the_timeout):
    gate, endings = threading.Lock(), SimpleQueue()

    def fetch(run):
        try:
            if at_the_timeout == "blocks":
                gate.acquire()
            while True:
                pass
        except BaseException as error:
            endings.put(type(error))

    with gate:
        assert "timed out" in run(Seed("it", fetch=fetch, timeout="100ms")).error
        in_between = run(Seed("other", fetch=lambda run: [1]))
    assert (in_between.outcome, endings.get(timeout=30)) == ("published", SystemExit)
