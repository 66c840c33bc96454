"""Running a program as if nothing stood between it and its caller, but to hear its last words."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from bestbefore.cli.common import complain
from bestbefore.runtime.exits import TAIL_BYTES, failure_of, how_it_ended, signal_name

_PASSED_ON = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_KEYS = ("SIGINT", "SIGQUIT")  # a terminal sends these to the program too
_CUT_SHORT = ("SIGTERM", "SIGINT", "SIGQUIT")
_STANDARD_ERROR = 2
_QUIET_SECONDS = 0.5
_PIPE_BYTES = 1 << 20  # the most that can wait in a pipe once its writer has ended


def run_wrapped(command: Sequence[str], variables: Mapping[str, str]) -> tuple[int, str | None]:
    """Return the exit code as a shell gives it, and what went wrong, if anything.

    A program that was told to stop has not done its work, even if it then exits with 0.
    """
    program, received = os.path.basename(command[0]), list[int]()
    started: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        if started and not (signal_name(number) in _FROM_KEYS and _is_in_the_foreground()):
            started[0].send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # One that our caller ignores, as `nohup` does, stays ignored for the program.
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        process = _started(command, {**os.environ, **variables})
        too_early = list(received)
        started.append(process)
        for number in too_early:
            process.send_signal(number)
        assert process.stderr
        errors = _Tee(process.stderr)
        status = process.wait()
        tail = errors.finish()
    except OSError as error:
        problem = f"{program} cannot be started: {error.strerror}"
        return complain(problem, 127 if isinstance(error, FileNotFoundError) else 126), problem
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    stops = [name for name in map(signal_name, received) if name in _CUT_SHORT]
    if not (status or stops):
        return 0, None
    how = how_it_ended(status) if status else f"was stopped by {stops[0]}"
    return (status if status >= 0 else 128 - status), failure_of(program, how, tail)


def _started(command: Sequence[str], env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """A script without `#!` is the shell's, as it is under cron."""

    def start(arguments: Sequence[str]) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(arguments, 0, stderr=subprocess.PIPE, close_fds=False, env=env)

    try:
        return start(command)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        return start(["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]])


def _is_in_the_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return sys.platform == "win32"


class _Tee(threading.Thread):
    """Copies a pipe to our standard error, and keeps its end."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._pipe, self._tail = pipe, b""
        self._copied_bytes, self._is_writing = 0, False
        self.start()

    def run(self) -> None:
        while piece := os.read(self._pipe.fileno(), 1 << 16):
            self._tail, self._is_writing = (self._tail + piece)[-TAIL_BYTES:], True
            self._copied_bytes += len(piece)
            with suppress(OSError):  # its reader has gone, which need not end the job
                while piece:
                    piece = piece[os.write(_STANDARD_ERROR, piece) :]
            self._is_writing = False

    def finish(self) -> bytes:
        """Return the end, once the program has ended.

        A process that it has left running still has the pipe, whose copying `cat` then takes over.
        """
        most_bytes = self._copied_bytes + _PIPE_BYTES
        self.join(_QUIET_SECONDS)
        while self._is_writing and self._copied_bytes < most_bytes:
            self.join(_QUIET_SECONDS)
        if not self.is_alive():
            self._pipe.close()
        elif cat := shutil.which("cat", path=os.defpath):
            copies = [(self._pipe.fileno(), 0), (_STANDARD_ERROR, 1)]
            actions = [(os.POSIX_SPAWN_DUP2, *pair) for pair in copies]
            os.posix_spawn(cat, ["cat"], {}, file_actions=actions)
        return self._tail
