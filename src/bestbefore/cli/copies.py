"""`accept` and `rollback`: overruling a guard, and undoing a publish."""

import sys
from datetime import UTC, datetime

from bestbefore.cli.options import ALL, COMMON, Common, Selected
from bestbefore.cli.output import say
from bestbefore.core.seed import Seed
from bestbefore.core.words import counted, listed
from bestbefore.dates.moments import iso, to_ms
from bestbefore.runner.rollback import Restored, roll_back
from bestbefore.runner.run import OneRun
from bestbefore.runtime.threads import run_blocking
from bestbefore.stores.store import Store


def accept(name: str | None = None, /, *, selected: Selected = ALL, common: Common = COMMON) -> int:
    """Run a seed once with its guards off, when the publisher really has changed.

    Exits 1 unless it was published.

    Args:
        name: A seed or a pattern.
    """
    with common.loaded() as config:
        return max([_accept(seed, config.store) for seed in selected.required(config, name)])


def _accept(seed: Seed, store: Store) -> int:
    name, result = seed.name, run_blocking(OneRun(seed, store).result(accept=True))
    if result.outcome != "published":
        problem = result.error or "it is running; try again when it has finished"
        print(f"bestbefore: {name} was not published: {problem}", file=sys.stderr)
        return 2 if result.misconfigured else 1
    unanswered = f"; no answer from {listed(result.failed_parts)}" if result.failed_parts else ""
    say(f"Accepted {name}: {counted(result.records or 0, 'record')} published{unanswered}.")
    return 0


def rollback(
    name: str | None = None, /, *, back: int = 1, selected: Selected = ALL, common: Common = COMMON
) -> None:
    """Serve an earlier copy again, with its own dates. The withdrawn content stays out.

    Args:
        name: A seed or a pattern.
        back: How many copies to go back. Default: 1.
    """
    with common.loaded() as config:
        for seed in selected.required(config, name):
            _report(seed.name, roll_back(seed, back, config.store, to_ms(datetime.now(UTC))))


def _report(name: str, restored: Restored) -> None:
    fetched = f", fetched at {iso(restored.fetched_at)}" if restored.fetched_at else ""
    say(f"Rolled {name} back to the copy of {counted(restored.records or 0, 'record')}{fetched}.")
    say(f"The withdrawn content is rejected if it comes again, until: bestbefore accept {name}")
    if restored.warning:
        print(f"warning: {restored.warning}", file=sys.stderr)
