"""Made-up portals that page as CKAN's and Socrata's documentation says."""

from urllib.parse import parse_qsl, urlsplit

from tests.support import Reply


def query_of(request):
    return dict(parse_qsl(urlsplit(request.path).query, keep_blank_values=True))


def package(name, frequency, date, **fields):
    return {
        "id": f"id-{name}",
        "name": name,
        "title": name.title(),
        "organization": {"name": "roads", "title": "Roads Office"},
        "data_update_frequency": frequency,
        "last_modified": date,
        "metadata_modified": date,
        "resources": [],
    } | fields


def asset(name, frequency, date):
    metadata = [{"key": "Update_Update-Frequency", "value": frequency}]
    return {
        "resource": {"id": name, "name": name.title(), "data_updated_at": date, "updatedAt": date},
        "classification": {"domain_metadata": metadata},
        "metadata": {"domain": "data.example.org"},
    }


def ckan(packages, most_rows=1000):
    def answer(request):
        query = query_of(request)
        start, rows = int(query.get("start", 0)), min(int(query.get("rows", 10)), most_rows)
        result = {"count": len(packages), "results": packages[start : start + rows]}
        return {"success": True, "result": result}

    return answer


def socrata(assets):
    """`assets` are in the order of their ids."""

    def answer(request):
        query = query_of(request)
        offset, limit = int(query.get("offset", 0)), int(query.get("limit", 100))
        if offset + limit > 10_000:
            return Reply({"error": "Sum of `offset` and `limit` cannot exceed 10000"}, 400)
        rest = [one for one in assets if one["resource"]["id"] > query.get("scroll_id", "")]
        return {"results": rest[offset : offset + limit], "resultSetSize": min(len(assets), 10_000)}

    return answer
