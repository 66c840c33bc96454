"""A stand-in for the publishers that `disease_outbreaks` reads, on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bestbefore.runtime.logs import log

_REFUSAL = "<!doctype html><title>Are you a robot? (made up)</title>"


class Publisher:
    """Serves 50 made-up reports, the latest dated `newest`; or a refusal, if `broken`."""

    def __init__(self, newest: datetime) -> None:
        self.newest = newest
        self.broken = False

    def answer(self, path: str) -> str:
        if self.broken:
            return _REFUSAL
        older = self.newest - timedelta(days=3)
        if "who.int" in path:
            notices = [
                {
                    "Title": f"Made-up fever {number} - Atlantis",
                    "ItemDefaultUrl": f"/made-up-{number}",
                    "PublicationDateAndTime": (self.newest - timedelta(days=number)).isoformat(),
                }
                for number in range(47)
            ]
            return json.dumps({"value": notices})
        if "disease_tracker" in path:
            alert = (
                f'Alert_ID:"1",diseases:"Made-up pox",place_name:"Lilliput",date:"{older:%m/%d/%Y}"'
            )
            return f"var a=[{{{alert}}}];"
        place = "Ruritania" if "cdc.gov" in path else "Erewhon"
        item = f"<title>Made-up virus - {place}</title><pubDate>{format_datetime(older)}</pubDate>"
        return f'<rss version="2.0"><channel><item>{item}</item></channel></rss>'

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Gives the URL to use as a `mirror`."""
        publisher = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = publisher.answer(self.path).encode()
                self.send_response(403 if publisher.broken else 200)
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
