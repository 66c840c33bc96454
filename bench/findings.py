"""How many of the recorded broken releases are kept out, and how many ordinary ones."""

import runpy

from bench.figures import Figure
from tests.support import SHARED


def recorded_releases():
    tool = runpy.run_path(str(SHARED / "tools/score_releases.py"))
    total = tool["score"](tool["RELEASES"], tool["archived"])
    majors, ordinary = (total[kind, True] + total[kind, False] for kind in ("major", "ordinary"))
    yield Figure("Major faults that are published", total["major", False], majors, "", 7 / 25)
    yield Figure(
        "Ordinary versions that are kept out", total["ordinary", True], ordinary, "", 0.003
    )
