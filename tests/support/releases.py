"""Replaying the recorded releases, and measuring their room in a store and in git."""

import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from bestbefore import Project, load_config
from bestbefore.project import Wanted
from tests.support import Clock


def archived(path):
    """Yield the time, the name and the bytes of each version, oldest first."""
    with tarfile.open(path, "r|xz") as archive:
        for member in archive:
            at = datetime.strptime(member.name[:16], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
            yield at, f"data{Path(member.name).suffix}", archive.extractfile(member).read()


def added(file, flags):
    """Return the seed that `add` makes of a file, keeping all versions."""
    (config := file.with_name("bestbefore.toml")).unlink(missing_ok=True)
    for more in (flags.split(), ["--no-date"]):
        command = [sys.executable, "-m", "bestbefore", "add", file.name, "--name", "it", *more]
        if not subprocess.run(command, cwd=file.parent, capture_output=True).returncode:
            return load_config(config).seeds[0].replace(keep="all")
    return None


def replayed(history, folder, flags=""):
    """Run each version at its time, and check that all come back. Return how many were made.

    What a guard refuses is accepted. Where the settings no longer fit, the source is added again.
    """
    clock, store, made, seed = Clock(), f"sqlite:///{folder}/db", {}, None
    for clock.now, name, content in history:
        (file := folder / name).write_bytes(content)
        with Project([seed := seed or added(file, flags)], store, clock=clock) as project:
            result = project.run("it")
            result = result if result.outcome == "published" else project.accept("it")
        if result.outcome != "published" and (again := added(file, flags)):
            with Project([seed := again], store, clock=clock) as project:
                result = project.run("it")
        if result.version:
            made[result.version] = clock.now, content
    with Project([seed], store) as project:
        assert [one.version for one in project.versions("it")] == list(made)
        assert None not in [one.revised for one in project.versions("it")]
        served_at = dict(made.values())
        for number, (at, content) in made.items():
            assert [file.content for file in project.files("it", Wanted(number))] == [content]
            assert [file.content for file in project.files("it", Wanted(at=at))] == [served_at[at]]
    return len(made)


def room_of_versions(folder):
    """Return the bytes of the pages that they fill, with their index. It deletes them."""
    with closing(sqlite3.connect(folder / "db")) as db:
        before = db.execute("PRAGMA freelist_count").fetchone()[0]
        db.execute("DROP TABLE versions")
        freed = db.execute("PRAGMA freelist_count").fetchone()[0] - before
        return freed * db.execute("PRAGMA page_size").fetchone()[0]


def room_in_git(history, folder):
    """Return the bytes of the pack, without its index, with a commit of one letter for each."""
    git = partial(subprocess.run, cwd=folder, check=True)
    commit = b"commit refs/heads/main\ncommitter x <x@x> %d +0000\ndata 1\nx\nM 644 inline %b\n"
    stream = [
        commit % (at.timestamp(), name.encode()) + b"data %d\n%b\n" % (len(content), content)
        for at, name, content in history
    ]
    git(["git", "init", "-q"])
    git(["git", "fast-import", "--quiet"], input=b"".join(stream))
    git(["git", "repack", "-adfq", "--window=250"])
    return sum(pack.stat().st_size for pack in folder.glob(".git/objects/pack/*.pack"))
