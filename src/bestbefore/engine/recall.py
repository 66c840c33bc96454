"""Reading versions: their data, their files, and what changed from one to another."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import Raw

from bestbefore.data.date_column import WHOLE
from bestbefore.data.digests import part_without_ignored
from bestbefore.errors import ConfigError, FetchError, NoData, Unusable, nearest
from bestbefore.model.seed import Seed
from bestbefore.runtime import payload
from bestbefore.store.envelope import Envelope
from bestbefore.store.renaming import as_stored, read_envelope
from bestbefore.store.store import Store
from bestbefore.store.versions import Contents, File, KeptAnswer, Unpacked, Versions
from bestbefore.verdict.records import RowCounts

if TYPE_CHECKING:
    from bestbefore.data.content import Content
    from bestbefore.data.difference import Difference
    from bestbefore.data.rows import Rows


def versions_of(seed: Seed, store: Store) -> Versions:
    (seed,) = as_stored([seed], store)
    return Versions(seed, store)


def served_envelope(seed: Seed, store: Store) -> Envelope | None:
    """Return the served copy; from its file, if it is a table that is too large for its key."""
    envelope = read_envelope(seed, store)
    if envelope is None or envelope.is_kept or not seed.keeps_files:
        return envelope
    versions = versions_of(seed, store)
    if not versions.by_number:  # it was published with keep_data = false
        return envelope
    return envelope._replace(payload=as_envelope(seed, versions.read(versions.served())).payload)


def served_data(seed: Seed, store: Store) -> Any:
    envelope = served_envelope(seed, store)
    return envelope.data() if envelope else None


def as_envelope(seed: Seed, kept: Unpacked) -> Envelope:
    """Return a version's public form, under the header that it was last served with."""
    with reading(seed, kept.version.number):
        return Envelope(kept.snapshot().header, public_json(seed, kept.contents()))


@contextmanager
def reading(seed: Seed, number: int) -> Iterator[None]:
    try:
        yield
    except FetchError as error:
        hint = f"`bestbefore get {seed.name} --version {number} --file` gives it as it came"
        raise Unusable(f"version {number} of {seed.name} cannot be read: {error}; {hint}") from None


def public_json(seed: Seed, contents: Contents) -> bytes:
    if contents.public is not None:
        return contents.public
    if WHOLE in contents.answers:
        return answer_json(seed, contents.answers[WHOLE])
    return msgspec.json.encode({n: Raw(answer_json(seed, a)) for n, a in contents.answers.items()})


def answer_json(seed: Seed, answer: KeptAnswer) -> bytes:
    from bestbefore.sources.source import read_again

    if answer.json is not None:
        return answer.json
    content = read_again(seed, answer, for_rows=False)
    return content.table.json if content.table else payload.encode(content.data)


class KeptFile(NamedTuple):
    """One file of a version. `name` is fit to save it under."""

    name: str
    content: bytes


def files_of(seed: Seed, kept: Unpacked, part: str | None, page: int | None) -> list[KeptFile]:
    """Return a version's files, or those of one part, or one page. Raises NoData if it has none."""
    answers, number = kept.contents().answers, kept.version.number
    if part is not None and part not in answers:
        raise ConfigError(
            f"it has no stored part {part!r}; {nearest(part, answers)}", seed=seed.name
        )
    found = [
        KeptFile(
            _file_name([seed.name, f"v{number}", name, f"p{at}" * (len(own.files) > 1)], file),
            file.content,
        )
        for name, own in answers.items()
        for at, file in enumerate(own.files, 1)
        if part in (None, name) and page in (None, at)
    ]
    if found:
        return found
    if page is not None and kept.version.files:
        raise NoData(f"version {number} of {seed.name} has no page {page}")
    why = "the seed keeps only its data"
    if seed.keeps_files:
        why = "it is from before files were kept, or its file was too large or held a credential"
    raise NoData(f"version {number} of {seed.name} has no file: {why}")


