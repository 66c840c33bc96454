"""What the routes send is what `/openapi.json` says."""

from jsonschema import Draft202012Validator

FILE = """
[seeds.it]
json = "it.json"
date = "day"
group_by = "town"
max_part_age = "9d"

[seeds.job]
"""
BODIES = {"rollback": {}, "mute": {"duration": "1h"}, "report": {"recordCount": 1}}


def test_every_reply_fits_its_schema(served, tmp_path):
    client = served(FILE)
    document, answered = client.get("/openapi.json").json(), set()
    for rain in (1, 2):
        (tmp_path / "it.json").write_text(f'[{{"day": "2026-05-01", "town": "A", "n": {rain}}}]')
        client.post("/api/accept/it")
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            for name in ("it", "job", "none"):
                body = BODIES.get([*path.split("/"), ""][2]) if method == "post" else None
                reply = client.request(method, path.replace("{name}", name), json=body)
                promised = operation["responses"][str(reply.status_code)]["content"]
                if reply.headers["content-type"].startswith("application/json"):
                    schema = promised["application/json"]["schema"]
                    validator = Draft202012Validator(
                        schema | {"components": document["components"]}
                    )
                    validator.validate(reply.json())
                if reply.is_success:
                    answered.add(operation["summary"])
    summaries = {one["summary"] for own in document["paths"].values() for one in own.values()}
    assert all("outbreak" in summary for summary in summaries - answered), summaries - answered
