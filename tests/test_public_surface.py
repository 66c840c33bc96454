"""Each line of public-surface.txt is promised for good: add lines, and never take one away."""

import inspect
import typing
from operator import attrgetter

import msgspec

import bestbefore
from bestbefore import catalog
from bestbefore.catalog import fred, world_bank
from bestbefore.cli import COMMANDS, build
from bestbefore.config import alerting, seeds
from bestbefore.model.declaration import Reject
from bestbefore.model.kinds import KINDS, source_class
from bestbefore.verdict import check
from bestbefore.web import metrics
from bestbefore.web.app import ROUTES
from bestbefore.web.schema import document
from tests.support import ROOT

MEMBERS = {
    "Budget": ("parse", "deadline"),
    "Seed": ("replace",),
    "Copy": ("to_pandas", "to_polars"),
    "Run": ("secret", "previous", "input"),
    "Project": (
        *("status", "select", "run", "run_all", "run_due", "request_run", "get", "accept"),
        *("rollback", "rejected", "forget", "mute", "unmute", "report", "history", "scorecard"),
        *("suggest", "test_alerts", "versions", "changes", "wait", "wait_for_all", "job"),
        *("app", "running", "move_store"),
    ),
}


ATTRIBUTES = {
    "run": ("http", "http.get", "http.post", "http.request", "log", "now", "shared"),
    "result": ("data", "error", "outcome", "records"),
    "report": ("to_dict",),
    "copy": ("name", "version", "status", "reason", "newest", "data", "path"),
    "FetchError": ("body", "status"),
}


def signature(name, function):
    """Arguments that may be given by position keep their order; the others have a line each."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    optional = {p.name: "=" * (p.default is not p.empty) for p in parameters}
    placed = [p.name + optional[p.name] for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    yield f"python: {name}({', '.join(placed)})"
    yield from (
        f"argument: {name} {p.name}{optional[p.name]}"
        for p in parameters
        if p.kind is p.KEYWORD_ONLY
    )


def attributes():
    """Those of `ATTRIBUTES` that the objects of a real run have."""
    runs = []

    async def fetch(run):
        runs.append(run)
        return [1]

    seed = bestbefore.Seed("it", fetch=fetch)
    with bestbefore.open_store("sqlite:///:memory:") as store:
        objects = {
            "result": bestbefore.run_seed(seed, store=store),
            "run": runs[0],
            "report": bestbefore.health([seed], store=store),
            "copy": bestbefore.Project([seed], store).get("it"),
            "FetchError": bestbefore.FetchError("it failed"),
        }
    for owner, names in ATTRIBUTES.items():
        attrgetter(*names)(objects[owner])
        yield from (f"attribute: {owner}.{name}" for name in names)


def fields_of_routes():
    """The parameters of each route, and the outer fields of what it takes and gives."""
    openapi = document(ROUTES)
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path.replace('{name}', 'NAME')}"
            queries = [it["name"] for it in operation["parameters"] if it["in"] == "query"]
            yield from (f"query: {route} {name}" for name in queries)
            bodies = {"request": operation.get("requestBody", {})}
            bodies["reply"] = operation["responses"][min(operation["responses"])]
            for side, body in bodies.items():
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                if "$ref" in schema:
                    schema = openapi["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
                yield from (f"{side}: {route} {name}" for name in schema.get("properties", ()))


def offered():
    yield from attributes()
    yield from fields_of_routes()
    for name in bestbefore.__all__:
        thing = getattr(bestbefore, name)
        if inspect.isfunction(thing) or name in ("Seed", "Part", "Project"):
            yield from signature(name, thing)
        else:
            yield f"python: {name}"
        for member in MEMBERS.get(name, ()):
            yield from signature(f"{name}.{member}", getattr(thing, member))
    for module in (fred, world_bank):
        for name in module.__all__:
            yield from signature(f"{module.__name__}.{name}", getattr(module, name))
    yield from (f"built-in: {name}" for name in catalog.NAMES)
    yield from (f"setting: {name}" for name in (*seeds.TOP_SETTINGS, *seeds.FILE_SETTINGS))
    for kind in KINDS:
        source = source_class(kind)
        yield from (f"setting: {kind} {name}" for name in (*source.settings, "keep_data"))
    for table, settings in alerting.SETTINGS.items():
        yield from (f"setting: {table} {name}" for name in settings)
    app = build()
    for command in COMMANDS:
        names = (
            n
            for argument in app[command].assemble_argument_collection(
                default_parameter=app.default_parameter
            )
            for n in argument.names
        )
        yield from (f"flag: {command} {name}" for name in names if name.startswith("-"))
    for route in ROUTES:
        path = route.path_format.replace("{name}", "NAME")
        yield from (f"route: {method} {path}" for method in route.methods - {"HEAD"})
    for struct in (check.Check, check.PartCheck, check.ShownFinding, check.LastRun, check.Muted):
        yield from (
            f"field of {struct.__name__}: {f.encode_name}" for f in msgspec.structs.fields(struct)
        )
    for words in (check.Status, check.Severity, check.Cause, check.Outcome):
        yield from (f"value: {word}" for word in typing.get_args(words))
    yield from (f"setting: reject {name}" for name in Reject._fields)
    yield from (f"metric: seed_{name}" for name in metrics.GAUGES)
    yield from (f"metric: part_{name}" for name in metrics.PART_GAUGES)


def test_the_surface_is_the_one_that_was_promised():
    promised = (ROOT / "tests/public-surface.txt").read_text().splitlines()
    assert sorted(set(offered())) == promised


def test_the_members_of_what_is_handed_out(run, store):
    async def fetch(run):
        return [hasattr(run, name) for name in ("now", "log")] + [
            hasattr(run.http, verb) for verb in ("get", "post", "request")
        ]

    seed = bestbefore.Seed("it", fetch=fetch)
    result = run(seed)
    assert (result.outcome, result.data, result.error, result.records) == (
        "published",
        [True] * 5,
        None,
        5,
    )
    report = bestbefore.health([seed], store=store)
    shared = ["overall", "checkedAt", "summary", "statusCounts", "problemKeys"]
    assert list(report.to_dict()) == [*shared, "checks"]
    assert list(report.to_dict(compact=True)) == [*shared, "problems"]
