"""OAuth 2.0 client credentials (RFC 6749, section 4.4). Tokens live in this process's memory."""

import asyncio
import math
import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import quote_plus
from weakref import WeakValueDictionary

from bestbefore.errors import FetchError
from bestbefore.fetch.client import Http
from bestbefore.fetch.transfer import Response
from bestbefore.runtime.secrets import Secrets

_MARGIN_SECONDS = 10  # so that a token does not expire on its way


@dataclass(frozen=True)
class Client:
    """The setting `oauth`, with its variables filled in."""

    token_url: str
    client_id: str
    client_secret: str = field(repr=False)
    fields: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # such as `scope`


_tokens: dict[Client, tuple[str, float]] = {}  # each with its expiry, in epoch seconds
_locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


async def token_for(
    client: Client, http: Http, secrets: Secrets, now: float, refused: str | None = None
) -> str:
    """Return a token that is good at `now`, in epoch seconds. `refused` one has just got a 401."""
    secrets.keep_out_of_data(client.client_secret, "client_secret")
    # The parts of a seed wait for one request, since a new token may revoke the one before.
    async with _locks.setdefault((asyncio.get_running_loop(), client), asyncio.Lock()):
        token, expiry = _tokens.get(client, ("", 0.0))
        if now >= expiry or token == refused:
            _tokens.pop(client, None)
            try:
                token, seconds = _read(await _ask(client, http, secrets))
            except FetchError as error:
                error.args = (f"no OAuth token: {error}",)
                raise
            finally:
                http.sample = None  # the store keeps the last answer of a failed run
            _tokens[client] = token, now + seconds - _MARGIN_SECONDS
    secrets.keep_out_of_data(token, "token")
    return token


async def _ask(client: Client, http: Http, secrets: Secrets) -> Response:
    """Ask with Basic authentication, and with form fields if the server refuses that."""
    form = {"grant_type": "client_credentials"} | dict(client.fields)
    pair = f"{quote_plus(client.client_id)}:{quote_plus(client.client_secret)}"
    basic = b64encode(pair.encode()).decode()
    secrets.keep_out_of_data(basic, "client_secret")
    headers = {"Accept": "application/json"}
    try:
        return await http.post(
            client.token_url, data=form, headers=headers | {"Authorization": f"Basic {basic}"}
        )
    except FetchError as error:
        if error.status not in (400, 401, 403):
            raise
        http.log.info("%s; sending the client's credentials as form fields", error)
    form |= {"client_id": client.client_id, "client_secret": client.client_secret}
    return await http.post(client.token_url, data=form, headers=headers)


def _read(response: Response) -> tuple[str, float]:
    """Return the token and its life in seconds. No message quotes the answer."""
    try:
        answer = response.json()
    except FetchError:
        raise FetchError("the answer of token_url is not JSON") from None
    token = answer.get("access_token") if isinstance(answer, dict) else None
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
        raise FetchError("the answer of token_url has no usable access_token")
    life = str(answer.get("expires_in"))
    return token, float(life) if re.fullmatch(r"\d+(\.\d+)?", life) else math.inf
