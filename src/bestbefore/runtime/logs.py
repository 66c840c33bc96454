"""The log, and the redaction that keeps secrets out of it and out of every stored message."""

import logging
import re
import sys
import traceback
from contextvars import ContextVar
from typing import Any

from bestbefore.errors import BestBeforeError
from bestbefore.runtime.credentials import with_addresses_shown
from bestbefore.runtime.redaction import Redactor

_LONGEST_MESSAGE = 500  # characters; messages are stored, and sweeps read them
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s:]*:[^/\s]*@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_secrets = Redactor()
# What the present run has sent. It may be new in each request, and so ends with the run.
sent_in_this_run: ContextVar[tuple[Redactor, ...]] = ContextVar("sent", default=())


def conceal(secret: str, name: str) -> None:
    """From now on, show `${name}` wherever this value would appear."""
    _secrets.add(secret, name)


def secrets_in(text: str) -> set[str]:
    """Return what `redact` would hide in a text."""
    return {
        found
        for redactor in (_secrets, *sent_in_this_run.get())
        for found in redactor.found_in(text)
    }


def redact(text: str) -> str:
    """Return text without secrets, or the control characters that could drive a terminal."""
    text = _secrets.replace(text, *sent_in_this_run.get())
    return _CONTROL.sub("\ufffd", _PASSWORD_IN_URL.sub("***@", text))


def redact_message(text: str) -> str:
    """As `redact`, and with each address as anyone may see it, whichever library has quoted it."""
    return with_addresses_shown(redact(text))


def one_line(text: str, longest: int = _LONGEST_MESSAGE) -> str:
    line = " ".join(redact(text.replace("\r", " ")).split())
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def both_ends(text: str) -> str:
    """Return `one_line`, but cut in the middle: a traceback names its error last."""
    line = one_line(redact_message(text.replace("\r", " ")), longest=sys.maxsize)
    if len(line) <= _LONGEST_MESSAGE:
        return line
    start = _LONGEST_MESSAGE // 3
    return f"{line[:start]}…{line[start + 1 - _LONGEST_MESSAGE :]}"


def describe(error: BaseException) -> str:
    """Return an exception as one line that is safe to store and show."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    kind = "" if isinstance(error, BestBeforeError) else f"{type(error).__name__}: "
    return one_line(redact_message(f"{kind}{error}".removesuffix(": ").replace("\r", " ")))


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_message(record.getMessage()), None
    if record.exc_info and record.exc_info[1]:
        record.exc_text = redact_message(
            "".join(traceback.format_exception(record.exc_info[1]))
        ).rstrip()
        record.exc_info = None
    return True


def guard(name: str) -> logging.Logger:
    """Return a logger whose records are redacted before any handler sees them."""
    logger = logging.getLogger(name)
    logger.addFilter(_redact_record)
    return logger


log = guard("bestbefore")
guard("httpx2")  # it logs each URL, query and all
guard("httpcore2.http11")  # and this, the headers of each answer


class SeedLog(logging.LoggerAdapter[logging.Logger]):
    """The log, with each line under a seed's name."""

    def __init__(self, name: str) -> None:
        super().__init__(log, {"seed": name})
        self._name = name

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        name = self._name.replace("%", "%%") if args else self._name
        super().log(level, f"{name}: {msg}", *args, **kwargs)
