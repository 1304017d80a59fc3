"""Untidy simulated inputs, and a request for each method and option, to give to every door."""

import numpy as np
import pandas as pd
import pytest

import divsvc

K = 5
ITEMS = 60
USERS = 12
POOL = 30
GENRES = np.array(["Action", "Drama", "War", "Comedy", "Crime"])

RULES = [
    {"exclude": ["k3", "gone"]},
    {"at_most": 2, "per": "brand"},
    {"pin": "k7", "position": 2},
    {"at_least": 1, "genre": "War"},
    {"at_most": 1, "per": "genre", "within": 2},
    {"min_score_kept": 0.5},
]
CONDITIONS = [
    {"exclude_where": "price > $limit AND 'War' IN genres", "parameters": {"limit": 30}},
    {"at_most": 1, "where": "price > 20", "first": 3},
    {"at_least": 1, "where": "released > DATE '2026-02-01'", "within": 3},
    {"where": "sponsored", "position": 3},
    {"at_most": 1, "per": "brand", "where": "released < current_date + 100000"},
]
BOOSTS = [{"boost": -0.4, "where": "'a' IN brand"}, {"boost": "price / 100"}, {"min_score_kept": 0.7}]
WITH_OPTIONS = {
    "conditions": {"method": "dpp", "rules": CONDITIONS, "on_infeasible": "relax"},
    "boosts": {"method": "topic", "rules": BOOSTS},
    "inserted": {"method": "mmr", "rules": [{"pin": "k7", "position": 2, "insert": True}]},
    "decimal text": {"method": "top", "rules": [{"at_most": 0, "attribute": "price", "value": "28,50"}]},
    "similarity": {"method": "top", "rules": [{"max_similarity": 0.4}]},
    "shown": {"method": "msd", "shown": ["k11", "k5", "k20", "k31", "k42", "gone"]},
    "own method": {"method": "far", "rules": RULES[:2]},
    "score_scale": {"method": "mmr", "score_scale": 8.0},
    "rules": {"method": "msd", "rules": RULES, "on_infeasible": "relax"},
    "rated": {"method": "top", "rules": [{"exclude": "rated"}]},
    "window": {"method": "dpp", "window": 1},
    "recent items": {"method": "ssd", "recent": ["k1", "k2"]},
    "recent ratings": {"method": "ssd", "recent": 2},
    "target": {"method": "pm2", "target": {"War": 3, "Drama": 1}, "focus": 0.9},
    "attribute": {"method": "coverage", "attribute": "brand"},
    "popularity": {"method": "calibrated", "attribute": "popularity"},
}
REQUESTS = {
    name: {"diversity": 0.6} | request
    for name, request in ({name: {"method": name} for name in divsvc.METHODS} | WITH_OPTIONS).items()
}


@pytest.fixture
def own_method():
    def far(relevance, vectors, picked, diversity):
        return (1 - diversity) * relevance - diversity * (vectors @ vectors[picked].T).sum(axis=1)

    divsvc.register_method("far", far)
    yield
    del divsvc.METHODS["far"]


class RawInputs:
    """Shuffled: text ids, commas in genres and numbers, placeholders, several brands to a cell, masked scores."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.keys = np.array(sorted(f"k{number}" for number in range(ITEMS)))
        genres = [", ".join(rng.choice(GENRES, rng.integers(1, 4), replace=False)) for _ in range(ITEMS)]
        genres[:2] = ["unknown", "\\N"]
        brands = ["|".join(rng.choice(list("abcdefg"), rng.integers(1, 3), replace=False)) for _ in range(ITEMS)]
        vectors = rng.normal(size=(ITEMS, 6)).astype(np.float32)
        self._ordered = pd.DataFrame({"item_id": self.keys, "genres": genres, "brand": brands, "vector": list(vectors)})
        numbers = np.arange(ITEMS)
        self._ordered["price"] = [f"{number * 7 % 45},5" if number % 11 else "" for number in numbers]
        self._ordered["released"] = (np.datetime64("2026-01-01") + numbers * 13 % 50).astype(str)
        self._ordered["sponsored"] = numbers % 4 == 1
        self.items = self._ordered.sample(frac=1, random_state=0)
        self._rows = np.sort([rng.choice(ITEMS, POOL, replace=False) for _ in range(USERS)])
        self._scores = rng.integers(0, 40, (USERS, POOL)) / 4
        self._scores[:, ::9] = np.finfo(np.float32).min
        users = np.arange(USERS).repeat(POOL) * 3
        scores = {"user_id": users, "item_id": self.keys[self._rows.ravel()], "score": self._scores.ravel()}
        self.scores = pd.DataFrame(scores).sample(frac=1, random_state=0)
        rated = {
            "user_id": rng.integers(USERS, size=200) * 3,
            "item_id": self.keys[rng.integers(ITEMS, size=200) ** 2 // ITEMS],
        }
        self.ratings = pd.DataFrame(rated | {"rated_at": 10**9 + rng.integers(20, size=200)})

    def loaded(self, path):
        service = divsvc.open(path)
        service.load_items(self.items)
        service.load_ratings(self.ratings)
        service.add_pool("raw", self.scores)
        return service

    def catalogue(self):
        items = self._ordered
        return {
            "features": np.stack(items["vector"]),
            "genres": items["genres"],
            "attributes": {name: items[name] for name in ("brand", "price", "released", "sponsored")},
        }

    def matrices(self):
        return self._scores, self._rows

    def for_one_pool(self, user):
        """A score for every item, masked for those that are not in the user's pool."""
        scores = np.full(ITEMS, -np.inf)
        scores[self._rows[user // 3]] = self._scores[user // 3]
        return scores

    def for_arrays(self, request):
        """The request with row numbers for ids, or None if it needs ratings, which arrays don't have."""
        takes_history = "target" in divsvc.METHODS[request["method"]].options and "target" not in request
        if takes_history or request.get("recent") == 2 or {"exclude": "rated"} in request.get("rules", ()):
            return None
        row_of = {key: row for row, key in enumerate(self.keys)} | {"gone": ITEMS}

        def numbered(value):
            if isinstance(value, dict):
                return {key: numbered(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return [numbered(inner) for inner in value]
            return row_of.get(value, value)

        return numbered(request)
