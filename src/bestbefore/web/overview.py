"""The overview: every seed's verdict, with dependents under their root cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from starlette.requests import Request
from starlette.responses import Response

from bestbefore.alerts.outbox import undelivered
from bestbefore.core.due import due_at
from bestbefore.core.seed import Seed
from bestbefore.report import Report
from bestbefore.web.pages import render
from bestbefore.web.paging import Page
from bestbefore.web.selection import Selection
from bestbefore.web.site import site_of


def overview(request: Request) -> Response:
    """`/`: the seeds that the query selects, the longest overdue first, a page at a time."""
    site, selection = site_of(request), Selection.asked(request.query_params)
    config = site.config
    report = site.report(config.seeds)
    checks = report.checks

    found = [seed for seed in config.seeds if selection.includes(seed, report)]
    due = _due_next(found, report)
    chosen_due = due.get(selection.due)
    if chosen_due is None:
        found.sort(key=lambda seed: selection.rank(seed.name, checks[seed.name]))
    else:
        found = [config.by_name[name] for name in chosen_due]
    names = [seed.name for seed in found if selection.show in ("", checks[seed.name].severity)]
    if selection.show:
        due = _due_next([config.by_name[name] for name in names], report)

    dependents: dict[str, list[str]] = {}
    if not (selection.q or selection.input or selection.due):  # what was asked for is not hidden
        dependents = _dependents_by_root(names, report)
    folded = {name for group in dependents.values() for name in group}
    unfolded = [name for name in names if name not in folded]
    page = Page.asked(request.query_params.get("page", ""), len(unfolded))
    return render(
        request,
        "overview.html",
        503 if report.blind else 200,
        report=report,
        undelivered=undelivered(config.store, config.targets) if config.targets else [],
        troubled=sum(check.severity != "ok" for check in checks.values()),
        selection=selection,
        counts=Counter(checks[seed.name].severity for seed in found),
        owners=_choices(seed.owner for seed in config.seeds),
        tags=_choices(tag for seed in config.seeds for tag in seed.tags),
        causes=_choices(check.cause for check in checks.values()),
        due=due,
        rows=[config.by_name[name] for name in page.of(unfolded)],
        dependents=dependents,
        page=page,
    )


def _choices(values: Iterable[str | None]) -> list[str]:
    """Return each value once, in alphabetical order."""
    return sorted({value for value in values if value}, key=str.casefold)


def _dependents_by_root(names: Sequence[str], report: Report) -> dict[str, list[str]]:
    """Return the seeds whose only fault is an input, each under the first of its listed roots."""
    places = {name: place for place, name in enumerate(names)}
    dependents = defaultdict(list)
    for name in names:
        check = report.checks[name]
        roots = [root for root in check.stale_inputs or () if root in places]
        if roots and check.cause == "upstream":
            dependents[min(roots, key=places.__getitem__)].append(name)
    return dict(dependents)


def _due_next(seeds: Sequence[Seed], report: Report) -> dict[str, dict[str, int]]:
    """Return the coming deadlines and runs, soonest first: epoch milliseconds by seed name."""
    deadlines, runs = [], []
    for seed in seeds:
        deadline = report.checks[seed.name].due_at
        if deadline and deadline >= report.at:
            deadlines.append((deadline, seed.name))
        if not seed.watched:
            run = due_at(seed, report.facts[seed.name].record, report.at)
            runs.append((max(run, report.at), seed.name))
    return {
        "deadline": {name: at for at, name in sorted(deadlines)},
        "run": {name: at for at, name in sorted(runs)},
    }
