"""A real PostgreSQL on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import free_port, program


@contextmanager
def running_postgres():
    """Yield its URL. Its zone is not UTC, so that nothing passes by relying on that."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = installed[-1].parent if installed else Path(program("initdb")).parent
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)

        def call(name, *arguments):
            command = [programs / name, "-D", folder, *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)

        port = free_port()
        call("initdb", "-U", "me", "-A", "trust", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -c timezone=Asia/Tokyo -c fsync=off"
        call("pg_ctl", "-o", options, "-w", "start")
        try:
            yield f"postgresql://me:hunter2-hunter2@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")
