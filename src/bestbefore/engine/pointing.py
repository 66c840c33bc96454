"""Rollback and accept: pointing a seed at a version that it holds. Nothing is fetched or deleted.

A version comes back with its own dates, so nothing looks fresher than it is.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec
from msgspec.json import encode
from msgspec.structs import replace

from bestbefore.data.date_column import WHOLE
from bestbefore.data.profile import Finding
from bestbefore.dates.moments import iso
from bestbefore.engine import recall, restoring
from bestbefore.engine.fetching import Merge
from bestbefore.engine.identity import digests_to_ban
from bestbefore.engine.previous import Previous
from bestbefore.engine.restoring import Restoration, TakenPart
from bestbefore.engine.result import RunResult, Unloaded
from bestbefore.engine.state import SeedState
from bestbefore.engine.versioning import Versioning, left_behind
from bestbefore.engine.writes import expiry_write, was_recorded
from bestbefore.errors import (
    ConfigError,
    IsRunning,
    NoData,
    OnlyWatched,
    Unusable,
    nearest,
)
from bestbefore.model.seed import Seed
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.keys import new_lease, own_key, run_lock
from bestbefore.store.protocol import Append, Put, PutVersion, Write
from bestbefore.store.renaming import as_stored
from bestbefore.store.store import Store
from bestbefore.store.versions import Snapshot, Unpacked, Versions, ended
from bestbefore.verdict.broken_releases import broken_releases
from bestbefore.verdict.records import (
    HISTORY_LIMIT,
    Advance,
    Attempt,
    Outcome,
    RunRecord,
    Version,
    Waiting,
)

_MOST_WITHDRAWN = 200  # digests for each part; every run reads and writes them


class Restored(NamedTuple):
    """The version that is served now. `warning` is set if it is already past `max_stale`."""

    fetched_at: int | None
    records: int | None
    warning: str | None
    version: int
    has_withdrawn: bool  # False where a rollback was undone


def roll_back(
    seed: Seed, part: str | None, back: int, number: int | None, store: Store, now: int
) -> Restored:
    """Serve an earlier version, or one part of it, and withdraw what came after.

    Raises Unusable if there is no such version, or a run holds the lease.
    """
    move = _Move(seed, store, now, "rollback")
    state = move.make(lambda: move.roll_back(part, back, number))
    assert state
    assert state.meta
    since, warning = state.meta.fetched_at, None
    if since is None or seed.max_stale.is_exceeded(since, now):
        warning = (
            f"That version is past max_stale ({seed.max_stale}), so {seed.name} is STALE_SEED until"
            " a run publishes other content."
        )
    return Restored(
        since, state.meta.record_count, warning, state.memory.versions.served, move.has_withdrawn
    )


def accept(
    seed: Seed, part: str | None, number: int | None, store: Store, now: int
) -> RunResult | None:
    """Publish a held or rejected version, or end the open findings. None if there is neither."""
    move = _Move(seed, store, now, "accept")
    if (state := move.make(lambda: move.accept(part, number))) is None:
        return None
    assert state.record
    data, failing = Unloaded(lambda: recall.served_data(seed, store)), tuple(state.record.failing)
    return RunResult(
        "published",
        data,
        None,
        state.record.last.records,
        failed_parts=failing,
        version=state.memory.versions.served or None,
        remark=move.advice,
    )


class _Move:
    """One action, in one atomic step under the seed's lease."""

    def __init__(self, seed: Seed, store: Store, now: int, action: str) -> None:
        if seed.watched:
            raise OnlyWatched(seed.name)
        (self._seed,), self._store, self._now = as_stored([seed], store), store, now
        self._lease = new_lease(run_lock(self._seed), now)
        self.has_withdrawn, self.advice = False, ""
        self._moved_parts: Collection[str] = ()  # whose holds end
        outcome: Outcome = "published" if action == "accept" else "kept"
        self._attempt = Attempt(self._lease.holder, now, outcome, action=action)

    def make(self, decide: Callable[[], Restoration | None]) -> SeedState | None:
        """Write what `decide` returns, and return the state after that."""
        seed, store, lease = self._seed, self._store, self._lease
        if (previous := Previous.acquired(seed, store, lease)) is None:
            raise IsRunning(seed.name)
        with store.released_on_error(lease):
            self._previous, self._versions = previous, Versions(seed, store)
            pointers = previous.memory.versions
            self._pointers = replace(
                pointers, waiting=dict(pointers.waiting), withdrawn=dict(pointers.withdrawn)
            )
            outcome = decide()
            writes = [*outcome.writes, *self._state_writes(outcome.state)] if outcome else []
            is_written = store.commit(lease, writes)
        if outcome and not (is_written or was_recorded(seed, store, lease)):
            raise Unusable("the lease lapsed meanwhile, so nothing was changed; try again")
        return outcome and outcome.state

    def roll_back(self, part: str | None, back: int, number: int | None) -> Restoration:
        versions, name = self._versions, self._seed.name
        if number is not None:
            target = versions.numbered(number)
        else:
            target = versions.back(back) if part is None else self._back_for_part(part, back)
        if target.state == "served":
            raise Unusable(f"version {target.number} of {name} is being served already")
        if target.parts and target.state == "earlier":
            raise Unusable(
                f"version {target.number} of {name} has only some parts; name a whole one"
            )
        if not target.served:
            hint = f"if it is right, run `bestbefore accept {name} --version {target.number}`"
            raise Unusable(f"version {target.number} of {name} was never served; {hint}")
        unpacked = versions.unpacked(target)
        self._moved_parts = self._previous.held.keys() if part is None else [part]
        if part is not None:
            return self._roll_back_part(part, unpacked)
        later = self._served_after(target)
        for version in later:
            self._withdraw(version.number, self._digests_of(version))
        if target.state == "withdrawn":  # a rollback is undone, and what it served was good
            good = [v for v in versions.earlier() if v.turn < target.turn][:1]
            self._lift_bans(self._digests_of(good[0]) if good else {})
        if not self._pointers.served:  # the store had no room for it as a version
            self._withdraw(0, digests_to_ban(self._seed, self._previous.memory, None))
        return self._served(unpacked, unpacked.snapshot(), {one.number for one in later})

    def accept(self, part: str | None, number: int | None) -> Restoration | None:
        seed, waiting = self._seed, self._pointers.waiting
        wanted = {n: one.version for n, one in waiting.items() if part in (None, n)}
        for name, held in self._previous.held.items() if number is None else ():
            if held.version and wanted.get(name, held.version) != held.version:
                both = (
                    f"version {held.version} is held, and version {wanted[name]} was rejected since"
                )
                raise Unusable(f"of {seed.name}, {both}; name one with --version")
        if number is not None:
            version = self._versions.numbered(number)
            was_published = version.state == "served" or (
                version.state == "earlier" and version.findings
            )
            if was_published and (ended := self._end_findings(part)):
                return ended
            if version.served and version.state != "withdrawn":
                hint = "" if version.state == "served" else "; `rollback` serves an earlier one"
                raise Unusable(f"version {number} of {seed.name} was never rejected{hint}")
            awaited = [name for name, one in wanted.items() if one == number]
            wanted = dict.fromkeys([part] if part else version.parts or awaited or [WHOLE], number)
        wanted = {name: one for name, one in wanted.items() if one in self._versions.by_number}
        if not wanted:
            if (ended := self._end_findings(part)) is None and part is not None:
                raise Unusable(f"no held or rejected answer of {seed.name}/{part} is waiting")
            return ended
        self._moved_parts = wanted.keys()
        unpacked = {
            one: self._versions.unpacked(self._versions.numbered(one))
            for one in set(wanted.values())
        }
        self._note_accepted(found for one in unpacked.values() for found in one.version.findings)
        if WHOLE in wanted:
            return self._accept_whole(unpacked[wanted[WHOLE]])
        return self._accept_parts({name: unpacked[one] for name, one in wanted.items()})

    def _note_accepted(self, findings: Iterable[Finding]) -> None:
        kinds, known = dict.fromkeys(one.kind for one in findings), self._pointers.accepted_kinds
        if again := [kind for kind in kinds if kind in known]:
            setting = encode([*self._seed.tolerate, *again]).decode().replace(",", ", ")
            self.advice = (
                "You have accepted that kind of finding before. If it is normal for this source,"
                f" set tolerate = {setting}."
            )
        self._pointers.accepted_kinds = list(dict.fromkeys([*known, *kinds]))

    def _end_findings(self, part: str | None) -> Restoration | None:
        """Return the state in which the served answers count as sound; None if they do already."""
        meta, record, memory = self._previous.state
        broken = broken_releases(self._seed, record, self._now) if meta else []
        ended = {p: one for p, one, held in broken if not held and part in (None, p)}
        if not (ended and record):
            return None
        self._note_accepted(found for one in ended.values() for found in one.found)
        outlines = {
            name: replace(outline, findings=None, sound=None) if name in ended else outline
            for name, outline in memory.outlines.items()
        }
        record = replace(record, open={p: one for p, one in record.open.items() if p not in ended})
        memory = replace(memory, outlines=outlines, versions=self._pointers)
        return Restoration(self._with_last_run(SeedState(meta, record, memory)), [])

    def _accept_whole(self, unpacked: Unpacked) -> Restoration:
        """It counts as fetched when it last came. Only content that is new to us is an advance."""
        snapshot = own = unpacked.snapshot()
        if waiting := self._waiting_as(WHOLE, unpacked.version):
            snapshot = msgspec.json.decode(waiting.snapshot, type=Snapshot)
        if unpacked.version.served:
            snapshot = snapshot.with_progress_of(own.memory, own.record)
        elif not waiting and self._previous.record:
            snapshot = snapshot.with_progress_of(self._previous.memory, self._previous.record)
        if unpacked.version.state == "held":  # every run since was a good one
            fetched_at = max(snapshot.header["fetchedAt"], self._previous.meta.fetched_at or 0)
            snapshot.header["fetchedAt"] = fetched_at
        self._pointers.last_turn += 1
        version = replace(unpacked.version, turn=self._pointers.last_turn)
        return self._served(unpacked._replace(version=version), snapshot, set())

    def _served(self, unpacked: Unpacked, snapshot: Snapshot, withdrawn: set[int]) -> Restoration:
        """Return what it takes to serve a whole version."""
        self._lift_bans(digests_to_ban(self._seed, snapshot.memory, unpacked.contents()))
        self._pointers.waiting.pop(WHOLE, None)  # its snapshot followed from what was served
        sources = self._seed, self._previous, self._versions
        state, writes = restoring.of_whole(*sources, unpacked, snapshot, self._store)
        self._pointers.served = self._attempt.version = unpacked.version.number
        writes += self._version_writes(unpacked, withdrawn)
        state.memory.versions = self._pointers
        return Restoration(self._with_last_run(state), writes)

    def _recomposed(self, taken: Mapping[str, TakenPart], before: SeedState) -> Restoration:
        seed, previous, secrets = self._seed, self._previous, Secrets({})
        merge = Merge(seed, previous, secrets, self._now)
        run = Versioning(seed, previous, merge, secrets, self._store, self._now)
        run.pointers = self._pointers
        state, writes = restoring.of_parts(run, taken, before)
        assert state.record
        last = state.record.last
        self._attempt.version, self._attempt.changes = last.version, last.changes
        if self._attempt.action == "rollback" and previous.record:
            state.record.failing = previous.record.failing
        return Restoration(self._with_last_run(state), writes)

    def _version_writes(self, target: Unpacked, withdrawn: set[int]) -> list[Write]:
        """Return the writes that move the pointer. The version that it leaves keeps its state."""
        versions = self._versions
        writes: list[Write] = []
        for version in list(versions.by_number.values()):
            if version.state != "served" and version.number not in withdrawn:
                continue
            row = ended(version, self._now)
            row.state = "withdrawn" if version.number in withdrawn else "earlier"
            if not (version.state == "served" and (served := versions.readable(version.number))):
                writes.append(PutVersion(versions.key, row))
                continue
            old = left_behind(self._seed, served, self._previous, self._now)._replace(version=row)
            if self._attempt.action == "accept" and row.number < target.version.number:
                writes += versions.replacing(old, target, self._pointers)
            else:
                writes.append(PutVersion(versions.key, *old.packed()))
        spans = [*target.version.served, (self._now, None)]
        target = target._replace(version=replace(target.version, state="served", served=spans))
        row, content = target.packed() if target.version.base else (target.version, None)
        return [*writes, PutVersion(versions.key, row, content)]

    def _back_for_part(self, part: str, back: int) -> Version:
        """Return the latest version in which a part had its answer of so many before."""
        self._versions.back(1 if back > 0 else back)
        seen, left = {*self._previous.memory.versions.withdrawn.get(part, ())}, back
        seen.add(self._served_digest(part))
        for version in self._versions.earlier():
            digests = self._digests_of(version).get(part)
            if digests and digests[0] not in seen:
                seen.add(digests[0])
                if not (left := left - 1):
                    return version
        count = f"only {back - left}" if left < back else "no"
        raise NoData(f"the versions of {self._seed.name} hold {count} earlier answer of {part}")

    def _served_digest(self, part: str) -> str:
        if not (digests := self._digests_of(self._versions.served()).get(part)) or part == WHOLE:
            hint = nearest(part, self._seed.parts) if self._seed.parts else "it is not in parts"
            raise ConfigError(f"it has no stored part {part!r}; {hint}", seed=self._seed.name)
        return digests[0]

    def _roll_back_part(self, part: str, target: Unpacked) -> Restoration:
        versions, snapshot = self._versions, target.snapshot()
        good = digests_to_ban(self._seed, snapshot.memory, target.contents()).get(part)
        if good and good[0] == self._served_digest(part):
            raise Unusable(f"{part} is the same in version {target.version.number} as it is now")
        undone = []
        for version in self._served_after(target.version):
            digests = self._digests_of(version).get(part)
            if digests and good and digests[0] != good[0]:
                self._withdraw(version.number, {part: digests})
                undone.append(version.number)
        self._lift_bans({part: good or []})
        then = (snapshot.meta.parts or {}).get(part)
        taken = TakenPart(target, (then and then.fetched_at) or target.version.seen_at)
        state, writes = self._recomposed(
            {part: taken}, restoring.before_its_advance(part, self._previous.state, snapshot)
        )
        rows = {w.version.number: w for w in writes if isinstance(w, PutVersion)}
        for number in undone:
            put = rows.get(number) or PutVersion(versions.key, versions.by_number[number])
            writes.append(PutVersion(put.key, replace(put.version, state="withdrawn")))
        return Restoration(state, writes)

    def _accept_parts(self, versions: Mapping[str, Unpacked]) -> Restoration:
        distinct = {one.version.number: one for one in versions.values()}
        digests = {number: self._own_digests(one) for number, one in distinct.items()}
        taken = {}
        for part, unpacked in versions.items():
            waiting = self._waiting_as(part, unpacked.version)
            at = waiting.fetched_at if waiting else unpacked.version.seen_at
            taken[part] = TakenPart(unpacked, at)
            self._lift_bans({part: digests[unpacked.version.number].get(part, [])})
        state, writes = self._recomposed(taken, self._previous.state)
        still_waiting = {one.version for one in state.memory.versions.waiting.values()}
        for version, _, _ in versions.values():
            if version.parts and version.number not in still_waiting:
                writes.append(PutVersion(self._versions.key, replace(version, state="earlier")))
        return Restoration(state, writes)

    def _served_after(self, target: Version) -> list[Version]:
        """Return the versions whose turn came after the target's, and that are not withdrawn."""
        return [
            version
            for version in self._versions.by_number.values()
            if version.turn > target.turn and version.state in ("served", "earlier")
        ]

    def _waiting_as(self, part: str, version: Version) -> Waiting | None:
        """Return what is noted of a part's waiting answer, if this version is that answer."""
        waiting = self._pointers.waiting.get(part)
        return waiting if waiting and waiting.version == version.number else None

    def _own_digests(self, unpacked: Unpacked) -> dict[str, list[str]]:
        return digests_to_ban(self._seed, unpacked.snapshot().memory, unpacked.contents())

    def _digests_of(self, version: Version) -> dict[str, list[str]]:
        """Return by part the digests that know a version again; none if it is damaged."""
        before = self._previous
        if version.state == "served" and before.is_ours and before.memory.digests:
            return digests_to_ban(self._seed, before.memory, None)
        unpacked = self._versions.readable(version.number)
        return self._own_digests(unpacked) if unpacked else {}

    def _withdraw(self, number: int, digests: Mapping[str, list[str]]) -> None:
        withdrawn, self.has_withdrawn = self._pointers.withdrawn, True
        for part, own in digests.items():
            bans = withdrawn.get(part, {}) | dict.fromkeys(own, number)
            withdrawn[part] = dict(list(bans.items())[-_MOST_WITHDRAWN:])

    def _lift_bans(self, digests: Mapping[str, list[str]]) -> None:
        withdrawn = self._pointers.withdrawn
        for part, own in digests.items():
            withdrawn[part] = {d: n for d, n in withdrawn.get(part, {}).items() if d not in own}
            if not withdrawn[part]:
                del withdrawn[part]

    def _with_last_run(self, state: SeedState) -> SeedState:
        """Return a state with the latest run's record, and the clocks of the served version."""
        (meta, own, memory), attempt = state, self._attempt
        assert meta
        assert own
        attempt.tell_of(meta)
        attempt.advanced_at = memory.progress.advanced_at if memory.progress else None
        record = (self._previous.record or RunRecord(attempt)).with_remarks_of(own)
        run, record.etag, record.failing = record.last, own.etag, own.failing
        record.held = {p: one for p, one in record.held.items() if p not in self._moved_parts}
        record.served = memory.versions.served
        if attempt.action == "rollback":
            record.warnings += (f"It was rolled back to this version at {iso(attempt.at)}.",)
        elif run.at == meta.fetched_at:  # the latest run brought it
            record.failures = 0
        record.last = replace(
            attempt, id=run.id, at=run.at, duration_ms=run.duration_ms, action=None
        )
        record.last.outcome = "kept" if record.failures else "published"
        if record.failures:
            record.last.error, record.last.failure = run.error, run.failure
        return SeedState(meta, record, memory)

    def _state_writes(self, state: SeedState) -> list[Write]:
        seed, attempt, before = self._seed, self._attempt, self._previous.record
        writes: list[Write] = [
            Put(own_key(seed, "memory"), encode(state.memory)),
            Put(own_key(seed, "run"), encode(state.record)),
            Append(own_key(seed, "runs"), encode(attempt), HISTORY_LIMIT),
            expiry_write(seed),
        ]
        was, advanced_at = (before and before.last.advanced_at) or 0, attempt.advanced_at or 0
        is_seen = state.record and state.record.advance_seen
        if attempt.action == "accept" and is_seen and advanced_at > was:
            advance = Advance(advanced_at, attempt.newest_item_at)
            writes.append(Append(own_key(seed, "advances"), encode(advance), HISTORY_LIMIT))
        return writes
