"""The command for users' own SQL."""

from typing import Annotated

from typer import Argument

from divsvc.cli import output
from divsvc.cli.options import Db, Format, existing
from divsvc.service.analysis.queries import guarding
from divsvc.storage.own_ids import with_own_ids


def sql(query: Annotated[str, Argument(help="One read-only query.")], format: Format = "table", db: Db = None) -> None:
    """Run a read-only SQL query."""
    with existing(db).database.read() as session, guarding(session, query):
        keyed_query = with_own_ids(session, query)
        with session.query(keyed_query) as result:
            output.query(result, format)
