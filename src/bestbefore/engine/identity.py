"""How a seed's answer is known again: as the same version, as withdrawn, or as no advance."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from bestbefore.data import digests
from bestbefore.data.cells import as_cell
from bestbefore.data.date_column import WHOLE, DateColumn
from bestbefore.engine.fetching import Merge
from bestbefore.engine.recall import answer_json
from bestbefore.engine.state import Fetched, NotAsked
from bestbefore.model.paths import json_path
from bestbefore.model.seed import Seed
from bestbefore.runtime.payload import decode, digest
from bestbefore.runtime.secrets import Secrets
from bestbefore.store.envelope import Envelope, unwrap
from bestbefore.store.versions import Contents
from bestbefore.verdict.records import OF_A_COPY, PublishState

if TYPE_CHECKING:
    from bestbefore.data.content import Content


def digest_of_rows(seed: Seed, answer: Fetched, part: str, secrets: Secrets) -> str | None:
    """Return `Outline.digest`."""
    if not (content := answer.content):
        return None
    if content.table:
        return _of_table(content.table.valued_digest, content.valued)
    if content.counted is None:
        return None
    rows = digests.counted_rows(seed.ignore, answer.data, content.counted, part)
    return digests.unordered_digest(decode(secrets.encode(rows)))


def _of_table(rows_digest: int, rows: int) -> str:
    return digest(f"{rows_digest} {rows}")


def digest_of_progress(
    seed: Seed, whole: Fetched | None, merge: Merge, encoded: bytes
) -> tuple[str, tuple[str, ...]]:
    """Return what changes with any change outside `ignore`, and the warnings about its paths."""
    contents = {n: a.content for n, a in ({WHOLE: whole} if whole else merge.fresh()).items()}
    shapes = {name: one.shape for name, one in contents.items() if one and one.table}
    if shapes and not seed.transform:  # its headings say as much as all of its rows
        encoded = msgspec.json.encode(shapes.get(WHOLE, shapes))
    is_by_part = seed.source and not (whole or seed.transform)
    compared, unmatched = None, tuple[str, ...]()
    if seed.ignore or not is_by_part:
        compared, unmatched = digests.without_ignored(seed.ignore, encoded, bool(seed.parts))
    if is_by_part:
        return digests.ordered_digest({n: merge.digest_of(n) for n in merge.copies}), unmatched
    return (whole and whole.outline.digest) or digests.unordered_digest(compared), unmatched


def version_digests(
    seed: Seed,
    whole: Fetched | None,
    merge: Merge,
    encoded: bytes,
    dates: DateColumn | None,
    memory: PublishState,
) -> dict[str, str]:
    """Return what tells a version from any other, for each part and for the `WHOLE`."""
    found = {}
    for name, copy in merge.copies.items():
        content, known = None, memory.digests.get(name)
        if isinstance(answer := merge.answers[name], Fetched):
            content, known = answer.content, None
        elif isinstance(answer, NotAsked) and answer.kept:
            known = answer.digest
        found[name] = known or digest_of_answer(seed, bytes(copy.data), name, content)
    if whole or seed.reshapes_parts:
        content = whole.content if whole else None
        own = digest_of_answer(seed, encoded, WHOLE, content)
    else:
        own = digests.ordered_digest(found)
    # Its code may have taken its date from outside the items.
    furthest = dates.furthest() if dates and seed.content_dates else None
    return found | {WHOLE: digest(f"{own} {furthest}") if furthest else own}


def digest_of_answer(seed: Seed, encoded: bytes, part: str, content: "Content | None") -> str:
    """Return the `version_digest` of a part's own answer, or of the public form."""
    is_reshaped = part == WHOLE and seed.transform
    if content and content.table and not is_reshaped:
        known = _of_table(content.table.digest, content.records)
        return digest(f"{known} {content.stray_lines}") if content.stray_lines else known
    if part == WHOLE:
        data, _ = digests.without_ignored(seed.ignore, encoded, bool(seed.parts))
    else:
        data = digests.part_without_ignored(seed.ignore, encoded, part)
    is_document = seed.source and seed.source.kind in ("json", "command") and not is_reshaped
    given = seed.source.given if seed.source and is_document else {}
    path = None if "pages" in given else given.get("items")  # of pages, only the items are stored
    items = json_path(path).find(data) if path else None
    dates = set(content.end_dates()) if content and (path or isinstance(data, dict)) else ()
    return digests.version_digest(data, items, dates)


def digests_as_a_copy(
    seed: Seed, encoded: bytes, part: str, content: "Content | None" = None
) -> set[str]:
    """Return the digests that an answer would have, had it been found stored under the seed's key.

    Such a copy may have only the rows with a value, and a table's cells as text.
    """
    forms = [digests.part_without_ignored(seed.ignore, encoded, part)]
    if content and content.table and forms[0]:
        forms.append(rows := content.table.with_values(forms[0]))
        forms.append([{name: as_cell(cell) for name, cell in row.items()} for row in rows])
    elif content and content.counted is not None:
        forms.append(digests.counted_rows(seed.ignore, content.data, content.counted, part))
    wrapped = forms if part == WHOLE else [{part: form} for form in forms]
    return {OF_A_COPY + digests.unordered_digest(form) for form in wrapped}


def digests_to_ban(
    seed: Seed, memory: PublishState, contents: Contents | None
) -> dict[str, list[str]]:
    """Return by part the digests that know a version again; the first tells it from others.

    Its `contents` are needed only if it was made from a stored copy, or under another `ignore`.
    """
    if contents and not (memory.digests and memory.ignore == seed.ignore):
        forms = {part: answer_json(seed, answer) for part, answer in contents.answers.items()}
        return {
            part: [digest_of_answer(seed, form, part, None), *digests_as_a_copy(seed, form, part)]
            for part, form in forms.items()
        }
    of_rows = {p: filter(None, (o.digest, o.public_digest)) for p, o in memory.outlines.items()}
    return {
        part: [known, *of_rows.get(part, ())]
        for part, known in memory.digests.items()
        if part != WHOLE or not seed.parts
    }


def is_as_stored(
    seed: Seed, copy: bytes, encoded: bytes, part: str, content: "Content | None"
) -> bool:
    """Return whether an answer differs from a stored copy only in what such a copy may lack."""
    known = digests_as_a_copy(seed, encoded, part, content)
    return not known.isdisjoint(digests_as_a_copy(seed, copy, part))


def with_extra_keys(seed: Seed, known: str, envelopes: Mapping[str, bytes]) -> str:
    """Return the digest of a version, given that of its public form."""
    payloads = {
        key: (unwrap(value) or Envelope(None, b"null")).payload for key, value in envelopes.items()
    }
    own = {key: digest_of_answer(seed, encoded, key, None) for key, encoded in payloads.items()}
    return digests.ordered_digest([known, own])
