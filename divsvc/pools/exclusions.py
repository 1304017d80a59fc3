"""Items that must not be shown: to anyone, to some users, or to those who have rated them.

Every door resolves its exclusions here, with its own index of items and of users.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.methods.chunk import Chunk, UserItems
from divsvc.methods.lookup import Lookup
from divsvc.methods.rules.definitions import ExcludeItems, ExcludeRated, ExcludeTable, ExcludeWhere, Rule
from divsvc.pools.kernels import mark_pairs
from divsvc.pools.ratings import Ratings
from divsvc.values.id_index import NOT_FOUND, IdIndex, UserIndex
from divsvc.values.ids import as_list

_NONE = np.empty(0, np.int64)
NO_PAIRS = UserItems(_NONE, _NONE)


@dataclass
class Exclusions:
    for_everyone: np.ndarray = field(default_factory=lambda: _NONE)  # catalogue rows
    personal: UserItems = NO_PAIRS  # sorted by user
    conditions: list[np.ndarray] = field(default_factory=list)  # each says by catalogue row what it excludes
    rated: bool = False
    names_users: bool = False  # whether any was given for a user, known or not
    notes: list[str] = field(default_factory=list)  # on ids that are unknown, and so exclude nothing

    def __bool__(self) -> bool:
        return self.is_personal or len(self.for_everyone) > 0 or len(self.conditions) > 0

    @property
    def is_personal(self) -> bool:
        return self.rated or self.names_users

    def require_users(self, has_users: bool) -> None:
        if self.is_personal and not has_users:
            raise OptionError(
                "a list for everyone has no user to exclude items for; use a per-user pool, or in "
                "svc.diversify pass user="
            )

    def pairs(self, ratings: Ratings | None, first: int, last: int) -> UserItems:
        """The personal exclusions of a range of users."""
        given = self.personal.between(first, last) if self.names_users else NO_PAIRS
        if not self.rated:
            return given
        if ratings is None:
            raise OptionError("to exclude what is 'rated', this call needs ratings; or give the items themselves")
        rated = ratings.rated(first, last)
        return _joined([given, rated]) if len(given.users) else rated

    def skips(self, chunk: Chunk, catalogue_size: int, ratings: Ratings | None) -> np.ndarray:
        """Which of the chunk's candidates are excluded."""
        self.require_users(chunk.users is not None)
        rows = chunk.batch.rows
        skip = np.zeros(len(rows), bool)
        for is_excluded in self.conditions:
            skip |= is_excluded[rows]
        if len(self.for_everyone):
            starts = np.array((0, len(self.for_everyone)))
            mark_pairs.run(np.array((0, len(rows))), rows, starts, self.for_everyone, catalogue_size, skip)
        span = chunk.span
        if self.is_personal and span:
            mark(chunk, self.pairs(ratings, *span), catalogue_size, skip)
        return skip


def mark(chunk: Chunk, pairs: UserItems, catalogue_size: int, skip: np.ndarray) -> None:
    """Set `skip` for the chunk's candidates that are among the pairs."""
    starts, rows = chunk.by_list(pairs)
    mark_pairs.run(chunk.batch.offsets, chunk.batch.rows, starts, rows, catalogue_size, skip)


def note_on_unknown(subject: str, noun: str, given: object, is_unknown: np.ndarray) -> list[str]:
    """`given` holds ids, from Python or in an Arrow column."""
    if not is_unknown.any():
        return []
    places = np.flatnonzero(is_unknown)
    first = places[:6]
    examples = as_list(given.take(first)) if hasattr(given, "to_pylist") else [as_list(given)[at] for at in first]  # type: ignore[attr-defined]
    return [
        f"{checks.counted(len(places), subject)} named an unknown {noun}, and did nothing: {checks.examples(examples)}."
    ]


def resolve_exclusions(
    rules: Iterable[Rule], items: IdIndex, users: UserIndex, lookup: Lookup | None = None
) -> Exclusions:
    """Those of the rules that are exclusions, in catalogue rows and stored user ids. Conditions need a `lookup`."""
    resolver = _Resolver(items, users)
    for rule in rules:
        if isinstance(rule, ExcludeRated):
            resolver.exclusions.rated = True
        elif isinstance(rule, ExcludeItems):
            resolver.add_items(list(rule.items), rule.user)
        elif isinstance(rule, ExcludeTable):
            resolver.add_table(rule.source)
        elif isinstance(rule, ExcludeWhere):
            assert lookup is not None, "a door that takes conditions has a lookup"
            resolver.exclusions.conditions.append(lookup.matches(rule.where))
    return resolver.finish()


class _Resolver:
    def __init__(self, items: IdIndex, users: UserIndex) -> None:
        self.exclusions = Exclusions()
        self._items = items
        self._users = users
        self._pairs: list[UserItems] = []

    def add_items(self, items: list[object], users: object) -> None:
        rows = self._items.search(items)
        self._note_unknown("item", items, rows == NOT_FOUND)
        rows = rows[rows != NOT_FOUND]
        if users is None:
            self._add_for_everyone(rows)
            return
        ids, found = self._users.stored_ids(as_list(users))
        self._note_unknown("user", users, ~found)
        self._pairs.append(UserItems(np.repeat(ids, len(rows)), np.tile(rows, len(ids))))

    def add_table(self, source: object) -> None:
        from divsvc.ingest.id_tables import read_exclusions

        if isinstance(source, str) and self._items.search([source])[0] != NOT_FOUND:
            self.add_items([source], None)
            return
        table = read_exclusions(source)
        rows = self._items.rows_of_column(table["item_id"])
        self._note_unknown("item", table["item_id"], rows == NOT_FOUND)
        if "user_id" not in table.column_names:
            self._add_for_everyone(rows[rows != NOT_FOUND])
            return
        ids, found = self._users.stored_ids(table["user_id"])
        self._note_unknown("user", table["user_id"], ~found)
        self._pairs.append(UserItems(ids, rows[found]))

    def finish(self) -> Exclusions:
        if self._pairs:
            users, rows = _joined(self._pairs)
            order = users.argsort(kind="stable")
            self.exclusions.personal = UserItems(users[order], rows[order])
            self.exclusions.names_users = True
        return self.exclusions

    def _add_for_everyone(self, rows: np.ndarray) -> None:
        self.exclusions.for_everyone = np.concatenate([self.exclusions.for_everyone, rows])

    def _note_unknown(self, noun: str, given: object, is_unknown: np.ndarray) -> None:
        self.exclusions.notes += note_on_unknown("exclusion", noun, given, is_unknown)


def _joined(parts: list[UserItems]) -> UserItems:
    return UserItems(np.concatenate([part.users for part in parts]), np.concatenate([part.rows for part in parts]))
