"""The other ends: a publisher that takes its time, and the bare HTTP client.

Usage: python -m bench.peers publisher PORT SECONDS [CHANGED_OF_TEN] | client URL NUMBER AT_ONCE
"""

import asyncio
import sys

FIRST = b'{"at": "2026-05-04T12:00:00Z", "value": 1}'
BEFORE, CHANGED = b"[%b]" % FIRST, b'[%b, {"at": "2026-05-04T13:00:00Z", "value": 2}]' % FIRST


async def publisher(port, seconds, changed_of_ten=0):
    async def serve(reader, writer):
        while request := await reader.read(65536):
            last_digit = int(request.split()[1][-1:])
            body = CHANGED if last_digit < int(changed_of_ten) else BEFORE
            await asyncio.sleep(float(seconds))
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        writer.close()

    await (await asyncio.start_server(serve, "127.0.0.1", int(port), backlog=999)).serve_forever()


async def client(url, number, at_once):
    import httpx2

    async def work():
        for n in waiting:
            (await http.get(f"{url}/{n}")).json()

    waiting = iter(range(int(number)))
    async with httpx2.AsyncClient() as http:
        await asyncio.gather(*(work() for _ in range(int(at_once))))


if __name__ == "__main__":
    asyncio.run({"publisher": publisher, "client": client}[sys.argv[1]](*sys.argv[2:]))
