"""`history`: what has happened to a seed."""

import msgspec

from bestbefore.cli.options import ALL, COMMON, Common, Selected
from bestbefore.cli.output import OUTCOME_STYLE, SEVERITY_STYLE, Cell, print_json, print_table, say
from bestbefore.dates.moments import MINUTE, iso
from bestbefore.dates.words import counted, roughly
from bestbefore.monitor.history.timeline import History
from bestbefore.verdict.check import SEVERITY

_RUNS_SHOWN = 20  # about a screenful; --json gives all


def history(
    name: str | None = None,
    /,
    *,
    json: bool = False,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> None:
    """Show a seed's latest runs and advances, and its changes of status, oldest first.

    Args:
        name: A seed or a pattern.
        json: Print all that is kept, as /api/history gives it.
    """
    with common.loaded() as project:
        pasts = {one: project.history(one) for one in selected.required(project, name)}
    if json:
        by_name = {one: past.to_dict() for one, past in pasts.items()}
        print_json(msgspec.json.encode(by_name[name or ""] if selected.is_one(name) else by_name))
        return
    for one, past in pasts.items():
        if not selected.is_one(name):
            say(one, "bold")
        _print_past(one, past)


def _print_past(name: str, past: History) -> None:
    if events := sorted(_events(past), key=lambda event: event[0]):
        print_table(("AT", "WHAT", "DETAIL"), [[iso(at), *cells] for at, cells in events])
    else:
        print(f"Nothing has happened to {name} yet.")


def _events(past: History) -> list[tuple[int, list[Cell]]]:
    """Return the latest events of each kind as (epoch milliseconds, cells), unsorted."""
    events: list[tuple[int, list[Cell]]] = []
    for run in past.runs[-_RUNS_SHOWN:]:
        detail = run.error or ("" if run.records is None else counted(run.records, "record"))
        if run.failed_parts and not run.error:
            detail = f"{counted(run.failed_parts.count, 'part')} failed: {run.failed_parts.text}"
        events.append((run.at, [(run.action or run.outcome, OUTCOME_STYLE[run.outcome]), detail]))
    for mute in past.mutes[-_RUNS_SHOWN:]:
        detail = f"{mute.name} until {iso(mute.until)}" if mute.until else mute.name
        note = f": {mute.note}" if mute.note else ""
        events.append((mute.at, ["muted" if mute.until else "unmuted", detail + note]))
    for advance in past.advances[-_RUNS_SHOWN:]:
        newest = advance.newest_item_at
        events.append((advance.at, ["advanced", f"to {iso(newest)}" if newest else "it changed"]))
    for stretch in past.statuses[-2 * _RUNS_SHOWN :]:
        start, end, status, reason = stretch.start, stretch.end, stretch.status, stretch.reason
        style = SEVERITY_STYLE.get(stretch.severity or "", "dim")
        lasted = f"for {roughly(((end or start) - start) // MINUTE)}"
        label = status if status in SEVERITY else "not observed"
        events.append((start, [(label, style), f"{lasted}: {reason}" if reason else lasted]))
    return events
