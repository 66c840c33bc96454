"""`suggest`: budgets from evidence."""

from bestbefore.cli.options import COMMON, Common
from bestbefore.cli.output import Cell, print_table
from bestbefore.core.budget import Budget
from bestbefore.core.rhythm import FEWEST_RELEASES
from bestbefore.core.words import counted
from bestbefore.history.advice import Advice, advise


def suggest(*names: str, common: Common = COMMON) -> None:
    """Propose budgets from each seed's past, with how often each would have raised an alarm.

    Args:
        names: Only these seeds.
    """
    with common.loaded() as config:
        rows = [_row(s.name, one) for s in config.named(names) for one in advise(s, config.store)]
    print_table(("SEED", "SETTING", "PRESENT", "ALARMS", "SUGGESTED", "ALARMS", "EVIDENCE"), rows)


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
