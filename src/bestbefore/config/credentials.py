"""Taking credentials out of settings that are about to be written to a file."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from bestbefore.fetch.request import map_texts
from bestbefore.runtime.credentials import is_credential, is_surely_credential, named_values
from bestbefore.runtime.logs import conceal

_PASSWORD = re.compile(r"(?<=://)(?:[^/:@\s]*:([^/\s]+)|([^/:@\s]{20,}))@")
_PARAMETER = re.compile(r"(?:[?&]|^--)([^=&#?]+)=([^&#]+)")
_SCHEME = re.compile(r"^(?:bearer|basic|token) +", re.IGNORECASE)


class Credentials:
    """Replaces credentials with `${VARIABLE}`, and hides them from the log.

    `wanted` gathers the variables that must now be exported, each with what it stands for.
    """

    def __init__(self, seed: str, env: Mapping[str, str]) -> None:
        self._seed = seed
        self._known = {v: n for n, v in env.items() if is_credential(n) and len(v) >= 8}
        self._known.pop(env.get("PWD", ""), None)
        self._known.pop(env.get("OLDPWD", ""), None)
        self.wanted: dict[str, str] = {}

    def out_of(self, kind: str, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the settings with a variable for each credential that they hold."""
        place, headers = settings[kind], settings.get("headers", {})
        if isinstance(place, list):
            clean = settings | {kind: list(map(self._argument, ["", *place], place))}
        else:
            clean = settings | {kind: self._in_text(place)}
        if headers:
            clean["headers"] = {name: self._named(name, value) for name, value in headers.items()}
        if "body" in settings:
            clean["body"] = map_texts(settings["body"], self._in_body)
        if "oauth" in settings:
            oauth = settings["oauth"]
            secret = [name for name in oauth if name != "token_url" and is_credential(name)]
            clean["oauth"] = oauth | {name: self._variable(oauth[name], name) for name in secret}
        return clean

    def _in_body(self, text: str, name: str) -> str:
        """Return a field of a body, or a whole one in any syntax, without credentials."""
        text = self._named(name, text) if name and text else self._in_text(f"&{text}")[1:]
        for field, value in named_values(text):
            if is_surely_credential(field) and value in text:
                text = text.replace(value, self._variable(value, field))
        return text

    def _argument(self, before: str, argument: str) -> str:
        """Return a command's argument without credentials, given the argument before it."""
        if before in ("-u", "--user") and (found := re.fullmatch(r"([^:]*:)(.+)", argument)):
            return found[1] + self._variable(found[2], "password")
        if found := re.fullmatch(r"(([\w-]+): *)([^/].*)", argument):  # a header
            return found[1] + self._named(found[2], found[3])
        is_value = before.startswith("--") and "=" not in before and not argument.startswith("-")
        return self._named(before, argument) if is_value else self._in_text(argument)

    def _named(self, name: str, value: str) -> str:
        """Return a header's or an option's value, as a variable if its name says it is secret."""
        if not is_credential(name):
            return self._in_text(value)
        secret = _SCHEME.sub("", value)
        return value.removesuffix(secret) + self._variable(secret, name)

    def _in_text(self, text: str) -> str:
        """Return a URL or other text without passwords, secret parameters and known secrets."""

        def password(found: re.Match[str]) -> str:
            secret = found[1] or found[2]
            return f"{found[0][: -len(secret) - 1]}{self._variable(secret, 'password')}@"

        def parameter(found: re.Match[str]) -> str:
            if not is_credential(unquote(found[1])):
                return found[0]
            return found[0].removesuffix(found[2]) + self._variable(found[2], found[1])

        text = _PARAMETER.sub(parameter, _PASSWORD.sub(password, text))
        for value, name in self._known.items():
            if value in text:
                text = text.replace(value, self._variable(value, name))
        return text

    def _variable(self, secret: str, what: str) -> str:
        """Return `${NAME}` for a secret: the variable that holds it already, or a new one."""
        if "${" in secret:
            return secret
        name = self._known.get(secret)
        if name is None:
            name = re.sub(r"[^A-Z0-9]+", "_", f"{self._seed}_{what}".upper()).strip("_")
            name = f"_{name}" if name[0].isdecimal() else name
            taken = sum(bool(re.fullmatch(rf"{name}(_\d+)?", other)) for other in self.wanted)
            name += f"_{taken + 1}" if taken else ""
            self.wanted[name] = what.lstrip("-")
        conceal(secret, name)
        return f"${{{name}}}"
