"""What a reader of `evaluate`'s figures must know before trusting them."""

from collections.abc import Sequence

import numpy as np

from divsvc.service.evaluation.figures import Figures
from divsvc.service.evaluation.measuring import NO_ACCURACY
from divsvc.service.evaluation.targets import Target
from divsvc.service.runs import history
from divsvc.storage.session import Session

ENOUGH_FOR_A_HIT = 30  # users, below whom an nDCG of 0 is no surprise


def about(session: Session, found: Sequence[Figures], target: Target | None) -> list[str]:
    if target is None:
        notes = [_no_accuracy(found)]
    else:
        target_users = target.find_users(session)
        notes = [note for one in found for note in _on_accuracy(one, target_users, len(found) == 1)]
        if target.scores_all_users:
            notes.append("A user with no hit counts as 0.")
    for one in found:
        if one.source.run:
            notes += history.changes_note(session, one.source.run)
    return notes


def _no_accuracy(found: Sequence[Figures]) -> str:
    pools = [pool for one in found for pool in one.source.pools]
    if pools:
        return f"{NO_ACCURACY.format(pool=pools[0].label)} Or give later events as truth=."
    return "For accuracy figures, give split=, or later events as truth=."


def _on_accuracy(figures: Figures, target_users: np.ndarray, is_alone: bool) -> list[str]:
    label = figures.source.label
    ndcg = figures.means[None]["ndcg"]
    if ndcg.users == 0:
        return [f"None of the users of {label} has an item to hit, so it gets no accuracy figures."]
    notes = []
    if ndcg.value == 0 and ndcg.users >= ENOUGH_FOR_A_HIT:
        notes.append(f"{label} has no hit at all. A ranker that saw the held-out items leaves them out as rated.")
    if ndcg.users < figures.lists[None]:
        notes.append(
            f"The accuracy of {label} is over the {ndcg.users:,} of its {figures.lists[None]:,} users who have a "
            "held-out item. For an arm of an A/B test, score_all_users=True (--score-all-users) counts the others as 0."
        )
    users = figures.measured.users
    unlisted_count = len(np.setdiff1d(target_users, users)) if is_alone and users is not None else 0
    if unlisted_count:
        notes.append(f"Users who have a held-out item but no list are left out: {unlisted_count:,}.")
    return notes
