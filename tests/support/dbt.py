"""Manifests, with the fields of dbt's that matter for freshness."""

import json


def threshold(text):
    """dbt's form of "12 hour". One that was never set holds two nulls."""
    count, period = text.split() if text else (None, None)
    return {"count": count and int(count), "period": period}


def node(label, warn="12 hour", error="2 day", where=None, **fields):
    source, name = label.split(".", 1)
    identifier = fields.get("identifier", name)
    rule = {"warn_after": threshold(warn), "error_after": threshold(error), "filter": where}
    return {
        "source_name": source,
        "name": name,
        "package_name": "ours",
        "schema": "main",
        "identifier": identifier,
        "relation_name": f'"main"."{identifier}"',
        "loaded_at_field": "loaded_at",
        "loaded_at_query": None,
        "freshness": rule,
    } | fields


def write_manifest(folder, *nodes):
    sources = {f"source.{n['package_name']}.{n['source_name']}.{n['name']}": n for n in nodes}
    path = folder / "target/manifest.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"metadata": {"project_name": "ours"}, "sources": sources}))
    return path
