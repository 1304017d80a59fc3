"""The errors for limits that are not met: which, and by how much."""

import numpy as np

from divsvc import checks
from divsvc.errors import InfeasibleError
from divsvc.exposure.groups import Groups
from divsvc.exposure.swaps import CAP

NAMED_GROUPS = 3  # for each limit
CAP_REMEDY = "Raise the cap, or use larger pools or a smaller k"
FLOOR_REMEDY = (
    "Lower the floor, use larger pools, or let floors give way with on_infeasible='relax' (--on-infeasible relax)"
)


def unmet(groups: Groups, bounds: np.ndarray, counts: np.ndarray, is_named: np.ndarray, lead: str) -> InfeasibleError:
    """For the groups in `is_named`, whose counts are past their bounds. `lead` says whose counts those are."""
    violations = np.abs(counts - bounds) * is_named
    details = []
    for number in np.unique(groups.numbers[is_named]).tolist():
        limit = groups.limits[number]
        own = np.flatnonzero(is_named & (groups.numbers == number))
        worst = own[np.argsort(-violations[own], kind="stable")][:NAMED_GROUPS]
        examples = [f"{groups.name(group)} at {counts[group]:,} of {bounds[group]:,}" for group in worst]
        if len(own) > NAMED_GROUPS:
            examples.append(f"and {len(own) - NAMED_GROUPS:,} more")
        amount = checks.counted(int(violations[own].sum()), "row" if limit.is_share else "list")
        details.append(f"{limit} is {'over' if limit.is_cap else 'short'} by {amount}, with {', '.join(examples)}")
    remedy = CAP_REMEDY if (groups.signs[is_named] == CAP).any() else FLOOR_REMEDY
    return InfeasibleError(f"the exposure limits can't all be met: {lead}, {'; '.join(details)}. {remedy}")


def too_little_room(groups: Groups, is_named: np.ndarray, needed: int, allowed: int) -> InfeasibleError:
    """For capped items that the lists need more often than their caps allow."""
    limits = " and ".join(str(groups.limits[number]) for number in np.unique(groups.numbers[is_named]).tolist())
    rows = np.unique(groups.item_rows[is_named])
    return InfeasibleError(
        f"the exposure limits can't all be met: {limits} is over by at least {needed - allowed:,}. To be full, the "
        f"lists need {needed:,} rows of {checks.counted(len(rows), 'item')} "
        f"({checks.examples(groups.items.own_ids(rows).tolist())}), whose caps allow {allowed:,}. {CAP_REMEDY}"
    )
