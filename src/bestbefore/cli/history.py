"""`history`, `scorecard` and `suggest`: what has happened, and what follows from it."""

from collections.abc import Mapping
from typing import Any, get_args

import msgspec

from bestbefore.cli.common import (
    ALL,
    COMMON,
    OUTCOME_STYLE,
    SEVERITY_STYLE,
    Cell,
    Common,
    Selected,
    print_csv,
    print_json,
    print_table,
    say,
)
from bestbefore.dates.moments import MINUTE, iso, wall_ms
from bestbefore.dates.words import counted, in_two_units, roughly
from bestbefore.errors import ConfigError
from bestbefore.model.budget import Budget
from bestbefore.model.rhythm import FEWEST_RELEASES, Proposal
from bestbefore.monitor.history.advice import Advice
from bestbefore.monitor.history.timeline import History
from bestbefore.project import DEFAULT_BY, DEFAULT_SINCE
from bestbefore.runtime.logs import log
from bestbefore.verdict.check import SEVERITY, Cause

_RUNS_SHOWN = 20  # about a screenful; --json gives all
_CSV_FIELDS = (
    *("name", "sources", "freshShare", "observedMin", "freshMin", "lateMin", "otherMin"),
    *("longestMin", "deadlinesMet", "deadlinesMissed", "from", "cut"),
)
_OF_FINDINGS = ("brokenReleases", "brokenMin")
_HEADINGS = (
    "FRESH",
    "OBSERVED",
    "LATE",
    "OTHER",
    "LONGEST",
    "DEADLINES MET",
    "BROKEN",
    "INCIDENTS",
)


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
        detail = (
            run.error or run.held or ("" if run.records is None else counted(run.records, "record"))
        )
        detail += run.version_text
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


def scorecard(
    *names: str,
    since: str = DEFAULT_SINCE,
    by: str = DEFAULT_BY,
    csv: bool = False,
    json: bool = False,
    selected: Selected = ALL,
    common: Common = COMMON,
) -> None:
    """Show who was late, how often and for how long, worst first.

    Args:
        names: Seeds or patterns. Default: all.
        since: How far to look back, such as 30d (the default); or a month, such as 2026-11.
        by: A row for each seed (the default), publisher, owner or tag.
        csv: Print the rows as CSV.
        json: Print it as /api/scorecard gives it.
    """
    if csv and json:
        raise ConfigError("give --csv or --json, not both")
    with common.loaded() as project:
        card = project.scorecard(*selected.of(project, names), since=since, by=by)
    if json:
        print_json(msgspec.json.encode(card.to_dict()))
        return
    if csv:
        headings = [
            *_CSV_FIELDS,
            *(f"{cause}Incidents" for cause in get_args(Cause)),
            *_OF_FINDINGS,
        ]
        print_csv(headings, [_csv_row(row) for row in card.entries()])
    else:
        print_table((by.upper(), *_HEADINGS), [_table_row(row) for row in card.entries()])
        if card.adds_up:
            say("Times are added up over a row's sources: two for a day are two days.")
    for warning in card.warnings:
        log.warning("%s", warning)


def _csv_row(row: Mapping[str, Any]) -> list[Any]:
    incidents = [row["incidents"].get(cause, 0) for cause in get_args(Cause)]
    return [*(row[name] for name in _CSV_FIELDS), *incidents, *(row[name] for name in _OF_FINDINGS)]


def _table_row(row: Mapping[str, Any]) -> list[str]:
    share, deadlines = row["freshShare"], row["deadlinesMet"] + row["deadlinesMissed"]
    times = [row[name] for name in ("observedMin", "lateMin", "otherMin", "longestMin")]
    return [
        row["name"],
        "-" if share is None else f"{int(share * 1000) / 10}%",  # down, so that 100% is never late
        *(in_two_units(minutes) if minutes else "-" for minutes in times),
        f"{row['deadlinesMet']} of {deadlines}" if deadlines else "-",
        f"{row['brokenReleases']}, for {in_two_units(row['brokenMin'])}"
        if row["brokenReleases"]
        else "-",
        ", ".join(f"{count} {cause}" for cause, count in row["incidents"].items()) or "none",
    ]


def suggest(*names: str, selected: Selected = ALL, common: Common = COMMON) -> None:
    """Propose budgets and deadlines from each seed's past, with the alarms each would have raised.

    Args:
        names: Only these seeds, or patterns such as "gdelt*".
    """
    with common.loaded() as project:
        found = {name: project.suggest(name) for name in selected.of(project, names)}
    rows = [_row(name, advice) for name, one in found.items() for advice in one.budgets]
    print_table(("SEED", "SETTING", "PRESENT", "ALARMS", "SUGGESTED", "ALARMS", "EVIDENCE"), rows)
    for name, one in found.items():
        if one.deadline:
            _print_deadline(name, one.deadline, one.is_observed)


def _print_deadline(name: str, proposal: Proposal, observed: bool) -> None:
    """Print lines that can be pasted into the seed's table."""
    say()
    say(f"# A deadline for {name}, from its {'advances' if observed else 'dates'}.", "bold")
    say(f"# {proposal.evidence()}", "dim")
    if not observed:
        say("# It holds only if each date is the moment at which its item appeared.", "dim")
    if proposal.timezone:
        say("# The timezone also applies to `cron` and to dates that name no zone,", "yellow")
        say("# and setting it starts the seed's history of advances afresh.", "yellow")
    for setting, value in proposal.settings().items():
        say(f'{setting} = "{value}"')


def _row(name: str, advice: Advice) -> list[Cell]:
    """Return the table's row for one setting of one seed."""

    def replayed(budget: Budget | None) -> list[Cell]:
        """Return two cells: the budget, and the alarms that it would have raised."""
        alarms = str(advice.alarms(budget)) if budget and advice.gaps else "-"
        return [str(budget or "-"), alarms]

    between = "advances" if advice.observed else "its dates"
    evidence = f"{counted(len(advice.gaps), 'gap')} between {between}"
    if advice.suggested is None:
        evidence = f"too little history: {evidence}, of {FEWEST_RELEASES - 1} needed"
    elif calendar := advice.suggested.calendar.name:
        evidence += f'; with calendar = "{calendar}"'
    elif not advice.observed and advice.setting == "max_content_age":
        evidence += "; add the time that an item takes to appear"
    if advice.is_spent(wall_ms()):
        evidence += "; it would be stale now"
    present, suggested = replayed(advice.present), replayed(advice.suggested)
    return [(name, "bold"), advice.setting, *present, *suggested, evidence]
