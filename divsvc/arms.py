"""Assigning users to the arms of an experiment."""

import hashlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from divsvc import checks
from divsvc.arguments import Ids
from divsvc.errors import OptionError
from divsvc.values.ids import as_ids, read_text


def assign_arms(
    user_ids: Ids, arms: Mapping[str, float] | Sequence[str], seed: str | int = 0
) -> dict[str, list[object]]:
    """Share users among the arms of an experiment, each by their id and the seed alone.

    So a user stays in one arm, whoever else is asked about, in any process and any version. The first 8 hex digits
    of the MD5 of "SEED:ID", over 2^32, are the user's place from 0 to 1, which any language can work out too.

    Args:
        user_ids: The users.
        arms: Their names, for equal shares; or each name with its weight. They take their shares in this order.
        seed: Another one for each experiment, so that its arms are unrelated to those of others.

    Returns:
        The users of each arm, in the order given, as `rerank(users=...)` takes them.

    Raises:
        OptionError: If there is no arm, a weight is negative, or an id is not one.
    """
    if isinstance(arms, str):
        raise OptionError(f"arms must be several names, or a mapping such as {{'control': 0.9, 'new': 0.1}}: {arms!r}")
    weights = arms if isinstance(arms, Mapping) else dict.fromkeys(arms, 1.0)
    running = list(accumulate(checks.number(f"the weight of {name!r}", weight) for name, weight in weights.items()))
    if not any(running):
        raise OptionError("arms needs an arm with a weight above 0")
    ends = [total / running[-1] for total in running]
    names = list(weights)
    members: dict[str, list[object]] = {name: [] for name in names}
    for user in as_ids("user_ids", user_ids):
        key = read_text(user)
        if key is None:
            raise OptionError(f"{user!r} is not a user's id")
        digest = hashlib.md5(f"{seed}:{key}".encode(), usedforsecurity=False).digest()
        members[names[bisect_right(ends, int.from_bytes(digest[:4]) / 2**32)]].append(user)
    return members
