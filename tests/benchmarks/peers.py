"""Other ways to make the same lists: compiled libraries, and numpy at its best."""

import numpy as np
import rankops


def rankops_input(relevance, features):
    """The lists that rankops reads fastest. Making them is left out of its time."""
    return [(str(position), value) for position, value in enumerate(relevance.tolist())], features.tolist()


def rankops_mmr(candidates, embeddings, k, diversity):
    return [int(position) for position, _ in rankops.mmr(candidates, embeddings, 1 - diversity, k)]


def numkong_mmr(relevance, features, k, diversity):
    """One call of NumKong for each pick. It takes relevance ready scaled, and checks nothing."""
    import numkong  # it has no build for Python 3.15, where the other peers still run

    own = (1 - diversity) / diversity * relevance
    nearest = np.full(len(relevance), np.inf)
    picks = [relevance.argmax()]
    for _ in range(k - 1):
        np.minimum(nearest, numkong.angular(features, features[picks[-1]]), out=nearest)
        nearest[picks[-1]] = -np.inf
        picks.append((own + nearest).argmax())
    return picks


def numpy_topic(scores, items, units, k, diversity):
    """Topic diversification, vectorised over all lists at once."""
    lists, n = scores.shape
    order = np.argsort(-scores, axis=1)
    every = np.arange(lists)
    pools = units[np.take_along_axis(items, order, 1)]
    sums = np.zeros((lists, n), np.float32)
    picks = [np.zeros(lists, int)]
    for _ in range(k - 1):
        sums += (pools @ pools[every, picks[-1], :, None])[..., 0]
        sums[every, picks[-1]] = np.inf
        ranks = np.empty((lists, n))
        np.put_along_axis(ranks, np.argsort(sums, axis=1), np.arange(n), 1)
        merged = (1 - diversity) * np.arange(n) + diversity * ranks
        picks.append(np.where(np.isinf(sums), np.inf, merged).round(9).argmin(axis=1))
    return np.take_along_axis(order, np.stack(picks, axis=1), 1)
