"""The routes that serve payloads, without their envelopes."""

from msgspec import Raw
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.core.clocks import CLOCK_KINDS
from bestbefore.dates.column import digest
from bestbefore.errors import StoreError
from bestbefore.report import read_envelope
from bestbefore.runtime.logs import log
from bestbefore.stores.store import envelope_in
from bestbefore.web.site import asked_keys, json_reply, site_of

_OUTBREAKS_KEY = "health:disease-outbreaks:v1"
_NO_OUTBREAKS = {"outbreaks": [], "fetchedAt": 0, "alertLevelMethodologyVersion": "v1"}


def bootstrap(request: Request) -> Response:
    """`/api/bootstrap`: the payloads of `keys`, or of all seeds, and the names without one."""
    config = site_of(request).config
    names = asked_keys(request) or list(config.by_name)
    seeds = [config.by_name[name] for name in names if name in config.by_name]
    values, _ = config.store.read([seed.key for seed in seeds])
    found = {}
    for seed, value in zip(seeds, values, strict=True):
        try:
            envelope = envelope_in(value, seed.key)
        except StoreError as error:
            log.warning("%s is left out of /api/bootstrap: %s", seed.name, error)
        else:
            if envelope and envelope.is_kept:
                found[seed.name] = Raw(envelope.payload)
    return json_reply({"data": found, "missing": [name for name in names if name not in found]})


def data(request: Request) -> Response:
    """`/api/data/NAME`: one payload, with its freshness in headers."""
    site = site_of(request)
    seed = site.seed(request.path_params["name"])
    # Judged before it is read: a publish in between makes the headers too old, never too fresh.
    check = site.report([seed]).checks[seed.name]
    envelope = read_envelope(seed, site.config.store)
    if not (envelope and envelope.is_kept):
        raise HTTPException(404, f"{seed.name} has no stored data")
    freshness = {
        "X-Seed-Status": check.status,
        **{kind.header: getattr(check, kind.age_field) for kind in CLOCK_KINDS if kind.header},
        "X-Best-Before": check.best_before,
    }
    headers = {name: str(v) for name, v in freshness.items() if isinstance(v, str | int)}
    headers |= {"ETag": f'"{digest(envelope.payload)}"', "Cache-Control": "no-cache"}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(envelope.payload, headers=headers, media_type="application/json")


def outbreaks(request: Request) -> Response:
    """The built-in outbreak seed's payload, or an empty list of outbreaks if it has none."""
    config = site_of(request).config
    seed = next((seed for seed in config.seeds if seed.key == _OUTBREAKS_KEY), None)
    if seed is None:
        raise HTTPException(404, 'no seed has use = "disease_outbreaks"')
    envelope = read_envelope(seed, config.store)
    return json_reply(envelope.payload if envelope and envelope.is_kept else _NO_OUTBREAKS)
