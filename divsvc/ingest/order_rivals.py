"""Unused columns that could order a table's candidates too. One that gives another order is an error."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from divsvc.arguments import ColumnNames
from divsvc.errors import DataError
from divsvc.ingest.columns import split_words
from divsvc.values.scores import is_masked

OrderColumn = Literal["score", "distance", "rank"]
ORDER_COLUMNS: tuple[OrderColumn, ...] = ("score", "distance", "rank")  # by precedence

# `cosine_distance` and `score_rank` have words of two roles, so the first role that matches counts.
_ROLE_WORDS: dict[OrderColumn, str] = {
    "rank": "rank ranks position positions",
    "distance": "distance distances dist",
    "score": "score scores relevance similarity similarities sim cosine certainty prediction predictions predicted "
    "pred probability probabilities prob probs proba logit logits bm25 rrf confidence likelihood "
    "rerank reranker encoder",
}
_LATER_STAGE_WORDS = (
    "rerank reranked reranker reranking ranker final fused fusion rrf hybrid combined blended cross ce ltr llm "
    "adjusted boosted new"
)
_DIRECTIONS: dict[OrderColumn, str] = {"score": "highest first", "distance": "nearest first", "rank": "lowest first"}


class OrderSource(NamedTuple):
    """A column that could order the candidates."""

    role: OrderColumn
    column_name: str
    column_index: int

    @property
    def option(self) -> str:
        return format_option(self.role, self.column_name)

    def to_scores(self, values: np.ndarray) -> np.ndarray:
        return values if self.role == "score" else -values


def format_option(name: str, column_name: str) -> str:
    return f"columns={{{name!r}: {column_name!r}}} (--columns {name}={column_name})"


def find_rivals(
    chosen: OrderSource, unused: Mapping[str, int], mapping: ColumnNames, is_guess: bool, is_final: bool = False
) -> list[OrderSource]:
    """The unused columns whose names give them as good a claim to the order as `chosen` has.

    Args:
        chosen: The column that would order the candidates.
        unused: The other columns' indices, by name.
        mapping: The caller's `columns`. Naming the order there settles it.
        is_guess: Whether the name of `chosen` may mean something else, as `rating` may.
        is_final: Whether `chosen` is the rank of finished lists, which need not follow any score.
    """
    if any(mapping.get(role) is not None for role in ORDER_COLUMNS):
        return []
    rivals = []
    for name, index in unused.items():
        words = set(split_words(name))
        role = next((role for role, names in _ROLE_WORDS.items() if words.intersection(names.split())), None)
        if role is None or role in mapping or (is_final and role != "rank"):
            continue
        is_later_stage = bool(words.intersection(_LATER_STAGE_WORDS.split())) or {"relevance", "score"} <= words
        has_precedence = ORDER_COLUMNS.index(role) < ORDER_COLUMNS.index(chosen.role)
        if is_later_stage or has_precedence or (is_guess and role != "rank"):
            rivals.append(OrderSource(role, name, index))
    return rivals


def validate_same_order(
    source: str,
    chosen: OrderSource,
    rival: OrderSource,
    list_indices: np.ndarray,
    values: np.ndarray,
    rival_values: np.ndarray,
) -> None:
    """Raise if the columns put two candidates of one list in opposite orders. The arrays are by row."""
    scores = chosen.to_scores(values)
    rival_scores = rival.to_scores(rival_values)
    rows = np.flatnonzero(~(np.isnan(scores) | np.isnan(rival_scores) | is_masked(scores)))
    rows = rows[np.lexsort((rival_scores[rows], scores[rows], list_indices[rows]))]
    worse, better = rows[:-1], rows[1:]
    if ((list_indices[worse] == list_indices[better]) & (rival_scores[worse] > rival_scores[better])).any():
        raise DataError(
            f"{source}: {chosen.column_name!r} and {rival.column_name!r} could each order the candidates, and their "
            f"orders differ; say which with {rival.option} for {_DIRECTIONS[rival.role]}, or {chosen.option} for "
            f"{_DIRECTIONS[chosen.role]}"
        )
