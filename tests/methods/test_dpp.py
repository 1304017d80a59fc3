"""`dpp` where the list is longer than the features have dimensions."""

import numpy as np
import pytest

import divsvc


@pytest.mark.parametrize("dimensions", [2, 3, 15, 16, 17])
def test_once_the_picks_span_the_features_the_rest_are_in_score_order(dimensions):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        scores = rng.integers(4, size=150)
        features = rng.normal(size=(150, dimensions))
        picks = divsvc.diversify(scores, features, dimensions + 20, "dpp", 0.5).indices.tolist()
        spanning = picks[:dimensions]
        by_score = [i for i in np.argsort(-scores, kind="stable") if i not in spanning]
        assert picks[dimensions:] == by_score[:20], seed
