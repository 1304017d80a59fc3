"""Every method, metric and rule written plainly from its formula, in float64, to check the kernels against."""

from itertools import combinations

import numpy as np
from scipy.stats import binom

SPENT = 1e-4  # a squared residual below this counts as this
START_WITH_THE_TOP_ITEM = ("mmr", "msd", "topic", "facility", "distinct")


def last_resorts(scores):
    """Which scores are far-off constants."""
    scores = np.asarray(scores, float)
    far_off = np.zeros(len(scores), bool)
    for constant in np.unique(scores[scores < 0]):
        rest = scores[scores > constant]
        if len(rest) == 0:
            break
        gap = rest.min() - constant
        size = np.abs(rest).max()
        if constant <= -99 and constant.is_integer():
            is_far = gap > 4 * (np.ptp(rest) if rest.min() >= 0 and np.ptp(rest) > 0 else size)
        else:
            is_far = size > 0 and gap > 50 * size
        if is_far and gap > 50 * (constant - scores[~far_off].min()):
            far_off = scores <= constant
    return far_off


def relevance(scores, scale=None):
    scores = np.asarray(scores, float)
    far_off = last_resorts(scores)
    scaled = np.empty(len(scores))
    scaled[~far_off] = _scaled(scores[~far_off], scale)
    scaled[far_off] = scaled[~far_off].min()
    return scaled


def _scaled(scores, scale):
    if scale == "rank":
        ranks = np.argsort(np.argsort(-scores, kind="stable"))
        return 1 - ranks / max(len(scores) - 1, 1)
    if scale:
        return scores / scale
    lower, upper = np.quantile(scores, [0.25, 0.75])
    low = scores[scores >= lower - 3 * (upper - lower)].min() if upper > lower else scores.min()
    return (scores - low) / (scores.max() - low) if scores.max() > low else np.zeros(len(scores))


def unit_vectors(features):
    features = np.asarray(features, float)
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return features / np.where(lengths > 0, lengths, 1)


def similarities(features):
    units = unit_vectors(features)
    known = units.any(axis=1)
    sim = units @ units.T
    pairs = sim[np.ix_(known, known)][np.triu_indices(known.sum(), 1)]
    typical = pairs.mean() if len(pairs) else 0
    sim[~known] = typical
    sim[:, ~known] = typical
    return sim, known


def score_kept(r, picks):
    discounts = 1 / np.log2(np.arange(len(picks)) + 2)
    plain = np.sort(r)[::-1][: len(picks)] @ discounts
    return 1 - (plain - r[list(picks)] @ discounts) / abs(plain) if plain else 1.0


def distances(sim, picks):
    return [1 - sim[a, b] for a, b in combinations(picks, 2)]


def spread(genres):
    return genres / np.maximum(genres.sum(axis=1, keepdims=True), 1)


def divergence(p, q):
    return sum(a * np.log(a / (0.99 * b + 0.01 * a)) for a, b in zip(p, q, strict=True) if a > 0)


def binomial_diversity(counts, chances, k):
    """Coverage times non-redundancy, of a list with these counts of each genre, as RankSys defines them."""
    is_held = counts > 0
    longing = binom.pmf(0, k, chances[~is_held])
    coverage = np.prod(longing ** (1 / len(chances))) if len(chances) else 1.0
    patience = binom.sf(counts[is_held] - 1, k, chances[is_held]) / binom.sf(0, k, chances[is_held])
    return coverage * np.prod(patience ** (1 / max(is_held.sum(), 1)))


