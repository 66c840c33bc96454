"""Commands on what is stored for one seed."""

import sys
from datetime import UTC, datetime

from bestbefore.cli.options import COMMON, Common
from bestbefore.cli.output import print_json, say
from bestbefore.core.download import SAMPLE_BYTES
from bestbefore.core.envelope import Envelope, wrap
from bestbefore.core.seed import Seed
from bestbefore.dates.moments import iso, to_ms
from bestbefore.errors import ConfigError
from bestbefore.report import read_envelope
from bestbefore.runner.rejected import rejected_answers
from bestbefore.stores.store import Store


def get(
    name: str,
    /,
    *,
    envelope: bool = False,
    back: int | None = None,
    rejected: bool = False,
    common: Common = COMMON,
) -> int:
    """Print a seed's stored data.

    Args:
        name: The seed.
        envelope: Include the `_seed` block that says when it was fetched.
        back: Print the earlier copy so many back.
        rejected: Print the last answer that was not published.
    """
    with common.loaded() as config:
        (seed,) = config.named([name])
        if rejected:
            if envelope or back is not None:
                raise ConfigError("a rejected answer is no copy; leave out --envelope and --back")
            return _print_rejected(seed, config.store)
        if back:
            from bestbefore.runner.rollback import earlier_envelope

            found: Envelope | None = earlier_envelope(seed, back, config.store)
        else:
            found = read_envelope(seed, config.store)
    if found and envelope and found.header:
        print_json(wrap(found.header, found.payload))
    elif found and found.is_kept:
        print_json(found.payload)
    else:
        why = "it is judged without keeping its data" if found else "nothing has been published"
        why = "nothing is stored under its key" if seed.watched and not found else why
        print(f"bestbefore: {name} has no data: {why}", file=sys.stderr)
        return 1
    return 0


def _print_rejected(seed: Seed, store: Store) -> int:
    """Print each answer as it came, and say why it was refused on standard error."""
    answers = rejected_answers(seed, store)
    for answer in answers:
        name = f"{seed.name}/{answer.part}" if answer.part else seed.name
        cut = f" (the first 64 KiB of {answer.size:,} bytes)" if answer.size > SAMPLE_BYTES else ""
        print(f"{name}, at {iso(answer.at)}{cut}: {answer.reason}", file=sys.stderr)
        if answer.status:
            headers = (f"{header}: {value}" for header, value in answer.headers.items())
            print(f"HTTP {answer.status}", *headers, "", sep="\n")
        print(answer.body.removesuffix("\n"), flush=True)
    if not answers:
        print(f"bestbefore: {seed.name} has no rejected answer", file=sys.stderr)
    return int(not answers)


def forget(name: str, part: str | None = None, /, *, common: Common = COMMON) -> int:
    """Drop what is stored for a seed, its last good copy too; or for one part of it.

    Args:
        name: The seed.
        part: Only this part or group.
    """
    from bestbefore.runner import forgetting

    with common.loaded() as config:
        (seed,) = config.named([name])
        done = forgetting.forget(seed, part, config.store, to_ms(datetime.now(UTC)))
    if not done:
        print(f"bestbefore: {name} is running; try again when it has finished", file=sys.stderr)
        return 1
    say(f"Forgot {name}." if part is None else f"Forgot the part {part} of {name}.")
    return 0
