"""Scores that are markers: masks, which are no candidates, and far-off constants, which are last resorts."""

from itertools import permutations

import numpy as np
import pytest

import divsvc
from divsvc.methods.batch import NO_SKIPS
from divsvc.pools.kernels import rank_pools
from divsvc.values.scores import is_masked
from tests import slow

MASKS = [-np.inf, np.finfo(np.float64).min, float(np.finfo(np.float32).min), -3.4028235e38, -3.402823e38, -3.4e38]
CONSTANTS = [-99, -9999, -65504, -1e9, -1e30, -1e300]
VECTORS = [[1, 0, 0], [1, 0, 0.05], [0.7, 0.7, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]


def pick(scores, features, genres, method, k=8, diversity=None, **options):
    return divsvc.diversify(scores, features, k, method, diversity, genres, **options).indices.tolist()


def test_only_a_float_types_lowest_value_masks():
    assert is_masked(np.array(MASKS)).all()
    assert not is_masked(np.array([*CONSTANTS, 0, np.nan, np.inf])).any()
    for dtype in (np.float16, np.float32, np.float64):
        assert is_masked(np.array([np.finfo(dtype).min, -np.inf, -9999], dtype)).tolist() == [True, True, False]


@pytest.mark.parametrize("marker", MASKS + CONSTANTS)
def test_a_marker_does_not_flatten_the_other_scores(marker):
    assert pick([0.9, 0.85, 0.8, 0.1, marker, marker], VECTORS, None, "mmr", k=2) == [0, 2]


@pytest.mark.parametrize("mask", MASKS)
def test_a_masked_item_is_never_listed(mask):
    assert pick([0.9, mask, mask], np.eye(3), None, "mmr", k=3) == [0]
    assert pick([mask, mask], np.eye(2), None, "mmr") == []


@pytest.mark.parametrize("method", divsvc.METHODS)
@pytest.mark.parametrize("diversity", [None, 1])
def test_the_list_is_as_without_the_marked_items_whatever_their_share(method, diversity):
    rng = np.random.default_rng(0)
    for trial, marker in enumerate([*MASKS[:3], *CONSTANTS] * 3):
        scores, features, genres = slow.random_pool(rng, 100)
        scores = [scores, np.ceil(5 * scores), 20 * scores - 10, 50 + scores][trial % 4]
        rest = np.sort(rng.choice(100, [99, 60, 12][trial // 9], replace=False))
        marked = np.full(100, marker, float)
        marked[rest] = scores[rest]
        scale = [None, "rank"][trial % 2]
        expected = pick(scores[rest], features[rest], genres[rest], method, 8, diversity, score_scale=scale)
        assert pick(marked, features, genres, method, 8, diversity, score_scale=scale) == rest[expected].tolist()


@pytest.mark.parametrize("method", ["mmr", "coverage"])
def test_last_resorts_fill_a_short_list_in_score_order(method):
    scores, features, genres = slow.random_pool(np.random.default_rng(1), 9)
    expected = pick(scores[:4], features[:4], genres[:4], method, 4, 0.9)
    scores[4:] = [-1e9, -99, -np.inf, -1e9 + 0.5, -99]
    assert pick(scores, features, genres, method, 9, 0.9) == [*expected, 5, 8, 7, 4]


def test_rules_take_as_few_last_resorts_as_they_can():
    rng = np.random.default_rng(2)
    forms = [
        {"at_most": 1, "per": "brand"},
        {"at_least": 1, "per": "brand"},
        {"at_least": 2, "genre": 0},
        {"at_most": 1, "per": "brand", "within": 2},
        {"pin": 0, "position": 2},
        {"min_score_kept": 0.7},
    ]
    used = set()
    for _ in range(60):
        scores, features, genres = slow.random_pool(rng, 7, 4, 3, 0.4)
        scores[rng.choice(7, rng.integers(1, 5), replace=False)] = -9999
        attributes = {"brand": rng.choice(list("abcd"), 7)}
        rules = [forms[index] for index in rng.choice(len(forms), 2, replace=False)]
        valid = [picks for picks in permutations(range(7), 4) if slow.obeys(rules, picks, scores, genres, attributes)]
        for method in ("top", "mmr", "coverage") if valid else ():
            picks = pick(scores, features, genres, method, 4, 0.8, rules=rules, attributes=attributes)
            fewest = min((scores[list(other)] < 0).sum() for other in valid)
            assert tuple(picks) in valid
            assert (scores[picks] < 0).sum() == fewest
            used.add(fewest)
    assert used >= {0, 1, 2}


@pytest.mark.parametrize(
    "scores",
    [
        [0.95, 0.94, 0.93, *[0] * 17],
        [5, 5, 4.9, *[1] * 17],
        [1, 1, 1, *[-1] * 17],
        [0, 0, 0, *[-3] * 17],
        [-99.05, -99.06, -99.1, *[-100] * 17],
        [-1e-7, *np.linspace(-17, -30, 19)],
    ],
)
def test_many_low_scores_are_ordinary_candidates(scores):
    features = np.eye(20)
    features[:3] = features[0]
    assert not slow.last_resorts(scores).any()
    assert pick(scores, features, None, "mmr", 3, 0.95) == [0, 3, 4]


def test_the_kernels_find_the_same_last_resorts_as_the_plain_version():
    rng = np.random.default_rng(3)
    for _ in range(200):
        scores, features, genres = slow.random_pool(rng, 12)
        scores = (scores - rng.choice([0, 0.5, 1])) * rng.choice([0.01, 1, 30])
        marked = rng.random(12) < 0.5
        scores[marked] = rng.choice(rng.choice([-1, -20, -99, -100, -999.5, -1e9], 2), marked.sum())
        assert pick(scores, features, genres, "mmr", 6, 0.9) == slow.Pool(scores, features, genres, 6, 0.9).greedy(
            "mmr"
        )


def test_padding_and_repeats_are_allowed_only_where_masked():
    def ranked(scores, rows):
        places, _, is_sound = rank_pools.run(np.array([0, 4]), np.array(scores), np.array(rows), NO_SKIPS, 10)
        return places.tolist() if is_sound else None

    assert ranked([1, 2, -np.inf, MASKS[2]], [0, 2, -1, -1]) == [1, 0]
    assert ranked([-np.inf, 2, 1, MASKS[2]], [0, 2, 0, 2]) == [1, 2]
    assert ranked([1, 2, 0, -np.inf], [0, 2, -1, 3]) is None
    assert ranked([1, 2, 0, -np.inf], [0, 2, 0, 3]) is None
    assert ranked([1, 2, 0, -np.inf], [0, 2, 1, -2]) is None
    assert ranked([1, np.nan, 0, -np.inf], [0, 1, 2, 3]) is None
    assert ranked([1, np.inf, 0, -np.inf], [0, 1, 2, 3]) is None


def test_an_error_names_the_faulty_candidate_and_not_a_masked_one():
    with pytest.raises(divsvc.DataError, match="item 2 is nan"):
        divsvc.diversify([-np.inf, 1, np.nan], np.eye(3))
    with pytest.raises(divsvc.DataError, match="item 7"):
        divsvc.diversify_batch([[1, 2, -np.inf]], [[0, 1, 7]], np.eye(3))
