"""The one place that decides what runs next. It does no I/O, and is told the time.

A seed waits in a heap until it is due, then in its lane until it gets a slot, and then it is
running until its executor says otherwise. A dependent whose inputs are due or running goes back
into the heap until they have run, or its patience ends. Moments are epoch milliseconds.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from bestbefore.dates.moments import SECOND
from bestbefore.engine.due import due_at, jittered, retry_pause_ms
from bestbefore.engine.fetching import places_of
from bestbefore.model.seed import Seed
from bestbefore.verdict.records import RunRecord, host_id

SLOW_MS = 3 * SECOND  # most answers come sooner, and a seed that runs every 5 s can wait this long
_TIDY_UP_MS = 5 * SECOND  # for a run that has timed out to record that


class Lane(NamedTuple):
    """The seeds of one host whose last runs were slow, or those whose last runs were not."""

    host: str
    was_slow: bool


@dataclass
class Turn:
    """A run that has a slot. While it waits for a worker, its executor moves `started` on."""

    seed: Seed
    lane: Lane
    planned: int
    started: int
    outdated_run: str | None = None  # the last run's id, if a request or an advance came after it

    def is_done(self, record: RunRecord | None, now: int) -> bool:
        """Return whether the seed's stored record shows that it has had this turn."""
        if record and record.last.id == self.outdated_run:
            return False
        if record and record.is_requested:  # that is a new request, which gets a turn of its own
            return True
        return due_at(self.seed, record, now) > self.planned


def lost_after_ms(seed: Seed) -> int:
    """Return the age at which a run is given up: its code blocks, and no timeout can stop it."""
    return 2 * seed.timeout.ms + _TIDY_UP_MS


