"""The least time between requests to a host, kept across all the runs of this process."""

import math
import threading
import time
from asyncio import sleep

_lock = threading.Lock()
# By host, on the monotonic clock: the latest turn that has been given out, and that was taken.
_booked: dict[str, float] = {}
_sent: dict[str, float] = {}


async def take_turn(host: str, interval_seconds: float, deadline: float) -> bool:
    """Wait for a turn, in order of asking. Return False at once if none comes by the deadline."""
    with _lock:
        turn = max(time.monotonic(), _booked.get(host, -math.inf) + interval_seconds)
        if turn > deadline:
            return False
        _booked[host] = turn
    while True:
        with _lock:  # the request before this one may have left later than it was booked
            now = time.monotonic()
            wait_seconds = max(turn, _sent.get(host, -math.inf) + interval_seconds) - now
            if wait_seconds <= 0:
                _sent[host] = now
                return True
        await sleep(wait_seconds)
