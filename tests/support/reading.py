"""Reading some bytes as a kind of source would, without a run."""

import json
import math
from io import BytesIO
from typing import Any, NamedTuple

from bestbefore import Seed
from bestbefore.data.content import Content
from bestbefore.fetch.answer import Download
from tests.support import NOW, ms


class Read(NamedTuple):
    content: Content
    data: Any
    records: int
    warnings: list[str]
    doubt: str | None

    def newest(self):
        """The newest date of each group, in epoch ms."""
        return {part: one.newest for part, one in self.content.dates.readings({}, True).items()}


def read_as(kind, body, headers=None, **settings):
    body = json.dumps(body) if isinstance(body, dict | list) else body
    found = Download(BytesIO(body.encode() if isinstance(body, str) else body))
    found.headers, found.encoding = headers or {}, settings.get("encoding")
    budget = {"max_part_age": "1d"} if "group_by" in settings else {}
    source = Seed("it", **{kind: "it"} | budget | settings).source
    content = source.content_of(found, source.reader(ms(NOW), math.inf))
    remarks = found.remarks
    return Read(
        content, content.data, content.records, remarks.warnings, content.doubt or remarks.doubt
    )
