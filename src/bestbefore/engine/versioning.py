"""What one run does to a seed's versions: which it adds, what changed, and which go."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Raw
from msgspec.structs import astuple, replace

from bestbefore.data.date_column import WHOLE
from bestbefore.data.profile import Finding
from bestbefore.dates.words import counted
from bestbefore.engine.contents import CandidateCopy, VersionDraft
from bestbefore.engine.fetching import Merge
from bestbefore.engine.identity import digest_of_answer, digests_to_ban, is_as_stored
from bestbefore.engine.previous import Previous, keeps_part_copies
from bestbefore.engine.recall import counts_of, differences
from bestbefore.engine.state import Fetched, SeedState, Versioned
from bestbefore.errors import FetchError
from bestbefore.model.seed import Seed
from bestbefore.runtime.cached_property import cached_property
from bestbefore.runtime.logs import SeedLog, describe
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.envelope import header_of
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Drop, DropVersion, PutVersion, Write
from bestbefore.store.store import Store
from bestbefore.store.versions import (
    Contents,
    Snapshot,
    Unpacked,
    Versions,
    blocks_ended,
    ended,
    surplus,
    with_differences_from,
)
from bestbefore.verdict.broken_releases import of_a_version
from bestbefore.verdict.records import (
    Findings,
    Meta,
    Pointers,
    PublishState,
    RowCounts,
    Version,
    Waiting,
)

if TYPE_CHECKING:
    from bestbefore.data.rows import Rows

_LARGE_BYTES = 8 * MIB
_MOST_NEW_VERSIONS = 3  # of one run: refused parts, another program's copy, and its own


class RefusedPart(NamedTuple):
    answer: Fetched
    candidate: CandidateCopy  # of which it was a part


class Room(IntEnum):
    """How much a write may hold. A store that refuses one is offered the next."""

    ALL = 2
    NO_FILES = 1
    NO_VERSION = 0


class Plan(NamedTuple):
    versioned: Versioned
    writes: list[Write]


class Versioning:
    """What is refused or held is noted here. Planning changes nothing, so it can be repeated."""

    def __init__(
        self, seed: Seed, previous: Previous, merge: Merge, secrets: Secrets, store: Store, now: int
    ) -> None:
        self.seed, self.previous, self.merge = seed, previous, merge
        self.secrets, self.store, self.now = secrets, store, now
        self.pointers = previous.memory.versions
        self.key = own_key(seed, "versions")
        self.refused_parts: dict[str, RefusedPart] = {}
        self.refused_whole: CandidateCopy | None = None
        self.held: dict[str, Findings] = {}  # by part, of those that are refused for their findings
        self.served_rows: dict[str, Rows] = {}  # by part, as far as they have been read
        self._has_renewed_bans = False

    @cached_property
    def stored(self) -> Versions:
        """The versions, with the contents that a new one needs. A run reads them once."""
        pointers = self.pointers
        waiting = [one.version for part, one in pointers.waiting.items() if part == WHOLE]
        keeps_all = self.seed.keep == "all" and self.most_bytes is None
        # Without its pointers, which may have been lost, only the store knows the next number.
        lists_all = not (keeps_all and pointers.served and self.previous.memory.digests)
        ended_blocks = blocks_ended(pointers.served, pointers.last + _MOST_NEW_VERSIONS)
        sound = _sound_versions(self.previous.memory)
        loaded = [pointers.served, *waiting, *sound, *pointers.block_ends[:ended_blocks]]
        return Versions(self.seed, self.store, list(filter(None, loaded)), lists_all=lists_all)

    @cached_property
    def served(self) -> Unpacked | None:
        return self.stored.readable(self.pointers.served)

    @cached_property
    def served_contents(self) -> Contents | None:
        return self.served.contents() if self.seed.keep_data and self.served else None

    @property
    def most_bytes(self) -> int | None:
        return self.seed.most_kept_bytes(self.store.backend.default_keep_size)

    def needed(self, pointers: Pointers, candidate: CandidateCopy | None) -> set[int]:
        """Return the versions beside the served one that must stay: waiting, held and sound."""
        memory = candidate.step.after.memory if candidate else self.previous.memory
        waiting = {one.version for one in pointers.waiting.values()}
        held = {one.version for part, one in self.previous.held.items() if part in pointers.waiting}
        return waiting | held | _sound_versions(memory)

    def bans(self) -> dict[str, dict[str, int]]:
        """Return `Pointers.withdrawn`, which the guards may refine, for the present `ignore`."""
        bans = self.pointers.withdrawn
        if bans and self.previous.has_other_ignore and not self._has_renewed_bans:
            self._has_renewed_bans, versions = True, Versions(self.seed, self.store)
            for part, own in bans.items():
                for unpacked in filter(None, map(versions.readable, set(own.values()))):
                    digests = digests_to_ban(self.seed, PublishState(), unpacked.contents())
                    own |= dict.fromkeys(digests.get(part, ()), unpacked.version.number)
        return bans

    def is_served(self, candidate: CandidateCopy) -> bool:
        """Return whether a candidate is the same version as the served copy."""
        previous, known = self.previous, self.previous.memory.digests.get(WHOLE)
        if not (self.seed.keep_data and previous.has_copy):
            return False
        if known and previous.is_ours:
            return known == candidate.new.digests[WHOLE]
        if not (previous.envelope and previous.envelope.is_kept):
            return False
        whole, forms = candidate.whole, (previous.envelope.payload, candidate.payloads.data)
        content = whole.content if whole and whole.content and not whole.content.table else None
        if len({digest_of_answer(self.seed, form, WHOLE, content) for form in forms}) == 1:
            return True
        if self.seed.transform or not self.seed.source:
            return False
        if whole:
            return is_as_stored(self.seed, *forms, WHOLE, whole.content)
        old, new = previous.copies() or {}, self.merge.copies
        return old.keys() == new.keys() and all(
            is_as_stored(
                self.seed, bytes(old[part].data), bytes(new[part].data), part, answer.content
            )
            for part, answer in self.merge.fresh().items()
        )

    def refused(self) -> dict[str, str]:
        """Return the digest of each answer that the guards have refused, by part."""
        candidates = {part: one.candidate for part, one in self.refused_parts.items()}
        candidates |= {WHOLE: self.refused_whole} if self.refused_whole else {}
        return {part: one.new.digests[part] for part, one in candidates.items()}

    def known_as(self, part: str, digest: str) -> int | None:
        """Return the version that a refused answer is already: a waiting or a withdrawn one."""
        if (waiting := self.pointers.waiting.get(part)) and waiting.digest == digest:
            return waiting.version
        return self.pointers.withdrawn.get(part, {}).get(digest) or None

    def number_for(self, part: str, digest: str) -> int:
        """Return the number of the version that will hold a refused answer."""
        is_second = part == WHOLE and bool(self.new_refused_parts())
        return self.known_as(part, digest) or self.pointers.last + 1 + is_second

    def new_refused_parts(self) -> dict[str, RefusedPart]:
        refused = self.refused_parts.items()
        return {
            part: one
            for part, one in refused
            if not self.known_as(part, one.candidate.new.digests[part])
        }

    def needs_a_version(self, candidate: CandidateCopy | None) -> bool:
        """Return whether a publish is anything but the served version again."""
        if candidate is None or not self.seed.keep_data:
            return False
        known = self.previous.memory.digests.get(WHOLE)
        is_whole = self.pointers.served and not self.previous.has_damaged_version
        return not (
            is_whole and known == candidate.new.digests[WHOLE] and self.is_served(candidate)
        )

    def plan(
        self,
        candidate: CandidateCopy | None,
        *,
        is_published: bool,
        room: Room = Room.ALL,
        prunes: bool = True,
    ) -> Plan:
        """Return the plan for a run. It has no `candidate` if nothing has changed, or it failed."""
        if not self.seed.keep_data:
            if not (is_published and self.pointers.last):
                return Plan(Versioned(self.pointers), [])
            return Plan(Versioned(Pointers()), [Drop(self.key)])
        return _Planner(self, room).plan(candidate, is_published, prunes)

    def giving_way(
        self, plan: Plan, candidate: CandidateCopy | None, needed_bytes: int
    ) -> Iterator[tuple[Plan, bool]]:
        """Yield the plan with ever more of the oldest versions deleted, for a store that is full.

        Beside each is whether those take as many bytes as are needed.
        """
        puts = {w.version.number: w.version for w in plan.writes if isinstance(w, PutVersion)}
        pointers, stored = plan.versioned.pointers, Versions(self.seed, self.store).by_number
        rows, needed = stored | puts, {pointers.served, *self.needed(pointers, candidate)}
        others = deque(number for number in stored if number not in needed)
        oldest, freed_bytes, wanted_bytes = [], 0, max(needed_bytes, 1)
        while others:
            while others and freed_bytes < wanted_bytes:
                oldest.append(others.popleft())
                freed_bytes += rows[oldest[-1]].size
            gone = with_differences_from(rows, oldest)
            warning = f"The store was full, so {counted(len(gone), 'earlier version')} gave way."
            versioned = plan.versioned._replace(
                pointers=_without(pointers, gone), warnings=(*plan.versioned.warnings, warning)
            )
            kept = (
                w
                for w in plan.writes
                if not (isinstance(w, PutVersion) and w.version.number in gone)
            )
            drops = (DropVersion(self.key, number) for number in gone)
            yield Plan(versioned, [*drops, *kept]), freed_bytes >= needed_bytes
            wanted_bytes = 4 * freed_bytes + 1


class _Planner:
    """One try. It reads the store once, and only if a version comes or goes."""

    def __init__(self, run: Versioning, room: Room) -> None:
        self._run, self._room, self._seed, self._now = run, room, run.seed, run.now
        self._log = SeedLog(run.seed.name)
        self._pointers = replace(run.pointers, waiting=dict(run.pointers.waiting))
        self._most_bytes = run.most_bytes
        self._puts: dict[int, PutVersion] = {}
        self._warnings: list[str] = []

    def plan(self, candidate: CandidateCopy | None, is_published: bool, prunes: bool) -> Plan:
        run, pointers = self._run, self._pointers
        parts, whole = run.new_refused_parts(), run.refused_whole
        whole = None if whole is None or run.known_as(WHOLE, whole.new.digests[WHOLE]) else whole
        is_new, retention = run.needs_a_version(candidate), f"{self._seed.keep} {self._most_bytes}"
        reads = is_new or parts or whole or (is_published and pointers.retention != retention)
        numbers: dict[str, int] = {}  # of the new versions of refused answers, by part
        if reads:
            self._read()
            numbers |= dict.fromkeys(parts, self._add_refused_parts(parts)) if parts else {}
            numbers |= {WHOLE: self._add_refused_whole(whole)} if whole else {}
        versioned = self._add_served(candidate) if candidate and is_new else Versioned(pointers)
        self._note_waiting(numbers, is_published)
        gone: set[int] = set()
        if reads and prunes:
            gone, pointers.retention = self._surplus(candidate), retention
        writes: list[Write] = [DropVersion(run.key, number) for number in gone]
        writes += [put for number, put in self._puts.items() if number not in gone]
        return Plan(
            versioned._replace(pointers=_without(pointers, gone), warnings=tuple(self._warnings)),
            writes,
        )

    def _read(self) -> None:
        pointers, run = self._pointers, self._run
        self._stored, self._served, self._served_contents = (
            run.stored,
            run.served,
            run.served_contents,
        )
        rows = self._stored.by_number.values()
        pointers.last = max([pointers.last, *self._stored.by_number, *self._stored.unreadable])
        pointers.last_turn = max([pointers.last_turn, *(row.turn for row in rows)])

    def _new_version(self, meta: Meta) -> Version:
        self._pointers.last += 1
        version = Version(self._pointers.last, self._now, "rejected", records=meta.record_count)
        return replace(
            version, newest_item_at=meta.newest_item_at, compared_with=self._pointers.served
        )

    def _draft_of(self, candidate: CandidateCopy) -> VersionDraft:
        run = self._run
        served = self._served_contents if run.previous.is_ours else None
        draft = VersionDraft.of(self._seed, run.secrets, candidate, run.merge, served)
        draft.contents.snapshot = snapshot_of(self._seed, candidate.step.after)
        return draft

    def _add_refused_parts(self, parts: Mapping[str, RefusedPart]) -> int:
        answers = {name: one.answer for name, one in parts.items()}
        counts = [answer.outline.records for answer in answers.values()]
        records = None if None in counts else sum(filter(None, counts))
        version = replace(self._new_version(Meta(record_count=records)), parts=list(parts))
        self._note_findings(version, parts)
        draft = VersionDraft.of_parts(self._seed, self._run.secrets, answers)
        candidate = next(iter(parts.values())).candidate  # which has had them all
        draft.contents.snapshot = snapshot_of(self._seed, candidate.step.after)
        draft.contents.public = candidate.payloads.data if self._seed.reshapes_parts else None
        if self._served_contents:
            self._compare(version, self._served_contents, draft)
        self._put(version, draft)
        return version.number

    def _note_findings(self, version: Version, parts: Collection[str]) -> None:
        held = self._run.held
        version.findings = of_a_version({part: held.get(part) for part in parts})
        version.state = "held" if held.keys() >= set(parts) else "rejected"

    def _add_refused_whole(self, candidate: CandidateCopy) -> int:
        version, draft = self._new_version(candidate.meta), self._draft_of(candidate)
        self._note_findings(version, [WHOLE])
        self._compare(version, self._served_contents, draft)
        new, waiting = self._put(version, draft), self._pointers.waiting.get(WHOLE)
        before = self._stored.readable(waiting.version) if waiting and new else None
        if before and before.version.state in ("held", "rejected"):
            is_in_block = blocks_ended(before.version.number, version.number) < 2
            self._repack([PutVersion(self._run.key, *before.packed(new if is_in_block else None))])
        return version.number

    def _add_served(self, candidate: CandidateCopy) -> Versioned:
        run, pointers, previous = self._run, self._pointers, self._run.previous
        is_same, known = run.is_served(candidate), previous.memory.digests.get(WHOLE)
        if is_same and self._served and (previous.is_ours or known == candidate.new.digests[WHOLE]):
            if not known:
                self._complete(self._served.version, self._draft_of(candidate))
            return Versioned(pointers)
        for row in self._stored.by_number.values():
            if row.state == "served":
                self._puts[row.number] = PutVersion(run.key, ended(row, self._now))
        old = self._served_contents
        if not is_same and previous.is_kept and not (self._served and previous.is_ours):
            old, pointers.served = self._add_stored_copy(), pointers.last
        outlines = candidate.step.after.memory.outlines
        findings = of_a_version({part: outline.findings for part, outline in outlines.items()})
        if old is self._served_contents and (held := self._held_as(candidate)):
            return self._serve_held(held, findings)
        version = self._serving(self._new_version(candidate.meta), self._now)
        version.findings = findings
        changes = self._compare(version, old, draft := self._draft_of(candidate))
        versioned = Versioned(pointers, version.number, changes)
        if changes and not (known or is_same):
            versioned = versioned._replace(is_news=True)
            draft.contents.snapshot = snapshot_of(
                self._seed, candidate.step.with_versions(versioned).after
            )
        new = self._put(version, draft)
        if new is None and candidate.payloads.data == b"null":
            why = "holds a credential" if draft.lacks_a_file else "is too"
            raise FetchError(
                f"the table is too large for the store as JSON, and its file {why}; keep fewer"
                " rows with `where`, or set keep_data = false"
            )
        self._point_at(new)
        return versioned._replace(served=pointers.served or None)

    def _held_as(self, candidate: CandidateCopy) -> Unpacked | None:
        """Return the held version that a candidate is, if it is the one that waits."""
        waiting = self._pointers.waiting.get(WHOLE)
        if waiting is None or waiting.digest != candidate.new.digests[WHOLE]:
            return None
        held = self._stored.readable(waiting.version)
        return held if held and held.version.state == "held" and not held.version.base else None

    def _serve_held(self, held: Unpacked, findings: list[Finding]) -> Versioned:
        row = replace(self._serving(held.version, self._now), findings=findings)
        self._puts[row.number] = PutVersion(self._run.key, row)
        self._point_at(held._replace(version=row))
        counts = (
            None if row.added is None else RowCounts(row.added, row.removed or 0, row.revised or 0)
        )
        return Versioned(self._pointers, row.number, counts)

    def _point_at(self, new: Unpacked | None) -> None:
        if self._served and new:
            left = left_behind(self._seed, self._served, self._run.previous, self._now)
            self._repack(self._stored.replacing(left, new, self._pointers))
        self._pointers.served = new.version.number if new else 0

    def _serving(self, version: Version, since: int) -> Version:
        self._pointers.last_turn += 1
        return replace(
            version, state="served", served=[(since, None)], turn=self._pointers.last_turn
        )

    def _complete(self, version: Version, draft: VersionDraft) -> None:
        """Give the publisher's files to a version that was made from a stored copy."""
        is_a_base = any(row.base == version.number for row in self._stored.by_number.values())
        has_files = any(answer.files for answer in draft.contents.answers.values())
        if has_files and not (version.files or is_a_base):
            self._put(version, draft)

    def _add_stored_copy(self) -> Contents:
        """Keep a served copy that is no version, such as another program's, and return it."""
        previous, seed = self._run.previous, self._seed
        assert previous.envelope
        copies = previous.copies() if keeps_part_copies(seed) and previous.is_ours else None
        contents = Contents.of_copy(previous.envelope.payload, seed.parts, copies)
        memory = previous.memory if previous.is_ours else replace(previous.memory, digests={})
        contents.snapshot = snapshot_of(seed, previous.state._replace(memory=memory))
        version, draft = self._new_version(previous.meta), VersionDraft(seed, self._run.secrets, {})
        version.seen_at = min(previous.meta.fetched_at or self._now, self._now)
        draft.contents = contents
        self._put(ended(self._serving(version, version.seen_at), self._now), draft)
        return contents

    def _compare(
        self, version: Version, old: Contents | None, new: VersionDraft
    ) -> RowCounts | None:
        """Note in a version how its rows differ. A failure to tell does not keep it out."""
        if old is None:
            if not self._pointers.served:
                version.added, version.removed, version.revised = version.records or 0, 0, 0
            return None
        read = {part: answer.content for part, answer in new.answers.items() if answer.content}
        try:
            known = self._run.served_rows if old is self._served_contents else {}
            found = differences(self._seed, old, new.contents, read, version.parts, known)
        except Exception as error:
            self._warn(f"Its rows could not be compared with those before: {describe(error)}")
            self._log.debug_traceback(error)
            return None
        for name in dict.fromkeys(name for one in found.values() for name in one.unknown_key):
            self._warn(f"The rows have no column {name!r}, which `row_key` names.")
        version.added, version.removed, version.revised = astuple(changes := counts_of(found))
        if self._served and len(self._served.encoded) > _LARGE_BYTES:
            from bestbefore.data.arrays import release_memory

            found.clear()
            self._run.served_rows.clear()
            release_memory()  # before packing takes as much again
        return changes

    def _put(self, version: Version, draft: VersionDraft) -> Unpacked | None:
        """Add a version, without its files if there is no room for them; or return None."""
        if draft.lacks_a_file:
            self._warn("The file repeats a credential that cannot be taken out, so it is not kept.")
        for needed in (Room.ALL, Room.NO_FILES):
            if self._room < needed:
                continue
            contents = draft.contents if needed is Room.ALL else draft.without_files()
            if not all(one.files or one.json for one in contents.answers.values()):
                break
            new = Unpacked.of(replace(version, is_redacted=draft.is_redacted), contents)
            row, packed = new.packed()
            if len(packed) <= self._run.store.backend.largest_content:
                if contents != draft.contents:
                    self._warn("The store cannot take the file, so only its data is kept.")
                self._puts[row.number] = PutVersion(self._run.key, row, packed)
                return new
        self._warn("The store has no room for this answer as a version.")
        return None

    def _repack(self, puts: list[PutVersion]) -> None:
        largest = self._run.store.backend.largest_content if self._room is Room.ALL else 0
        self._puts |= {put.version.number: put for put in puts if put.version.size <= largest}

    def _note_waiting(self, numbers: Mapping[str, int], is_published: bool) -> None:
        """Note what the source sends and the guards refuse. A good answer ends the wait."""
        run, waiting = self._run, self._pointers.waiting
        if is_published:
            for part in waiting.keys() - run.merge.unanswered() - run.held.keys():
                del waiting[part]
        for part, digest in run.refused().items():
            whole = run.refused_whole if part == WHOLE else None
            snapshot = snapshot_of(self._seed, whole.step.after) if whole else b"null"
            number = run.known_as(part, digest) or numbers[part]
            if part not in numbers or number in self._puts:
                waiting[part] = Waiting(number, digest, self._now, Raw(snapshot))
            else:
                waiting.pop(part, None)

    def _surplus(self, candidate: CandidateCopy | None) -> set[int]:
        rows = self._stored.by_number | {n: put.version for n, put in self._puts.items()}
        needed = self._run.needed(self._pointers, candidate)
        gone = surplus(rows, needed, self._seed.keep, self._most_bytes, self._now)
        return gone | {n for n in self._stored.unreadable if n < max(gone, default=0)}

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)
            self._log.warning("%s", warning)


def _sound_versions(memory: PublishState) -> set[int]:
    return {one.sound.version for one in memory.outlines.values() if one.sound}


def snapshot_of(seed: Seed, state: SeedState) -> bytes:
    """Return a state as a version holds it."""
    assert state.meta
    meta = replace(state.meta, fetched_at=state.meta.fetched_at or 1)
    return Snapshot.encoded(header_of(meta, seed.schema_version), state.record, state.memory)


def left_behind(seed: Seed, served: Unpacked, previous: Previous, now: int) -> Unpacked:
    """Return the served version as it is to be kept, with the state in which it was last served."""
    last = snapshot_of(seed, previous.state) if previous.has_copy and previous.is_ours else b""
    return Unpacked(ended(served.version, now), served.encoded, last or served.last_snapshot)


def _without(pointers: Pointers, gone: Collection[int]) -> Pointers:
    """Return the pointers once some versions are deleted. Their content stays withdrawn."""
    withdrawn = {
        part: {digest: 0 if number in gone else number for digest, number in bans.items()}
        for part, bans in pointers.withdrawn.items()
    }
    return replace(pointers, withdrawn=withdrawn)
