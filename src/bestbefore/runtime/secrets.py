"""Values from the environment, which are redacted from the moment that they are read."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from bestbefore.core import payload
from bestbefore.errors import ConfigError
from bestbefore.runtime.logs import conceal, spellings

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
CREDENTIAL = re.compile(
    r"key(?!word)|token|secret|passw|pwd|auth(?!ors?\b)|credential|signature|cookie|^(sig|pass|app_?id)$",
    re.I | re.M,
)
_PARAMETER = re.compile(r"[?&]([^=&]*)=$")

_SHORTEST_IN_DATA = 8  # characters; a shorter secret could be an ordinary value


class Secrets:
    """What one run, or one configuration file, has read from the environment."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._credentials: dict[str, str] = {}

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
            return (
                self.get(found[1]) if CREDENTIAL.search("\n".join(names)) else self._read(found[1])
            )

        return VARIABLE.sub(value, template)

    def keep_out_of_data(self, value: str, name: str) -> None:
        conceal(value, name)
        if len(value) >= _SHORTEST_IN_DATA:
            self._credentials |= dict.fromkeys(spellings(value), f"${{{name}}}")

    def encode(self, data: object) -> bytes:
        return self.cleaned(data)[1]

    def cleaned(self, data: Any) -> tuple[Any, bytes]:
        """Return the data and its JSON, less any credential that the source has echoed."""
        encoded = payload.encode(data)
        if any(secret.encode() in encoded for secret in self._credentials):
            data = self._scrubbed(payload.decode(encoded))
            encoded = payload.encode(data)
        return data, encoded

    def _read(self, name: str) -> str:
        value = self._env.get(name, "").strip()
        if not value:
            raise ConfigError(f"the environment variable {name} is not set; export it")
        conceal(value, name)
        if "://" in value:  # messages quote pieces of a URL, too
            address, _, query = value.partition("?")
            conceal(address, name)
            for parameter, piece in parse_qsl(query):
                if CREDENTIAL.search(parameter):
                    self.keep_out_of_data(piece, name)
                elif len(piece) >= _SHORTEST_IN_DATA:
                    conceal(piece, name)
        return value

    def _scrubbed(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {self._scrubbed(key): self._scrubbed(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self._scrubbed(value) for value in data]
        if isinstance(data, str):
            for secret, shown in self._credentials.items():
                data = data.replace(secret, shown)
        return data
