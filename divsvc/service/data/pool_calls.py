"""The calls of `Service` that make and fetch pools."""

from typing import TYPE_CHECKING

from divsvc.arguments import ColumnNames, Ids, OnUnknown, Reference, Scorer, TableSource
from divsvc.service.data.pool import Pool
from divsvc.service.data.queried import table_of
from divsvc.service.job_log import logged
from divsvc.service.state import ServiceState
from divsvc.storage import pools as stored_pools

if TYPE_CHECKING:
    import pandas as pd


class PoolCalls(ServiceState):
    @logged
    def build_pool(
        self,
        name: str,
        scorer: Scorer = "popularity",
        size: int = 100,
        *,
        per_user: bool | None = None,
        exclude: Ids | TableSource | None = None,
        split: Reference | None = None,
        components: int | None = None,
        features: Reference | None = None,
    ) -> Pool:
        """Make a pool from the stored ratings, or of each item's nearest neighbours.

        Args:
            name: The pool's name. Using a name again makes its next version.
            scorer: "popularity" is the sum of an item's ratings, "bayes" their average pulled towards the overall
                mean, and "svd" a user's ratings projected onto the strongest item factors. "similar" gives each
                item, and no user, a pool of the others by cosine.
            size: The most candidates for each user.
            per_user: Whether each user gets a pool, without what they have rated. By default only with "svd".
            exclude: Items, or a table of items or of users and items. They go before the cut to `size`.
            split: Use only this split's training part.
            components: How many item factors "svd" uses; 32 by default.
            features: The feature set that "similar" uses; "default" by default.

        Returns:
            The stored pool.

        Raises:
            OptionError: If an option is not valid, or doesn't go with the scorer.
            DataError: If the scorer lacks the ratings that it needs, or the pool would be empty.
            NotFoundError: If there is no such split.
            LimitError: If `size` or `components` is past its limit.
        """
        from divsvc.service.data import pools

        return pools.build_pool(
            self.database,
            self._cache,
            name,
            scorer,
            size=size,
            per_user=per_user,
            exclude=exclude,
            split=split,
            components=components,
            features=features,
        )

    @logged
    def add_pool(
        self,
        name: str,
        source: TableSource,
        *,
        columns: ColumnNames | None = None,
        size: int | None = None,
        exclude: Ids | TableSource | None = None,
        split: Reference | None = None,
        on_unknown: OnUnknown = "error",
        keyed_by: str | None = None,
        query: str | None = None,
    ) -> Pool:
        """Store a ranker's scores as a pool. Masked scores, padding and retired items are dropped and counted.

        Args:
            name: The pool's name. Using a name again makes its next version.
            source: A frame, a file, a folder of parts or a SQL query. It has `item_id` and a `score` (highest
                first), a `distance` (nearest first) or a `rank`. Without `user_id` it is one pool for everyone.
            columns: From those names to the table's own, or to positions from 0; None for a column not to read.
                If it names one of `score`, `distance` and `rank`, that one orders the candidates.
            size: The most candidates for each user; by default all.
            exclude: Items, a table of items or of users and items, or "rated". They go before the cut to `size`.
            split: The split whose training part alone the ranker saw.
            on_unknown: For a row with no user, no item, or an item that the catalogue lacks: "error" or "drop".
            keyed_by: The column that says what each list is for, such as a query, if that is not a user.
            query: A SELECT to run on a PostgreSQL database, whose URL is then the `source`.

        Returns:
            The stored pool, which says how the table was read and what was dropped.

        Raises:
            DataError: If the table can't be read; has unknown items, duplicates, or scores that are missing, NaN
                or +inf; has columns that give different orders, or one that may divide it into more lists; or leaves
                no candidate.
            OptionError: If an option or the query is not valid.
            NotFoundError: If there is no such split.
            LimitError: If a user has more candidates than the limit.
        """
        from divsvc.service.data import pools

        source = table_of(source, query)
        return pools.add_pool(
            self.database,
            name,
            source,
            columns=columns,
            size=size,
            exclude=exclude,
            split=split,
            on_unknown=on_unknown,
            keyed_by=keyed_by,
        )

    def pool(self, pool: Reference, version: int | None = None) -> Pool:
        """Fetch a stored pool.

        Args:
            pool: The pool. A bare name means its newest version.
            version: The version of that name.

        Returns:
            The pool.

        Raises:
            NotFoundError: If there is no such pool.
        """
        with self.database.read() as session:
            return Pool(self.database, stored_pools.POOLS.find(session, pool, version))

    def pools(self, name: str | None = None) -> "pd.DataFrame":
        """List the stored pools.

        Args:
            name: Only the pools of this name.

        Returns:
            A row for each pool, oldest first, with its source, its size and the split that it was made from.
        """
        with self.database.read() as session, stored_pools.listing(session, name) as result:
            return result.df()
