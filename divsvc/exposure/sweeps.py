"""The passes over all users. Each is work for one part, and a way to put the parts' results together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from divsvc.exposure.counting import Membership, is_candidate, listed_rows, lists_by_place
from divsvc.exposure.keys import draws
from divsvc.exposure.sources import KeyedPools, Part, Source
from divsvc.methods.picker import Picks, infeasible

SCORE_UNITS = 2**32  # score kept is summed in whole numbers, which add up the same in any order


@dataclass
class Survey:
    """The lists as they would be without limits, and what the pools could give."""

    counts: np.ndarray
    reach: np.ndarray  # by group: the most that it could count for, or 0 where no floor and no spread needs that
    rows: int = 0
    score_kept: int = 0  # summed, in SCORE_UNITS
    sample: list[KeyedPools] = field(default_factory=list)
    impossible: int = 0
    causes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Wanted:
    """The users whom the repair is to work on. A user is chosen if their draw is below a rate that applies to them."""

    rate: float
    if_listed: np.ndarray  # by catalogue row: the rate for users whose lists hold it
    if_unlisted: np.ndarray  # and for those who have it as a candidate only
    is_closed: np.ndarray  # by catalogue row: the items whose `forced_rows` are to be counted


@dataclass(frozen=True)
class Gathered:
    pools: KeyedPools
    forced_rows: int  # how many rows must go to closed items, as their pools have too few others


def survey(source: Source, membership: Membership, sample_rate: float, needs_reach: bool) -> Survey:
    """Raises InfeasibleError if some list can't meet its own rules."""
    total = Survey(np.zeros_like(membership.per_list), np.zeros_like(membership.per_list))
    for found in source.sweep(partial(_survey_part, membership, sample_rate, needs_reach)):
        total.counts += found.counts
        total.reach += found.reach
        total.rows += found.rows
        total.score_kept += found.score_kept
        total.sample += found.sample
        total.impossible += found.impossible
        total.causes += found.causes
    if total.impossible:
        raise infeasible(total.impossible, "list", total.causes)
    return total


def count(source: Source, membership: Membership, adjustment: np.ndarray) -> np.ndarray:
    """By group, for the lists under an adjustment."""
    return sum(source.sweep(partial(_count_part, membership, adjustment)), np.zeros_like(membership.per_list))


def gather(source: Source, adjustment: np.ndarray, wanted: Wanted) -> Gathered:
    found = list(source.sweep(partial(_gather_part, adjustment, wanted)))
    return Gathered(KeyedPools.join([one.pools for one in found]), sum(one.forced_rows for one in found))


def in_score_units(score_kept: Iterable[float]) -> int:
    return int(np.rint(np.asarray(score_kept).clip(-1e3, 1e3) * SCORE_UNITS).astype(np.int64).sum())


def _survey_part(membership: Membership, sample_rate: float, needs_reach: bool, part: Part) -> Survey:
    maker = part.maker
    nothing = np.zeros_like(membership.per_list)
    picks = maker.reranker.pick(maker.picker, part.batch, part.name, maker.threads)
    if picks.impossible:
        causes = maker.reranker.causes(maker.picker, part.batch, picks, part.who)
        return Survey(nothing, nothing, impossible=len(picks.impossible), causes=causes)
    return Survey(
        counts=membership.count_lists(part.batch, picks.positions),
        reach=membership.count_pools(part.batch) if needs_reach else nothing,
        rows=int(picks.sizes.sum()),
        score_kept=in_score_units(part.scale().score_kept(part.batch, picks.positions)),
        sample=[part.pools.take(np.flatnonzero(draws(part.pools.keys) < sample_rate))],
    )


def _count_part(membership: Membership, adjustment: np.ndarray, part: Part) -> np.ndarray:
    return membership.count_lists(part.batch, priced_picks(part, adjustment).positions)


def _gather_part(adjustment: np.ndarray, wanted: Wanted, part: Part) -> Gathered:
    batch = part.batch
    picks = priced_picks(part, adjustment)
    rows = listed_rows(batch, picks.positions)
    rates = np.where(rows >= 0, wanted.if_listed[rows], 0).max(axis=1, initial=wanted.rate)
    owners = lists_by_place(batch)
    is_usable = is_candidate(batch)
    if wanted.if_unlisted.any():
        is_wanted = is_usable & (wanted.if_unlisted > 0)[batch.rows]
        np.maximum.at(rates, owners[is_wanted], wanted.if_unlisted[batch.rows[is_wanted]])
    others = np.bincount(owners[is_usable & ~wanted.is_closed[batch.rows]], minlength=batch.lists)
    chosen = np.flatnonzero(draws(part.pools.keys) < rates)
    return Gathered(part.pools.take(chosen), int((picks.sizes - others).clip(min=0).sum()))


def priced_picks(part: Part, adjustment: np.ndarray) -> Picks:
    """Prices can't make a list impossible, but they can take the solver to its limit."""
    picks = part.pick(adjustment)
    if picks.impossible:
        causes = part.maker.reranker.causes(part.maker.picker, part.batch, picks, part.who)
        raise infeasible(len(picks.impossible), "list", causes)
    return picks
