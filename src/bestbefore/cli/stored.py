"""`get`, `accept`, `rollback` and `forget`: the commands on what is stored for a seed."""

import sys
from collections.abc import Sequence

import msgspec

from bestbefore.cli.common import ALL, COMMON, Common, Selected, complain, print_json, say
from bestbefore.dates.moments import iso
from bestbefore.dates.words import counted, published
from bestbefore.engine.rejected import RejectedAnswer
from bestbefore.engine.result import RunResult
from bestbefore.engine.rollback import Restored
from bestbefore.errors import ConfigError, NoData, Unusable
from bestbefore.fetch.answer import SAMPLE_BYTES
from bestbefore.project import Project
from bestbefore.store.envelope import wrap
from bestbefore.verdict.mutes import split_part


def get(
    name: str | None = None,
    /,
    *,
    envelope: bool = False,
    back: int | None = None,
    rejected: bool = False,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> int:
    """Print a seed's stored data.

    Args:
        name: A seed or a pattern.
        envelope: Include the `_seed` block that says when it was fetched.
        back: Print the earlier copy so many back.
        rejected: Print the last answer that was not published.
    """
    with common.loaded_without_broken_files() as project:
        seeds = selected.required(project, name)
        if rejected:
            if envelope or back is not None:
                raise ConfigError("a rejected answer is no copy; leave out --envelope and --back")
            return min([_print_rejected(one, project.rejected(one)) for one in seeds])
        copies = {one: copy for one in seeds if (copy := _copy(project, one, back or 0, envelope))}
    if not selected.is_one(name):
        print_json(msgspec.json.encode({one: msgspec.Raw(copy) for one, copy in copies.items()}))
    elif copies:
        print_json(*copies.values())
    return int(len(copies) < len(seeds))


def _copy(project: Project, name: str, back: int, envelope: bool) -> bytes | None:
    """Return a seed's JSON; or None, after saying why it has none."""
    try:
        found = project.stored(name, back, needs_data=not envelope)
    except NoData as error:
        complain(error)
        return None
    return wrap(found.header, found.payload) if envelope and found.header else found.payload


def _print_rejected(seed: str, answers: Sequence[RejectedAnswer]) -> int:
    """Print each answer as it came, and say why it was refused on standard error."""
    for answer in answers:
        name = f"{seed}/{answer.part}" if answer.part else seed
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
        return max([_forget(project, one, part) for one in selected.required(project, name)])


def _forget(project: Project, name: str, part: str | None) -> int:
    try:
        project.forget(name, part)
    except Unusable as error:
        return complain(error)
    say(f"Forgot {name}." if part is None else f"Forgot the part {part} of {name}.")
    return 0


def accept(name: str | None = None, /, *, selected: Selected = ALL, common: Common = COMMON) -> int:
    """Run a seed once with its guards off, when the publisher really has changed.

    Exits 1 unless it was published.

    Args:
        name: A seed or a pattern.
    """
    with common.loaded() as project:
        return max([_accept(one, project.accept(one)) for one in selected.required(project, name)])


def _accept(name: str, result: RunResult) -> int:
    if result.outcome != "published":
        problem = result.error or "it is running; try again when it has finished"
        return complain(f"{name} was not published: {problem}", 2 if result.misconfigured else 1)
    say(f"Accepted {name}: {published(result.records, result.failed_parts)}.")
    return 0


def rollback(
    name: str | None = None, /, *, back: int = 1, selected: Selected = ALL, common: Common = COMMON
) -> None:
    """Serve an earlier copy again, with its own dates. The withdrawn content stays out.

    Args:
        name: A seed or a pattern.
        back: How many copies to go back. Default: 1.
    """
    with common.loaded() as project:
        for one in selected.required(project, name):
            _report(one, project.rollback(one, back))


def _report(name: str, restored: Restored) -> None:
    fetched = f", fetched at {iso(restored.fetched_at)}" if restored.fetched_at else ""
    say(f"Rolled {name} back to the copy of {counted(restored.records or 0, 'record')}{fetched}.")
    say(f"The withdrawn content is rejected if it comes again, until: bestbefore accept {name}")
    if restored.warning:
        print(f"warning: {restored.warning}", file=sys.stderr)
