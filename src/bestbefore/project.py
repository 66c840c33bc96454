"""`Project`: seeds and a store, with all that a user can do. The commands and routes call it.

Each action imports its own machinery, so that `status` loads nothing that only a run needs.
"""

import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from bestbefore.config import DEFAULT_PATH, Config, open_config
from bestbefore.dates.moments import MINUTE, SECOND, Clock, from_ms, iso, to_ms
from bestbefore.dates.parser import DateParser, read_alone
from bestbefore.errors import (
    ConfigError,
    FetchError,
    NoData,
    StaleError,
    StaleWarning,
    StoreError,
    Unusable,
    nearest,
    warn_the_caller,
)
from bestbefore.jobs import (
    DEFAULT_TIMEOUT,
    Job,
    Timeout,
    least_newest_ms,
    tell_exec_of_report,
    wait_until_ready,
    why_not_ready,
)
from bestbefore.model.graph import inputs_first, with_dependents
from bestbefore.model.seed import Seed
from bestbefore.monitor.report import Report, report_on
from bestbefore.runtime.logs import log
from bestbefore.store import DEFAULT_URL, open_store
from bestbefore.store.added import change_added, read_added
from bestbefore.store.envelope import Envelope
from bestbefore.store.keys import LONGEST_LEASE_MS
from bestbefore.store.store import Store, check_arguments
from bestbefore.verdict.check import SEVERITY, Check
from bestbefore.verdict.judge import Facts, judge
from bestbefore.verdict.mutes import split_part
from bestbefore.verdict.records import Version

if TYPE_CHECKING:
    from httpx2 import AsyncBaseTransport

    from bestbefore.copies import Copy, Shelf
    from bestbefore.engine.changes import Changes, ListedVersion
    from bestbefore.engine.pointing import Restored
    from bestbefore.engine.recall import KeptFile
    from bestbefore.engine.rejected import RejectedAnswer
    from bestbefore.engine.result import RunResult
    from bestbefore.engine.run import OneRun
    from bestbefore.engine.scheduler import ShowProgress
    from bestbefore.fetch.connections import Connections
    from bestbefore.monitor.alerts.senders import Sender, Undelivered
    from bestbefore.monitor.history.advice import Suggestions
    from bestbefore.monitor.history.scorecard import Scorecard
    from bestbefore.monitor.history.timeline import History
    from bestbefore.monitor.sweeper import ServerState
    from bestbefore.runtime.threads import InEitherWith
    from bestbefore.store.moving import Moved
    from bestbefore.store.versions import Unpacked, Versions

DEFAULT_SINCE, DEFAULT_BY = "30d", "seed"  # of a scorecard

Time = str | date | datetime

_LOOK_AGAIN_SECONDS = 0.2  # at a run of another process
_MOST_READS = 3  # another program may leave a copy and its meta at odds
_CRON_PATIENCE_MS = 16 * MINUTE  # a call every quarter of an hour leaves no time unobserved


class Wanted(NamedTuple):
    """Which version is asked for: by its number, a time, or so many back; else the served one."""

    version: int | None = None
    at: Time | None = None
    back: int | None = None

    @classmethod
    def of(cls, either: int | Time) -> "Wanted":
        """Return it for a number or a time. In a text, up to seven digits are a number."""
        if isinstance(either, str) and re.fullmatch(r"\d{1,7}", either.strip()):
            return cls(int(either))
        return cls(either) if isinstance(either, int) else cls(at=either)

    def among(self, versions: "Versions", seed: Seed) -> Version:
        if sum(way is not None for way in self) > 1:
            raise ConfigError("give only one of a version, a time, and a number of versions back")
        if self.at is not None:
            if (stamp := read_alone(self.at, DateParser(seed.zone))) is None:
                problem = f"{self.at!r} is not a time; write it like 2026-05-04T14:16:47Z"
                raise ConfigError(f"{problem}, or give a version's number")
            is_a_second = isinstance(self.at, str) and re.search(r":\d\d:\d\d(?![.,\d])", self.at)
            return versions.at(stamp.end + (SECOND - 1 if is_a_second else 0))  # as it is printed
        if self.back is not None:
            return versions.back(self.back)
        return versions.served() if self.version is None else versions.numbered(self.version)


