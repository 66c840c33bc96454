"""`suggest`: budgets and deadlines from evidence."""

from bestbefore.cli.options import ALL, COMMON, Common, Selected
from bestbefore.cli.output import Cell, print_table, say
from bestbefore.dates.words import counted
from bestbefore.model.budget import Budget
from bestbefore.model.proposal import Proposal
from bestbefore.model.rhythm import FEWEST_RELEASES
from bestbefore.monitor.history.advice import Advice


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
    present, suggested = replayed(advice.present), replayed(advice.suggested)
    return [(name, "bold"), advice.setting, *present, *suggested, evidence]
