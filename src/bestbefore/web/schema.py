"""`/openapi.json`. The schema of a check comes from the very type that is served."""

from functools import cache
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from bestbefore import __version__
from bestbefore.monitor.history.scorecard import GROUPINGS
from bestbefore.verdict.check import RANK, Check
from bestbefore.web.site import json_reply

_TEXT, _COUNT, _OBJECT = {"type": "string"}, {"type": "integer", "minimum": 0}, {"type": "object"}
_DATE_HELP = "In any spelling, or an epoch number."
_DATE = {"type": ["string", "number", "null"], "description": _DATE_HELP}
_CHECK = {"$ref": "#/components/schemas/Check"}
_NAME = {"name": "name", "in": "path", "required": True, "schema": _TEXT}
_BEARER = {"type": "http", "scheme": "bearer"}
_ERRORS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    404: "There is no such seed, or it has no data.",
    409: "It cannot be done to this seed, or not now; the error says why.",
    413: "The body is over 1 MiB.",
    422: "A field is wrong; nothing was changed.",
    502: "The run published nothing.",
    503: "The store could not be read; or the verdict that `fail` names.",
}


def openapi(request: Request) -> Response:
    return json_reply(_document())


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def _each(schema: Any) -> dict[str, Any]:
    """Return the schema of an object whose values, under any keys, all have this schema."""
    return {"type": "object", "additionalProperties": schema}


def _list(schema: Any) -> dict[str, Any]:
    return {"type": "array", "items": schema}


def _query(name: str, description: str, schema: Any = _TEXT) -> dict[str, Any]:
    return {"name": name, "in": "query", "description": description, "schema": schema}


def _operation(
    summary: str,
    reply: Any,
    *parameters: Any,
    body: Any = None,
    kind: str = "application/json",
    errors: tuple[int, ...] = (404, 503),
) -> dict[str, Any]:
    """Return an OpenAPI operation. One that takes a `body` is a write, and needs the token."""
    responses = {"200": {"description": summary, "content": {kind: {"schema": reply}}}}
    codes = sorted((401, *errors, *((400, 413, 422) if body else ())))
    responses |= {str(code): {"description": _ERRORS[code]} for code in codes}
    operation: dict[str, Any] = {
        "summary": summary,
        "parameters": parameters,
        "responses": responses,
    }
    if body:
        content = {"application/json": {"schema": body | {"additionalProperties": False}}}
        operation |= {"requestBody": {"required": True, "content": content}}
        operation |= {"security": [{"token": []}]}
    return operation


def _action(summary: str, reply: Any, errors: tuple[int, ...] = ()) -> dict[str, Any]:
    """Return an operation on one seed that needs the token, and no body."""
    operation = _operation(summary, reply, _NAME, errors=(404, 409, 503, *errors))
    return operation | {"security": [{"token": []}]}


def _action_paths() -> dict[str, Any]:
    """Return the paths of run, accept and rollback."""
    run = _action("Ask for a run.", _object(run={"enum": ["queued", "running", "due"]}))
    run["responses"]["202"] = run["responses"].pop("200")
    accepted = _object(records=_COUNT, failedParts=_list(_TEXT))
    accept = _action("Run once with the guards off.", accepted, errors=(502,))
    text_or_null = {"type": ["string", "null"]}
    restored = _object(records=_COUNT, fetchedAt=text_or_null, warning=text_or_null)
    back = _object(back={"type": "integer", "minimum": 1, "default": 1})
    rollback = _operation(
        "Serve an earlier copy again.", restored, _NAME, body=back, errors=(404, 409, 503)
    )
    rollback["requestBody"]["required"] = False
    return {
        "/api/run/{name}": {"post": run},
        "/api/accept/{name}": {"post": accept},
        "/api/rollback/{name}": {"post": rollback},
    }


@cache
def _document() -> dict[str, Any]:
    """Return the whole OpenAPI document."""
    _, schemas = msgspec.json.schema_components([Check], ref_template="#/components/schemas/{name}")
    keys = _query("keys", "Only these seeds, separated by commas.")
    report = _object(
        overall={"enum": list(RANK)},
        unreadFiles=_list(_TEXT),
        checkedAt=_TEXT,
        summary=_each(_COUNT),
        statusCounts=_each(_COUNT),
        problemKeys=_list(_TEXT),
        checks=_each(_CHECK),
        problems=_each(_CHECK),
    )
    events = _list(_OBJECT)
    history = _object(runs=events, advances=events, statuses=events, incidents=events, mutes=events)
    payloads = _object(data=_OBJECT, missing=_list(_TEXT), freshness=_each(_OBJECT))
    run = _object(recordCount=_COUNT, newestItemAt=_DATE, oldestItemAt=_DATE, error=_TEXT)
    reads = {
        "/api/health": _operation(
            "The health report.",
            report,
            keys,
            _query("compact", "1 gives `problems` in place of `checks`."),
            _query("fail", "Makes this verdict a 503.", {"enum": ["critical", "degraded"]}),
            errors=(400, 404, 503),
        ),
        "/api/bootstrap": _operation(
            "Payloads.", payloads, keys, _query("freshness", "1 adds `freshness`: each seed's age.")
        ),
        "/api/data/{name}": _operation("One payload, with its freshness in headers.", {}, _NAME),
        "/api/health/v1/list-disease-outbreaks": _operation("That seed's payload.", _OBJECT),
        "/api/history/{name}": _operation("A seed's past, oldest first.", history, _NAME),
        "/api/scorecard": _operation(
            "Who was late, how often and for how long; worst first.",
            _object(by=_TEXT, warnings=_list(_TEXT), rows=events, days=events),
            _query("since", "How far to look back. Default: 30d."),
            _query("by", "What a row stands for. Default: seed.", {"enum": list(GROUPINGS)}),
            errors=(400, 503),
        ),
        "/badge/{name}.svg": _operation("A badge.", _TEXT, _NAME, kind="image/svg+xml"),
        "/metrics": _operation("For Prometheus.", _TEXT, kind="text/plain", errors=()),
        "/livez": _operation("The process answers.", _TEXT, kind="text/plain", errors=()),
    }
    paths = {path: {"get": operation} for path, operation in reads.items()}
    post = _operation("An outside job's run.", _CHECK, _NAME, body=run, errors=(404, 409, 503))
    paths["/api/report/{name}"] = {"post": post}
    muting = _object(duration=_TEXT | {"examples": ["2h"]}, note=_TEXT) | {"required": ["duration"]}
    paths["/api/mute/{name}"] = {
        "post": _operation("Mute a seed, a pattern or SEED/PART.", _OBJECT, _NAME, body=muting),
        "delete": _action("End a mute.", _OBJECT, errors=(422,)),
    }
    paths |= _action_paths()
    return {
        "openapi": "3.1.0",
        "info": {"title": "bestbefore", "version": __version__},
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": _BEARER}},
    }
