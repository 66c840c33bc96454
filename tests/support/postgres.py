"""A real PostgreSQL on loopback, and a PgBouncer in front of it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.servers import eventually, free_port, listening, program

PASSWORD = "hunter2-hunter2"
AS_A_USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # both refuse to run as root


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as folder:
        if AS_A_USER:
            shutil.chown(folder, **AS_A_USER)
        yield folder


class Postgres:
    """Its zone is not UTC, so that nothing passes by relying on that."""

    def __init__(self, folder):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = installed[-1].parent if installed else Path(program("initdb")).parent
        self._folder, self.port = folder, free_port()
        self.url = self.url_of("me")
        self._call("initdb", "-U", "me", "-A", "trust", "-E", "UTF8", "--no-sync")

    def url_of(self, role, port=None):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{port or self.port}/postgres"

    def _call(self, name, *arguments):
        command = [self._programs / name, "-D", self._folder, *arguments]
        subprocess.run(command, check=True, cwd="/", stdout=subprocess.DEVNULL, **AS_A_USER)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c timezone=Asia/Tokyo"
        self._call("pg_ctl", "-o", f"{options} -c fsync=off", "-w", "start")

    def crash(self):
        self._call("pg_ctl", "-m", "immediate", "stop")

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def behind_pgbouncer(self):
        """Yield a URL. In transaction mode, its two sessions take turns."""
        port, command = free_port(), shutil.which("pgbouncer", path="/usr/sbin")
        with _folder() as folder:
            Path(folder, "users").write_text('"me" ""')
            Path(folder, "ini").write_text(
                f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
                f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
                "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
                "default_pool_size = 2\nmin_pool_size = 2\nserver_round_robin = 1\n"
                "server_reset_query_always = 1\n"
            )
            command = [command or program("pgbouncer"), "-q", "ini"]
            with subprocess.Popen(command, cwd=folder, **AS_A_USER) as process:
                try:
                    eventually(lambda: listening(port))
                    yield self.url_of("me", port)
                finally:
                    process.kill()


@contextmanager
def running_postgres():
    with _folder() as folder:
        (server := Postgres(folder)).start()
        try:
            yield server
        finally:
            server.crash()
