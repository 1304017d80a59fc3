"""The calls of `Service` that run users' SQL and store their tables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from divsvc.arguments import ArrowStream
from divsvc.service.analysis import queries
from divsvc.service.state import ServiceState
from divsvc.storage.own_ids import with_own_ids
from divsvc.storage.session import Parameters

if TYPE_CHECKING:
    import pandas as pd


class AnalysisCalls(ServiceState):
    def sql(self, query: str, parameters: Parameters = None) -> "pd.DataFrame":
        """Run one read-only query on the database as it is now.

        The query can reach no other file. If it outgrows memory, it spills to a private temporary folder.

        Args:
            query: One statement of DuckDB's SQL that only reads, such as SELECT, PIVOT, DESCRIBE or EXPLAIN.
            parameters: The values of its `?` marks as a list, or of its `$name` marks as a dict.

        Returns:
            The query's rows. Where ids are text, whole rows such as those of `FROM ratings` end with `user_key`
            and `item_key`.

        Raises:
            OptionError: The query is not valid, fails, would write, or names a file.
            StorageError: The database can't be read.
        """
        with self.database.read() as session, queries.guarding(session, query):
            return session.frame(with_own_ids(session, query, parameters), parameters)

    def save_table(self, name: str, frame: ArrowStream | Mapping[str, object], *, replace: bool = False) -> None:
        """Store a table of your own as `analyst.NAME`. Upgrades and `prune` leave it as it is.

        Args:
            name: The table's name. As everywhere in DuckDB, case doesn't tell two names apart.
            frame: Its rows: a pandas, Polars or Arrow table, or a dict of columns.
            replace: Overwrite a table of that name.

        Raises:
            OptionError: The name is empty, or is taken and `replace` is off.
            DataError: `frame` can't be read as a table.
            StorageError: The database can't be written.
        """
        queries.save_table(self.database, name, frame, replace)
