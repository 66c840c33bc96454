"""Whole processes: ours, and the publisher that they ask."""

import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.support.servers import eventually, listening

COMMAND = Path(sys.executable).with_name("bestbefore")
PEERS = [sys.executable, Path(__file__).with_name("peers.py")]
QUIET = {"BESTBEFORE_TOKEN": "a-token-for-the-bench"}  # or `serve` prints a link amid the table
call = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)


def write_seeds(number, port):
    """Write a file of JSON seeds, and return their publisher's URL."""
    url, dated = f"http://127.0.0.1:{port}", 'date = "at"\nmax_content_age = "99y"'
    tables = (f'[seeds.s{n}]\njson = "{url}/{n}"\n{dated}' for n in range(number))
    Path("bestbefore.toml").write_text("\n".join(tables))
    return url


@contextmanager
def publishing(port, seconds, changed_of_ten=0):
    """A publisher that takes so long to answer."""
    arguments = map(str, (port, seconds, changed_of_ten))
    with subprocess.Popen([*PEERS, "publisher", *arguments]) as publisher:
        try:
            eventually(lambda: listening(port))
            yield
        finally:
            publisher.kill()
