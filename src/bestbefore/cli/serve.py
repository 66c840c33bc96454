"""`serve`: the routes."""

from datetime import UTC, datetime
from functools import partial

from bestbefore.cli.options import COMMON, Common
from bestbefore.core.errors import ConfigError
from bestbefore.web.app import create_app
from bestbefore.web.site import Site


def serve(*, host: str = "127.0.0.1", port: int = 8000, common: Common = COMMON) -> None:
    """Serve the health report and the data.

    Args:
        host: The address to listen on. Default: 127.0.0.1.
        port: Default: 8000.
    """
    import uvicorn

    if not 0 <= port < 2**16:
        raise ConfigError("--port must be between 0 and 65535")
    with common.loaded() as config:
        uvicorn.run(
            create_app(Site(config, partial(datetime.now, UTC))),
            host=host,
            port=port,
            access_log=False,
        )
