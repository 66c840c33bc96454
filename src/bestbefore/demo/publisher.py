"""A stand-in for the publishers that `disease_outbreaks` reads, on loopback."""

import json
from datetime import datetime, timedelta
from email.utils import format_datetime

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

    def reply(self, path: str) -> tuple[int, str]:
        """Return the status and the body."""
        return 403 if self.broken else 200, self.answer(path)