class Pool:
    """The regular candidates, in score order. Each greedy method gives the gain of candidate i after the picks."""

    def __init__(self, scores, features, genres, k, d, score_scale=None, window=None, target=None, focus=0.7):
        scores = np.asarray(scores, float)
        by_score = np.argsort(-scores, kind="stable")
        is_last_resort = last_resorts(scores)[by_score]
        self.order = by_score[~is_last_resort]
        self.n = len(self.order)
        self.k = min(k, self.n)
        self.filling = by_score[is_last_resort][: k - self.k].tolist()
        self.d = d
        self.window = window
        self.focus = focus
        self.r = relevance(scores, score_scale)[self.order]
        self.units = unit_vectors(features)[self.order]
        self.sim, self.known = similarities(self.units)
        self.genres = np.asarray(genres)[self.order].astype(float)
        self.has_target = target is not None
        wanted = np.asarray(target, float) if self.has_target else spread(self.genres).sum(axis=0)
        self.shares = wanted / (wanted.sum() or 1)

    def values(self, method, picks):
        rest = self.rest(picks)
        if method == "top" or (not picks and method in START_WITH_THE_TOP_ITEM):
            return {i: -i for i in rest}
        if method == "topic":
            sums = self.sim[np.ix_(rest, picks)].sum(axis=1).round(12)
            ranks = np.argsort(np.argsort(sums, kind="stable"))
            return {i: -((1 - self.d) * i + self.d * rank) for i, rank in zip(rest, ranks, strict=True)}
        if method == "binomial":
            return {i: (1 - self.d) * self.r[i] + self.d * gain for i, gain in self.binomial(picks).items()}
        gain = getattr(self, method)
        return {i: (1 - self.d) * self.r[i] + self.d * gain(i, picks) for i in rest}

    def rest(self, picks):
        return [i for i in range(self.n) if i not in picks]

    def greedy(self, method):
        picks = []
        while len(picks) < self.k:
            values = self.values(method, picks)
            best = max(values.values())
            picks.append(next(i for i, value in values.items() if value >= best - 1e-11))
        return self.order[picks].tolist() + self.filling

    def regret(self, method, positions):
        """How far the worst of these picks fell short of the best one at its step."""
        picks = [self.order.tolist().index(position) for position in positions[: self.k]]
        steps = [self.values(method, picks[:step]) for step in range(len(picks))]
        return max(max(values.values()) - values[pick] for values, pick in zip(steps, picks, strict=True))

    def mmr(self, i, picks):
        return -self.sim[i, picks].max()

    def distinct(self, i, picks):
        sample = [j for j in range(0, self.n, -(-self.n // 100)) if self.known[j]]
        pairs = self.sim[np.ix_(sample, sample)][np.triu_indices(len(sample), 1)]
        mean = min(pairs.mean(), 0.999) if len(pairs) else 0
        closeness = (self.sim - mean) / (1 - mean)
        head = np.flatnonzero(self.known)[:24]
        spread = np.abs(closeness[np.ix_(head[::2], head[1::2])]).mean() if len(head) > 1 else 0
        penalties = np.maximum(closeness, 0) ** 5 * (0.3 / np.clip(spread, 0.08, 0.3)) ** 4
        of_unknown = penalties[sample[:-1], sample[1:]].mean() if len(pairs) else 0
        return -sum(penalties[i, j] if self.known[i] and self.known[j] else of_unknown for j in picks)

    def msd(self, i, picks):
        return (1 - self.sim[i, picks]).mean()

    def facility(self, i, picks):
        def served(items):
            return np.maximum(self.sim[items].max(axis=0), 0).mean()

        return self.k * (served([*picks, i]) - served(picks))

    def dpp(self, i, picks):
        basis = [j for j in (picks[-self.window :] if self.window else picks) if self.known[j]]
        inverse = np.linalg.pinv(self.sim[np.ix_(basis, basis)], rcond=1e-10, hermitian=True)
        squares = 1 - np.einsum("ij,jk,ik->i", self.sim[:, basis], inverse, self.sim[:, basis])
        return 0.5 * np.log(self.residual(squares, i, picks) ** 2)

    def ssd(self, i, picks):
        vectors = np.column_stack([self.units, np.ones(self.n)]) / np.sqrt(2)
        basis = np.empty((0, vectors.shape[1]))
        for j in picks:
            residual = vectors[j] - basis.T @ (basis @ vectors[j])
            square = residual @ residual
            axis = residual / np.sqrt(square) if self.known[j] and square > SPENT else 0 * residual
            basis = np.vstack([basis, axis])[-(self.window or self.n) :]
        squares = 1 - ((vectors @ basis.T) ** 2).sum(axis=1)
        return np.sqrt(2) * self.residual(squares, i, picks)

    def residual(self, squares, i, picks):
        """An unknown item's is the mean of the others'."""
        lengths = np.sqrt(np.maximum(squares, SPENT))
        if self.known[i]:
            return lengths[i]
        others = [j for j in self.rest(picks) if self.known[j]]
        return lengths[others].mean() if others else 1.0

    def xquad(self, i, picks):
        unsatisfied = self.shares * np.prod(1 - self.genres[picks] / 2, axis=0)
        return unsatisfied @ self.genres[i] / (unsatisfied.sum() or 1)

    def pm2(self, i, picks):
        quotients = self.shares / (2 * spread(self.genres)[picks].sum(axis=0) + 1)
        has_turn = np.arange(len(quotients)) == quotients.round(12).argmax()
        weights = quotients * np.where(has_turn, self.focus, 1 - self.focus)
        return weights @ self.genres[i] / (weights.sum() or 1)

    def calibrated(self, i, picks):
        def miscalibration(items):
            return divergence(self.shares, spread(self.genres)[items].sum(axis=0) / self.k)

        return miscalibration(picks) - miscalibration([*picks, i])

    def binomial(self, picks):
        """The gain of every candidate that is left."""
        chances = self.genres.mean(axis=0)
        if self.has_target:
            chances = (np.minimum(self.shares * chances.sum(), 1) + chances) / 2
        genres = self.genres[:, chances > 0]
        chances = np.minimum(chances[chances > 0], 0.999)
        rest = self.rest(picks)
        values = np.array([binomial_diversity(genres[[*picks, i]].sum(axis=0), chances, self.k) for i in rest])
        is_labelled = genres[rest].any(axis=1)
        if is_labelled.any():
            values[~is_labelled] = np.minimum(values[~is_labelled], values[is_labelled].mean())
        spread_out = np.ptp(values) > 1e-9 * values.max()
        return dict(zip(rest, (values - values.min()) / np.ptp(values) if spread_out else 0 * values, strict=True))

    def coverage(self, members):
        covered = self.genres[list(members)].any(axis=0).sum()
        return (1 - self.d) * self.r[list(members)].sum() + self.d * covered

    def exchange(self, members):
        ild = np.mean(distances(self.sim, members) or [0])
        return (1 - self.d) * score_kept(self.r, sorted(members)) + self.d * ild

    def best_set(self, method):
        """By enumeration. Ties go to the larger relevance, then the better ranks, which come first."""

        def merit(members):
            return round(getattr(self, method)(members), 9), round(self.r[list(members)].sum(), 9)

        best = max(combinations(range(self.n), self.k), key=merit)
        return self.order[list(best)].tolist() + self.filling


def obeys(rules, picks, scores, genres, attributes):
    """Whether a list of positions meets rules on arrays, whose genres are numbered."""
    picks = list(picks)
    eligible = [i for i in range(len(scores)) if not any(i in rule.get("exclude", ()) for rule in rules)]
    if not set(picks) <= set(eligible):
        return False
    for rule in rules:
        if "pin" in rule and picks[rule["position"] - 1 : rule["position"]] != [rule["pin"]]:
            return False
        if "min_score_kept" in rule:
            kept = score_kept(relevance(scores[eligible]), [eligible.index(i) for i in picks])
            if kept < rule["min_score_kept"] - 1e-9:
                return False
        for group in _counted_groups(rule, eligible, genres, attributes):
            is_member = group[picks]
            window = rule.get("within", len(picks))
            most = max(is_member[start : start + window].sum() for start in range(len(picks)))
            if most > rule.get("at_most", np.inf) or is_member.sum() < rule.get("at_least", 0):
                return False
    return True


def _counted_groups(rule, eligible, genres, attributes):
    """For each group that a rule counts, which items are in it."""
    if "genre" in rule:
        return [genres[:, rule["genre"]]]
    if "attribute" in rule:
        return [attributes[rule["attribute"]] == rule["value"]]
    if "per" in rule:
        cells = attributes.get(rule["per"])
        groups = genres.T if cells is None else [cells == value for value in set(cells)]
        return [group for group in groups if group[eligible].any()]
    return []


def coverage_optimum(r, genres, k, d, solver="CBC"):
    """The best coverage objective, by integer programming."""
    try:
        from ortools.linear_solver.python import pywraplp  # OR-Tools 10
    except ImportError:
        from ortools.linear_solver import pywraplp  # OR-Tools 9.15

    model = pywraplp.Solver.CreateSolver(solver)
    chosen = [model.BoolVar("") for _ in r]
    model.Add(model.Sum(chosen) == k)
    covered = []
    for column in genres.T[genres.any(axis=0)]:
        covered.append(model.BoolVar(""))
        model.Add(covered[-1] <= model.Sum([chosen[i] for i in np.flatnonzero(column)]))
    score = model.Sum([(1 - d) * value * is_chosen for value, is_chosen in zip(r, chosen, strict=True)])
    model.Maximize(score + d * model.Sum(covered))
    parameters = pywraplp.MPSolverParameters()
    parameters.SetDoubleParam(parameters.RELATIVE_MIP_GAP, 0.0)
    assert model.Solve(parameters) == model.OPTIMAL
    return model.Objective().Value()


def random_pool(rng, n, dimensions=8, labels=6, density=0.3):
    """Simulated scores, features and genres."""
    return rng.random(n), rng.normal(size=(n, dimensions)), rng.random((n, labels)) < density
