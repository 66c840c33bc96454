"""`demo`: the whole story, offline."""

import logging
import shutil
import sys
import textwrap
import threading
import webbrowser

from bestbefore.cli.common import COMMON, Common, say
from bestbefore.cli.demo.story import scenes
from bestbefore.cli.status import print_report
from bestbefore.runtime.logs import log

_YOUR_TURN = """\
    [seeds.blog]
    feed = "https://example.org/feed.xml"
    max_content_age = "21d"
"""


def demo(*, serve: bool = False, port: int = 8000, common: Common = COMMON) -> None:
    """See what bestbefore does, in six scenes. Needs no network and writes no file.

    Args:
        serve: Open the dashboard on a made-up fleet instead.
        port: For --serve. Default: 8000.
    """
    common.start_logging()
    if not common.verbose:
        log.setLevel(logging.ERROR)  # each scene's report shows what the log would
    if serve:
        _serve(port)
        return
    _narrate("Fetched recently is not the same as fresh.", "bold")
    _narrate("This is the real code, with a pretend clock and a local, made up publisher.")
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
    _narrate("Or let it write those lines, budget and all: bestbefore add URL")
    _narrate("To see the dashboard first: bestbefore demo --serve")


def _serve(port: int) -> None:
    from bestbefore.cli.demo.fleet import fleet
    from bestbefore.web.server import run_server

    def ready(url: str) -> None:
        print(f"The dashboard is at {url}, and all on it is made up. Ctrl-C ends it.", flush=True)
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    print("Running ten days of a made-up fleet, which takes a few seconds.", flush=True)
    with fleet() as state:
        run_server(state, "127.0.0.1", port, run=True, ready=ready)


def _narrate(text: str, style: str = "") -> None:
    say(textwrap.fill(text, min(shutil.get_terminal_size().columns, 100)), style)
