"""The plain list: the highest scores, as far as the rules allow."""

from divsvc.methods.kernel.greedy import Context, Sizes, by_score
from divsvc.methods.kernel.jit import allocating, inline
from divsvc.methods.kernel.mask import Mask
from divsvc.methods.kernel.pool import StagedPool


@allocating
def workspace(sizes: Sizes) -> int:
    return 0


@inline
def select(pool: StagedPool, mask: Mask, context: Context, work: int) -> int:
    return by_score(pool, mask, context)
