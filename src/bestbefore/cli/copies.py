"""`accept` and `rollback`: overruling a guard, and undoing a publish."""

import sys
from datetime import UTC, datetime

from bestbefore.cli.options import COMMON, Common
from bestbefore.cli.output import say
from bestbefore.core.words import counted, listed
from bestbefore.dates.moments import iso, to_ms
from bestbefore.runner.rollback import roll_back
from bestbefore.runner.run import OneRun
from bestbefore.runtime.threads import run_blocking


def accept(name: str, /, *, common: Common = COMMON) -> int:
    """Run a seed once with its guards off, when the publisher really has changed.

    Exits 1 unless it was published.

    Args:
        name: The seed.
    """
    with common.loaded() as config:
        (seed,) = config.named([name])
        result = run_blocking(OneRun(seed, config.store).result(accept=True))
    if result.outcome != "published":
        problem = result.error or "it is running; try again when it has finished"
        print(f"bestbefore: {name} was not published: {problem}", file=sys.stderr)
        return 2 if result.misconfigured else 1
    unanswered = f"; no answer from {listed(result.failed_parts)}" if result.failed_parts else ""
    say(f"Accepted {name}: {counted(result.records or 0, 'record')} published{unanswered}.")
    return 0


def rollback(name: str, /, *, back: int = 1, common: Common = COMMON) -> None:
    """Serve an earlier copy again, with its own dates. The withdrawn content stays out.

    Args:
        name: The seed.
        back: How many copies to go back. Default: 1.
    """
    with common.loaded() as config:
        (seed,) = config.named([name])
        restored = roll_back(seed, back, config.store, to_ms(datetime.now(UTC)))
    fetched = f", fetched at {iso(restored.fetched_at)}" if restored.fetched_at else ""
    say(f"Rolled {name} back to the copy of {counted(restored.records or 0, 'record')}{fetched}.")
    say(f"The withdrawn content is rejected if it comes again, until: bestbefore accept {name}")
    if restored.warning:
        print(f"warning: {restored.warning}", file=sys.stderr)
