"""Proportional seats for genres (Dang and Croft, 2012).

Each seat goes to the genre with the largest quotient share / (2 seats + 1). An item gains `focus` times
that quotient if it has the genre, and 1 - `focus` times the quotient of each other genre that it has.
Take the largest (1 - d) r + d (that gain, over the gain of an item with every genre).
"""

from divsvc.methods.kernel import genres
from divsvc.methods.kernel.greedy import Context, greedy
from divsvc.methods.kernel.jit import inline
from divsvc.methods.kernel.mask import Mask
from divsvc.methods.kernel.pool import TIE, StagedPool


@inline
def choose(pool: StagedPool, mask: Mask, context: Context, work: genres.Genres, step: int) -> int:
    if step == 0:
        genres.start_genres(pool, context.shares, work)
    else:
        genres.spread_over_genres(pool, pool.picks[step - 1], work.held)
    winner = 0
    largest = 0.0
    total = 0.0
    for genre in range(len(context.shares)):
        quotient = work.shares[genre] / (2 * work.held[genre] + 1)
        work.weights[genre] = (1 - context.focus) * quotient
        total += work.weights[genre]
        if quotient > largest + TIE:
            winner = genre
            largest = quotient
    bonus = (2 * context.focus - 1) * largest
    return genres.best_by_weights(pool, mask, work, total + bonus, winner, bonus)


workspace = genres.workspace
select = greedy(choose)
