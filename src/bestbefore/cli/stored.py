"""`get`, `accept`, `rollback`, `forget` and `move-store`: the commands on what is stored."""

import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from bestbefore.cli.common import ALL, COMMON, Common, Selected, complain, print_json, say
from bestbefore.cli.remote import Remote, names_to_ask
from bestbefore.dates.moments import iso
from bestbefore.dates.words import counted, listed, published
from bestbefore.engine.pointing import Restored
from bestbefore.engine.recall import KeptFile
from bestbefore.engine.rejected import RejectedAnswer
from bestbefore.errors import ConfigError, NoData, Unusable
from bestbefore.fetch.answer import SAMPLE_BYTES
from bestbefore.project import SERVED, Project, Wanted
from bestbefore.store.envelope import wrap
from bestbefore.verdict.mutes import join_part, split_part


def get(
    name: str | None = None,
    /,
    *,
    at: str | None = None,
    version: int | None = None,
    back: int | None = None,
    file: bool = False,
    page: int | None = None,
    output: Annotated[Path | None, Parameter(name=("--output", "-o"))] = None,
    envelope: bool = False,
    rejected: bool = False,
    url: str | None = None,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> int:
    """Print a seed's stored data.

    Args:
        name: A seed or a pattern. With --file, a seed or SEED/PART.
        at: Print what was being served at this time.
        version: Print this version.
        back: Print the version so many before the served one.
        file: Give the publisher's bytes.
        page: With --file, only this page.
        output: Write to this path. Several files go into a folder of that name.
        envelope: Include the `_seed` block that says when it was fetched.
        rejected: Print the last answer that was not published.
        url: Ask this running server, instead of the store.
    """
    wanted = Wanted(version, at, back or None)
    if rejected and (envelope or file or output or wanted != SERVED or back is not None):
        raise ConfigError("a rejected answer is no copy; leave out the other options")
    if page is not None and not file:
        raise ConfigError("--page picks one of the publisher's files; add --file")
    if file and (envelope or not (name and selected.is_one(split_part(name)[0]))):
        raise ConfigError(
            "--file gives what one seed's publisher sent; name it, without --envelope"
        )
    if url is not None:
        if envelope or rejected or not (name or selected):
            raise ConfigError("with --url, name a seed, and leave out --envelope and --rejected")
        common.start_logging()
        server, which = Remote(url), wanted._asdict()
        if file and name:
            seed, part = split_part(name)
            if output and output.is_dir():
                raise ConfigError("with --url, -o must name a file")
            content = server.read("file", seed, part=part, page=page, **which)
            return _save_files([KeptFile(seed, content)], output)
        seeds = names_to_ask([name] if name else [], selected, common)
        copies = _copies(seeds, partial(server.read, "data", **which))
    else:
        with common.loaded_without_broken_files() as project:
            if file and name:
                return _save_files(project.files(name, wanted, page), output)
            seeds = selected.required(project, name)
            if rejected:
                return min([_print_rejected(one, project.rejected(one)) for one in seeds])
            copies = _copies(seeds, partial(_stored_json, project, wanted, envelope))
    if not selected.is_one(name):
        _save_json(msgspec.json.encode({n: msgspec.Raw(one) for n, one in copies.items()}), output)
    elif copies:
        _save_json(next(iter(copies.values())), output)
    return int(len(copies) < len(seeds))


def _save_json(encoded: bytes, output: Path | None) -> None:
    if output is None:
        print_json(encoded)
    else:
        _write(output, msgspec.json.format(encoded, indent=2) + b"\n")


def _save_files(files: Sequence[KeptFile], output: Path | None) -> int:
    if output is None and len(files) > 1:
        ways = "give -o FOLDER, or pick one with SEED/PART or --page"
        raise ConfigError(f"that version has {len(files):,} files; {ways}")
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(files[0].content)
    elif len(files) == 1 and not output.is_dir():
        _write(output, files[0].content)
    else:
        for file in files:
            _write(output / file.name, file.content, makes_folder=True)
        say(f"Wrote {counted(len(files), 'file')} to {output}.")
    return 0


def _write(path: Path, content: bytes, *, makes_folder: bool = False) -> None:
    try:
        if makes_folder:
            path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise Unusable(f"{path} cannot be written: {error.strerror}") from None


def _copies(names: Sequence[str], read: Callable[[str], bytes]) -> dict[str, bytes]:
    """Return the JSON of each seed that has any, after saying why the others have none."""
    copies = {}
    for name in names:
        try:
            copies[name] = read(name)
        except NoData as error:
            complain(error)
    return copies


def _stored_json(project: Project, wanted: Wanted, envelope: bool, name: str) -> bytes:
    found = project.stored(name, wanted, needs_data=not envelope)
    return wrap(found.header, found.payload) if envelope and found.header else found.payload


def _print_rejected(seed: str, answers: Sequence[RejectedAnswer]) -> int:
    """Print each answer as it came, and say why it was refused on standard error."""
    for answer in answers:
        name = join_part(seed, answer.part or None)
        cut = f" (the first 64 KiB of {answer.size:,} bytes)" if answer.size > SAMPLE_BYTES else ""
        print(f"{name}, at {iso(answer.at)}{cut}: {answer.reason}", file=sys.stderr)
        if answer.status:
            headers = (f"{header}: {value}" for header, value in answer.headers.items())
            print(f"HTTP {answer.status}", *headers, "", sep="\n")
        print(answer.body.removesuffix("\n"), flush=True)
    return 0 if answers else complain(f"{seed} has no rejected answer")


def forget(
    name: str | None = None,
    part: str | None = None,
    /,
    *,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> int:
    """Drop what is stored for a seed, its last good copy too; or for one part of it.

    Args:
        name: A seed or a pattern.
        part: Only this part or group. SEED/PART says the same.
    """
    if name and part is None:
        name, part = split_part(name)
    with common.loaded() as project:
        names = [name] if name and project.is_removed(name) else selected.required(project, name)
        return max(_forget(project, one, part) for one in names)


def _forget(project: Project, name: str, part: str | None) -> int:
    try:
        project.forget(name, part)
    except Unusable as error:
        return complain(error)
    say(f"Forgot {name}." if part is None else f"Forgot the part {part} of {name}.")
    return 0


def accept(
    name: str | None = None,
    /,
    *,
    version: int | None = None,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> int:
    """Publish the version that is held or rejected, when the publisher really has changed.

    With nothing waiting, it ends the open findings, or else runs the seed once with its guards off.
    Exits 1 unless it publishes.

    Args:
        name: A seed, a pattern or SEED/PART.
        version: The version that you have looked at. Default: the one that came last.
    """
    with common.loaded() as project:
        names = _seeds_or_part(project, name, selected, version)
        return max([_accept(project, one, version) for one in names])


def _seeds_or_part(
    project: Project, name: str | None, selected: Selected, version: int | None
) -> list[str]:
    seed, part = split_part(name or "")
    if (part is not None or version is not None) and not selected.is_one(seed or None):
        raise ConfigError("a part or a version is of one seed; name that")
    return [join_part(seed, part)] if part is not None else selected.required(project, name)


def _accept(project: Project, name: str, version: int | None) -> int:
    try:
        result = project.accept(name, version)
    except Unusable as error:
        return complain(error)
    if result.outcome != "published":
        problem = result.error or "it is running; try again when it has finished"
        return complain(f"{name} was not published: {problem}", 2 if result.misconfigured else 1)
    served = f" as version {result.version}" if result.version else ""
    say(f"Accepted {name}{served}: {published(result.records, result.failed_parts)}.")
    if result.remark:
        say(result.remark, "yellow")
    return 0


def rollback(
    name: str | None = None,
    /,
    *,
    back: int | None = None,
    version: int | None = None,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> None:
    """Serve an earlier version again, with its own dates. The withdrawn content stays out.

    Nothing is deleted, so it can be undone with --version.

    Args:
        name: A seed, a pattern or SEED/PART.
        back: How many versions to go back. Default: 1.
        version: The version to serve.
    """
    if back is not None and version is not None:
        raise ConfigError("give --back or --version, not both")
    with common.loaded() as project:
        for one in _seeds_or_part(project, name, selected, version):
            _report(one, project.rollback(one, 1 if back is None else back, version))


def _report(name: str, restored: Restored) -> None:
    fetched = f", fetched at {iso(restored.fetched_at)}" if restored.fetched_at else ""
    records = counted(restored.records or 0, "record")
    say(f"Rolled {name} back. It serves version {restored.version}, of {records}{fetched}.")
    if restored.has_withdrawn:
        until = f"bestbefore accept {shlex.quote(name)}"
        say(f"The withdrawn content is rejected if it comes again, until: {until}")
    if restored.warning:
        print(f"warning: {restored.warning}", file=sys.stderr)


def move_store(url: str, /, *, common: Common = COMMON) -> int:
    """Copy everything to an empty store, and check the copy. The old one stays as it is.

    Stop all that writes to the old one first.

    Args:
        url: The new store.
    """
    with common.loaded() as project:
        moved = project.move_store(url)
    counts = (moved.versions, "version"), (moved.runs, "run"), (moved.records, "other record")
    say(f"Copied and checked {listed([counted(*pair) for pair in counts])}.")
    say(f"Next: put its URL in `store`, at the top of {common.config}.")
    if moved.over_keep_size:
        say(
            f"This kind of store keeps fewer versions by default. Set `keep` or `keep_size` for"
            f" {listed(moved.over_keep_size)}, or the next run deletes the oldest.",
            "yellow",
        )
    if moved.unreadable:
        return complain(f"left out, as the old store cannot give it: {listed(moved.unreadable)}")
    return 0
