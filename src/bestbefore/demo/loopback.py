"""An HTTP server on loopback, for the demo's made-up publishers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bestbefore.runtime.logs import log


@contextmanager
def serving(reply: Callable[[str], tuple[int, str]]) -> Iterator[str]:
    """Yield the server's URL. `reply` gets a request's path, and returns the status and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, text = reply(self.path)
            body = text.encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            log.debug(format, *args)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
