"""What the runs on one event loop of ours have in common."""

import asyncio

from bestbefore.http.clients import Clients


class SharedLoop:
    """Give the same one to all the runs on a loop. They may block that loop for a moment."""

    def __init__(self) -> None:
        self.clients = Clients()
        self._line = asyncio.Lock()

    async def wait_in_line(self) -> None:
        """Let through one run at a time, with a turn of the loop between them.

        Otherwise all that have an answer store it before any sends its next request. They stay in
        step, and the process idles while they all wait for the network.
        """
        async with self._line:
            await asyncio.sleep(0)

    async def aclose(self) -> None:
        await self.clients.aclose()
