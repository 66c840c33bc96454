"""Commands on what is stored for one seed."""

import sys

from bestbefore.cli.options import COMMON, Common
from bestbefore.cli.output import print_json
from bestbefore.core.envelope import wrap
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
        print(f"bestbefore: {name} has no data: {why}", file=sys.stderr)
        return 1
    return 0