SERVED = Wanted()


class Muting(NamedTuple):
    """A mute that was set, and how many seeds it covers."""

    until: datetime
    note: str
    seeds: int


class Unmuting(NamedTuple):
    """The mutes that were ended. `warning` tells of another that still covers the seed."""

    ended: list[str]
    warning: str | None


class Project:
    """Some seeds, and the store that holds their data: a `Store` or its URL.

    `clock`, `transport` and `env` stand in for the time, the network and the environment.
    An unknown name raises ConfigError, and a store that cannot be used StoreError.
    """

    _server: "ServerState | None" = None  # once it has an app, or has been running

    def __init__(
        self,
        seeds: Iterable[Seed] | Config,
        store: Store | str = DEFAULT_URL,
        *,
        clock: Clock | None = None,
        transport: "AsyncBaseTransport | None" = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(seeds, Config):  # as `load_config` has read it, with its own store
            self._config = seeds
        elif not isinstance(seeds, Iterable):
            raise ConfigError(f"a project takes a list of seeds, and not {seeds!r}")
        else:
            self._config = Config(DEFAULT_PATH, {}, env or {})
            self.config.use_store(store)
            check_arguments(self.store, *(seeds := list(seeds)))
            self.config.declare(seeds)
        self._has_added_seeds = isinstance(seeds, Config)
        self._transport, self._env = transport, env
        self.clock = clock or (lambda: datetime.now(UTC))

    @classmethod
    def of_server(cls, server: "ServerState") -> "Project":
        project = cls(server.config, clock=server.clock, transport=server.transport, env=server.env)
        project._server = server
        return project

    @property
    def config(self) -> Config:
        """While it is `running`, this follows its file."""
        return self._server.config if self._server else self._config

    @property
    def seeds(self) -> list[Seed]:
        """With those that were added on the page; as last known, if the store cannot say."""
        try:
            return self._named(())
        except StoreError as error:
            log.warning("any seeds that were added on the page are left out: %s", error)
            return self.config.seeds

    @property
    def store(self) -> Store:
        return self.config.store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.store.close()

    def _seed(self, name: str) -> Seed:
        return self._named([name])[0]

    def _named(self, names: Sequence[str]) -> list[Seed]:
        """Return these seeds, or all. The store is asked unless a file declares each of them."""
        if not (names and self.config.declares(names)):
            self._read_added()
        return self.config.named(names)

    def _read_added(self) -> None:
        config = self.config
        if self._server:
            self._server.read_added()
        elif self._has_added_seeds and (added := read_added(self.store)) != config.added_as_stored:
            self._config = config.with_added(added)
            for subject, trouble in self._config.troubles_of_added().items():
                log.error("%s: %s", subject, trouble)

    def _now(self) -> int:
        return to_ms(self.clock())

    def select(
        self, *patterns: str, tags: Sequence[str] = (), owners: Sequence[str] = ()
    ) -> list[str]:
        """Return the names of the seeds that match a pattern, a tag and an owner, of those given.

        Raises ConfigError if any of them matches nothing, so that a misspelling never passes.
        """
        found = {seed.name: seed for pattern in patterns for seed in self._matching(pattern)}
        seeds = list(found.values()) or self.seeds
        if tags:
            _check_known("tag", tags, {tag for seed in self.seeds for tag in seed.tags})
            seeds = [seed for seed in seeds if not set(tags).isdisjoint(seed.tags)]
        if owners:
            _check_known("owner", owners, {seed.owner for seed in self.seeds if seed.owner})
            seeds = [seed for seed in seeds if seed.owner in owners]
        if (tags or owners) and not seeds:
            raise ConfigError("no seed matches all of the names, tags and owners given")
        return [seed.name for seed in seeds]

    def _matching(self, pattern: str) -> list[Seed]:
        if not is_pattern(pattern):
            return [self._seed(pattern)]
        if not (seeds := [seed for seed in self.seeds if fnmatchcase(seed.name, pattern)]):
            raise ConfigError(f"no seed matches {pattern!r}")
        return seeds

    def status(self, *names: str, at: datetime | None = None) -> Report:
        """Return the health of these seeds, or of all.

        With `at`, it is as they would stand at that later time if nothing more were written.
        """
        if not isinstance(at, datetime | None):
            raise ConfigError(f"it must be a datetime, and is {at!r}", setting="at")
        seeds = self._named(names)
        report = report_on(self.config, seeds if names else (), at or self.clock())
        if at and report.at < min(report.last_written() or self._now(), self._now()) - MINUTE:
            raise ConfigError(
                f"{iso(report.at)} is past, and a report looks ahead; `history` tells of the past"
            )
        return report

    def _check(self, name: str) -> Check:
        return self.status(name).checks[name]

    def run(self, name: str) -> "RunResult":
        """Fetch a seed and publish it, or keep its last good copy."""
        return self._run(name)

    def accept(self, name: str, version: int | None = None) -> "RunResult":
        """Publish what is held or rejected of a seed, or of `SEED/PART`; it is not fetched again.

        With nothing waiting, end its open findings, or else run it once with its guards off.
        """
        from bestbefore.engine.pointing import accept

        name, part = split_part(name)
        accepted = accept(self._seed(name), part, version, self.store, self._now())
        return accepted or self._run(name, accept=True)

    def _run(self, name: str, **how: bool) -> "RunResult":
        from bestbefore.runtime.threads import run_blocking

        return run_blocking(self._new_run(self._seed(name)).result(**how))

    def _new_run(self, seed: Seed, connections: "Connections | None" = None) -> "OneRun":
        from bestbefore.engine.run import OneRun

        return OneRun(seed, self.store, self.clock, self._transport, self._env, connections)

    def run_all(
        self, *names: str, with_inputs: bool = False, show: "ShowProgress | None" = None
    ) -> dict[str, "RunResult"]:
        """Run these seeds or all, side by side and inputs first. Watched ones are passed over.

        The results have no `data`. `show` is told how many are done, and which are running.
        """
        seeds = self._named(names)
        if with_inputs:
            seeds = inputs_first(seeds, self.config.by_name)
        return self._run_batch(seeds, show, only_if_due=False)

    def run_due(self, *names: str, show: "ShowProgress | None" = None) -> dict[str, "RunResult"]:
        """As `run_all`, for those that are due. Then keep history and send alerts."""
        from bestbefore.monitor.sweeper import ServerState, Sweeper

        server = ServerState(self.config, self.clock)
        max_gap_ms = max(_CRON_PATIENCE_MS, self.config.sweep_every.ms + MINUTE)
        try:
            results = self._run_those_due(self._named(names), show)
        except StoreError:
            Sweeper(server, max_gap_ms).sweep()  # which pages for it
            raise
        Sweeper(server, max_gap_ms).sweep()
        return results

    def _run_those_due(
        self, seeds: Sequence[Seed], show: "ShowProgress | None"
    ) -> dict[str, "RunResult"]:
        # These runs may make their dependents due, which each finds out under its lease.
        wanted = with_dependents([seed.name for seed in self._due(seeds)], seeds)
        return self._run_batch([s for s in seeds if s.name in wanted], show, only_if_due=True)

    def _due(self, seeds: Sequence[Seed]) -> list[Seed]:
        """Return those whose time has come, or whose input has advanced."""
        from bestbefore.engine.due import is_due
        from bestbefore.engine.scheduler import last_runs, outdated

        due = [s for s, last in last_runs(seeds, self.store) if is_due(s, last, self._now())]
        return due + [seed for seed, _ in outdated(seeds, self.store)]

    def _run_batch(
        self, seeds: Sequence[Seed], show: "ShowProgress | None", *, only_if_due: bool
    ) -> dict[str, "RunResult"]:
        from bestbefore.engine.scheduler import run_batch
        from bestbefore.runtime.threads import run_blocking

        ours, slots = [seed for seed in seeds if not seed.watched], self.config.concurrency
        show = show or (lambda done, running: None)
        return run_blocking(run_batch(ours, self._new_run, slots, show, only_if_due=only_if_due))

    def request_run(self, name: str) -> bool:
        """Make a seed due for whatever runs the seeds. Return False if it is running already."""
        from bestbefore.engine.upkeep import request_run

        return request_run(self._seed(name), self.store, self._now())

    def get(
        self,
        name: str,
        refresh: Literal["due", "never", "always"] = "due",
        on_stale: Literal["warn", "raise", "ignore"] = "warn",
        at: Time | None = None,
        version: int | None = None,
    ) -> "Copy":
        """Return a seed's data, after running the seed if that is due; or else the last good copy.

        One that is not `OK` gives a StaleWarning or a StaleError, as `on_stale` says. Raises
        FetchError if there is none. With `at` or `version` it is that version; nothing is then run,
        and its age is no fault.
        """
        _check_choice("refresh", refresh, ("due", "never", "always"))
        _check_choice("on_stale", on_stale, ("warn", "raise", "ignore"))
        seed = self._seed(name)
        if at is not None or version is not None:
            return self._copy_of_version(seed, Wanted(version, at))
        try:
            copy = self._refreshed_copy(seed, refresh)
        except StoreError as error:
            copy = self.shelf.last_without_store(seed, error)
        if SEVERITY[copy.status] != "ok" and on_stale != "ignore":
            problem = f"{name} is {copy.status}. {copy.reason}"
            if on_stale == "raise":
                raise StaleError(problem)
            warn_the_caller(StaleWarning(problem))
        return copy

    def _refreshed_copy(self, seed: Seed, refresh: str) -> "Copy":
        report = self.status(seed.name)
        is_forced = refresh == "always" or _has_lost_its_data(report.facts[seed.name])
        if not seed.watched and refresh != "never" and (is_forced or self._is_due(seed, report)):
            waits = is_forced or report.checks[seed.name].status != "OK"
            self._run_or_wait(seed, only_if_due=not is_forced, waits=waits)
            report = self.status(seed.name)
        try:
            return self._served_copy(seed, report)
        except NoData as error:
            failure = (record := report.facts[seed.name].record) and record.last.error
            raise FetchError(f"{error}; {failure}" if failure else str(error)) from None

    def _is_due(self, seed: Seed, report: Report) -> bool:
        """As `_due`; but the report has all that it takes, unless the seed has inputs."""
        from bestbefore.engine.due import is_due

        if seed.depends_on:
            return bool(self._due([seed]))
        return is_due(seed, report.facts[seed.name].record, report.at)

    def _run_or_wait(self, seed: Seed, *, only_if_due: bool, waits: bool) -> None:
        """Run a seed. If another process is at it, and it `waits`, see that run to its end."""
        deadline = time.monotonic() + (seed.timeout.ms + LONGEST_LEASE_MS) / SECOND
        while True:
            result = self._run(seed.name, only_if_due=only_if_due)
            if result.outcome != "busy" or result.error or not waits or time.monotonic() > deadline:
                return
            time.sleep(_LOOK_AGAIN_SECONDS)

    @cached_property
    def shelf(self) -> "Shelf":
        from bestbefore.copies import Shelf

        return Shelf()

    def _served_copy(self, seed: Seed, report: Report) -> "Copy":
        """Return the served copy. If another took its place once it was judged, judge that one."""
        for _ in range(_MOST_READS):
            check, facts = report.checks[seed.name], report.facts[seed.name]
            copy, is_as_judged = self.shelf.served(seed, self.store, check, facts)
            if is_as_judged:
                break
            report = self.status(seed.name)
        return copy

    def _copy_of_version(self, seed: Seed, wanted: "Wanted") -> "Copy":
        """Return a version, with the verdict that it would get if it were served now."""
        from bestbefore.copies import Copy, StoredCopy

        kept = self._unpacked(seed, wanted)
        version, facts = kept.version, Facts(True, kept.snapshot().meta)
        is_served = version.state == "served"
        check = self._check(seed.name) if is_served else judge(seed, facts, self._now())
        return Copy.of(check, StoredCopy(seed, None, kept), version.number, version.newest_item_at)

    def wait(
        self, name: str, newer_than: Time | None = None, timeout: Timeout = DEFAULT_TIMEOUT
    ) -> "Copy":
        """Return a seed's copy once it is `OK`, and its newest item is from `newer_than` or later.

        Meanwhile it runs the seed whenever that is due. Raises StaleError at the timeout.
        """
        from bestbefore.copies import Copy, StoredCopy

        seed, copies = self._seed(name), list[Copy]()

        def look() -> list[str]:
            report = self._after_due_runs([seed])
            if not any(reasons := [self._why_not_ready(seed, report.checks[name], newer_than)]):
                try:
                    copies.append(self._served_copy(seed, report))
                except NoData:  # a job's, or one that is only judged
                    check = report.checks[name]
                    copies.append(
                        Copy.of(
                            check, StoredCopy(seed, None, None), None, check.newest_item_at or None
                        )
                    )
                reasons = [self._why_not_ready(seed, copies[-1].check, newer_than)]
            return reasons

        wait_until_ready(look, timeout)
        return copies[-1]

    def wait_for_all(
        self, *names: str, newer_than: Time | None = None, timeout: Timeout = DEFAULT_TIMEOUT
    ) -> None:
        """As `wait`, until all of these seeds are ready at the same moment."""
        seeds = self._named(names)

        def look() -> list[str]:
            checks = self._after_due_runs(seeds).checks
            return [self._why_not_ready(seed, checks[seed.name], newer_than) for seed in seeds]

        wait_until_ready(look, timeout)

    def _after_due_runs(self, seeds: Sequence[Seed]) -> Report:
        """Return the report, once those of these seeds and their inputs that need it have run."""
        seeds = inputs_first(seeds, self.config.by_name)
        self._run_those_due(seeds, None)
        report = self.status(*(names := [seed.name for seed in seeds]))
        lost = [s for s in seeds if not s.watched and _has_lost_its_data(report.facts[s.name])]
        self._run_batch(lost, None, only_if_due=False)
        return self.status(*names) if lost else report

    def _why_not_ready(self, seed: Seed, check: Check, newer_than: Time | None) -> str:
        since = least_newest_ms(newer_than, DateParser(seed.zone))
        if since is not None and not (seed.reads_dates or seed.watched):
            problem = "it needs a budget that reads its dates, such as max_content_age"
            raise ConfigError(problem, seed=seed.name, setting="newer_than")
        return why_not_ready(seed.name, check.status, check.reason, check.newest_item_at, since)

    def _unpacked(self, seed: Seed, wanted: "Wanted") -> "Unpacked":
        from bestbefore.engine.recall import versions_of

        versions = versions_of(seed, self.store)
        return versions.read(wanted.among(versions, seed))

    def versions(self, name: str) -> list["ListedVersion"]:
        """Return the versions that are kept of a seed, oldest first."""
        from bestbefore.engine.changes import listed_versions
        from bestbefore.engine.recall import versions_of

        return listed_versions(seed := self._seed(name), versions_of(seed, self.store))

    def changes(
        self, name: str, start: int | Time | None = None, end: int | Time | None = None
    ) -> "Changes":
        """Return the rows that changed between two versions, each given by its number or a time.

        `end` is by default the last version, and `start` the one that was served when `end` came.
        """
        from bestbefore.engine.changes import changes_between
        from bestbefore.engine.recall import versions_of

        name, part = split_part(name)
        versions = versions_of(seed := self._seed(name), self.store)
        first, last = (
            None if one is None else Wanted.of(one).among(versions, seed) for one in (start, end)
        )
        return changes_between(seed, versions, first, last, part)

    def files(
        self, name: str, wanted: "Wanted" = SERVED, page: int | None = None
    ) -> list["KeptFile"]:
        """Return the publisher's files of a version of a seed, or of `SEED/PART`."""
        from bestbefore.engine.recall import files_of

        name, part = split_part(name)
        return files_of(seed := self._seed(name), self._unpacked(seed, wanted), part, page)

    def stored(self, name: str, wanted: Wanted = SERVED, *, needs_data: bool = True) -> Envelope:
        """Return the served copy as it is stored, or another version as it was."""
        from bestbefore.engine.recall import as_envelope, no_data, served_envelope

        seed = self._seed(name)
        if wanted != SERVED:
            return as_envelope(seed, self._unpacked(seed, wanted))
        found = served_envelope(seed, self.store)
        if found and (found.is_kept or (found.header and not needs_data)):
            return found
        raise no_data(seed, is_only_judged=found is not None)

    def rejected(self, name: str) -> list["RejectedAnswer"]:
        """Return the last answer that was not published; of a seed in parts, those of a few."""
        from bestbefore.engine.rejected import rejected_answers

        return rejected_answers(self._seed(name), self.store)

    def rollback(self, name: str, back: int = 1, version: int | None = None) -> "Restored":
        """Serve an earlier version of a seed again, or of `SEED/PART`, with its own dates.

        What came after it is withdrawn, and stays out. Nothing is deleted, so it can be undone.
        """
        from bestbefore.engine.pointing import roll_back

        name, part = split_part(name)
        return roll_back(self._seed(name), part, back, version, self.store, self._now())

    def forget(self, name: str, part: str | None = None) -> None:
        """Drop what is stored for a seed, its last good copy too; or for one part of it."""
        from bestbefore.engine.upkeep import forget

        if not self.is_removed(name):
            forget(self._seed(name), part, self.store, self._now())
            return
        forget(Seed(name, fetch=list), None, self.store, self._now())  # only its keys matter
        change_added(
            self.store,
            self._now(),
            lambda added: {n: one for n, one in added.items() if n != name or not one.is_removed},
        )

    def is_removed(self, name: str) -> bool:
        """Return whether a seed was removed on the page, and its data kept."""
        if not self.config.declares([name]):
            self._read_added()
        return self.config.has_removed(name)

    def mute(self, name: str, duration: str | timedelta, note: str = "") -> Muting:
        """Hold back the alerts of a seed, a pattern or `SEED/PART`. No status changes."""
        from bestbefore.monitor.alerts.muting import mute

        self._read_added()
        new, covered = mute(self.config, name, duration, note, self._now())
        return Muting(from_ms(new.until), new.note, covered)

    def unmute(self, name: str) -> Unmuting:
        """End the mute of a seed, a pattern or `SEED/PART` early."""
        from bestbefore.monitor.alerts.muting import unmute

        self._read_added()
        ended, (seed, part) = unmute(self.config, name, self._now()), split_part(name)
        if seed not in self.config.by_name or not (still := self._check(seed).muted):
            return Unmuting(ended, None)
        other = "a pattern or a maintenance window" if part is None else "a mute of the whole seed"
        return Unmuting(ended, f"{name} stays muted until {still.until}, by {other}")

    def report(
        self,
        name: str,
        records: int | None = None,
        newest: object = None,
        error: str | None = None,
        *,
        oldest: object = None,
    ) -> None:
        """Record a run of the outside job behind a watched seed. With nothing more: "I ran"."""
        from bestbefore.engine.upkeep import parse_report, take_report

        seed, now = self._of_a_job(name), self._now()
        take_report(seed, parse_report(seed, records, newest, oldest, error, now), self.store, now)
        tell_exec_of_report(name)

    def _of_a_job(self, name: str) -> Seed:
        if not (seed := self._seed(name)).watched:
            raise Unusable(f"bestbefore fetches {name} itself, so it takes no reports")
        return seed

    def job(self, name: str) -> Job:
        """Return a context manager and decorator that reports success, or the exception."""
        env = os.environ if self._env is None else self._env
        return Job(self._of_a_job(name).name, self.report, env)

    def app(self, *, public: bool = False) -> Any:
        """Return the dashboard and the routes as an ASGI app, to mount at any path.

        It runs no seed; `running` does. With `public`, anyone may read it.
        """
        from bestbefore.web.app import app_to_mount

        return app_to_mount(self._live(), public=public)

    def running(self) -> "InEitherWith":
        """Return a context manager within which threads run the seeds, sweep and send alerts."""
        from bestbefore.monitor.service import in_the_background
        from bestbefore.runtime.threads import InEitherWith

        return InEitherWith(partial(in_the_background, self._live()))

    def _live(self) -> "ServerState":
        from bestbefore.monitor.sweeper import ServerState

        if self._server is None:
            self._server = ServerState(self._config, self.clock, self._transport, self._env)
        return self._server

    def move_store(self, url: str) -> "Moved":
        """Copy all that is stored to an empty store, and check the copy. Ours stays as it is."""
        from bestbefore.store.moving import copy_store

        with open_store(url) as target:
            return copy_store(self.store, target, self._named(()))

    def history(self, name: str) -> "History":
        """Return a seed's runs, advances, statuses, incidents and mutes."""
        from bestbefore.monitor.history.timeline import read_history

        return read_history(self._seed(name), self.store, self._now(), self._check(name))

    def scorecard(
        self, *names: str, since: str = DEFAULT_SINCE, by: str = DEFAULT_BY
    ) -> "Scorecard":
        """Return who was late, how often and for how long: by seed, publisher, owner or tag."""
        from bestbefore.monitor.history.scorecard import read_scorecard

        return read_scorecard(self._named(names), self.store, self._now(), since, by)

    def suggest(self, name: str) -> "Suggestions":
        """Return the budgets and the deadline that a seed's past suggests."""
        from bestbefore.monitor.history.advice import suggestions

        return suggestions(self._seed(name), self.store)

    def test_alerts(self) -> list[tuple["Sender", "Undelivered | None"]]:
        """Send a trial to each target of the file. Return each with why it failed, if it did."""
        from bestbefore.monitor.alerts.senders import senders_of

        if not (senders := senders_of(self.config).values()):
            raise ConfigError('there are no targets; add [[alerts]] with url = "…"')
        key = f"trial-{self._now()}"
        return [(sender, sender.send_trial(key)) for sender in senders]


def load_config(
    path: str | os.PathLike[str] = DEFAULT_PATH,
    *,
    clock: Clock | None = None,
    transport: "AsyncBaseTransport | None" = None,
    env: Mapping[str, str] | None = None,
) -> Project:
    """Return the project that a file declares. Relative paths start from its folder."""
    config = open_config(path if isinstance(path, Path) else Path(path), None, None, env)
    return Project(config, clock=clock, transport=transport, env=env)


def _has_lost_its_data(facts: Facts) -> bool:
    """Return whether its last run left a copy that has since expired, or been deleted."""
    record = facts.record
    return bool(record and record.last.fetched_at and not (record.failures or facts.has_data))


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def _check_known(what: str, asked: Sequence[str], known: set[str]) -> None:
    for one in asked:
        if one not in known:
            raise ConfigError(f"no seed has the {what} {one!r}; {nearest(one, known)}")


def _check_choice(setting: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ConfigError(f"it must be one of {', '.join(choices)}", setting=setting)
