"""`/openapi.json`, generated from the routes: their docstrings, and the types that they declare."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar

import msgspec
from starlette.routing import Route

from bestbefore import __version__

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

_REFERENCE = "#/components/schemas/{name}"
_ERRORS = {
    304: "It is the copy that If-None-Match names.",
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    404: "There is no such seed, or it has no data.",
    409: "It cannot be done to this seed, or not now; the error says why.",
    413: "The body is over 1 MiB.",
    422: "A field is wrong; nothing was changed.",
    502: "The run published nothing.",
    503: "The store could not be read; or the verdict that `fail` names.",
}


class Problem(TypedDict, total=False):
    """Why a request failed. A 502, and a 503 that is a verdict, have the usual reply's fields."""

    error: str


class Operation(NamedTuple):
    """What a route takes and gives. `queries` has a type for each parameter, `Annotated` or not."""

    reply: Any
    body: Any = None
    queries: Mapping[str, Any] = {}
    errors: tuple[int, ...] = (404, 503)
    status: int = 200
    media_type: str = "application/json"
    needs_body: bool = True


OPERATIONS: dict[Callable[..., Any], Operation] = {}


def replies(reply: Any, **details: Any) -> Callable[[Endpoint], Endpoint]:
    """Declare the type of a route's reply, with the other fields of its `Operation`."""

    def declare(endpoint: Endpoint) -> Endpoint:
        OPERATIONS[endpoint] = Operation(reply, **details)
        return endpoint

    return declare


def described(kind: Any, description: str) -> Any:
    return Annotated[kind, msgspec.Meta(description=description)]


def document(routes: Iterable[Route]) -> dict[str, Any]:
    """Return the OpenAPI document of those routes that have declared their replies."""
    components: dict[str, Any] = {}

    def schema(kind: Any) -> Any:
        (found,), named = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        components.update(named)
        return found

    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        if operation := OPERATIONS.get(route.endpoint):
            (method,) = (route.methods or set()) - {"HEAD"}
            entry = _entry(route, operation, schema, is_write=method != "GET")
            paths.setdefault(route.path_format, {})[method.lower()] = entry
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "bestbefore", "version": __version__},
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": bearer},
    }


def _entry(
    route: Route, operation: Operation, schema: Callable[[Any], Any], *, is_write: bool
) -> dict[str, Any]:
    summary = (route.endpoint.__doc__ or "").partition("\n")[0]
    in_path = {"in": "path", "required": True, "schema": schema(str)}
    parameters = [{"name": name, **in_path} for name in route.param_convertors]
    parameters += [
        {"name": name, "in": "query", "schema": schema(kind)}
        for name, kind in operation.queries.items()
    ]
    content = {operation.media_type: {"schema": schema(operation.reply)}}
    responses = {str(operation.status): {"description": summary, "content": content}}
    for code in sorted({401, *operation.errors, *((400, 413, 422) if operation.body else ())}):
        content = {"application/json": {"schema": schema(Problem)}} if code >= 400 else {}
        responses[str(code)] = {"description": _ERRORS[code], "content": content}
    entry: dict[str, Any] = {"summary": summary, "parameters": parameters, "responses": responses}
    if operation.body:
        content = {"application/json": {"schema": schema(operation.body)}}
        entry["requestBody"] = {"required": operation.needs_body, "content": content}
    return entry | ({"security": [{"token": []}]} if is_write else {})
