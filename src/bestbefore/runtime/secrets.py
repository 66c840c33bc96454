"""What counts as a secret, and keeping it out of data. It is redacted from when it is read."""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, unquote_plus

from bestbefore.core import payload
from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import conceal, redact
from bestbefore.runtime.redaction import Redactor

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

_CREDENTIAL = re.compile(
    r"key(?!word)|token|secret|passw|pwd|auth|credential|signature|cookie|^(sig|pass|app_?id)$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Whole words only, so that COMMONKEY is no monkey.
_ORDINARY_WORD = re.compile(
    r"((ice|field)?hoc|tur|(survey)?mon|don|joc|whis|lac|mic|turn)keys?"
    r"|key(board|note|stone|pad|frame|stroke)s?"
    r"|(co)?author(s|ed|ing|ship|ity|ities|itative)?|authentic(ity)?"
    r"|secretar(y|ies|iat)|tokeni[sz]ers?",
    re.IGNORECASE,
)
_KEY_FOR_ACCESS = re.compile(
    r"(api|app|access|client|consumer|licen[cs]e|private|service|subscription).?key", re.IGNORECASE
)
_PARAMETER = re.compile(r"[?&]([^=&?]*)=$")
_URL = re.compile(r"://(?:(?P<user>[^/?#]*)@)?[^/?#]*(?P<path>[^?#]*)\??(?P<query>[^#]*)")
_LETTER_BESIDE_DIGIT = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_TIMESTAMP = re.compile(r"\d{4}-?\d\d-?\d\dT[\d:]+Z?")

_SHORTEST_IN_DATA = 8  # characters; a shorter secret could be an ordinary value
_SHORTEST_GUESSED = 6  # characters, of a value that no `${VAR}` names; `false` is no secret
_LONG_RUN = 16  # letters and digits; few words with a number are as long

_credentials = Redactor()  # of every run in this process


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Return whether a variable, header or parameter of this name holds a credential."""
    telling = _WORD.sub(lambda word: "_" if _ORDINARY_WORD.fullmatch(word[0]) else word[0], name)
    return bool(_CREDENTIAL.search(telling))


def without_credentials(text: str) -> str:
    """Return a piece of data, such as a group's name, without any credential that was sent."""
    return _credentials.replace(text)


def redacted_address(place: str) -> str:
    """Return a URL or a path as it was declared, with `***` for what may be a credential.

    That is the user and password, a parameter named as a credential, and any segment or value
    that looks random. A database's or bucket's parameters are all hidden. `${VAR}` stays.
    """
    scheme, separator, rest = place.partition("://")
    if not separator:
        return redact(place)
    if scheme.strip().lower() not in ("http", "https"):  # here a password may hold `/` and `?`
        address, mark, _ = rest.rpartition("@")[2].partition("?")
        if "@" in rest.partition("?")[2]:  # what follows that `@` may be a parameter
            return redact(f"{scheme}://***")
        return redact(f"{scheme}://{'***@' if '@' in rest else ''}{address}{mark and '?***'}")
    address, mark, query = rest.partition("#")[0].partition("?")
    host, slash, path = address.partition("/")
    host = re.sub("^.*@", "***@", host)
    path = "/".join(_hidden_if_secret("", segment) for segment in path.split("/"))
    pairs = [pair.partition("=") for pair in query.split("&")]
    query = "&".join(
        f"{_hidden_if_secret('', name)}{equals}{_hidden_if_secret(name, value)}"
        for name, equals, value in pairs
    )
    return redact(f"{scheme}://{host}{slash}{path}{mark}{query}")


def _hidden_if_secret(name: str, value: str) -> str:
    if not value or VARIABLE.fullmatch(value):
        return value
    plain = unquote(value)
    names = [unquote(name), *plain.split("=")[:-1]]  # a value may hold parameters of its own
    return "***" if any(map(is_credential, names)) or _looks_random(plain) else value


def _looks_random(text: str) -> bool:
    """Return whether it reads like `f3a9c1d07be2`, and not like `covid19-cases` or a time."""
    text = _TIMESTAMP.sub("", text)
    changes = len(_LETTER_BESIDE_DIGIT.findall(text))
    run = max(re.split("[^A-Za-z0-9]", text), key=len)
    has_many_capitals = not run.isupper() and sum(map(str.isupper, run)) > len(run) / 4
    if len(run) >= _LONG_RUN and (changes or has_many_capitals):
        return True
    return len(text) >= _SHORTEST_IN_DATA and changes >= 3


class Secrets:
    """What one run, or one configuration file, has read from the environment or sent."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._credentials = Redactor()

    def get(self, name: str) -> str:
        value = self._read(name)
        self.keep_out_of_data(value, name)
        return value

    def expand(self, template: str, sent_as: str = "") -> str:
        """Fill in each `${VAR}`. `sent_as` is the name of the header whose value this is."""

        def value(found: re.Match[str]) -> str:
            # `${BASE_URL}` is hidden in messages, but must be left alone in the data's own links.
            parameter = _PARAMETER.search(template, 0, found.start())
            names = (found[1], sent_as, parameter[1] if parameter else "")
            return self.get(found[1]) if any(map(is_credential, names)) else self._read(found[1])

        text = VARIABLE.sub(value, template)
        self._note_url(text)
        if is_credential(sent_as):
            self._note_header(sent_as, text)
        return text

    def keep_out_of_data(self, value: str, name: str) -> None:
        conceal(value, name)
        if len(value) >= _SHORTEST_IN_DATA:
            self._credentials.add(value, name)
            _credentials.add(value, name)

    def _note_url(self, text: str) -> None:
        """Keep out the password and the secret parameters of a URL, if the text has one."""
        if not (url := _URL.search(text)):
            return
        if url["user"]:
            self._note_basic(unquote(url["user"]), "password")
        for parameter, value in _parameters(url["query"]):
            self._note_named(parameter, value)

    def note_inherited(self, env: Mapping[str, str]) -> None:
        """Keep out the credentials among the variables that a command inherits."""
        for name, value in env.items():
            is_path = os.path.isabs(value) and os.path.exists(value)  # such as PWD
            if not is_path:
                self._note_named(name, value.strip())

    def encode(self, data: object) -> bytes:
        return self.cleaned(data)[1]

    def cleaned(self, data: Any) -> tuple[Any, bytes]:
        """Return the data and its JSON, less any credential that the source has echoed."""
        encoded = payload.encode(data)
        if self._credentials.may_be_in(encoded):
            scrubbed = self._scrubbed(payload.decode(encoded))
            if (changed := payload.encode(scrubbed)) != encoded:
                return scrubbed, changed
        return data, encoded

    def _read(self, name: str) -> str:
        value = self._env.get(name, "").strip()
        if not value:
            raise ConfigError(f"the environment variable {name} is not set; export it")
        conceal(value, name)
        if url := _URL.search(value):  # messages and links quote pieces of a URL, too
            conceal(value.partition("?")[0], name)
            for segment in re.split("[/.;]", url["path"]):
                if _looks_random(unquote(segment)):
                    self.keep_out_of_data(segment, name)
            for parameter, piece in _parameters(url["query"]):
                if is_credential(parameter):
                    self.keep_out_of_data(piece, name)
                elif len(piece) >= _SHORTEST_IN_DATA:
                    conceal(piece, name)
        return value

    def _note_named(self, name: str, value: str) -> None:
        """Keep out a value that no `${VAR}` stands for, if its name says that it is secret."""
        if len(value) < _SHORTEST_GUESSED or not is_credential(name):
            return
        # `key` alone says little: `sort_key=published_at` must not rename a field of the data.
        is_certain = _KEY_FOR_ACCESS.search(name) or is_credential(re.sub("(?i)key", "_", name))
        if is_certain or _looks_random(value):
            self.keep_out_of_data(value, name)
        else:
            conceal(value, name)

    def _note_header(self, name: str, value: str) -> None:
        scheme, _, secret = value.rpartition(" ")
        self.keep_out_of_data(secret, name)
        if scheme.lower() == "basic":
            try:
                pair = b64decode(secret).decode()
            except ValueError:
                return  # it is no `user:password`, so there is nothing more to hide
            self._note_basic(pair, name)

    def _note_basic(self, pair: str, name: str) -> None:
        """Keep out `user:password` as Basic authentication sends it, and its secret half."""
        user, _, password = pair.partition(":")
        self.keep_out_of_data(b64encode(f"{user}:{password}".encode()).decode(), name)
        if password:
            self.keep_out_of_data(password, name)
        if _looks_random(user):  # some services take the key as the user's name
            self.keep_out_of_data(user, name)

    def _scrubbed(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self._scrubbed(key): self._scrubbed(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self._scrubbed(value) for value in data]
        if isinstance(data, str) and len(data) >= _SHORTEST_IN_DATA:
            return self._credentials.replace(data)
        return data


def _parameters(query: str) -> list[tuple[str, str]]:
    """Return each name and value. A value with `+` comes twice: it may or may not be a space."""
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    return [
        (unquote(name), reading)
        for name, _, value in pairs
        for reading in {unquote(value), unquote_plus(value)}
    ]
