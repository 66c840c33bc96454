"""`scorecard`: who was late, how often and for how long."""

from collections.abc import Mapping
from typing import Any, get_args

import msgspec

from bestbefore.cli.options import ALL, COMMON, Common, Selected
from bestbefore.cli.output import print_csv, print_json, print_table
from bestbefore.dates.words import roughly
from bestbefore.errors import ConfigError
from bestbefore.project import DEFAULT_BY, DEFAULT_SINCE
from bestbefore.runtime.logs import log
from bestbefore.verdict.check import Cause

_CSV_FIELDS = (
    *("name", "sources", "freshShare", "observedMin", "freshMin", "lateMin", "otherMin"),
    *("longestMin", "deadlinesMet", "deadlinesMissed", "from", "cut"),
)
_HEADINGS = ("FRESH", "OBSERVED", "LATE", "OTHER", "LONGEST", "DEADLINES MET", "INCIDENTS")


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
        since: How far to look back, such as 30d (the default) or 1y.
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
        headings = [*_CSV_FIELDS, *(f"{cause}Incidents" for cause in get_args(Cause))]
        print_csv(headings, [_csv_row(row) for row in card.entries()])
    else:
        print_table((by.upper(), *_HEADINGS), [_table_row(row) for row in card.entries()])
    for warning in card.warnings:
        log.warning("%s", warning)


def _csv_row(row: Mapping[str, Any]) -> list[Any]:
    incidents = [row["incidents"].get(cause, 0) for cause in get_args(Cause)]
    return [*(row[name] for name in _CSV_FIELDS), *incidents]


def _table_row(row: Mapping[str, Any]) -> list[str]:
    share, deadlines = row["freshShare"], row["deadlinesMet"] + row["deadlinesMissed"]
    times = [row[name] for name in ("observedMin", "lateMin", "otherMin", "longestMin")]
    return [
        row["name"],
        "-" if share is None else f"{int(share * 1000) / 10}%",  # down, so that 100% is never late
        *(roughly(minutes) if minutes else "-" for minutes in times),
        f"{row['deadlinesMet']} of {deadlines}" if deadlines else "-",
        ", ".join(f"{count} {cause}" for cause, count in row["incidents"].items()) or "none",
    ]
