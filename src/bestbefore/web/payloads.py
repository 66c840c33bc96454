"""Large payloads: loaded once for all who are reading them, and sent a piece at a time."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from bestbefore.errors import DamagedValue
from bestbefore.model.seed import Seed
from bestbefore.runtime.payload import digest
from bestbefore.store.envelope import starts_as_envelope
from bestbefore.store.protocol import Large, Peeked, Value
from bestbefore.store.store import Store, envelope_in, record_damage

_PIECE_BYTES = 128 * 1024  # the most that a slow reader makes the server hold for it alone


@dataclass(frozen=True)
class Payload:
    json: bytes
    digest: str


class SharedPayloads:
    """A payload stays in memory for as long as some response is sending it, and no longer."""

    def __init__(self) -> None:
        self._in_use: WeakValueDictionary[object, Payload] = WeakValueDictionary()
        self._loading = asyncio.Lock()  # one at a time: a load takes twice the payload's memory

    async def get(self, store: Store, seed: Seed, value: Peeked) -> Payload | None:
        """Return the payload of a value that was peeked at; None if it holds no data."""
        try:
            return await self._shared(store, seed.key, value)
        except DamagedValue:
            await run_in_threadpool(record_damage, seed, store)
            raise

    async def _shared(self, store: Store, key: str, value: Peeked) -> Payload | None:
        if not isinstance(value, Large):
            return _payload(value, key)
        # An envelope's start has the time of its publish. Of a bare value, only all of it can tell.
        version = (key, value) if starts_as_envelope(value.head) else None
        if shared := self._in_use.get(version):
            return shared
        async with self._loading:
            if shared := self._in_use.get(version):
                return shared
            loaded = await run_in_threadpool(lambda: _payload(store.value(key), key))
            if loaded:
                loaded = self._in_use.setdefault(loaded.digest, loaded)
            if loaded and version:
                self._in_use[version] = loaded
            return loaded


def _payload(value: Value, key: str) -> Payload | None:
    stored = envelope_in(value, key)
    return Payload(stored.payload, digest(stored.payload)) if stored and stored.is_kept else None


def json_stream(pieces: Sequence[bytes | Payload], headers: Mapping[str, str]) -> Response:
    """Return a response of these pieces of JSON, which copies none that is large."""
    bodies = [piece.json if isinstance(piece, Payload) else piece for piece in pieces]
    if (size := sum(map(len, bodies))) <= _PIECE_BYTES:
        return Response(b"".join(bodies), 200, headers, "application/json")

    async def stream() -> AsyncIterator[bytes]:
        for piece in pieces:  # not `bodies`: a payload is shared while it is referred to
            body = piece.json if isinstance(piece, Payload) else piece
            for start in range(0, len(body), _PIECE_BYTES):
                yield body[start : start + _PIECE_BYTES]
                await asyncio.sleep(0)  # a quick reader must not hold up the other requests

    headers = {**headers, "Content-Length": str(size)}
    return StreamingResponse(stream(), 200, headers, "application/json")
