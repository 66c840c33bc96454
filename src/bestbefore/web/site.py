"""What the routes share: the current configuration, the clock, and the forms of a reply."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.config import Config
from bestbefore.core.moments import Clock
from bestbefore.core.seed import Seed
from bestbefore.report import Report, assess

NO_STORE = {"Cache-Control": "no-store"}


@dataclass
class Site:
    config: Config
    clock: Clock

    def seed(self, name: str) -> Seed:
        if name not in self.config.by_name:
            raise HTTPException(404, f"there is no seed {name[:200]!r}")
        return self.config.by_name[name]

    def report(self, seeds: Sequence[Seed] = ()) -> Report:
        config = self.config
        return assess(seeds or config.seeds, config.seeds, config.store, self.clock())


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def asked_keys(request: Request) -> list[str]:
    names = ",".join(request.query_params.getlist("keys")).split(",")
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


def json_reply(document: object, status: int = 200) -> Response:
    """`document` may be JSON that is already encoded."""
    body = document if isinstance(document, bytes) else msgspec.json.encode(document)
    return Response(body, status, NO_STORE, "application/json")
