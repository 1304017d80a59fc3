"""Rules with conditions, checked plainly on one list. A condition here is the name of a column of booleans."""

from itertools import combinations, permutations

import numpy as np

from tests import slow

N = 7
K = 4


class Problem:
    """A simulated pool, with random rules and every list that meets them."""

    def __init__(self, rng, with_shown=False):
        self.scores, self.features, self.genres = slow.random_pool(rng, N, 3, 3, 0.4)
        self.attributes = {"brand": rng.choice(list("abc"), N), "new": rng.random(N) < 0.5, "paid": rng.random(N) < 0.4}
        self.shown = rng.choice(N, rng.integers(1, 3), replace=False).tolist() if with_shown else []
        self.rules = _random_rules(rng)
        banned = {i for rule in self.rules if "exclude_where" in rule for i in range(N) if self.genres[i].all()}
        self.eligible = [i for i in range(N) if i not in banned and i not in self.shown]
        self.valid = self.lists_under(self.rules)

    def lists_under(self, rules):
        lists = permutations(self.eligible, min(K, len(self.eligible)))
        return {picks for picks in lists if all(self.meets(rule, list(picks)) for rule in rules)}

    def arguments(self, method, diversity):
        return {
            "scores": self.scores,
            "features": self.features,
            "k": K,
            "method": method,
            "diversity": diversity,
            "genres": self.genres,
            "attributes": self.attributes,
            "rules": self.rules,
            "shown": self.shown or None,
        }

    def meets(self, rule, picks):
        if "boost" in rule or "exclude_where" in rule:
            return True
        if "max_similarity" in rule:
            units = slow.unit_vectors(self.features)
            return all(units[a] @ units[b] <= rule["max_similarity"] for a, b in combinations(picks, 2))
        if "min_score_kept" in rule:
            relevance = slow.relevance(self.scores[self.eligible])
            return slow.score_kept(relevance, [self.eligible.index(i) for i in picks]) >= rule["min_score_kept"] - 1e-9
        if "position" in rule:
            there = picks[rule["position"] - 1 : rule["position"]]
            return there == [rule["pin"]] if "pin" in rule else self.attributes[rule["where"]][there].any()
        window = rule.get("within", len(picks))
        counted = picks[: rule.get("first")]
        stretches = [counted[start : start + window] for start in range(max(len(counted) - window + 1, 1))]
        counts = [group[stretch].sum() for group in self._groups(rule) for stretch in stretches]
        return all(rule.get("at_least", 0) <= count <= rule.get("at_most", N) for count in counts)

    def _groups(self, rule):
        is_met = self.attributes[rule["where"]] if "where" in rule else np.ones(N, bool)
        if "per" not in rule:
            return [is_met & self.genres[:, rule["genre"]] if "genre" in rule else is_met]
        groups = [is_met & (self.attributes["brand"] == brand) for brand in "abc"]
        return [group for group in groups if group[self.eligible].any()]


def _random_rules(rng):
    def place(low=1):
        return int(rng.integers(low, K + 1))

    forms = [
        {"at_most": int(rng.integers(3)), "where": "paid"},
        {"at_least": int(rng.integers(1, 3)), "where": "new"},
        {"at_least": 1, "where": "new", "first": place()},
        {"at_least": 1, "where": "paid", "first": place()},
        {"at_least": int(rng.integers(1, 3)), "where": "new", "within": place(2) + 1},
        {"at_least": 1, "genre": 0, "within": place(2)},
        {"at_least": 1, "per": "brand", "first": place(3)},
        {"at_most": int(rng.integers(2)), "where": "paid", "first": place()},
        {"at_most": 1, "per": "brand", "first": place(2)},
        {"at_most": 1, "per": "brand", "where": "new"},
        {"at_most": 1, "where": "new", "within": 2},
        {"where": "paid", "position": place()},
        {"where": "new", "position": place()},
        {"pin": int(rng.integers(N)), "position": place()},
        {"max_similarity": rng.uniform(0.2, 0.9)},
        {"min_score_kept": rng.uniform(0.6, 1)},
        {"boost": rng.normal(), "where": "paid"},
        {"boost": "0.7 * new::INTEGER"},
        {"exclude_where": "len(genres) = 3"},
    ]
    return [forms[index] for index in rng.choice(len(forms), rng.integers(1, 5), replace=False)]