def _file_name(words: list[str], file: File) -> str:
    from bestbefore.fetch.formats import extension_of

    stem = "-".join(filter(None, words))
    safe = "".join(
        sign if sign.isascii() and (sign.isalnum() or sign in "-_") else "_" for sign in stem
    )
    mark = "" if safe == stem else f"-{payload.digest(stem)[:6]}"  # so that no two are the same
    return f"{safe[:150]}{mark}.{extension_of(file.content, file.content_type)}"


def differences(
    seed: Seed,
    old: Contents,
    new: Contents,
    read: Mapping[str, "Content"] = {},
    only: Collection[str] = (),
    old_rows: Mapping[str, "Rows"] = {},
) -> dict[str, "Difference"]:
    """Return the difference for each part that has one, or `only` for some.

    `read` has the new files that have been read already, and `old_rows` the old. Raises FetchError
    if a file cannot be read, or is too large to compare.
    """
    from bestbefore.data.difference import Difference

    sides = [_compared_answers(old), _compared_answers(new)]
    if (WHOLE in sides[0]) != (WHOLE in sides[1]):
        sides = [{WHOLE: KeptAnswer(public_json(seed, one))} for one in (old, new)]
    found = {}
    for part in (only if WHOLE not in sides[0] else ()) or dict.fromkeys([*sides[1], *sides[0]]):
        before, after = (answers.get(part, KeptAnswer(b"[]")) for answers in sides)
        if before == after:
            continue
        content, known = (
            read.get(part),
            old_rows.get(part) if before is old.answers.get(part) else None,
        )
        if (
            seed.is_wide
            and part in sides[0]
            and part in sides[1]
            and not (before.files and after.files)
        ):
            # Only its file gives a wide table one row for each period.
            before, after = (KeptAnswer(answer_json(seed, one)) for one in (before, after))
            content = known = None
        rows = known or rows_of(seed, before, part), rows_of(seed, after, part, content)
        found[part] = Difference(*rows, row_key_of(seed), seed.missing, seed.date_parser)
    return found


def _compared_answers(contents: Contents) -> dict[str, KeptAnswer]:
    return contents.answers if contents.public is None else {WHOLE: KeptAnswer(contents.public)}


def row_key_of(seed: Seed) -> tuple[str | int, ...]:
    return seed.row_key or (seed.source.row_key if seed.source and not seed.transform else ())


def rows_of(seed: Seed, answer: KeptAnswer, part: str, content: "Content | None" = None) -> "Rows":
    """Return the rows of an answer, whose files may have been read as `content` already."""
    from bestbefore.sources.source import read_again

    if not answer.files:
        rows: Rows | None = _rows_in_json(seed, answer.json or b"[]", part)
    elif answer.json is not None and not seed.is_wide:  # a credential was replaced in the file
        rows = _rows_in_json(seed, answer.json, part)
    else:
        rows = (content or read_again(seed, answer, for_rows=True)).rows(part)
    if rows is None:
        raise FetchError("its cells are over 512 MiB, which is the limit for comparing them")
    if seed.source and "group_by" in seed.source.given:
        rows.group = [seed.source.given["group_by"]]
    return rows


def _rows_in_json(seed: Seed, encoded: bytes, part: str) -> "Rows | None":
    from bestbefore.data.rows import Rows
    from bestbefore.sources.source import Source

    source = seed.source
    if isinstance(source, Source) and not seed.transform:
        with suppress(FetchError):  # then it was stored in pages, or under other settings
            if dataset := source.stored_dataset(payload.decode(encoded)):
                return source.reader(0, float("inf")).add(dataset).content().rows(part)
    rows = Rows.of_document(part_without_ignored(seed.ignore, encoded, part))
    rows.date = source.given.get("date", ()) if source else ()
    return rows


def counts_of(found: Mapping[str, "Difference"]) -> RowCounts:
    counts = ((one.added, one.removed, one.revised) for one in found.values())
    return RowCounts(*map(sum, zip(*counts, strict=True)))


def no_data(seed: Seed, *, is_only_judged: bool) -> NoData:
    absent = "nothing is stored under its key" if seed.watched else "nothing has been published"
    why = "it is only judged (keep_data = false)" if is_only_judged else absent
    return NoData(f"{seed.name} has no data: {why}")
