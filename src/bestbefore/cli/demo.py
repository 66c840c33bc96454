"""`demo`: the whole story, offline."""

import logging
import shutil
import textwrap

from bestbefore.cli.options import COMMON, Common
from bestbefore.cli.output import say
from bestbefore.cli.status import print_report
from bestbefore.demo.story import scenes
from bestbefore.logs import log

_YOUR_TURN = """\
    [seeds.blog]
    feed = "https://example.org/feed.xml"
    max_content_age = "21d"
"""


def demo(*, common: Common = COMMON) -> None:
    """See what bestbefore does, in four scenes. Needs no network and writes no file."""
    common.start_logging()
    if not common.verbose:
        log.setLevel(logging.ERROR)  # each scene's report shows what the log would
    _narrate("Fetched recently is not the same as fresh.", "bold")
    _narrate(
        "This is the real code, with a pretend clock and a local publisher of made up content."
    )
    for number, scene in enumerate(scenes(), 1):
        say()
        _narrate(f"{number}. {scene.title}", "bold cyan")
        _narrate(scene.setting)
        say()
        print_report(scene.report, summary=False)
        say()
        _narrate(f"Overall: {scene.report.overall}. {scene.moral}")
    say()
    _narrate("Now watch a source of your own. Put this in bestbefore.toml:", "bold cyan")
    say(f"\n{_YOUR_TURN.rstrip()}")
    say()
    _narrate("Then: bestbefore run && bestbefore status")


def _narrate(text: str, style: str = "") -> None:
    say(textwrap.fill(text, min(shutil.get_terminal_size().columns, 100)), style)
