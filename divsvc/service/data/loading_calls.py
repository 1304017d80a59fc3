"""The calls of `Service` that load catalogues and ratings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from divsvc.arguments import ColumnNames, OnUnknown, PathLike, TableSource
from divsvc.service.data.queried import table_of
from divsvc.service.job_log import logged
from divsvc.service.state import ServiceState
from divsvc.values.attribute_types import ValueType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from divsvc.service.data.delta_results import Appended, Upserted
    from divsvc.service.data.loaded import Loaded


class LoadingCalls(ServiceState):
    @logged
    def load(
        self, source: PathLike, *, update: bool = False, preset: Literal["default", "classic"] | None = None
    ) -> "Loaded":
        """Load MovieLens, and build the feature set `default` and the pool `popular`.

        Loading the same data again changes nothing. Only the movies are needed; without ratings there is no pool.

        Args:
            source: A folder or zip in any of MovieLens's layouts, its file of movies alone, or the name of a
                release to download, such as "ml-latest-small".
            update: Take data that differs from the stored data as a newer edition of it. Each of its tables
                replaces the stored one, the tables that it lacks are kept, and items that it lacks are retired.
            preset: The preset of the `default` features. By default they keep the recipe that they have.

        Returns:
            What was read and what changed.

        Raises:
            NotFoundError: If `source` is neither a path nor a release's name.
            DataError: If a row is bad, the data differs and `update` is not set, or it is another catalogue.
            LimitError: If the data is past one of `divsvc.limits`.
        """
        from divsvc.service.data import loading

        return loading.load_movielens(self.database, source, update, preset)

    @logged
    def load_items(
        self,
        source: TableSource,
        *,
        columns: ColumnNames | None = None,
        embeddings: "ArrayLike | None" = None,
        components: int | None = None,
        separator: str | Mapping[str, str] | None = None,
        types: Mapping[str, ValueType] | None = None,
        update: bool = False,
        query: str | None = None,
    ) -> "Loaded":
        """Load a catalogue, and build the feature set `default`.

        Args:
            source: A table with `item_id`, and any of `title`, `genres`, `year` and `embedding`. Its other
                columns become attributes for rules. Further rows of an item that have no title are its variants.
            columns: The table's own names for those columns, as in `{"item_id": "sku"}`. A position from 0 may
                stand for a name, and None says that there is no such column. Usual names are recognised.
            embeddings: A matrix with a row for each item, in the table's order, in place of a column.
            components: How many principal components of the embeddings the `default` features keep. By default
                the embeddings are used as they are.
            separator: What stands between several labels in one cell, or "" if a cell is one label: for the
                genres and every attribute, or by column as in `{"genres": ","}`. By default it is `|`, or a
                comma or semicolon where the parts recur across the column.
            types: The type of some attributes, as in `{"version": "text"}`. By default an attribute is a number,
                date, timestamp or boolean if all its values are, and otherwise text. A given type also reads values
                such as `9.50 USD` and `25-Sep-21`.
            update: Take a table that differs from the stored catalogue as a newer edition of it. Items that it
                lacks are retired. Columns and embeddings that it lacks are kept as they are stored.
            query: A SELECT to run on a PostgreSQL database, whose URL is then the `source`.

        Returns:
            What was read and what changed.

        Raises:
            NotFoundError: If there is no file at `source`.
            OptionError: If an option is not valid.
            DataError: If a column is missing, a cell is bad, an item has several rows that are not variants, or the
                table differs and `update` is not set.
            LimitError: If the catalogue has too many genres or dimensions.
        """
        from divsvc.ingest.item_table import ItemOptions
        from divsvc.service.data import loading

        source = table_of(source, query)
        options = ItemOptions(columns, embeddings, separator, types)
        return loading.load_items(self.database, source, options, components, update)

    @logged
    def load_ratings(
        self,
        source: TableSource,
        *,
        columns: ColumnNames | None = None,
        update: bool = False,
        on_unknown: OnUnknown = "error",
        query: str | None = None,
    ) -> "Loaded":
        """Load ratings or interactions of a loaded catalogue, and build the pool `popular`.

        Identical rows are merged. Without ratings, all rows of a user and item are, and splits keep their times.
        A column such as `label` or `clicked` that marks rows as misses is then read as the rating.

        Args:
            source: A table with `user_id` and `item_id`, and optionally `rating` and `rated_at`.
            columns: The table's own names for those columns, as in `{"user_id": "shopper"}`. A position from 0
                may stand for a name, and None says that there is no such column. Usual names are recognised.
            update: Replace all stored ratings with these, if they differ.
            on_unknown: For a row with no user, no item, or an item that the catalogue lacks: "error", or "drop" to
                leave it out and count it.
            query: A SELECT to run on a PostgreSQL database, whose URL is then the `source`.

        Returns:
            What was read and what changed.

        Raises:
            NotFoundError: If there is no file at `source`.
            OptionError: If an option is not valid.
            DataError: If a column is missing, a cell is bad, an item is unknown, a user has two different
                ratings of an item, or the ratings differ and `update` is not set.
        """
        from divsvc.service.data import loading

        source = table_of(source, query)
        return loading.load_ratings(self.database, source, columns, update, on_unknown)

    @logged
    def upsert_items(
        self,
        source: TableSource,
        *,
        columns: ColumnNames | None = None,
        embeddings: "ArrayLike | None" = None,
        separator: str | Mapping[str, str] | None = None,
        types: Mapping[str, ValueType] | None = None,
        on_empty: Literal["clear", "keep"] = "keep",
        query: str | None = None,
    ) -> "Upserted":
        """Add items, or change some columns of known ones. Other items and other columns are left alone.

        A retired item that the table holds is in the catalogue again. New and changed items get their vectors from
        each feature set's stored fit, in a version that stores only them; a change that no set reads makes none.

        Args:
            source: A table with `item_id` and any of the columns that `load_items` reads. Its cells are read as the
                catalogue's were: with the same separators, and as the attributes' stored types.
            columns: As for `load_items`.
            embeddings: A matrix with a row for each item, in the table's order, in place of a column.
            separator: As for `load_items`, if this table's differs from the catalogue's.
            types: As for `load_items`, for attributes that are new.
            on_empty: Whether an empty cell is to "keep" the stored value, or "clear" it. An embedding is always kept.
            query: A SELECT to run on a PostgreSQL database, whose URL is then the `source`.

        Returns:
            What was read, and how many items were added, changed and unchanged.

        Raises:
            NotFoundError: If there is no file at `source`.
            OptionError: If an option is not valid.
            DataError: If a cell is bad or not of its attribute's type, an item stands twice, or the embeddings have
                another size than the stored ones.
            LimitError: If the catalogue would have too many genres.
        """
        from divsvc.ingest.item_table import ItemOptions
        from divsvc.service.data import deltas

        source = table_of(source, query)
        return deltas.upsert_items(self.database, source, ItemOptions(columns, embeddings, separator, types), on_empty)

    @logged
    def append_ratings(
        self,
        source: TableSource,
        aggregate: Literal["last", "count", "sum"] | None = None,
        *,
        columns: ColumnNames | None = None,
        batch: str | None = None,
        on_unknown: OnUnknown = "error",
        query: str | None = None,
    ) -> "Appended":
        """Add a batch of events to the ratings, and renew the pool `popular`. Features are not fitted again.

        Sending the same rows again, in any order or format, changes nothing.

        Args:
            source: A table with `user_id` and `item_id`, and optionally `rating` and `rated_at`.
            aggregate: What the rating of a user and item becomes: the "last" by time, the "count" of events, or the
                "sum" of their ratings. By default "last", or "count" for events with no ratings after a "count"
                batch. A batch with ratings must name it if the batch before used "count" or "sum".
            columns: As for `load_ratings`.
            batch: A name for the batch, such as its date. The same rows under a new name are new events.
            on_unknown: As for `load_ratings`.
            query: A SELECT to run on a PostgreSQL database, whose URL is then the `source`.

        Returns:
            What was read, and how many ratings were added, changed and unchanged.

        Raises:
            NotFoundError: If there is no file at `source`.
            OptionError: If an option is not valid.
            DataError: If a column is missing, a cell is bad, an item is unknown, no time says which of two ratings
                is the last, ratings and interactions without them would be mixed, or `batch` already names other rows.
        """
        from divsvc.service.data import deltas

        source = table_of(source, query)
        return deltas.append_ratings(self.database, source, columns, aggregate, batch, on_unknown)
