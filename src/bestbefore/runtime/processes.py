"""Starting a program that outlives neither its time nor this process.

A killed process cannot clean up, so each program has a watchdog: this file, run as a script. It
therefore imports only the standard library.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, run
from typing import IO

_GRACE_SECONDS = 1  # so that a living parent is the one to notice the timeout, and reports it


@contextmanager
def supervised(
    arguments: list[str], folder: Path, output: IO[bytes], errors: IO[bytes], seconds: float
) -> Iterator["Popen[bytes]"]:
    """Yield a running program. It and its children are killed when the block ends, when this
    process dies, or soon after `seconds`.
    """
    watch = [sys.executable, "-I", "-S", __file__, str(seconds + _GRACE_SECONDS)]
    with Popen(watch, bufsize=0, stdin=PIPE, stdout=DEVNULL, start_new_session=True) as watchdog:
        assert watchdog.stdin
        try:
            process = Popen(
                arguments,
                stdin=DEVNULL,
                stdout=output,
                stderr=errors,
                cwd=folder,
                start_new_session=True,
            )
            try:
                watchdog.stdin.write(b"%d\n" % process.pid)
                yield process
            finally:
                _kill_with_children(process.pid)
                process.kill()
                process.wait()
        finally:
            watchdog.kill()


def _kill_with_children(leader: int) -> None:
    """Kill a process that leads a session, and what it has started."""
    if sys.platform == "win32":
        run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True, check=False)
        return
    # A negative id stands for the process group. `timeout` and shells make groups of their own.
    for target in (-leader, *_family(leader)):
        with suppress(ProcessLookupError, PermissionError):  # it has ended, or is another user's
            os.kill(target, 9)


def _family(leader: int) -> list[int]:
    """Return the processes of a session and their descendants; none where there is no /proc."""
    family: list[int] = []
    children: dict[int, list[int]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            _, parent, _, session = (path / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if int(session) == leader:
                family.append(int(path.name))
            else:
                children.setdefault(int(parent), []).append(int(path.name))
    for member in family:  # the list grows as it is read
        family.extend(children.pop(member, []))
    return family


def _watch(seconds: float) -> None:
    """Kill the process whose id comes on standard input, when that closes or the time is up."""
    if line := sys.stdin.readline():
        waiting = threading.Thread(target=os.read, args=(sys.stdin.fileno(), 1), daemon=True)
        waiting.start()
        waiting.join(seconds)
        _kill_with_children(int(line))


if __name__ == "__main__":
    _watch(float(sys.argv[1]))
