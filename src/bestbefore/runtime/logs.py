"""The log, and the redaction that keeps secrets out of it and out of every stored message."""

import html
import logging
import re
import sys
import threading
import traceback
from base64 import b64encode
from bisect import bisect_right
from collections.abc import Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

from bestbefore.errors import BestBeforeError, FetchError
from bestbefore.runtime.credentials import HIDDEN, with_addresses_shown

SHORTEST_SECRET = 4  # characters; a shorter one would match ordinary text
_SHORTEST_IN_BASE64 = 6  # bytes; likewise
_MOST_LAYERS = 3  # of escapes, such as a URL in a page in a JSON string
_MOST_SEARCHES = 64  # for more forms, one pass with an index is quicker than a search for each

# One character's escape. Each branch is of bounded length, so a search takes linear time.
_BYTE = r"(?:%|\\x)"
_NEXT_BYTE = rf"(?:{_BYTE}[89ab][0-9a-f])"
_ESCAPE = re.compile(
    r"(?=[%\\&])(?:"
    rf"{_BYTE}(?:[0-7][0-9a-f]|[cd][0-9a-f]{_NEXT_BYTE}|e[0-9a-f]{_NEXT_BYTE}{{2}}"
    rf"|f[0-4]{_NEXT_BYTE}{{3}})"
    r"|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u[0-9a-f]{4}|\\[\\/\"'nrt]"
    r"|&(?:#[0-9]{1,7}|#x[0-9a-f]{1,6}|[a-z][a-z0-9]{1,31});)",
    re.IGNORECASE | re.ASCII,
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}

# An escaped letter or digit, which few encoders write. Apart, as each then has a quick search.
_HEX = rb"(?:3[0-9]|[46][1-9a-fA-F]|[57][0-9aA])"
_ESCAPED_ALPHANUMERICS = (
    re.compile(rb"%" + _HEX),
    re.compile(rb"\\(?:u00|x)" + _HEX),
    re.compile(rb"&#(?:[xX]0*" + _HEX + rb"|0*(?:4[89]|5[0-7]|6[5-9]|[7-9][0-9]|1[0-2][0-9]));"),
)


class _Found(NamedTuple):
    start: int
    end: int
    name: str


def placeholder(name: str) -> str:
    """Return what stands for a secret: `${name}`; or, for one without a name, its stars."""
    return name if name.startswith(HIDDEN) else f"${{{name}}}"


class Redactor:
    """Secrets, each with the name that is shown in its place. Threads may share one."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by each form of each secret
        self._lengths: dict[str, frozenset[int]] = {}  # of the forms, by their first characters
        self._adding = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._names)

    def __contains__(self, text: str) -> bool:
        return text in self._names

    def add(self, secret: str, name: str) -> None:
        """Replace this value with its name's `placeholder` from now on, unless it is very short."""
        if len(secret) < SHORTEST_SECRET or secret in self._names:
            return
        with self._adding:
            for form in _forms(secret):
                if len(form) >= SHORTEST_SECRET:
                    self._names.setdefault(form, name)
                    start = form[:SHORTEST_SECRET]
                    self._lengths[start] = self._lengths.get(start, frozenset()) | {len(form)}

    def replace(self, text: str, *others: "Redactor") -> str:
        """Return the text with a name for each secret, and all else spelled as it was.

        The secrets of `others` go in the same pass, as one may lie within another.
        """
        holders = [one for one in (self, *others) if one._names]
        if not (secrets := [found for one in holders for found in one._find(text, _MOST_LAYERS)]):
            return text
        pieces, done = [], 0
        for start, end, name in sorted(secrets, key=lambda found: (found.start, -found.end)):
            if start >= done:
                pieces += [text[done:start], placeholder(name)]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def found_in(self, text: str) -> set[str]:
        """Return the secrets in a text, as it spells them."""
        found = self._find(text, _MOST_LAYERS) if self._names else ()
        return {text[start:end] for start, end, _ in found}

    def may_be_in(self, encoded: bytes) -> bool:
        """Return False if this JSON holds no secret. It is much quicker than `replace`."""
        forms = list(self._names)
        if not forms:
            return False
        if len(forms) > _MOST_SEARCHES:
            return True
        runs = {max(re.split("[^A-Za-z0-9]", form), key=len) for form in forms}
        if any(run.encode() in encoded for run in runs):
            return True
        return any(pattern.search(encoded) for pattern in _ESCAPED_ALPHANUMERICS)

    def _find(self, text: str, layers: int) -> list[_Found]:
        """Return where the secrets are, as they stand or under so many layers of escapes."""
        found = list(self._find_unescaped(text))
        if layers and ("%" in text or "\\" in text or "&" in text):
            plain = _unescaped(text)
            if plain != text and (deeper := self._find(plain, layers - 1)):
                found += _placed_in(text, deeper)
        return found

    def _find_unescaped(self, text: str) -> Iterator[_Found]:
        if len(self._names) <= _MOST_SEARCHES:
            for form in list(self._names):
                start = text.find(form)
                while start >= 0:
                    yield _Found(start, start + len(form), self._names[form])
                    start = text.find(form, start + len(form))
            return
        for start in range(len(text)):
            for length in self._lengths.get(text[start : start + SHORTEST_SECRET], ()):
                form = text[start : start + length]
                if form in self._names:
                    yield _Found(start, start + len(form), self._names[form])


