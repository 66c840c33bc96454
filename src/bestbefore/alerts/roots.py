"""Telling of an input's trouble once, and not again for each seed that derives from it."""

from collections import defaultdict

from bestbefore.alerts.incidents import IncidentTracker, Level
from bestbefore.core.routing import Target
from bestbefore.report import Report


def affected_by_root(report: Report) -> dict[str, list[str]]:
    """Return, for each root cause, the seeds that derive from it."""
    affected = defaultdict(list)
    for name, check in report.checks.items():
        for root in check.stale_inputs or ():
            affected[root].append(name)
    return dict(affected)


def is_told_by_root(name: str, target: Target, tracker: IncidentTracker) -> bool:
    """Return whether a seed needs no alert of its own on a target, as its input's speaks for it."""
    check, incident = tracker.report.checks[name], tracker.incidents[name]
    if check.severity == "critical":  # its own job, or its own budget with `escalate`
        return bool(incident.upstream_seen) and incident.level < Level.CRITICAL  # yet to last
    if check.cause != "upstream":
        is_recent = tracker.report.at - incident.upstream_seen < tracker.damping_ms
        return is_recent or tracker.is_catching_up(name)
    return any(
        target.selection.covers(tracker.seeds[root])
        and (not target.only_critical or tracker.level_now(root) >= Level.PAGED_CONTENT)
        for root in check.stale_inputs or ()
    )
