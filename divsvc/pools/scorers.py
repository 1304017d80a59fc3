"""The built-in scorers. Each fills a pool builder, and applies exclusions before the cut to size.

Each returns the stored ids of the users whom it scored, whether or not they had a candidate left.
"""

from contextlib import closing

import numpy as np
import pyarrow as pa

from divsvc.errors import DataError
from divsvc.features.factors import factorise
from divsvc.features.loaded import Features
from divsvc.methods.chunk import Grouped, grouped
from divsvc.pools.builder import Candidates, PoolBuilder
from divsvc.pools.exclusions import Exclusions
from divsvc.pools.stored_ratings import StoredRatings
from divsvc.progress import progress
from divsvc.storage import popularity, ratings
from divsvc.storage.items import item_index, retired_ids
from divsvc.storage.popularity import PopularityScorer
from divsvc.storage.session import Session
from divsvc.threads import ahead, in_parts
from divsvc.values.id_index import NOT_FOUND, IdIndex
from divsvc.values.scores import MASK

SCORERS = ("popularity", "bayes", "svd")  # those that learn from the ratings
POPULARITY_BLOCK = 500_000  # candidates made at once
SVD_BLOCK = 1_000_000
BLOCK_SCORES = 4_000_000  # scores held at once, by each thread
LEAST_USER_COST = 100  # in candidates: a user's ratings take room too


def by_popularity(
    session: Session, builder: PoolBuilder, scorer: PopularityScorer, size: int, per_user: bool, exclusions: Exclusions
) -> np.ndarray:
    catalogue = item_index(session)
    if scorer == "bayes" and ratings.exist(session) and not ratings.have_values(session):
        raise DataError("bayes is an average of ratings, and these interactions have none; use popularity")
    excluded_for_all = pa.table({"item_id": catalogue.ids[exclusions.for_everyone]})
    ranked = popularity.ranking(session, scorer, builder.split_id, excluded_for_all)
    items = ranked["item_id"].to_numpy()
    scores = ranked["score"].to_numpy()
    if not per_user:
        builder.add(Candidates(None, items[:size], scores[:size], ranked["place"].to_numpy()[:size]))
        return np.empty(0, np.int64)

    ranked_rows = catalogue.rows_of_ids(items)

    def candidates_of(block: np.ndarray) -> Candidates:
        from divsvc.pools.kernels import first_not_banned

        with session.branch() as branch:
            known_ratings = StoredRatings(branch, builder.split_id, catalogue)
            pairs = exclusions.pairs(known_ratings, int(block[0]), int(block[-1]))
        excluded = grouped(IdIndex("user", block).rows_of_ids(pairs.users), pairs.rows, len(block))
        sizes, places, ranks = first_not_banned.run(ranked_rows, *excluded, len(catalogue), min(size, len(items)))
        return Candidates(block.repeat(sizes), items[places], scores[places], ranks)

    users = popularity.users_with_ratings(session, builder.split_id)
    blocks = [users[span] for span in _user_blocks(len(users), size, POPULARITY_BLOCK)]
    with closing(ahead(candidates_of, blocks)) as results:
        for candidates in results:
            builder.add(candidates)
    return users


def by_svd(session: Session, builder: PoolBuilder, size: int, components: int, exclusions: Exclusions) -> np.ndarray:
    """PureSVD: a user's ratings, projected onto the strongest item factors. Unrated items get no score."""
    from threadpoolctl import threadpool_limits

    catalogue = item_index(session)
    factors = factorise(session, catalogue, builder.split_id, components)
    if factors is None:
        raise DataError("svd needs ratings; `load_ratings` takes them")
    is_eligible = np.bincount(factors.ratings.indices, minlength=len(catalogue)) > 0
    is_eligible &= ~np.isin(catalogue.ids, retired_ids(session))
    is_eligible[exclusions.for_everyone] = False
    item_ids = catalogue.ids[is_eligible]
    size = min(size, len(item_ids))
    if size == 0:
        return factors.users
    column_by_row = np.full(len(catalogue) + 1, NOT_FOUND)  # the last is for an unknown item, whose row is -1
    column_by_row[np.flatnonzero(is_eligible)] = np.arange(len(item_ids))
    directions = factors.items[is_eligible].T.copy()
    tastes = factors.ratings @ factors.items

    with progress("Scoring", len(tastes)) as update, threadpool_limits(1, "blas"):
        for span in _user_blocks(len(tastes), size, SVD_BLOCK):
            users = factors.users[span]
            known_ratings = StoredRatings(session, builder.split_id, catalogue)
            pairs = exclusions.pairs(known_ratings, int(users[0]), int(users[-1]))
            lists = IdIndex("user", users).rows_of_ids(pairs.users)
            excluded = grouped(lists, column_by_row[pairs.rows], len(users))
            builder.add(_best_candidates(users, tastes[span], directions, item_ids, excluded, size))
            update(advance=len(users))
    return factors.users


