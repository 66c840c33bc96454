"""`probe` of a database without a query."""

import os
import shlex

import msgspec

from bestbefore.cli.output import print_json, print_table, say
from bestbefore.errors import FetchError, Unusable
from bestbefore.probe.database import tables_of
from bestbefore.runtime.logs import one_line
from bestbefore.runtime.secrets import Secrets


def print_tables(source: str, *, json: bool) -> None:
    """Print a database's tables with their date columns, and how to go on from there."""
    try:
        tables = tables_of(Secrets(os.environ).expand(source))
    except FetchError as error:
        raise Unusable(one_line(str(error))) from None
    if json:
        listed = [table._asdict() for table in tables]
        print_json(msgspec.json.encode({"kind": "sql", "tables": listed}))
        return
    if not tables:
        raise Unusable("the database has no tables that this account may see")
    print_table(("TABLE", "DATE COLUMNS"), [[t.name, ", ".join(t.dates) or "-"] for t in tables])
    if query := tables[0].query:
        say(f"\nNext, choose one: add --query {one_line(shlex.quote(query))} to this command.")
