"""The least time between requests to a host, kept across all the runs of this process."""

import threading
import time
from asyncio import sleep

_lock = threading.Lock()
_booked: dict[str, float] = {}  # by host, the latest turn that has been given out
_sent: dict[str, float] = {}


async def take_turn(host: str, interval: float, deadline: float) -> bool:
    """Wait for a turn, in order of asking. False, at once, if none comes before the deadline."""
    with _lock:
        turn = max(time.monotonic(), _booked.get(host, -interval) + interval)
        if turn > deadline:
            return False
        _booked[host] = turn
    while True:
        with _lock:  # the request before this one may have left later than it was booked
            now = time.monotonic()
            wait = max(turn, _sent.get(host, -interval) + interval) - now
            if wait <= 0:
                _sent[host] = now
                return True
        await sleep(wait)
