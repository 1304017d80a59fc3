"""Truncated SVD of the ratings, for the taste block and the `svd` scorer."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from divsvc.storage import feature_inputs
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex

if TYPE_CHECKING:
    from scipy import sparse

NOISE = 1e-5  # a singular value below this share of the largest is taken as 0


class Factors(NamedTuple):
    users: np.ndarray  # their ids, sorted
    ratings: "sparse.csr_array"  # users x items
    strengths: np.ndarray  # the singular values
    items: np.ndarray  # items x rank, with orthonormal columns; 0 for an item that nobody rated


def factorise(session: Session, items: IdIndex, split_id: int | None, rank: int) -> Factors | None:
    """None if there are no ratings. The same ratings give the same factors, in any row order."""
    user_ids, counts = feature_inputs.rating_counts(session, split_id)
    if len(user_ids) == 0:
        return None
    from sklearn.utils.extmath import randomized_svd

    ratings = _rating_matrix(session, IdIndex("user", user_ids), items, split_id, int(counts.sum()))
    _, strengths, directions = randomized_svd(ratings, min(rank, *ratings.shape), n_iter=5, random_state=0)
    is_real = strengths > NOISE * strengths.max()
    is_rated = np.bincount(ratings.indices, minlength=len(items)) > 0
    item_factors = np.ascontiguousarray(directions[is_real].T * is_rated[:, None])
    return Factors(user_ids, ratings, strengths[is_real], item_factors)


def _rating_matrix(
    session: Session, users: IdIndex, items: IdIndex, split_id: int | None, size: int
) -> "sparse.csr_array":
    from scipy import sparse

    rows = np.empty(size, np.int32)
    columns = np.empty(size, np.int32)
    values = np.empty(size, np.float32)
    done = 0
    for batch in feature_inputs.rating_batches(session, split_id):
        span = slice(done, done + len(batch))
        rows[span] = users.rows_of_column(batch["user_id"])
        columns[span] = items.rows_of_ids(batch["item_id"].to_numpy())
        values[span] = batch["rating"].to_numpy()
        done = span.stop
    ratings = sparse.csr_array((values, (rows, columns)), shape=(len(users), len(items)))
    ratings.sort_indices()
    return ratings
