"""Explicit query aspect diversification (Santos et al., 2010), with genres as aspects.

An item satisfies each of its genres with probability 1/2. Take the largest (1 - d) r + d (the item's
genres' part of the wanted shares that the picks leave unsatisfied).
"""

from divsvc.methods.kernel import genres
from divsvc.methods.kernel.greedy import Context, greedy
from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.mask import Mask
from divsvc.methods.kernel.pool import StagedPool


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: genres.Genres, step: int) -> int:
    if step == 0:
        genres.start_genres(pool, context.shares, work)
    else:
        genres.add_to_genres(pool, pool.picks[step - 1], work.held, 1.0)
    total = 0.0
    for genre in range(len(context.shares)):
        if step == 0:
            work.weights[genre] = work.shares[genre]
        elif work.held[genre] > 0:
            work.weights[genre] /= 2
            work.held[genre] = 0.0
        total += work.weights[genre]
    return genres.best_by_weights(pool, mask, work, total, favoured=0, bonus=0.0)


workspace = genres.workspace
select = greedy(choose)
