"""`run`: fetch seeds now."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bestbefore.cli.common import ALL, COMMON, OUTCOME_STYLE, Cell, Common, Selected, print_table
from bestbefore.config.includes import InForce
from bestbefore.dates.words import listed, published
from bestbefore.engine.result import RunResult
from bestbefore.engine.scheduler import ShowProgress
from bestbefore.errors import OnlyWatched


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
    with common.loaded(in_force=in_force) as project:
        if not due:  # which says the same, as a server does
            project.config.log_warnings()
        seeds = selected.of(project, names)
        ours = [name for name in seeds if not project.config.by_name[name].watched]
        for name in set(seeds).intersection(names).difference(ours):
            raise OnlyWatched(name)
        with progress(len(ours)) as show:
            results = (project.run_due if due else project.run_all)(*seeds, show=show)
    if results:
        print_table(("SEED", "OUTCOME", "DETAIL"), [_row(*entry) for entry in results.items()])
    else:
        print("Nothing is due." if due else "Nothing to run.")
    if project.config.unread or any(result.misconfigured for result in results.values()):
        return 2
    bad = {"failed", "kept", "held", "busy"} if strict else {"failed"}
    return int(any(result.outcome in bad for result in results.values()))


@contextmanager
def progress(total: int) -> Iterator[ShowProgress]:
    """Show how runs get on. SIGTERM ends them as Ctrl-C does, so that they release their leases."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with _bar(total) as show:
            yield show
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _bar(total: int) -> Iterator[ShowProgress]:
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
    detail = result.error or "another run holds the lease"
    if result.outcome == "published":
        detail = published(result.records, result.failed_parts, verb="")
        detail += "" if result.changes is None else f" ({result.changes.text})"
        detail += f". {result.remark}" if result.remark else ""
    elif result.outcome == "held":
        detail = result.remark
    return [(name, "bold"), (result.outcome, OUTCOME_STYLE[result.outcome]), detail]
