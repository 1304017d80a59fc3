"""The default features and `distinct` together, on real films."""

import numpy as np
import pytest

import divsvc
from tests import slow
from tests.features.series import COLLECTIONS, diversity_at_loss, lists_with_sequels, score_lost, series_of
from tests.support import arrays_of


@pytest.mark.skipif(not COLLECTIONS, reason="set DIVSVC_FILM_COLLECTIONS to a folder with collections.csv")
def test_few_real_lists_keep_two_films_of_one_series_at_a_loss_of_2_percent(real):
    scores, items, features, _, item_ids = arrays_of(real, "personal")
    relevance = np.array([slow.relevance(row) for row in scores])
    series = series_of(item_ids)

    def pick(diversity):
        return divsvc.diversify_batch(scores, items, features, 10, "distinct", diversity).indices

    assert lists_with_sequels(series, items, pick(0)) > 150
    assert lists_with_sequels(series, items, pick(diversity_at_loss(pick, relevance))) <= 20


def test_one_diversity_costs_about_the_same_with_each_kind_of_features(real):
    scores, items, features, _, _ = arrays_of(real, "personal")
    relevance = np.array([slow.relevance(row) for row in scores])
    blocks = np.repeat(list(real.features().blocks), list(real.features().blocks.values()))
    all_alike = np.column_stack([features, 3 * np.linalg.norm(features, axis=1)])  # every cosine is about 0.9 or more
    losses = [
        score_lost(relevance, divsvc.diversify_batch(scores, items, vectors, 10, "distinct").indices)
        for vectors in (features, features[:, blocks == "genres"], all_alike)
    ]
    assert 0.02 < min(losses) <= max(losses) < 0.05
