"""From a version to the state and the writes that serve it: whole, or some of its parts."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from bestbefore.engine import recall
from bestbefore.engine.deciding import Decider
from bestbefore.engine.new_copy import fits_under_a_key
from bestbefore.engine.previous import Previous, keeps_part_copies
from bestbefore.engine.state import NewCopy, NotAsked, Observation, SeedState, Step
from bestbefore.engine.versioning import Versioning
from bestbefore.engine.writes import publish_writes
from bestbefore.errors import (
    ConfigError,
    FetchError,
    Unusable,
    nearest,
)
from bestbefore.model.seed import Seed
from bestbefore.runtime import payload
from bestbefore.store.envelope import header_in, meta_ttl, mirror_of, wrap
from bestbefore.store.keys import own_key
from bestbefore.store.protocol import Drop, Large, Put, Write
from bestbefore.store.store import Store
from bestbefore.store.versions import Contents, Snapshot, Unpacked, Versions
from bestbefore.verdict.records import (
    Outline,
    PartCopy,
    PublishState,
    Version,
)


class Restoration(NamedTuple):
    state: SeedState
    writes: list[Write]


def of_whole(
    seed: Seed,
    previous: Previous,
    versions: Versions,
    unpacked: Unpacked,
    snapshot: Snapshot,
    store: Store,
) -> Restoration:
    """Return a version's copy, parts and extra keys, as they were at the time of a snapshot."""
    contents, header = unpacked.contents(), snapshot.header
    with recall.reading(seed, unpacked.version.number):
        data = recall.public_json(seed, contents)
    if unpacked.version.files and not fits_under_a_key(data, store.backend.largest_value):
        data = b"null"
    extra_keys = list(dict.fromkeys([*snapshot.memory.extra_keys, *previous.memory.extra_keys]))
    memory = replace(snapshot.memory, extra_keys=extra_keys, payload_size=len(data))
    failing = previous.record.failing if previous.record else {}
    record = replace(snapshot.record, etag=payload.digest(data), failing=failing)
    extras = contents.extra_envelopes
    outdated = _written_since(snapshot, [key for key in extra_keys if key not in extras], store)
    extras |= _last_written(outdated & set(snapshot.memory.extra_keys), unpacked.version, versions)
    writes: list[Write] = [
        Put(seed.key, wrap(header, data), seed.ttl_ms),
        Put(seed.meta_key, mirror_of(header), meta_ttl(seed.ttl_ms)),
        _copies_write(seed, contents, snapshot),
        *map(Drop, sorted(outdated - extras.keys())),
        *(Put(key, value, seed.ttl_ms) for key, value in extras.items()),
    ]
    return Restoration(SeedState(snapshot.meta, record, memory), writes)


def _copies_write(seed: Seed, contents: Contents, snapshot: Snapshot) -> Write:
    key, answers = own_key(seed, "parts"), contents.answers
    if not keeps_part_copies(seed):
        return Drop(key)
    copies = {
        name: PartCopy(Raw(recall.answer_json(seed, answers[name])), part.fetched_at)
        for name, part in (snapshot.meta.parts or {}).items()
        if name in answers and part.fetched_at
    }
    return Put(key, encode(copies))


def _written_since(snapshot: Snapshot, keys: list[str], store: Store) -> set[str]:
    """Return those of some extra keys that are no longer as they were at a snapshot."""
    found = set(keys) - set(snapshot.memory.extra_keys)
    for key, value in zip(keys, store.peek(keys) if keys else [], strict=True):
        head = value.head if isinstance(value, Large) else value
        header = header_in(head) if isinstance(head, bytes) else None
        if not header or header["fetchedAt"] > snapshot.header["fetchedAt"]:
            found.add(key)
    return found


def _last_written(keys: set[str], before: Version, versions: Versions) -> dict[str, bytes]:
    """Return what the versions before one last wrote under some extra keys."""
    found: dict[str, bytes] = {}
    earlier = [
        v for v in versions.by_number.values() if v.state == "earlier" and 0 < v.turn < before.turn
    ]
    for version in sorted(earlier, key=lambda one: one.turn, reverse=True):
        if keys - found.keys() and (unpacked := versions.readable(version.number)):
            found = {
                k: v for k, v in unpacked.contents().extra_envelopes.items() if k in keys
            } | found
    return found


class TakenPart(NamedTuple):
    """The version from which a part is taken, and when the part's answer last came."""

    unpacked: Unpacked
    fetched_at: int


def of_parts(run: Versioning, taken: Mapping[str, TakenPart], before: SeedState) -> Restoration:
    """Return a new version, of these parts and the others as they are served.

    It goes the way of a run that has asked for nothing, as of the latest fetch among its parts.
    """
    seed, merge = run.seed, run.merge
    merge.now = max(
        [run.previous.meta.fetched_at or 0, *(one.fetched_at for one in taken.values())]
    )
    answers, memory = _with_parts(seed, taken, before.memory)
    merge.answers, before = dict(answers), before._replace(memory=memory)

    def step(new: NewCopy) -> Step:
        seen = Observation("", 0, new, dict(merge.answers), turns=memory.turns or list(seed.parts))
        return Step(seed, before, seen, merge.now)

    try:
        candidate = Decider(run, step, accept=True).decide(None)
        versioned, writes = run.plan(candidate, is_published=True, prunes=False)
    except (FetchError, ConfigError) as error:
        raise Unusable(f"{seed.name} cannot be made of those parts: {error}") from None
    after = candidate.step.with_versions(versioned).after
    writes += publish_writes(seed, after, candidate.payloads, run.previous, merge)
    return Restoration(after, writes)


def _with_parts(
    seed: Seed, taken: Mapping[str, TakenPart], memory: PublishState
) -> tuple[dict[str, NotAsked], PublishState]:
    """Return each part's answer, and the memory with what the versions know of those taken."""
    answers = dict.fromkeys(seed.parts, NotAsked())
    memory = replace(memory, readings=dict(memory.readings), outlines=dict(memory.outlines))
    memory.dated_parts = [name for name in memory.dated_parts if name not in taken]
    versions = {one.unpacked.version.number: one.unpacked for one in taken.values()}
    opened = {n: (one.contents(), one.snapshot().memory) for n, one in versions.items()}
    for part, (unpacked, fetched_at) in taken.items():
        contents, then = opened[number := unpacked.version.number]
        if part not in contents.answers or part not in seed.parts:
            known = [name for name in contents.answers if name in seed.parts]
            problem = f"version {number} has no part {part!r}; {nearest(part, known)}"
            raise ConfigError(problem, seed=seed.name)
        with recall.reading(seed, number):
            copy = PartCopy(Raw(recall.answer_json(seed, contents.answers[part])), fetched_at)
        outline = memory.outlines[part] = then.outlines.get(part, Outline())
        answers[part] = NotAsked(contents.answers[part], copy, outline, then.digests.get(part))
        if part in then.dated_parts:
            memory.readings[part] = [summary.at(fetched_at) for summary in then.readings[part]]
            memory.dated_parts.append(part)
    for _, then in opened.values():
        memory.first_dates = then.first_dates | memory.first_dates
    return answers, memory


def before_its_advance(part: str, state: SeedState, then: Snapshot) -> SeedState:
    """Return the present state; with the clocks of an earlier one, if this part has set them."""
    meta, record, memory = state
    if memory.label_of(part) != memory.label_of(None) or not (record and then.memory.progress):
        return state
    progress = replace(then.memory.progress, label=None, newest=None, digest=None)
    memory = replace(memory, progress=progress, revision=None)
    return SeedState(meta, replace(record, arrival=then.record.arrival), memory)
