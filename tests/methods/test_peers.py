"""`mmr` against two that others wrote, or that share no arithmetic with it."""

import numpy as np
import pytest

import divsvc
from tests import slow
from tests.benchmarks import peers
from tests.builds import skip_without_build


def rankops_mmr(relevance, features, k, diversity):
    return peers.rankops_mmr(*peers.rankops_input(relevance, features), k, diversity)


@pytest.mark.parametrize("peer", [rankops_mmr, pytest.param(peers.numkong_mmr, marks=skip_without_build("numkong"))])
@pytest.mark.parametrize("diversity", [0.2, 0.5, 0.9])
@pytest.mark.parametrize(("n", "dimensions", "k"), [(12, 3, 12), (100, 70, 10), (300, 17, 40)])
def test_mmr_picks_what_a_peer_does(peer, diversity, n, dimensions, k):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        scores = 40 * rng.random(n) - 7
        features = (rng.normal(size=(n, dimensions)) + seed % 2).astype(np.float32)
        picks = divsvc.diversify(scores, features, k, "mmr", diversity).indices
        assert list(picks) == peer(slow.relevance(scores), features, k, diversity), seed
