"""A daily table of regions that a test can break, in each format."""

import csv
import io
import json
import random
from datetime import timedelta
from xml.etree import ElementTree

from tests.support import NOW

SETTINGS = {
    "table": {"date": "day"},
    "json": {"date": "day", "items": "data"},
    "xml": {"date": "day", "items": "//row"},
}


def daily(last, days=40, regions=12, chance=0):
    """Return the rows up to so many days from today. A cell is the same in every release."""
    return [
        {
            "day": str(NOW.date() + timedelta(day)),
            "region": f"region {chr(97 + region)}",
            "cases": random.Random(f"{chance} {day} {region}").randint(100, 900),
            "total": 10_000 * (region + 1) + 50 * (day + 100) + day % 7,
        }
        for day in range(last - days + 1, last + 1)
        for region in range(regions)
    ]


def as_file(rows, kind="table", **options):
    if kind == "json":
        return json.dumps({"status": "ok", "data": rows})
    if kind == "xml":
        root = ElementTree.Element("rows")
        for row in rows:
            element = ElementTree.SubElement(root, "row")
            for name, value in row.items():
                ElementTree.SubElement(element, name).text = str(value)
        return ElementTree.tostring(root, "unicode")
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n", **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def changed(rows, name, change, where=lambda row: True):
    return [row | {name: change(row[name])} if where(row) else row for row in rows]


def without(rows, name):
    return [{other: value for other, value in row.items() if other != name} for row in rows]