def _forms(secret: str) -> set[str]:
    """Return what stands for a secret in a text whose escapes are undone."""
    forms = {secret, _unescaped(secret), secret.replace(" ", "+")}
    raw = secret.encode(errors="replace")
    if len(raw) >= _SHORTEST_IN_BASE64:
        whole = b64encode(raw).decode()
        in_base64 = {whole, whole.rstrip("=")}
        # Within a longer value, such as `user:password`, it may start at any of three offsets.
        # The characters at its edges depend on its neighbours, and are left out.
        for offset, first in enumerate((0, 2, 3)):
            last = (offset + len(raw)) * 4 // 3
            in_base64.add(b64encode(bytes(offset) + raw).decode()[first:last])
        forms |= in_base64 | {form.replace("+", "-").replace("/", "_") for form in in_base64}
    return forms


def _unescaped(text: str) -> str:
    """Return text with one layer of URL, JSON and HTML escapes undone."""
    return _ESCAPE.sub(lambda escape: _character(escape[0]), text)


@lru_cache(maxsize=4096)
def _character(escape: str) -> str:
    """Return what one escape stands for."""
    if escape.startswith("&"):
        return html.unescape(escape)
    if len(escape) == 2:
        return _CONTROLS.get(escape[1], escape[1])
    encoding = "utf-16-be" if escape[1] in "uU" else "utf-8"
    return bytes.fromhex(re.sub(r"%|\\.", "", escape)).decode(encoding, errors="replace")


def _placed_in(text: str, secrets: list[_Found]) -> list[_Found]:
    """Return the places in a text of what was found in its unescaped form."""
    ends, shifts = [0], [0]  # after each escape: the unescaped position, and how far behind it is
    for escape in _ESCAPE.finditer(text):
        shifts.append(shifts[-1] + len(escape[0]) - len(_character(escape[0])))
        ends.append(escape.end() - shifts[-1])

    def placed(position: int) -> int:
        return position + shifts[bisect_right(ends, position) - 1]

    return [_Found(placed(start), placed(end), name) for start, end, name in secrets]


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
    return cut_short(line, longest)


def cut_short(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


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
        lines = traceback.format_exception(record.exc_info[1])
        record.exc_text = redact_message("".join(lines)).rstrip()
        record.exc_info = None
    return True


def guard(name: str) -> logging.Logger:
    """Return a logger whose records are redacted before any handler sees them."""
    logger = logging.getLogger(name)
    logger.addFilter(_redact_record)
    return logger


def _redact_if_ours(record: logging.LogRecord) -> bool:
    """Leave alone what a library logs for the program around us, unless it has our secret."""
    is_ours = sent_in_this_run.get() or secrets_in(record.getMessage())
    return _redact_record(record) if is_ours else True


log = guard("bestbefore")
for _library in ("httpx2", "httpcore2.http11"):  # which log each URL, and each answer's headers
    logging.getLogger(_library).addFilter(_redact_if_ours)


class SeedLog(logging.LoggerAdapter[logging.Logger]):
    """The log, with each line under a seed's name."""

    def __init__(self, name: str) -> None:
        super().__init__(log, {"seed": name})
        self._name = name

    def debug_traceback(self, error: Exception) -> None:
        """Say where an error was raised, unless its message says all, as a source's does."""
        if not isinstance(error, FetchError):
            self.debug("it was raised here:", exc_info=error)

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        name = self._name.replace("%", "%%") if args else self._name
        super().log(level, f"{name}: {msg}", *args, **kwargs)
