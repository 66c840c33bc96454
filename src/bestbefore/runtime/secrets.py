"""Filling in variables, and keeping the credentials that a run sends out of its data.

A value is a credential by its name, by where it is used, or by its look. It is redacted in messages
from the moment that it is read.
"""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

from bestbefore.errors import ConfigError
from bestbefore.runtime import payload
from bestbefore.runtime.credentials import (
    HIDDEN,
    VARIABLE,
    ends_in_credential,
    is_credential,
    is_id,
    is_series_code,
    is_surely_credential,
    looks_like_token,
    looks_random,
    named_values,
    random_pieces,
)
from bestbefore.runtime.logs import Redactor, conceal, placeholder, sent_in_this_run
from bestbefore.runtime.payload import digest

_URL = re.compile(r"://(?:(?P<user>[^/?#]*)@)?[^/?#]*(?P<path>[^?#]*)\??(?P<query>[^#]*)")
_DESCRIPTIVE_HEADER = re.compile(
    r"accept(-.*)?|content-.*|if-.*|user-agent|referer|origin|host|from|range|.*version",
    re.IGNORECASE,
)
_SHORTEST_IN_DATA = 8  # characters; a shorter secret could be an ordinary value
_SHORTEST_LINE = 16  # characters, of a key of many lines, which a shell may print as one
_SHORTEST_TYPED = 6  # characters, of a value that no `${VAR}` names; `false` is no secret
_FEW_WORDS = re.compile(r"[A-Za-z]{1,15}([/_][A-Za-z]{1,15}){0,2}")  # as in `America/New_York`

_PRINTED_VALUE = re.compile(
    r"""(?<![\w-])([\w-]{1,99}+)(["']?[ ]{0,9}[:=][ ]{0,9}|[ ])"""
    r"""(?=(?:Bearer |Basic |Token )?("[^"]{1,999}+"|'[^']{1,999}+'|[^\s&]{1,9999}+))"""
)
_AFTER_AN_OPTION = re.compile(r"(?:(?<!\S)(?:-u|--user) ?[^\s:]{1,99}+:|(?<= )-p)(\S++)")

_of_this_run: ContextVar[Redactor | None] = ContextVar("credentials", default=None)

Named = Iterator[tuple[str, str]]  # names, each with a value


def without_credentials(text: str) -> str:
    """Return a piece of data, such as a group's name, without any credential of this run."""
    credentials = _of_this_run.get()
    return credentials.replace(text) if credentials else text


def without_printed_secrets(text: str) -> str:
    """Return a program's own words less what they give away, as in `password: hunter2`."""
    values = set(_AFTER_AN_OPTION.findall(text))
    for name, mark, value in _PRINTED_VALUE.findall(text):
        is_prose = not mark.strip() and value.strip(".,:;").isalpha()  # `the token expired`
        if is_credential(name) and not (is_prose or name.endswith("Error") or "${" in value):
            values.add(value)
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, HIDDEN) if len(value) >= _SHORTEST_TYPED else text
    return text


def conceal_given(arguments: Sequence[str], env: Mapping[str, str]) -> None:
    """From now on, hide the credentials among the arguments and variables of another program."""
    secrets = Secrets({})
    secrets.note_inherited(env)
    secrets.expand_arguments([one.replace("${", "{") for one in arguments])


