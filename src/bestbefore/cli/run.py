"""`run`: fetch seeds now."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bestbefore.cli.options import ALL, COMMON, Common, Selected
from bestbefore.cli.output import OUTCOME_STYLE, Cell, print_table
from bestbefore.config.includes import InForce
from bestbefore.dates.moments import MINUTE
from bestbefore.dates.words import counted, listed
from bestbefore.engine.batch import ShowProgress, run_batch
from bestbefore.engine.due import is_due
from bestbefore.engine.result import RunResult
from bestbefore.errors import ConfigError, StoreError
from bestbefore.loading import Config
from bestbefore.model.graph import with_dependents
from bestbefore.model.seed import Seed
from bestbefore.runtime.threads import run_blocking

_CRON_PATIENCE_MS = 16 * MINUTE  # a call every quarter of an hour leaves no time unobserved


def run(
    *names: str,
    due: bool = False,
    strict: bool = False,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> int:
    """Fetch seeds and publish them. A failed fetch keeps the last good copy.

    Args:
        names: Only these seeds, or patterns such as "gdelt*".
        due: For cron: run only those that are due, then keep history and send alerts.
        strict: Exit 1 unless every seed was published.
    """
    in_force = None
    if due:
        from bestbefore.monitor.alerts.senders import Sender

        in_force = InForce({}, Sender)
    with common.loaded(in_force=in_force) as config:
        if not due:  # which says the same, as a server does
            config.log_warnings()
        seeds = selected.of(config, names)
        if watched := [seed for seed in seeds if seed.watched and seed.name in names]:
            raise ConfigError(
                "it is only watched; give it a source to run it", seed=watched[0].name
            )
        results = _run_due(seeds, config) if due else run_all(seeds, config)
    if results:
        print_table(("SEED", "OUTCOME", "DETAIL"), [_row(*entry) for entry in results.items()])
    else:
        print("Nothing is due." if due else "Nothing to run.")
    if config.unread or any(result.misconfigured for result in results.values()):
        return 2
    bad = {"failed", "kept", "busy"} if strict else {"failed"}
    return int(any(result.outcome in bad for result in results.values()))


def _run_due(seeds: Sequence[Seed], config: Config) -> dict[str, RunResult]:
    from bestbefore.engine.timetable import last_runs, outdated
    from bestbefore.monitor.server_state import ServerState
    from bestbefore.monitor.sweeper import Sweeper

    server = ServerState(config)
    max_gap_ms = max(_CRON_PATIENCE_MS, config.sweep_every.ms + MINUTE)
    try:
        due = [s for s, last in last_runs(seeds, config.store) if is_due(s, last, server.now())]
        due += [seed for seed, _ in outdated(seeds, config.store)]
        # These runs may make their dependents due, which each finds out under its lease.
        names = with_dependents([seed.name for seed in due], seeds)
        results = run_all([s for s in seeds if s.name in names], config, only_if_due=True)
    except StoreError:
        Sweeper(server, max_gap_ms).sweep()  # which pages for it
        raise
    Sweeper(server, max_gap_ms).sweep()
    return results


def run_all(
    seeds: Sequence[Seed], config: Config, *, only_if_due: bool = False
) -> dict[str, RunResult]:
    """Return the results of running these seeds side by side, less the watched ones."""
    seeds = [seed for seed in seeds if not seed.watched]
    with _stopped_by_sigterm(), _progress(len(seeds)) as show:
        return run_blocking(run_batch(seeds, config, show, only_if_due=only_if_due))


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    """SIGTERM ends the runs as Ctrl-C does, so that they release their leases."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _progress(total: int) -> Iterator[ShowProgress]:
    """Draw a progress bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, running: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, running: bar.update(
            task, completed=done, description=listed(list(running), 3) if running else ""
        )


def _row(name: str, result: RunResult) -> list[Cell]:
    if result.outcome == "published":
        detail = counted(result.records or 0, "record")
        if result.failed_parts:
            detail += f"; no answer from {listed(result.failed_parts)}"
    else:
        detail = result.error or "another run holds the lease"
    return [(name, "bold"), (result.outcome, OUTCOME_STYLE[result.outcome]), detail]
