"""How a program has failed, in words that are safe to store."""

import re
import signal

from bestbefore.runtime.logs import redact
from bestbefore.runtime.secrets import without_printed_secrets

TAIL_BYTES = 20_000  # of its error output; enough to hold the last two lines
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def signal_name(number: int) -> str:
    return next((one.name for one in signal.Signals if one == number), f"signal {number}")


def how_it_ended(status: int) -> str:
    """`status` is as `subprocess` gives it."""
    return f"exited with {status}" if status >= 0 else f"was killed by {signal_name(-status)}"


def failure_of(program: str, how: str, tail: bytes) -> str:
    """Return a message that ends with the last two lines of a program's error output."""
    text = tail.decode(errors="replace").replace("\r", "\n")
    if len(tail) >= TAIL_BYTES:  # it may start within a word, and half a secret is not redacted
        text = "".join(text.split(maxsplit=1)[1:])
    text = without_printed_secrets(redact(_COLOUR.sub("", text)))
    said = [line.strip() for line in text.splitlines() if line.strip()][-2:]
    return f"{program} {how}: {' '.join(said)}".removesuffix(": ")
