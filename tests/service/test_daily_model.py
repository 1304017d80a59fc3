"""Seeded random sequences of a day's calls serve the same lists as a plain version in memory."""

import numpy as np
import pytest

import divsvc
from tests import slow

K = 4
POOL = 9


class Model:
    """A version is each user's list with the recipe that made it. Nothing here is shared or incremental."""

    def __init__(self, vectors):
        self.vectors = vectors
        self.rated = set()
        self.unavailable = set()
        self.versions = {}
        self.served = {}

    def make(self, recipe):
        scores, diversity, excluded = recipe
        items = sorted(scores.keys() - excluded - self.unavailable)
        if not items:
            return [], recipe
        no_genres = np.zeros((len(items), 1))
        pool = slow.Pool(
            [scores[item] for item in items], [self.vectors[item] for item in items], no_genres, K, diversity
        )
        return [items[place] for place in pool.greedy("mmr")], recipe

    def rated_by(self, user):
        return {item for rater, item in self.rated if rater == user}

    def refilled(self, version):
        return {
            user: self.make((scores, diversity, excluded | self.rated_by(user)))
            if set(items) & self.unavailable
            else (items, (scores, diversity, excluded))
            for user, (items, (scores, diversity, excluded)) in version.items()
        }


class Day:
    """Makes each call on the database and on the model."""

    def __init__(self, svc, rng):
        self.svc = svc
        self.rng = rng
        self.model = Model({item: rng.normal(size=5).astype(np.float32) for item in range(30)})
        svc.load_items({"item_id": list(self.model.vectors), "embedding": np.stack(list(self.model.vectors.values()))})
        self.append_ratings()
        self.rerank(merge=False)

    def some(self, things, most):
        things = sorted(things)
        return self.rng.choice(things, min(self.rng.integers(1, most + 1), len(things)), replace=False).tolist()

    def rerank(self, merge=True):
        model = self.model
        users = self.some(range(14), 5) if merge else range(12)
        pools = {
            user: dict(
                zip(
                    self.rng.choice(len(model.vectors), POOL, replace=False).tolist(),
                    self.rng.random(POOL),
                    strict=True,
                )
            )
            for user in users
        }
        rows = [(user, item, score) for user, scores in pools.items() for item, score in scores.items()]
        self.svc.add_pool("scores", dict(zip(("user", "item", "score"), zip(*rows, strict=True), strict=True)))
        diversity = float(self.rng.choice([0.3, 0.7]))
        rules = [{"exclude": "rated"}]
        run = self.svc.rerank("scores", "mmr", diversity, K, name="home", merge=merge, replace=True, rules=rules)
        new = {user: model.make((pools[user], diversity, model.rated_by(user))) for user in users}
        model.served = model.versions[run.version] = model.served | new if merge else new

    def rerank_all(self):
        self.rerank(merge=False)

    def stock_out(self):
        items = self.some(self.model.vectors, 2)
        self.svc.set_available(items, False)
        self.model.unavailable |= set(items)
        self.model.served = self.model.refilled(self.model.served)

    def restock(self):
        items = self.some(self.model.unavailable or [0], 3)
        self.svc.set_available(items, True)
        self.model.unavailable -= set(items)

    def roll_back(self):
        (version,) = self.some(self.model.versions.keys() & set(self.svc.runs()["version"]) or [None], 1)
        if version is not None:
            self.svc.publish("home", version, replace=True)
            self.model.served = self.model.refilled(self.model.versions[version])

    def upsert_items(self):
        item = len(self.model.vectors)
        self.model.vectors[item] = self.rng.normal(size=5).astype(np.float32)
        self.svc.upsert_items({"item_id": [item], "embedding": self.model.vectors[item][None]})

    def append_ratings(self):
        pairs = [(user, item) for user in self.some(range(14), 4) for item in self.some(self.model.vectors, 3)]
        self.svc.append_ratings(dict(zip(("user", "item"), zip(*pairs, strict=True), strict=True)))
        self.model.rated |= set(pairs)

    def forget(self):
        user = int(self.rng.integers(14))
        self.svc.forget_users(user)
        self.model.rated = {pair for pair in self.model.rated if pair[0] != user}
        for version in (self.model.served, *self.model.versions.values()):
            version.pop(user, None)

    def unpublish(self):
        if not self.svc.sql("FROM published_runs").empty:
            self.svc.unpublish("home")
        self.model.served = {}

    def prune(self):
        self.svc.prune(2)


STEPS = {
    Day.rerank: 6,
    Day.stock_out: 4,
    Day.roll_back: 3,
    Day.restock: 2,
    Day.upsert_items: 2,
    Day.append_ratings: 2,
    Day.prune: 2,
    Day.rerank_all: 1,
    Day.forget: 1,
    Day.unpublish: 0.5,
}


@pytest.mark.parametrize("seed", range(4))
def test_a_random_day(empty, seed):
    rng = np.random.default_rng(seed)
    day = Day(empty, rng)
    weights = np.array(list(STEPS.values()))
    done = []
    for step in rng.choice(list(STEPS), 30, p=weights / weights.sum()):
        step(day)
        done.append(step.__name__)
        expected = {user: items for user, (items, _) in day.model.served.items() if items}
        rows = empty.sql("SELECT user_id, list(item_id ORDER BY rank) AS items FROM current_results GROUP BY ALL")
        assert {user: items.tolist() for user, items in rows.to_numpy()} == expected, done
        if expected:
            user = int(rng.choice(list(expected)))
            assert empty.recommend(user, "home")["item_id"].tolist() == expected[user], done
            assert empty.sql("FROM user_list('home', ?)", [user])["item_id"].tolist() == expected[user], done
        else:
            with pytest.raises(divsvc.NotFoundError):
                empty.recommend(99, "home")
