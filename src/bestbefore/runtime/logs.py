"""The log, and the redaction that keeps secrets out of it and out of every stored message."""

import logging
import re
import sys
import traceback
from typing import Any

from bestbefore.errors import BestBeforeError
from bestbefore.runtime.redaction import Redactor

_LONGEST_MESSAGE = 500  # characters; messages are stored, and sweeps read them
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s:]*:[^/\s]*@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_secrets = Redactor()


def conceal(secret: str, name: str) -> None:
    """From now on, show `${name}` wherever this value would appear."""
    _secrets.add(secret, name)


def redact(text: str) -> str:
    """Return text without secrets, or the control characters that could drive a terminal."""
    text = _secrets.replace(text)
    return _CONTROL.sub("\ufffd", _PASSWORD_IN_URL.sub("***@", text))


def one_line(text: str, longest: int = _LONGEST_MESSAGE) -> str:
    line = " ".join(redact(text.replace("\r", " ")).split())
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def both_ends(text: str) -> str:
    """Return `one_line`, but cut in the middle: a traceback names its error last."""
    line = one_line(text, longest=sys.maxsize)
    if len(line) <= _LONGEST_MESSAGE:
        return line
    start = _LONGEST_MESSAGE // 3
    return f"{line[:start]}…{line[start + 1 - _LONGEST_MESSAGE :]}"


def describe(error: BaseException) -> str:
    """Return an exception as one line that is safe to store and show."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, BestBeforeError):
        return one_line(str(error))
    return one_line(f"{type(error).__name__}: {error}".removesuffix(": "))


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    if record.exc_info and record.exc_info[1]:
        record.exc_text = redact("".join(traceback.format_exception(record.exc_info[1]))).rstrip()
        record.exc_info = None
    return True


def guard(name: str) -> logging.Logger:
    """Return a logger whose records are redacted before any handler sees them."""
    logger = logging.getLogger(name)
    logger.addFilter(_redact_record)
    return logger


log = guard("bestbefore")
guard("httpx2")  # it logs each URL, query and all


class SeedLog(logging.LoggerAdapter[logging.Logger]):
    """The log, with each line under a seed's name."""

    def __init__(self, name: str) -> None:
        super().__init__(log, {"seed": name})
        self._name = name

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        name = self._name.replace("%", "%%") if args else self._name
        super().log(level, f"{name}: {msg}", *args, **kwargs)
