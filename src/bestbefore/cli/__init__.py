"""The `bestbefore` command. Results go to standard output; logs and progress to standard error."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from bestbefore import __version__
from bestbefore.cli.common import complain
from bestbefore.errors import ConfigError, FetchError, StoreError, Unusable

# Named, not imported, so that each command loads only what it needs.
COMMANDS = {
    "demo": ("demo:demo", "See the whole story, offline."),
    "probe": ("probe:probe", "Look at a source: its items, dates and rhythm."),
    "add": ("add:add", "Add a source to the file, with a budget."),
    "run": ("run:run", "Fetch seeds and publish them."),
    "status": ("status:status", "Show how every seed stands."),
    "check": ("gates:check", "Fail a CI job if a seed is in trouble."),
    "wait": ("jobs:wait", "Wait until seeds are OK, and new enough."),
    "exec": ("jobs:execute", "Run a job, and report how it ended."),
    "report": ("jobs:report", "Report a run of an outside job."),
    "diff": ("gates:diff", "Compare two saved reports."),
    "history": ("history:history", "Show a seed's runs and incidents."),
    "scorecard": ("history:scorecard", "Show who was late, how often and for how long."),
    "suggest": ("history:suggest", "Propose budgets from history."),
    "mute": ("alerts:mute", "Hold back a seed's alerts for a while."),
    "unmute": ("alerts:unmute", "End a mute early."),
    "alerts": ("alerts:alerts", "`alerts test` sends a trial to each target."),
    "get": ("stored:get", "Print a seed's stored data."),
    "versions": ("versions:versions", "List the versions that are kept of a seed."),
    "changes": ("versions:changes", "Show the rows that changed between two versions."),
    "accept": ("stored:accept", "Publish the version that is held or rejected."),
    "rollback": ("stored:rollback", "Serve an earlier version again."),
    "forget": ("stored:forget", "Drop what is stored for a seed or a part."),
    "move-store": ("stored:move_store", "Copy everything to another store."),
    "serve": ("serve:serve", "Run seeds on schedule; serve the dashboard and the routes."),
    "worker": ("serve:worker", "Run seeds that `serve` hands out through a broker."),
}


def build() -> App:
    app = App(
        name="bestbefore",
        help="Keeps the last good copy of your data, and tells a fresh job from fresh content.",
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_int_as_exit_code_else_zero",
    )
    for position, (name, (place, summary)) in enumerate(COMMANDS.items()):
        app.command(f"{__name__}.{place}", name=name, help=summary, sort_key=position)
    return app


def invoke(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code.

    0: fine. 1: a problem was found. 2: wrong usage or configuration. 3: the store or a source is
    out of reach.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe's encoding may lack a source's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code: int = build()(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
        return code
    except CycloptsError as error:
        return complain(f"{error} See bestbefore --help.", 2)
    except ConfigError as error:
        return complain(error, 2)
    except Unusable as error:
        return complain(error, 1)
    except (StoreError, FetchError) as error:
        return complain(error, 3)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def main() -> NoReturn:
    # The collector would walk every seed again and again, and once more at exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] == ["status"]:  # it needs all that it makes until it ends
        gc.disable()
    sys.exit(invoke(sys.argv[1:]))
