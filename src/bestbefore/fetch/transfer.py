"""One HTTP exchange: redirects, the mirror, and the limit on a download's size."""

import asyncio
import json
import re
from collections.abc import Callable
from io import BytesIO
from typing import IO, Any

import httpx2

from bestbefore import __version__
from bestbefore.errors import FetchError
from bestbefore.fetch.answer import SAMPLE_BYTES
from bestbefore.fetch.formats import glimpse, parse_json
from bestbefore.fetch.public import (
    PUBLIC_ONLY,
    public_only,
    refuse_private_address,
    refuse_private_name,
)
from bestbefore.model.seed import Origin
from bestbefore.runtime.encoding import as_text
from bestbefore.runtime.logs import redact, redact_message
from bestbefore.runtime.payload import MIB
from bestbefore.runtime.threads import in_stoppable_thread

LARGEST_DOWNLOAD = 256 * MIB
USER_AGENT = f"bestbefore/{__version__} (data freshness monitor)"

_MOST_REDIRECTS = 10  # more is a loop
_ERROR_BYTES = 20_000  # enough of an error page to reach its title
_BYTES_IN_ONE_TURN = MIB // 4  # which take a millisecond or so to unpack and write
HEADERS_FOR_ANY_HOST = frozenset(
    ("host", "accept", "accept-encoding", "accept-language", "connection", "user-agent")
) | {"content-type", "content-length", "if-none-match", "if-modified-since"}


class Response(httpx2.Response):
    def json(self, **options: Any) -> Any:
        """Raises a FetchError that says what came instead: an HTML page, or half a document."""
        text = as_text(self.content, self.headers.get("content-type", ""))
        return json.loads(text, **options) if options else parse_json(text)


async def exchange(
    client: httpx2.AsyncClient,
    request: httpx2.Request,
    body: IO[bytes],
    reach: Origin,
    note_address: Callable[[str], object] = str,
) -> httpx2.Response:
    """Send a request and write its answer's body, or the start of an error's, to `body`.

    `note_address` is told each URL before it is asked.
    """
    origin = request.url
    for redirects in range(_MOST_REDIRECTS + 1):
        if not same_site(request.url, origin):  # any header of the seed's may be a credential
            for name in set(request.headers) - HEADERS_FOR_ANY_HOST:
                del request.headers[name]
            if request.method not in ("GET", "HEAD") and _holds_secret(await request.aread()):
                elsewhere = f"{shown_url(origin)} redirects to {shown_url(request.url)}"
                raise FetchError(f"{elsewhere}, which is not sent a body that holds a secret")
        note_address(str(request.url))
        outgoing = _through(reach.mirror, request, reach.plain_hosts)
        if reach.public_only:
            refuse_private_address(host := request.url.raw_host.decode())
            own = {n: v for n, v in outgoing.extensions.items() if n not in (PUBLIC_ONLY, "trace")}
            if outgoing is request:  # the mirror is the operator's own, and may be anywhere
                await refuse_private_name(host)
                own |= public_only(host)
            outgoing.extensions = own
        if redirects:  # it gets the cookies that were set for its own address, and no others
            outgoing.headers.pop("cookie", None)
            client.cookies.set_cookie_header(outgoing)
        response = await client.send(outgoing, stream=True)
        try:
            if response.next_request is None:
                await _save(response, body)
                return response
        finally:
            await response.aclose()
        asked, request = request.url, response.next_request
        request.url = asked.join(response.headers["location"])  # as if there were no mirror
        request.headers["host"] = request.url.netloc.decode()
    raise FetchError(f"{shown_url(origin)} redirects more than {_MOST_REDIRECTS} times")


def start_of_body(request: httpx2.Request) -> str:
    """Return as much of a request's body as credentials are looked for in; "" of a stream."""
    if not isinstance(request.stream, httpx2.ByteStream):
        return ""
    return request.read()[:SAMPLE_BYTES].decode(errors="replace")


def _holds_secret(body: bytes) -> bool:
    text = re.sub(r"[^ -~]", " ", body.decode("latin-1"))  # `redact` replaces control characters
    return redact(text) != text


def same_site(url: httpx2.URL, origin: httpx2.URL) -> bool:
    """Return whether a URL may get the credentials that were meant for `origin`."""
    return url.netloc == origin.netloc and url.scheme in ("https", origin.scheme)


def _through(
    mirror: str | None, request: httpx2.Request, plain_hosts: tuple[str, ...]
) -> httpx2.Request:
    url = request.url
    if mirror is None or (url.scheme != "https" and url.host not in plain_hosts):
        return request
    mirrored = httpx2.URL(f"{mirror.rstrip('/')}/{url.netloc.decode()}{url.raw_path.decode()}")
    headers = request.headers.copy()
    headers["host"] = mirrored.netloc.decode()
    return httpx2.Request(
        request.method,
        mirrored,
        headers=headers,
        stream=request.stream,
        extensions=request.extensions,
    )


async def _save(response: httpx2.Response, body: IO[bytes]) -> None:
    body.seek(0)
    body.truncate()
    announced = response.headers.get("content-length", "")
    if response.is_success and announced.isdecimal() and response.request.method != "HEAD":
        check_size(int(announced))
    if "," in response.headers.get("content-encoding", "") and not response.is_stream_consumed:
        body.write(await _unpacked_in_thread(response))
        body.seek(0)
        return
    size_at_last_pause = 0
    async for chunk in response.aiter_bytes():
        body.write(chunk)
        check_size(body.tell())
        if response.is_error and body.tell() > 2 * SAMPLE_BYTES:
            break
        # One packet may unpack to many megabytes, and other runs share this event loop.
        if body.tell() - size_at_last_pause >= _BYTES_IN_ONE_TURN:
            size_at_last_pause = body.tell()
            await asyncio.sleep(0)
    body.seek(0)


async def _unpacked_in_thread(response: httpx2.Response) -> bytes:
    """Return a body that was packed more than once.

    A few kilobytes of that can take minutes to yield a byte, and no other run may wait for it.
    """
    packed, content = BytesIO(), BytesIO()
    async for chunk in response.aiter_raw():
        packed.write(chunk)
        check_size(packed.tell())

    def unpack() -> bytes:
        stream = httpx2.ByteStream(packed.getvalue())
        for piece in httpx2.Response(200, headers=response.headers, stream=stream).iter_bytes():
            content.write(piece)
            check_size(content.tell())
        return content.getvalue()

    return await in_stoppable_thread(unpack)


def check_size(size: int) -> None:
    if size > LARGEST_DOWNLOAD:
        raise FetchError(f"the source is larger than {LARGEST_DOWNLOAD // MIB} MiB, the limit")


def complete(response: httpx2.Response, content: bytes) -> Response:
    """Return a response that holds its body, already decompressed."""
    headers = response.headers.copy()
    headers.pop("content-encoding", None)
    status, request = response.status_code, response.request
    return Response(status, headers=headers, content=content, request=request)


def error_text(body: IO[bytes]) -> str:
    """Return the start of an error's body, without secrets."""
    return redact(body.read(_ERROR_BYTES).decode(errors="replace"))


def refusal(url: httpx2.URL, response: httpx2.Response, body: str) -> str:
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    return f"{status} from {shown_url(url)}{glimpse(body)}"


def shown_url(url: httpx2.URL) -> str:
    """Return a URL for a message, which has no room for its query."""
    path = url.raw_path.decode().partition("?")[0]
    return redact_message(f"{url.scheme}://{url.netloc.decode()}{path}")
