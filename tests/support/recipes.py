"""The manual's examples, and a publisher on loopback for those that fetch."""

import re
from datetime import UTC, datetime

from tests.support import ROOT

FENCE = re.compile(r"^( *)```(\w+)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(page, language, publisher=None):
    found = FENCE.findall((ROOT / "docs" / page).read_text("utf-8"))
    texts = [re.sub(f"(?m)^{indent}", "", text) for indent, kind, text in found if kind == language]
    return [
        text.replace("https://example.org", publisher.url) if publisher else text for text in texts
    ]


def gdp(quarters=8, months_ago=1):
    """A table whose last quarter is that of some months ago."""
    now = datetime.now(UTC)
    last = (12 * now.year + now.month - 1 - months_ago) // 3
    rows = (f"{n // 4}-Q{n % 4 + 1},{n % 100}.5\n" for n in range(last - quarters + 1, last + 1))
    return "quarter,gdp\n" + "".join(rows)
