"""A measurement beside its floor."""

import resource
import time
from statistics import median
from typing import NamedTuple


class Figure(NamedTuple):
    work: str
    measured: float
    floor: float
    unit: str  # a rate is to be at least its target, and anything else at most
    target: float | None

    def __str__(self):
        ratio, is_rate = self.measured / self.floor, self.unit == "/s"
        amounts = (
            f"{amount:,.{int(amount < 100)}f} {self.unit}" for amount in (self.measured, self.floor)
        )
        verdict = "", ""
        if self.target:
            met = ratio >= self.target if is_rate else ratio <= self.target
            verdict = f"{'≥' if is_rate else '≤'} {self.target:g}", "met" if met else "**missed**"
        cells = self.work, *amounts, f"{ratio:.2f}", *verdict
        return f"| {' | '.join(cells)} |"


def cpu_seconds():
    """Return the CPU time of this process and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def medians(*functions, rounds=9, clock=time.perf_counter):
    """Each one's time in milliseconds. They take turns, so that a busy moment hits all alike."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, taken in zip(functions, times, strict=True):
            started = clock()
            function()
            taken.append(1000 * (clock() - started))
    return [median(taken[1:]) for taken in times]