class Planner:
    """Shares `slots` between hosts. An executor starts what is `ready`, and reports it `finished`.

    `queue_ahead` more runs may be handed out, so that a worker finds its next one waiting.
    """

    def __init__(self, slots: int = 1) -> None:
        self.slots, self.queue_ahead = slots, 0
        self.running: dict[str, Turn] = {}
        self._seeds: dict[str, Seed] = {}
        self._upcoming: list[tuple[int, int, Seed, Lane]] = []  # a heap, by due moment and arrival
        self._arrivals = count()
        # The due seeds with their due moments, by `was_slow` and by lane. Lanes take turns.
        self._due: dict[bool, OrderedDict[Lane, deque[tuple[int, Seed]]]] = {}
        self._ended_slowly: set[Lane] = set()  # those whose last finished run was slow
        self._unrecorded: dict[str, tuple[Turn, int, int]] = {}  # the last, how many, the next try
        self._entries: dict[str, tuple[int, Lane]] = {}  # the arrival in the heap that counts
        self._due_from: dict[str, int] = {}  # of those that wait anywhere, without jitter
        self._outdated_runs: dict[str, str] = {}  # by seed, as in `Turn`
        self._inputs: set[str] = set()  # the seeds that others depend on
        self._waits = Waits()

    def plan(self, last_runs: Iterable[tuple[Seed, RunRecord | None]], now: int) -> None:
        """Replace all that waits with these seeds. Runs under way and pauses carry over."""
        self._seeds, self._upcoming, self._due = {}, [], {}
        self._entries, self._due_from, self._outdated_runs = {}, {}, {}
        last_runs = list(last_runs)
        self._inputs = {name for seed, _ in last_runs for name in seed.depends_on}
        for seed, record in last_runs:
            self._seeds[seed.name] = seed
            if seed.name not in self.running:
                self._schedule(seed, record, now)
        self._waits.keep_only(self._seeds)

    def input_advanced(self, name: str, record: RunRecord, now: int) -> None:
        """Make a dependent due, as an input has advanced since the run that `record` tells of."""
        if name in self._entries and name not in self._outdated_runs:
            self._outdated_runs[name] = record.last.id
            self._schedule(self._seeds[name], record, now)

    def ready(self, now: int) -> Iterator[Seed]:
        """Yield the seeds to start now. Each takes its slot as it is yielded."""
        while self._upcoming and self._upcoming[0][0] <= now:
            due, arrival, seed, lane = heappop(self._upcoming)
            if self._entries.get(seed.name) != (arrival, lane):  # it has been moved since
                continue
            if seed.depends_on and (until := self._held_until(seed, now)):
                self._push(seed, lane, until)
                continue
            del self._entries[seed.name]
            lanes = self._due.setdefault(lane.was_slow, OrderedDict())
            lanes.setdefault(lane, deque()).append((due, seed))
        while chosen := self._next_lane(now):
            lanes = self._due[chosen.was_slow]
            _, seed = lanes[chosen].popleft()
            lanes.move_to_end(chosen)
            if not lanes[chosen]:
                del lanes[chosen]
            del self._due_from[seed.name]
            outdated_run = self._outdated_runs.pop(seed.name, None)
            self.running[seed.name] = Turn(seed, chosen, now, now, outdated_run)
            yield seed

    def finished(self, name: str, record: RunRecord | None, now: int) -> None:
        """Free a run's slot, and plan the seed's next run from the record that is now stored.

        A run that left no record is followed by the same pauses as a failed one.
        """
        turn = self.retire(name, now)
        self._ended_slowly.discard(turn.lane)
        if now - turn.started > SLOW_MS:
            self._ended_slowly.add(turn.lane)
        if not turn.is_done(record, now):
            misses = self._unrecorded[name][1] + 1 if name in self._unrecorded else 1
            retry = min(now + retry_pause_ms(misses), turn.seed.schedule.after(turn.planned))
            self._unrecorded[name] = turn, misses, retry
        if name in self._seeds:
            self._schedule(self._seeds[name], record, now)

    def retire(self, name: str, now: int) -> Turn:
        """Free a run's slot and the dependents that waited for it, and plan no next run."""
        for dependent in self._waits.released_by(name):
            if dependent in self._entries and self._due_from[dependent] <= now:
                self._push(self._seeds[dependent], self._entries[dependent][1], now)
        return self.running.pop(name)

    def next_due(self) -> int | None:
        """Return when the next seed falls due: 0 if one waits for a slot, None if none will."""
        if any(self._due.values()):
            return 0
        return self._upcoming[0][0] if self._upcoming else None

    def _schedule(self, seed: Seed, record: RunRecord | None, now: int) -> None:
        due = due_from = now if seed.name in self._outdated_runs else jittered(seed, record, now)
        if record and record.is_requested:
            self._outdated_runs[seed.name] = record.last.id
        if seed.name in self._inputs:
            due_from = min(due, due_at(seed, record, now))
        if seed.name in self._unrecorded:
            turn, _, retry = self._unrecorded[seed.name]
            # A new file, a record at last, a request or a clock that is set back ends the pause.
            if turn.seed is not seed or turn.is_done(record, now) or now < turn.planned:
                del self._unrecorded[seed.name]
            else:
                due = due_from = retry
        lane = Lane(_host(seed, record), record is not None and record.last.duration_ms > SLOW_MS)
        self._due_from[seed.name] = due_from
        self._push(seed, lane, due)

    def _push(self, seed: Seed, lane: Lane, due: int) -> None:
        """Put a seed into the heap, in place of any entry that it has there."""
        arrival = next(self._arrivals)
        self._entries[seed.name] = arrival, lane
        heappush(self._upcoming, (due, arrival, seed, lane))

    def _held_until(self, seed: Seed, now: int) -> int | None:
        """Return the latest moment until which a due seed waits for its inputs, or None.

        It waits as long as their runs may take, but never so long that its own job looks dead.
        """
        inputs = [self._seeds[name] for name in seed.depends_on if name in self._seeds]
        busy = [
            one.name
            for one in inputs
            if one.name in self.running or self._due_from.get(one.name, now + 1) <= now
        ]
        longest_run_ms = max(map(lost_after_ms, inputs), default=0)
        patience_ms = min(longest_run_ms, seed.max_stale.longest() // 4)
        return self._waits.hold(seed.name, busy, patience_ms, now)

    def _next_lane(self, now: int) -> Lane | None:
        """Return the lane with the fewest runs under way, of those that may start another."""
        under_way, overrunning = self._load(now)
        slow = {lane for lane in under_way if lane.was_slow or lane in self._ended_slowly}
        surprises = sum(runs for lane, runs in overrunning.items() if lane not in slow)
        slow.update(overrunning)
        total, slow_total = under_way.total(), sum(under_way[lane] for lane in slow)
        quarter = max(self.slots // 4, 1)
        slow_share = max(self.slots - quarter, 1)
        has_room = total < self.slots + self.queue_ahead
        has_slow_room = has_room and slow_total < slow_share
        # Past `slots`, quick lanes keep a quarter, or one for each run that hangs unexpectedly.
        has_reserve = total - slow_total < max(quarter, surprises) and total < 2 * self.slots
        if not has_room and not has_reserve:
            return None
        # While a few lanes hold the whole slow share, an idle slow lane may still start one run.
        # Otherwise one slow answer would put a healthy host behind a hanging one.
        has_trial = len(slow) < slow_share and total < 2 * self.slots - quarter
        candidates: list[tuple[int, int, int, Lane]] = []  # by runs, due moment and place in line
        for was_slow, lanes in self._due.items():
            if was_slow and not (has_slow_room or has_trial):
                continue
            for lane, seeds in lanes.items():
                is_slow = was_slow or lane in slow or lane in self._ended_slowly
                if not is_slow or has_slow_room or (has_trial and not under_way[lane]):
                    candidates.append((under_way[lane], seeds[0][0], len(candidates), lane))
                    if not under_way[lane]:
                        break  # none has fewer, and there may be 100,000 more
        return min(candidates)[-1] if candidates else None

    def _load(self, now: int) -> tuple[Counter[Lane], Counter[Lane]]:
        """Return each lane's number of runs under way, and of those past `SLOW_MS`."""
        alive, overrunning = [], []
        for turn in self.running.values():
            age_ms = now - turn.started
            if age_ms < 0:  # the clock was set back
                turn.started = now
            if age_ms <= SLOW_MS:
                alive.append(turn.lane)
            elif age_ms < lost_after_ms(turn.seed):
                alive.append(turn.lane)
                overrunning.append(turn.lane)
        return Counter(alive), Counter(overrunning)


def _host(seed: Seed, record: RunRecord | None) -> str:
    """Return the `host_id` of the host that a seed asks or, if none is known, the seed's name."""
    if record and record.host:
        return record.host
    for url in places_of(seed):
        if "://" in url:
            with suppress(ValueError):  # a malformed URL, which its run will report
                return host_id(url)
    return seed.name


@dataclass
class _Wait:
    since: int
    pending: set[str] = field(default_factory=set)
    served: set[str] = field(default_factory=set)


class Waits:
    """A dependent waits for one run of each input, so that busy inputs cannot starve it."""

    def __init__(self) -> None:
        self._waits: dict[str, _Wait] = {}
        self._waiting_for: defaultdict[str, set[str]] = defaultdict(set)

    def hold(self, name: str, busy_inputs: Iterable[str], patience_ms: int, now: int) -> int | None:
        """Return the latest moment until which a due dependent waits; None if it may run now."""
        wait = self._waits.setdefault(name, _Wait(now))
        wait.since = min(wait.since, now)  # the clock may have been set back
        wait.pending = set(busy_inputs) - wait.served
        if not wait.pending or now >= wait.since + patience_ms:
            del self._waits[name]
            return None
        for awaited in wait.pending:
            self._waiting_for[awaited].add(name)
        return wait.since + patience_ms

    def released_by(self, ended: str) -> list[str]:
        """Note that an input's run is over, and return the dependents that waited for it alone."""
        released = []
        for name in sorted(self._waiting_for.pop(ended, ())):
            if (wait := self._waits.get(name)) and ended in wait.pending:
                wait.pending.remove(ended)
                wait.served.add(ended)
                if not wait.pending:
                    released.append(name)
        return released

    def keep_only(self, names: Collection[str]) -> None:
        """Forget the waits of all other seeds."""
        self._waits = {name: wait for name, wait in self._waits.items() if name in names}