def by_similarity(
    session: Session, builder: PoolBuilder, features: Features, key_ids: np.ndarray, size: int, exclusions: Exclusions
) -> None:
    """For each item that has a vector, the others by cosine. `key_ids` has each item's number as a key."""
    from threadpoolctl import threadpool_limits

    catalogue = features.catalogue
    is_current = catalogue.known & ~np.isin(features.index.ids, retired_ids(session))
    is_eligible = is_current.copy()
    is_eligible[exclusions.for_everyone] = False
    item_ids = features.index.ids[is_eligible]
    size = min(size, len(item_ids))
    if size == 0:
        return
    own_column = np.where(is_eligible, is_eligible.cumsum() - 1, NOT_FOUND)
    directions = catalogue.units[is_eligible].T.copy()
    key_rows = np.flatnonzero(is_current)
    key_rows = key_rows[key_ids[key_rows].argsort()]
    with progress("Scoring", len(key_rows)) as update, threadpool_limits(1, "blas"):
        for span in _user_blocks(len(key_rows), size, SVD_BLOCK):
            rows = key_rows[span]
            themselves = grouped(np.arange(len(rows)), own_column[rows], len(rows))
            builder.add(_best_candidates(key_ids[rows], catalogue.units[rows], directions, item_ids, themselves, size))
            update(advance=len(rows))


def _best_candidates(
    owners: np.ndarray, vectors: np.ndarray, directions: np.ndarray, item_ids: np.ndarray, excluded: Grouped, size: int
) -> Candidates:
    """For each owner's vector, the items whose columns of `directions` have the largest products with it."""
    from divsvc.pools.kernels import rank_pools

    columns, scores = _best_scores(vectors, directions, excluded, size)
    skip = scores == MASK
    offsets = np.arange(len(owners) + 1) * size
    places, ranks, _ = rank_pools.run(offsets, np.where(skip, 0, scores), columns, skip, size)
    return Candidates(owners[places // size], item_ids[columns[places]], scores[places], ranks)


def _user_blocks(users: int, size: int, candidates_per_block: int) -> list[slice]:
    step = max(candidates_per_block // max(size, LEAST_USER_COST), 1)
    return [slice(start, start + step) for start in range(0, users, step)]


def _best_scores(
    tastes: np.ndarray, directions: np.ndarray, excluded: Grouped, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's best columns of `directions` and their scores, end to end. Excluded ones are masked."""
    from divsvc.pools.kernels import top_columns

    best = np.empty((len(tastes), size), np.int64)
    scores = np.empty((len(tastes), size))
    step = max(BLOCK_SCORES // directions.shape[1], 1)
    block_starts = range(0, len(tastes), step)

    def score_blocks(first_block: int, end_block: int) -> None:
        for start in block_starts[first_block:end_block]:
            end = min(start + step, len(tastes))
            block = tastes[start:end] @ directions
            bounds = excluded.starts[start : end + 1]
            owners = np.repeat(np.arange(end - start), np.diff(bounds))
            block[owners, excluded.values[bounds[0] : bounds[-1]]] = MASK
            top_columns.run(block, best[start:end])
            scores[start:end] = np.take_along_axis(block, best[start:end], axis=1)

    in_parts(score_blocks, len(block_starts), len(block_starts))
    return best.ravel(), scores.ravel()
