"""Every method, with the traits that other code may ask about. A built-in one's kernel is in `algorithms`."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

from divsvc import checks, limits
from divsvc.errors import OptionError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from divsvc.methods.kernel.jit import Kernel

type Gain = Callable[["np.ndarray", "np.ndarray", "np.ndarray", float], "ArrayLike"]


class Method(NamedTuple):
    """A method's traits.

    Attributes:
        diversity: Its default.
        reads: What it needs to know of the items.
        options: Those that it takes, beyond the ones that every method does.
        picks_a_set: Whether its lists are in score order.
        pool_limit: The most candidates that a pool may have.
        proves_optimum: Whether a run records that each list is proven best, or else its gap.
        gain: The function of a method that a user registered.
    """

    diversity: float
    reads: Literal["features", "genres", ""]
    options: tuple[str, ...] = ()
    picks_a_set: bool = False
    pool_limit: int = limits.POOL_SIZE
    proves_optimum: bool = False
    gain: Gain | None = None


METHODS = {
    "top": Method(0.0, ""),
    "coverage": Method(0.15, "genres", ("attribute",), picks_a_set=True, proves_optimum=True),
    "mmr": Method(0.5, "features"),
    "topic": Method(0.15, "features"),
    "dpp": Method(0.4, "features", ("window",)),
    "msd": Method(0.6, "features"),
    "ssd": Method(0.5, "features", ("window", "recent")),
    "facility": Method(0.5, "features", pool_limit=limits.FACILITY_POOL_SIZE),
    "xquad": Method(0.5, "genres", ("target", "attribute")),
    "pm2": Method(0.4, "genres", ("target", "focus", "attribute")),
    "calibrated": Method(0.4, "genres", ("target", "attribute")),
    "exchange": Method(0.5, "features", picks_a_set=True),
    "distinct": Method(0.5, "features"),
    "binomial": Method(0.3, "genres", ("target", "attribute")),
}
DEFAULT_METHOD = "distinct"

# For editors to complete. Any other text is a method of a user's own.
MethodName = (
    Literal[
        "top",
        "coverage",
        "mmr",
        "topic",
        "dpp",
        "msd",
        "ssd",
        "facility",
        "xquad",
        "pm2",
        "calibrated",
        "exchange",
        "distinct",
        "binomial",
    ]
    | str
)


def register_method(name: str, gain: Gain, *, diversity: float = 0.5) -> None:
    """Add a greedy method of your own, for this process. It then works wherever a built-in one does.

    At each step, from the first, the method picks the candidate with the largest gain among those that the rules
    allow. Ties go to the higher score. At a diversity of 0 the list is the score order, and `gain` is not called.

    Args:
        name: What calls and runs know it by. Registering one of your own names again replaces that method.
        gain: A plain numpy function, `gain(relevance, vectors, picked, diversity)`, which returns a value for each
            candidate. `relevance` (n) and the unit `vectors` (n x d) are the pool's, in score order, and `picked`
            holds the positions in them of the picks so far. It gets copies, which it may change.
        diversity: The method's default, from 0 to 1.

    Raises:
        OptionError: If the name is a built-in method's or is not a plain word, or `gain` is not a function.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w-]*", name):
        raise OptionError(f"a method's name must be a word of letters, digits, _ and -, not {name!r}")
    if name in METHODS and METHODS[name].gain is None:
        raise OptionError(f"{name!r} is a built-in method; choose another name")
    if not callable(gain):
        raise OptionError(f"gain must be a function of (relevance, vectors, picked, diversity), not {gain!r}")
    METHODS[name] = Method(checks.number("diversity", diversity, 0, 1), "features", gain=gain)


def kernel_of(name: str) -> "Kernel[bool]":
    """A method's kernel, which is compiled when it first runs. All registered methods share one."""
    return _build_kernel(name if METHODS[name].gain is None else "registered", not METHODS[name].picks_a_set)


@cache
def one_pool_kernel_of(name: str) -> "Kernel[int] | None":
    """The quicker kernel for one pool without rules, which the built-in greedy methods on features have."""
    from divsvc.methods.kernel.single import build

    method = METHODS[name]
    if method.reads != "features" or method.picks_a_set or method.gain is not None:
        return None
    return build(name, import_module(f"divsvc.methods.algorithms.{name}"))


@cache
def _build_kernel(algorithm: str, is_greedy: bool) -> "Kernel[bool]":
    from divsvc.methods.kernel.loop import build

    return build(algorithm, import_module(f"divsvc.methods.algorithms.{algorithm}"), is_greedy)
