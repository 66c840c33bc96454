"""The client behind `run.http`."""

import asyncio
from io import BytesIO
from typing import IO, Any

import httpx2

from bestbefore.core.errors import ConfigError, FetchError
from bestbefore.logs import describe
from bestbefore.runner.transfer import Response, complete, exchange, refusal, shown


class Http:
    """Raises FetchError for whatever is no success."""

    def __init__(self, client: httpx2.AsyncClient, mirror: str | None, deadline: float) -> None:
        self._client = client
        self._mirror = mirror
        self._deadline = deadline

    async def get(self, url: str, **options: Any) -> Response:
        return await self.request("GET", url, **options)

    async def post(self, url: str, **options: Any) -> Response:
        return await self.request("POST", url, **options)

    async def request(self, method: str, url: str, **options: Any) -> Response:
        """`options` are httpx2's: `params`, `headers`, `json`, `data`, `content`."""
        body = BytesIO()
        return complete(await self.download(method, url, body, **options), body.getvalue())

    async def download(
        self, method: str, url: str, body: IO[bytes], **options: Any
    ) -> httpx2.Response:
        try:
            request = self._client.build_request(method, url, timeout=None, **options)
        except httpx2.InvalidURL as error:
            raise ConfigError(f"the URL is not valid ({error}); correct it") from None
        try:
            async with asyncio.timeout_at(self._deadline):
                response = await exchange(self._client, request, body, self._mirror)
        except (httpx2.HTTPError, TimeoutError) as error:
            raise FetchError(f"{shown(request.url)} failed: {describe(error)}") from error
        if response.is_error:
            raise refusal(request.url, response, body)
        return response
