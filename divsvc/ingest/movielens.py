"""A release of MovieLens. Its small tables are read at once, and the large ones stream through their checks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc.errors import DataError
from divsvc.ingest import movies
from divsvc.ingest.cells import TYPES
from divsvc.ingest.editions import Edition
from divsvc.ingest.faults import refuse_repeats
from divsvc.ingest.item_rows import count_retired
from divsvc.ingest.item_table import check_genre_count
from divsvc.ingest.pairs import drop_forgotten_users, known_items
from divsvc.ingest.reader import TableReader
from divsvc.ingest.reading import Reading
from divsvc.ingest.releases import GENRES_100K, find_files
from divsvc.storage import loads
from divsvc.storage.items import stored_items
from divsvc.storage.loads import DataTable, Relation
from divsvc.storage.session import Session
from divsvc.storage.streams import Stream
from divsvc.storage.users import user_kind
from divsvc.values.id_index import IdIndex
from divsvc.values.labels import read_labels

OPTIONAL_TABLES: tuple[DataTable, ...] = ("ratings", "tags", "genome_scores", "links", "genome_tags")
KEYS: dict[DataTable, list[str]] = {"ratings": ["user_id", "item_id"], "genome_scores": ["item_id", "tag_id"]}
LOWEST_RATING = 0.5
HIGHEST_RATING = 5


class MovieLens(Edition):
    def __init__(self, session: Session, path: Path) -> None:
        self.source = path.resolve().name
        self._files = find_files(path)
        self._forgotten_users = session.forgotten_users
        self._readers: dict[DataTable, TableReader] = {}
        self._small: dict[DataTable, pa.Table] = {}
        self._unsorted: set[DataTable] = set()  # a file in key order has shown that it repeats no key
        items = self._read_movies(session)
        self._small["items"] = items
        self._items = IdIndex("item", items["item_id"].to_numpy())
        stored = stored_items(session)
        _require_same_catalogue(session, stored, items)
        self.retired = count_retired(stored, items)
        self.tables = ["items"]
        for table in OPTIONAL_TABLES:
            reader = self._files[table].open() if table in self._files else None
            if reader is not None and _has_rows(reader):
                self._readers[table] = reader
                self.tables.append(table)
        if "genome_tags" in self.tables:
            self._small["genome_tags"] = _read_distinct(session, self._readers["genome_tags"], "tag_id")
        kept = [table for table in OPTIONAL_TABLES if table not in self.tables and loads.count_rows(session, table)]
        if kept:
            self._readers["items"].notes.append(f"Kept as stored, as {self.source} has none: {', '.join(kept)}")

    def rows(self, table: DataTable) -> Relation:
        if table in self._small:
            return Relation("FROM given", {"given": self._small[table]})
        reader = self._readers[table]
        batches = drop_forgotten_users(self._forgotten_users, reader, self._checked(table))
        first = next(batches, pa.RecordBatch.from_pylist([], reader.schema))
        # Ratings are kept in order of user, so that a range of users is a small part of the table.
        is_shuffled = table == "ratings" and (np.diff(first["user_id"].to_numpy()) < 0).any()
        stream = Stream(reader.schema, chain([first], batches))
        return Relation("FROM given ORDER BY user_id" if is_shuffled else "FROM given", {"given": stream})

    def readings(self) -> list[Reading]:
        readings = {table: reader.reading for table, reader in self._readers.items()}
        if self._files["movies"].name == "u.item":
            columns = {"item_id": "movieId", "title": "title", "genres": "a flag for each genre"}
            readings["items"] = replace(readings["items"], columns=columns)
        main = readings.pop("ratings" if "ratings" in readings else "items")
        return [main, *readings.values()]

    def is_stored(self, session: Session, table: DataTable) -> bool:
        if super().is_stored(session, table):
            return True
        reader = self._readers[table]
        surplus = reader.rows - sum(reader.dropped.values()) - loads.count_rows(session, table)
        if table not in self._unsorted or surplus <= 0:
            return False
        query, tables = self.rows(table)
        if not loads.has_rows(session, table, Relation(f"SELECT DISTINCT * FROM ({query})", tables)):
            return False
        reader.merged = surplus
        return True

    def store(self, session: Session, changed: list[DataTable]) -> None:
        super().store(session, changed)
        for table in changed:
            if table in self._unsorted:
                self._merge_repeats(session, table)

    def _merge_repeats(self, session: Session, table: DataTable) -> None:
        reader = self._readers[table]
        keys = loads.count_distinct(session, table, KEYS[table])
        reader.merged = loads.count_rows(session, table) - keys
        if reader.merged == 0:
            return
        if loads.count_distinct(session, table) > keys:
            refuse_repeats(session, reader, KEYS[table], allow_identical=True)
        loads.delete_identical_rows(session, table)

    def _read_movies(self, session: Session) -> pa.Table:
        file = self._files["movies"]
        flags = self._genres_100k() if file.name == "u.item" else None
        reader = file.open() if flags is None else file.open_100k_movies(flags)
        self._readers["items"] = reader
        given = _read_distinct(session, reader, "item_id")
        if len(given) == 0:
            raise DataError(f"{reader.name} has no movies")
        if flags is not None:
            flagged = [[genre for genre in flags if movie[genre]] for movie in given.to_pylist()]
            given = given.append_column("genres", pa.array(read_labels(flagged, genres=True), TYPES["labels"]))
        check_genre_count(given["genres"])
        columns = {
            "item_id": given["item_id"],
            "title": given["title"],
            "year": movies.years_of(given["title"]),
            "genres": movies.with_current_names(given["genres"]),
        }
        return pa.table(columns).sort_by("item_id")

    def _genres_100k(self) -> list[str]:
        if "genres" not in self._files:
            return GENRES_100K
        return self._files["genres"].open().read().sort_by("number")["genre"].to_pylist()

    def _checked(self, table: DataTable) -> Iterator[pa.RecordBatch]:
        reader = self._readers[table]
        done = 0
        last_key = None
        for batch in known_items(reader, self._items):
            for column, is_bad, problem in self._checks(table, batch):
                if is_bad.any():
                    row = int(is_bad.argmax())
                    raise reader.fault([done + row], f"{column} {batch[column][row]} {problem}")
            if table in KEYS:
                major, minor = (batch[key].to_numpy() for key in KEYS[table])
                if not _is_rising(major, minor) or (last_key is not None and last_key >= (major[0], minor[0])):
                    self._unsorted.add(table)
                last_key = (major[-1], minor[-1])
            done += len(batch)
            yield batch

    def _checks(self, table: DataTable, batch: pa.RecordBatch) -> Iterator[tuple[str, np.ndarray, str]]:
        """For each check: its column, which rows fail it, and what is wrong with them."""
        if table == "ratings":
            ratings = batch["rating"].to_numpy()
            is_outside = (ratings < LOWEST_RATING) | (ratings > HIGHEST_RATING)
            yield "rating", is_outside, f"is outside MovieLens's {LOWEST_RATING} to {HIGHEST_RATING}"
        if table == "genome_scores":
            relevance = batch["relevance"].to_numpy()
            yield "relevance", (relevance < 0) | (relevance > 1), "is outside 0 to 1"
            if "genome_tags" in self._small:
                tags = IdIndex("tag", np.sort(self._small["genome_tags"]["tag_id"].to_numpy()))
                yield "tag_id", tags.rows_of_column(batch["tag_id"]) < 0, "is not a genome tag"


def _has_rows(reader: TableReader) -> bool:
    return next(reader.batches(), None) is not None


def _read_distinct(session: Session, reader: TableReader, key: str) -> pa.Table:
    rows = reader.read()
    if len(pc.unique(rows[key])) < len(rows):
        refuse_repeats(session, reader, [key])
    return rows


def _is_rising(major: np.ndarray, minor: np.ndarray) -> bool:
    """Whether each pair comes after the one before it."""
    ties = major[1:] == major[:-1]
    return bool(((major[1:] > major[:-1]) | (ties & (minor[1:] > minor[:-1]))).all())


def _has_text_users(session: Session) -> bool:
    return user_kind(session) == "key"


def _require_same_catalogue(session: Session, stored: pa.Table, items: pa.Table) -> None:
    """Ids mean other movies in ml-100k, or in a team's own catalogue, and old runs would show those."""
    overlap = loads.overlap(session, items)
    has_text_ids = stored["item_key"].null_count < len(stored) or session.track(_has_text_users)
    if has_text_ids or (len(stored) and 2 * overlap.same_titles < max(overlap.shared_ids, 1)):
        raise DataError(
            f"this is not an edition of the database's catalogue: {overlap.same_titles:,} of the "
            f"{overlap.shared_ids:,} ids that they share have the same title. Load it into another database"
        )
