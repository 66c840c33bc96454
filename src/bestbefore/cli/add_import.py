"""`add`, given another program's list of sources: write an `[[import]]` into the file."""

import re
from pathlib import Path
from typing import Any

from bestbefore.core.text import as_text
from bestbefore.errors import ConfigError

WAREHOUSE_VARIABLE = "WAREHOUSE_URL"

_START_BYTES = 64 * 1024  # each kind of file says what it is well before this
_OPML = re.compile(
    r"\s*(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*|<!DOCTYPE[^>]*>\s*)*<opml\b", re.I | re.S
)
_DBT_ARTIFACT = re.compile(r'"dbt_schema_version"\s*:\s*"[^"]*?dbt\\?/([\w-]+)')
_DBT_SOURCES = re.compile(r"^sources\s*:", re.MULTILINE)
_PARSE_FIRST = "run `dbt parse` in its project, and then `bestbefore add target/manifest.json`"


def import_for(source: str) -> dict[str, Any] | None:
    """Return the `[[import]]` table for a dbt manifest or an OPML file; None for another source.

    Raises ConfigError for a file of dbt's that is not its manifest.
    """
    suffix = Path(source).suffix.lower()
    if "://" in source:
        if suffix == ".opml":
            raise ConfigError("an OPML list is imported from a file; download it, and add that")
        return None
    try:
        with Path(source).expanduser().open("rb") as file:
            start = as_text(file.read(_START_BYTES))
    except (OSError, ValueError, RuntimeError):  # a folder, glob or command; probing says the rest
        return None
    if suffix == ".opml" or _OPML.match(start):
        return {"opml": source}
    if suffix in (".yml", ".yaml") and _DBT_SOURCES.search(start):
        raise ConfigError(f"{source} has dbt's sources before dbt has read them; {_PARSE_FIRST}")
    if start.lstrip().startswith("{") and (artifact := _DBT_ARTIFACT.search(start)):
        if artifact[1] == "manifest":
            return {"dbt": source, "sql": f"${{{WAREHOUSE_VARIABLE}}}"}
        raise ConfigError(f"{source} is from dbt, but it is no manifest; {_PARSE_FIRST}")
    return None
