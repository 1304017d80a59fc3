"""What the array functions take, and what they refuse before a kernel sees it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import divsvc
from divsvc.methods.kernel.vectors import to_units
from tests.slow import random_pool
from tests.support import python

SCORES = [0.9, 0.8, 0.6, 0.5]
VECTORS = [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("diversity", "k", "expected"), [(0, 2, "AB"), (0.9, 2, "AC"), (0.5, 4, "ACDB"), (0.5, 9, "ACDB")]
)
def test_known_answers(diversity, k, expected):
    picked = divsvc.diversify(SCORES, VECTORS, k, "mmr", diversity, score_scale=1)
    assert "".join("ABCD"[i] for i in picked.indices) == expected


def test_scores_keep_their_digits():
    assert divsvc.diversify([16_777_216, 16_777_217], np.eye(2), 2).indices.tolist() == [1, 0]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        read_only,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: a.tolist(),
        lambda a: a.astype(object) if a.dtype.kind == "f" else a.astype(np.uint8),
        lambda a: a.astype(np.longdouble) if a.dtype.kind == "f" else a,
        lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a, index=range(len(a), 0, -1)),
    ],
)
@pytest.mark.parametrize("method", ["mmr", "coverage"])
def test_any_layout_gives_the_same_list(form, method):
    scores, features, genres = random_pool(np.random.default_rng(0), 40)
    expected = divsvc.diversify(scores, features, 5, method, genres=genres).indices.tolist()
    assert divsvc.diversify(form(scores), form(features), 5, method, genres=form(genres)).indices.tolist() == expected
    batch = divsvc.diversify_batch(
        form(scores[None]), form(np.arange(40)[None]), form(features), 5, method, genres=form(genres)
    )
    assert batch.indices.tolist() == [expected]


@pytest.mark.parametrize("form", [lambda a: a * 1e-200, lambda a: a * 1e200, np.float32, sparse.csr_array])
def test_the_size_and_type_of_vectors_change_nothing(form):
    scores, features, _ = random_pool(np.random.default_rng(1), 40)
    assert (divsvc.diversify(scores, form(features)).indices == divsvc.diversify(scores, features).indices).all()


def test_a_small_batch_on_a_large_catalogue():
    scores, features, genres = random_pool(np.random.default_rng(2), 500)
    items = np.arange(499, 0, -20)
    rules = [{"at_most": 2, "genre": 0}]
    for extra in ({}, {"rules": rules}):
        batch = divsvc.diversify_batch([scores[items]], [items], features, 5, genres=genres, **extra)
        single = divsvc.diversify(scores[items], features[items], 5, genres=genres[items], **extra)
        assert batch.items[0].tolist() == items[single.indices].tolist()


def test_placeholders_are_not_genres():
    genres = [["Drama"], ["Drama"], ["(no genres listed)"], ["unknown"]]
    assert divsvc.diversify(SCORES, None, 2, "coverage", 0.9, genres).indices.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"diversty": 0.5}, "diversty.*diversity"),
        ({"method": "mrr"}, "mrr"),
        ({"method": ["mmr"]}, "method"),
        ({"k": -1}, "k must"),
        ({"k": 2.9}, "k must"),
        ({"k": True}, "k must"),
        ({"k": 10**9}, "limit"),
        ({"diversity": 1.5}, "diversity"),
        ({"diversity": float("nan")}, "diversity"),
        ({"score_scale": 0}, "score_scale"),
        ({"window": 3}, "belongs to dpp"),
        ({"scores": [1, np.nan, 0, 0]}, "item 1"),
        ({"scores": [1, 0, np.inf, 0]}, "item 2"),
        ({"scores": [1, None, 0, 0]}, "item 1"),
        ({"scores": list("abcd")}, "scores"),
        ({"scores": [[1, 2], [3, 4]]}, "scores"),
        ({"scores": 3}, "scores"),
        ({"scores": np.ones(4, complex)}, "scores"),
        ({"scores": np.ma.masked_less(SCORES, 0.7)}, "masked"),
        ({"features": [[1, 0], [1, 0], [0, 0], [np.nan, 1]]}, "item 3"),
        ({"features": np.eye(3)}, "4 rows"),
        ({"features": [[1], [1, 2], [1], [1]]}, "features"),
        ({"features": np.ones((4, 0))}, "features"),
        ({"features": np.ones((4, 10_000))}, "limit"),
        ({"features": None}, "needs features"),
        ({"method": "coverage"}, "needs genres"),
        ({"method": "coverage", "genres": np.full((4, 2), 0.5)}, "0 and 1"),
        ({"method": "coverage", "genres": [["a"]]}, "4 rows"),
        ({"method": "coverage", "genres": "abcd"}, "collection"),
        ({"method": "coverage", "genres": np.ones((4, 6000), bool)}, "limit"),
        ({"method": "xquad", "genres": list("abcd"), "target": {"e": 1}}, "unknown genre"),
        ({"method": "xquad", "genres": list("abcd"), "target": [1, 2]}, "4 genres"),
        ({"method": "ssd", "recent": [[1, 0]]}, "3 dimensions"),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        divsvc.diversify(**{"scores": SCORES, "features": VECTORS, **change})


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize("method", ["mmr", "coverage", "top"])
@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([[0, 1, 2], [0, 1, 999]], "item 999"),
        ([[0, 1, 2], [0, -2, 2]], "item -2"),
        ([[0, 1, 2], [2, 1, 2]], "item 2 of list 1.*positions 0 and 2"),
        ([[0, 1, 2], [0, 1, 1.5]], "whole"),
        (np.array([[0, 1, 2], [0, 1, 2**63]], np.uint64), "not among"),
        ([[0, 1], [0, 1]], "lists x n"),
    ],
)
def test_bad_row_numbers_are_named(size, method, items, words):
    with pytest.raises(divsvc.DataError, match=words):
        divsvc.diversify_batch(np.ones((2, 3)), items, np.eye(size), method=method, genres=np.eye(size, dtype=bool))


def test_limits_refuse_at_once_under_a_cap_on_memory_and_time():
    process = python(
        """
import resource, numpy as np, divsvc
wide = lambda *shape: np.broadcast_to(np.float32(1), shape)
divsvc.diversify([1], [[1]], method="facility")
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
for call in (
    lambda: divsvc.diversify(wide(10**10), wide(10**10, 8)),
    lambda: divsvc.diversify(wide(10), wide(10, 10**9)),
    lambda: divsvc.diversify(wide(50_000), wide(50_000, 2), method="facility"),
    lambda: divsvc.diversify(wide(10), None, method="coverage", genres=np.broadcast_to(True, (10, 10**9))),
    lambda: divsvc.diversify_batch(wide(2, 10**9), np.broadcast_to(0, (2, 10**9)), wide(5, 2)),
):
    try:
        call()
    except divsvc.LimitError:
        print("refused")
"""
    )
    assert process.communicate(timeout=120)[0].split() == ["refused"] * 5


def test_a_table_large_enough_for_threads_is_scaled_as_its_parts_are():
    features = np.random.default_rng(0).normal(size=(6000, 500))
    features[4000] = 0
    units, known, bad = to_units(features)
    parts = [to_units(part) for part in np.split(features, 6)]
    assert (units == np.vstack([part[0] for part in parts])).all() and bad == -1
    assert np.flatnonzero(~known).tolist() == [4000]
    features[[4321, 5999], 7] = np.nan
    with pytest.raises(divsvc.DataError, match="item 4321"):
        divsvc.diversify(np.ones(6000), features)
