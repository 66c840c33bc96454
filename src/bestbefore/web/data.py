"""The routes that serve payloads, without their envelopes."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType, to_builtins
from msgspec.json import encode
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from bestbefore.errors import StoreError
from bestbefore.model.seed import Seed
from bestbefore.project import Wanted
from bestbefore.runtime.logs import log
from bestbefore.runtime.payload import MAX_KEPT_BYTES
from bestbefore.verdict.clocks import CLOCK_KINDS
from bestbefore.web.payloads import Payload, json_stream
from bestbefore.web.schema import described, replies
from bestbefore.web.site import KEYS, NO_STORE, Site, asked_keys, seed_of, site_of
from bestbefore.web.versions import WHICH_VERSION, absent_as_404, asks_for_a_version, wanted_by

FRESHNESS_FIELDS = ("status", "newestItemAt", "contentAgeMin", "seedAgeMin", "bestBefore")
FRESHNESS_HEADERS = {  # each with the attribute of a check that it tells
    "X-Seed-Status": "status",
    **{kind.header: kind.age_field for kind in CLOCK_KINDS if kind.header},
    "X-Best-Before": "best_before",
}
_OUTBREAKS_KEY = "health:disease-outbreaks:v1"
_NO_OUTBREAKS = {"outbreaks": [], "fetchedAt": 0, "alertLevelMethodologyVersion": "v1"}


class BootstrapReply(Struct):
    """The form of what `bootstrap` sends, a piece at a time."""

    data: dict[str, Any]
    missing: list[str]
    freshness: dict[str, dict[str, Any]] | UnsetType = UNSET


@replies(BootstrapReply, queries={"keys": KEYS, "freshness": described(str, "1 adds their ages.")})
async def bootstrap(request: Request) -> Response:
    """Return the payloads of `keys`, or of all seeds, and the names without one."""
    site = site_of(request)
    if not asked_keys(request):
        await run_in_threadpool(site.server.read_added)
    config, store = site.config, site.config.store
    names = asked_keys(request) or list(config.by_name)
    seeds = [config.by_name[name] for name in names if name in config.by_name]
    end = b"}"
    if request.query_params.get("freshness", "").lower() in ("1", "true"):
        # Judged before it is read, as in `data`.
        end = b',"freshness":%b}' % encode(await run_in_threadpool(_freshness, site, seeds))
    values = await run_in_threadpool(store.peek, [seed.key for seed in seeds])
    found: dict[str, Payload] = {}
    for seed, value in zip(seeds, values, strict=True):
        try:
            if payload := await site.payloads.get(store, seed, value):
                found[seed.name] = payload
        except StoreError as error:
            log.warning("%s is left out of /api/bootstrap: %s", seed.name, error)
    pieces: list[bytes | Payload] = [b'{"data":{']
    for number, (name, payload) in enumerate(found.items()):
        pieces += [b"%b%b:" % (b"," if number else b"", encode(name)), payload]
    missing = [name for name in names if name not in found]
    return json_stream([*pieces, b'},"missing":%b' % encode(missing), end], NO_STORE)


def _freshness(site: Site, seeds: Sequence[Seed]) -> dict[str, dict[str, object]]:
    """Return, by seed, the fields of its check that tell its age. One that it lacks is None."""
    names = [seed.name for seed in seeds]
    checks = to_builtins(site.project.status(*names).checks) if names else {}
    return {
        seed.name: {field: checks[seed.name].get(field) for field in FRESHNESS_FIELDS}
        for seed in seeds
    }


@replies(Any, queries=WHICH_VERSION, errors=(304, 404, 409, 422, 503))
async def data(request: Request) -> Response:
    """Return one payload, with its freshness in headers."""
    site, seed = site_of(request), seed_of(request)
    if asks_for_a_version(request):
        return await run_in_threadpool(_version_reply, site, seed, wanted_by(request))
    # Judged before it is read: a publish in between makes the headers too old, never too fresh.
    report = await run_in_threadpool(site.project.status, seed.name)
    check, known = report.checks[seed.name], request.headers.get("if-none-match", "")
    freshness = {header: getattr(check, field) for header, field in FRESHNESS_HEADERS.items()}
    headers = {name: str(v) for name, v in freshness.items() if isinstance(v, str | int)}
    headers["Cache-Control"] = "no-cache"
    if (recorded := report.facts[seed.name].etag) and (etag := f'"{recorded}"') in known:
        return Response(status_code=304, headers=headers | {"ETag": etag})
    if (payload := await _payload(site, seed)) is None:
        if seed.keeps_files and report.facts[seed.name].has_data:
            raise _too_large(seed)
        raise HTTPException(404, f"{seed.name} has no stored data")
    headers["ETag"] = f'"{payload.digest}"'
    if headers["ETag"] in known:
        return Response(status_code=304, headers=headers)
    return json_stream([payload], headers)


def _version_reply(site: Site, seed: Seed, wanted: Wanted) -> Response:
    with absent_as_404():
        payload = site.project.stored(seed.name, wanted).payload
    if len(payload) > MAX_KEPT_BYTES:
        raise _too_large(seed)
    return json_stream([payload], NO_STORE)


def _too_large(seed: Seed) -> HTTPException:
    problem = f"{seed.name} is too large to be served as JSON; /api/file/{seed.name} gives its file"
    return HTTPException(409, problem)


async def _payload(site: Site, seed: Seed) -> Payload | None:
    store = site.config.store
    (value,) = await run_in_threadpool(store.peek, [seed.key])
    return await site.payloads.get(store, seed, value)


@replies(dict[str, Any])
async def outbreaks(request: Request) -> Response:
    """Return the built-in outbreak seed's payload, or an empty list of outbreaks if it has none."""
    site = site_of(request)
    seed = next((seed for seed in site.config.seeds if seed.key == _OUTBREAKS_KEY), None)
    if seed is None:
        raise HTTPException(404, 'no seed has use = "disease_outbreaks"')
    return json_stream([await _payload(site, seed) or encode(_NO_OUTBREAKS)], NO_STORE)