class Secrets:
    """What one run, or one configuration file, has read from the environment or sent.

    `not_secret` has the values and names that the user has said may stay in the data.
    """

    def __init__(self, env: Mapping[str, str], not_secret: Collection[str] = ()) -> None:
        self._env = env
        self._not_secret = not_secret
        self._credentials = Redactor()
        self._sent = Redactor()  # for messages
        self._variables: set[str] = set()  # the values of those that were read
        self._guesses: set[str] = set()  # the placeholders of what no name says to be secret
        self.has_hidden_a_guess = False  # from the data

    def begin_run(self) -> None:
        """Let `redact` and `without_credentials` know these secrets, in the present task."""
        sent_in_this_run.set((self._sent,))
        _of_this_run.set(self._credentials)

    def get(self, name: str) -> str:
        """Return a variable that is a credential. Raises ConfigError if it is not set."""
        value = self._read(name)
        self.keep_out_of_data(value, name)
        return value

    def expand(self, template: str) -> str:
        """Return a setting with each `${VAR}` filled in."""
        return self._expanded(template, "")

    def expand_header(self, name: str, template: str) -> str:
        """Return a header's value. A variable in it is a credential, but in `Accept` and such."""
        if _DESCRIPTIVE_HEADER.fullmatch(name):
            return self._expanded(template, name)
        text = self._expanded(template, name, is_header=True)
        self._note(_header_values(name, text))
        self._guess(name, text)
        return text

    def expand_body(self, template: str, field: str) -> str:
        """Return one field of a body that is a table; or, without a `field`, a whole text."""
        text = self._expanded(template, field)
        self._note([(field, text), *named_values(text)])
        return text

    def expand_arguments(self, templates: Sequence[str]) -> list[str]:
        """Return a command's arguments. An option names the value that follows it."""
        arguments = []
        for before, template in zip(["", *templates], templates, strict=False):
            option = before.lstrip("-") if re.fullmatch(r"-[\w-]+", before) else ""
            if header := re.fullmatch(r"([\w-]+)(: +)(.+)", template):
                arguments.append(header[1] + header[2] + self.expand_header(header[1], header[3]))
            else:
                arguments.append(self.expand_body(template, option))
            if option in ("u", "user") and ":" in arguments[-1]:
                self._note(_basic_values(arguments[-1]))
        return arguments

    def note_inherited(self, env: Mapping[str, str]) -> None:
        """Keep out the credentials among the variables that a command inherits."""
        for name, value in env.items():
            is_path = os.path.isabs(value) and os.path.exists(value)  # such as PWD
            if not is_path:
                lines = [
                    line for line in value.split() if len(line) >= _SHORTEST_LINE and "\n" in value
                ]
                self._note((name, piece) for piece in (value.strip(), *lines))
                self._note([*_url_values(value), *named_values(value)])

    def note_request(self, url: str, headers: Iterable[tuple[str, str]], body: str) -> None:
        """Keep out the credentials in a request that code has made.

        Only their names count, since code also sends the ids that it has found in the data.
        """
        values = [*_url_values(url), *named_values(body)]
        values += [value for header in headers for value in _header_values(*header)]
        for name, value in values:
            if len(value) >= _SHORTEST_IN_DATA and ends_in_credential(name):
                self._sent.add(value, name)
                if value not in self._not_secret and name not in self._not_secret:
                    self._credentials.add(value, name)

    def note_address(self, url: str, unless_in: str) -> None:
        """Keep what `shown_address` hides in a URL out of the messages in which it may come back.

        A piece that is in `unless_in`, such as the name of the seed, is no secret.
        """
        for piece in random_pieces(unquote(re.sub("[?&#]", "/", url.split("/", 3)[-1]))):
            if piece not in unless_in:
                self._sent.add(piece, HIDDEN)

    def keep_out_of_data(self, value: str, name: str, *, is_guess: bool = False) -> None:
        """Replace a value in messages, and in this run's data, with `${name}`.

        One without a name becomes `***` and, in the data, a digest that keeps it apart from others.
        """
        conceal(value, name or HIDDEN)
        name = name or f"{HIDDEN}{digest(value)[:6]}"
        is_excused = name in self._not_secret or any(value in one for one in self._not_secret)
        if len(value) >= _SHORTEST_IN_DATA and not (is_excused or value in self._credentials):
            self._credentials.add(value, name)
            self._guesses |= {placeholder(name)} if is_guess else set()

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

    def cleaned_json(self, encoded: bytes) -> bytes:
        """As `encode`, for data that is JSON already."""
        is_clean = not self._credentials.may_be_in(encoded)
        return encoded if is_clean else self.encode(payload.decode(encoded))

    @property
    def has_credentials(self) -> bool:
        return bool(self._credentials)

    def cleaned_text(self, content: bytes) -> bytes:
        """Return a file less any credential that it spells in UTF-8. No other byte changes."""
        if not self._credentials.may_be_in(content):
            return content
        text = self._credentials.replace(content.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")

    def _expanded(self, template: str, place: str, *, is_header: bool = False) -> str:
        """Fill in the variables of a text. `place` names the header or field that it is for."""
        places: dict[str, str] = {}  # by variable, the parameter or field that it fills
        for name, value in named_values(template) if "${" in template else ():
            places |= dict.fromkeys(VARIABLE.findall(value), name)
        values = {}
        for name in VARIABLE.findall(template):
            names = name, places.get(name, ""), place
            if any(map(is_credential, names)):
                values[name] = self.get(name)
                continue
            # `${BASE_URL}` is hidden in messages, but must be left alone in the data's own links.
            value = values[name] = self._read(name)
            if any(map(is_id, names)) or is_series_code(value) or os.path.isabs(value):
                continue
            for piece in [value] if is_header else _random_pieces_of(value):
                self.keep_out_of_data(piece, name, is_guess=True)
        text = VARIABLE.sub(lambda found: values[found[1]], template)
        self._note(_url_values(text))
        if text.lower().startswith(("http://", "https://", "webcal://")):
            self._guess("", text)
        return text

    def _read(self, name: str) -> str:
        value = self._env.get(name, "").strip()
        if not value:
            raise ConfigError(f"the environment variable {name} is not set; export it")
        conceal(value, name)
        self._variables.add(value)
        if url := _URL.search(value):  # messages and links quote pieces of a URL, too
            conceal(value.partition("?")[0], name)
            for parameter, piece in named_values(url["query"]):
                if is_credential(parameter):
                    self.keep_out_of_data(piece, name)
                elif len(piece) >= _SHORTEST_IN_DATA:
                    conceal(piece, name)
        return value

    def _note(self, values: Iterable[tuple[str, str]]) -> None:
        """Keep out each value whose name says that it is secret."""
        for name, value in values:
            if len(value) < _SHORTEST_TYPED or not is_credential(name):
                continue
            # `key` alone says little: `sort_key=published_at` must not rename a field of the data.
            if is_surely_credential(name) or looks_random(value):
                is_guess = value.isalpha() or not is_surely_credential(name)  # `token=ethereum`
                self.keep_out_of_data(value, name, is_guess=is_guess)
            else:
                conceal(value, name)

    def _guess(self, name: str, value: str) -> None:
        """Keep out the typed pieces of an address or a header that look like tokens."""
        for piece in () if is_id(name) else _random_pieces_of(value):
            if looks_like_token(piece) and not any(piece in one for one in self._variables):
                self.keep_out_of_data(piece, "", is_guess=True)

    def _scrubbed(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self._scrubbed(key): self._scrubbed(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self._scrubbed(value) for value in data]
        if type(data) is int:
            return self._scrubbed(str(data)) if str(data) in self._credentials else data
        if isinstance(data, str) and len(data) >= _SHORTEST_IN_DATA:
            clean = self._credentials.replace(data)
            if clean is not data and any(guess in clean for guess in self._guesses):
                self.has_hidden_a_guess = True
            return clean
        return data


def _random_pieces_of(value: str) -> list[str]:
    """Return what looks random in a value; of a URL, in its path and the parameters but for ids."""
    texts = [value]
    if url := _URL.search(value):
        pairs = [pair.partition("=") for pair in url["query"].split("&")]
        values = [text or name for name, _, text in pairs if not is_id(name)]
        texts = [unquote(text) for text in (*url["path"].split("/"), *values)]
    # Ids come in lists, and tokens do not.
    return [piece for text in texts if "," not in text for piece in random_pieces(text)]


def _url_values(text: str) -> Named:
    """Yield the password and the parameters of a URL, if the text has one."""
    if url := _URL.search(text):
        if url["user"]:
            yield from _basic_values(unquote(url["user"]))
        for name, value in named_values(url["query"]):
            yield name, value
            yield from named_values(value)  # as in an ODBC connection string


def _header_values(name: str, value: str) -> Named:
    """Yield the pieces of a header that may come back on their own."""
    if name.lower() == "cookie":
        cookies = [cookie.strip().partition("=") for cookie in value.split(";")]
        for cookie, _, text in cookies:
            is_preference = _FEW_WORDS.fullmatch(text) and not is_credential(cookie)
            yield (cookie if is_preference else name), (text or cookie).strip('"')
        return
    yield from named_values(value)
    scheme, _, secret = value.rpartition(" ")
    # In a header, even `key` alone says that it is one for access.
    yield (name if is_surely_credential(name) or not is_credential(name) else "api_key"), secret
    if scheme.lower() == "basic":
        try:
            pair = b64decode(secret).decode()
        except ValueError:
            return  # it is no `user:password`, so there is nothing more to hide
        yield from _basic_values(pair)


def _basic_values(pair: str) -> Named:
    """Yield `user:password` as Basic authentication sends it, and its secret half."""
    user, _, password = pair.partition(":")
    yield "password", b64encode(f"{user}:{password}".encode()).decode()
    yield "password", password
    if looks_random(user):  # some services take the key as the user's name
        yield "password", user
