"""Commands on what is stored for one seed."""

import sys
from datetime import UTC, datetime

from bestbefore.cli.options import COMMON, Common
from bestbefore.cli.output import print_json, say
from bestbefore.core.envelope import wrap
from bestbefore.dates.moments import to_ms
from bestbefore.report import read_envelope


def get(name: str, /, *, envelope: bool = False, common: Common = COMMON) -> int:
    """Print a seed's stored data.

    Args:
        name: The seed.
        envelope: Include the `_seed` block that says when it was fetched.
    """
    with common.loaded() as config:
        (seed,) = config.named([name])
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
