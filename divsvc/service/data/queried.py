"""The `query` argument of the calls that read a table."""

from divsvc.arguments import TableSource
from divsvc.errors import OptionError
from divsvc.urls import is_url


def table_of(source: TableSource, query: str | None) -> TableSource:
    """The source as it is, or with a query, the rows that the database at that URL gives."""
    if query is None:
        return source
    if not is_url(source):
        raise OptionError("with a query, the source is a database's URL, such as postgresql://host/db")
    from divsvc.external import read_query

    return read_query(source, query)  # type: ignore[arg-type]  # it checks the URL's type
