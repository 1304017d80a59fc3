"""The blocks that are made from tags and ratings. Each is items x dimensions, and 0 for an item that has none."""

from typing import NamedTuple

import numpy as np

from divsvc.features.blocks import Embeddings
from divsvc.features.factors import factorise
from divsvc.storage import feature_inputs
from divsvc.storage.session import Session
from divsvc.values.id_index import IdIndex

VOCABULARY = 2_000  # the most used tags, few enough to decompose exactly and so have the whole spectrum


class Block(NamedTuple):
    """A block that no encoder can make again from an item's own columns."""

    values: np.ndarray
    spectrum: np.ndarray = np.empty(0)  # every component's share of the variance
    from_users: bool = False  # made from what users did, so a split needs its own


def tags(session: Session, items: IdIndex, components: int, split_id: int | None) -> Block:
    item_ids, tag_ids = feature_inputs.genome_ids(session)
    if len(item_ids) == 0:
        return _user_tags(session, items, components, split_id)
    genome = _genome(session, IdIndex("item", item_ids), IdIndex("tag", tag_ids))
    pca = Embeddings.by_pca(genome, components)
    if pca.width == 0:
        return no_block(len(items))
    return Block(_spread(items, item_ids, pca.project(genome)), pca.spectrum)


def taste(session: Session, items: IdIndex, components: int, split_id: int | None) -> Block:
    factors = factorise(session, items, split_id, components)
    if factors is None:
        return no_block(len(items))
    return Block(factors.items * factors.strengths, from_users=True)


def no_block(items: int) -> Block:
    return Block(np.zeros((items, 0), np.float32))


def _genome(session: Session, items: IdIndex, tag_index: IdIndex) -> np.ndarray:
    table = np.zeros((len(items), len(tag_index)))
    for batch in feature_inputs.genome_scores(session):
        cells = items.rows_of_column(batch["item_id"]) * len(tag_index) + tag_index.rows_of_column(batch["tag_id"])
        table.ravel()[cells] = batch["relevance"]
    return table


def _user_tags(session: Session, items: IdIndex, components: int, split_id: int | None) -> Block:
    """A truncated SVD of TF-IDF. It is not centred, which would invent likeness between unrelated items."""
    item_ids, tag_numbers, uses = feature_inputs.tag_counts(session, split_id, VOCABULARY)
    if len(item_ids) == 0:
        return no_block(len(items))
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    tagged, rows = np.unique(item_ids, return_inverse=True)
    counts = sparse.csr_array((uses.astype(np.float64), (rows, tag_numbers)))
    weights = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    eigenvalues, eigenvectors = np.linalg.eigh((weights.T @ weights).toarray())  # the weakest come first
    variances = np.maximum(np.flip(eigenvalues)[: min(weights.shape)], 0)
    axes = np.fliplr(eigenvectors)[:, : min(components, len(variances))]
    values = weights @ axes
    values[np.linalg.norm(values, axis=1) < 1e-6] = 0  # rounding noise, which scaling would blow up
    return Block(_spread(items, tagged, values), variances / variances.sum(), from_users=True)


def _spread(items: IdIndex, item_ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Some items' rows, among zeros for the others."""
    table = np.zeros((len(items), values.shape[1]), np.float32)
    table[items.rows_of_ids(item_ids)] = values
    return table
