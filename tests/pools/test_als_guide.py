"""The guide's own code against numpy, on simulated interactions in which some users have few items left."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from tests.builds import skip_without_build
from tests.support import ROOT

USERS = 40
CANDIDATES = 100

pytestmark = [skip_without_build("implicit"), pytest.mark.filterwarnings("ignore::RuntimeWarning:implicit")]


def fit_model(matrix):
    from implicit.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(factors=32, random_state=0)
    model.fit(matrix, show_progress=False)
    return model


def guides_function():
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / "own-recommender.md").read_text(), re.S | re.M)
    (code,) = [block for block in blocks if "def als_scores" in block]
    names = {}
    exec(code.partition("print(")[0], names)
    return names["als_scores"]


def released_function(ratings):
    """As the guide of 0.1.0 had it."""
    rows, users = pd.factorize(ratings["user_id"])
    columns, items = pd.factorize(ratings["item_id"])
    liked = csr_matrix((ratings["rating"], (rows, columns)))
    model = fit_model(liked)
    best, scores = model.recommend(np.arange(len(users)), liked, N=100)
    return pd.DataFrame({"user_id": users.repeat(100), "item_id": items[best.ravel()], "score": scores.ravel()})


def load(svc, item_count, has_ratings, has_text_ids):
    """The first user has rated everything. Returns the matrix, with its rows' and columns' ids in sorted order."""
    rng = np.random.default_rng(0)
    is_rated = rng.random((USERS, item_count)) < np.linspace(1, 0.05, USERS)[:, None]
    matrix = is_rated * (rng.integers(1, 6, is_rated.shape) if has_ratings else 1.0)
    users = np.arange(1, USERS + 1)
    items = np.arange(1, item_count + 1)
    if has_text_ids:
        users = np.sort(users.astype(str))
        items = np.sort([*items[:-1].astype(str), "POST"])
    rows, columns = matrix.nonzero()
    ratings = pd.DataFrame({"user_id": users[rows], "item_id": items[columns], "rating": matrix[rows, columns]})
    svc.load_items({"item_id": items.tolist(), "genres": rng.choice(list("abc"), item_count).tolist()})
    svc.load_ratings(ratings if has_ratings else ratings.drop(columns="rating"))
    return matrix, users.tolist(), items.tolist()


def check(svc, pool, matrix, users, items):
    model = fit_model(csr_matrix(matrix.astype(float)))
    scores = model.user_factors @ model.item_factors.T
    svc.rerank(pool, name="home", method="top", k=CANDIDATES)
    shown = svc.show("home")
    kind = "key" if isinstance(users[0], str) else "id"
    for row, user in enumerate(users):
        unseen = np.flatnonzero(matrix[row] == 0)
        best = np.sort(scores[row, unseen])[::-1][:CANDIDATES]
        listed = [items.index(item) for item in shown.loc[shown[f"user_{kind}"] == user, f"item_{kind}"]]
        assert set(listed) <= set(unseen)
        assert scores[row, listed] == pytest.approx(best, abs=1e-4)
    assert users[0] in pool.users_without_pool and pool.dropped["masked score"] > 0


@pytest.mark.parametrize("item_count", [60, 130])
@pytest.mark.parametrize(("has_ratings", "has_text_ids"), [(True, False), (False, False), (True, True), (False, True)])
def test_the_guide_gives_the_models_best_unseen_items(empty, item_count, has_ratings, has_text_ids):
    data = load(empty, item_count, has_ratings, has_text_ids)
    als_scores = guides_function()
    check(empty, empty.add_pool("als", als_scores(empty.sql("FROM ratings"))), *data)
    holdout = empty.split("holdout", by="random")
    train = holdout.to_pandas("train")
    trial = empty.add_pool("trial", als_scores(train), split=holdout).to_pandas()
    assert trial.merge(train, on=["user_id", "item_id"]).empty


@pytest.mark.parametrize("has_text_ids", [False, True])
def test_the_released_guide_gives_the_same(empty, has_text_ids):
    data = load(empty, 130, has_ratings=True, has_text_ids=has_text_ids)
    check(empty, empty.add_pool("als", released_function(empty.sql("FROM ratings"))), *data)
