"""Which rule or price placed a row: found by making the list again without each rule in turn."""

from dataclasses import dataclass, replace

import numpy as np

from divsvc.features.loaded import FeatureCache
from divsvc.methods.batch import Batch
from divsvc.methods.request import Request
from divsvc.methods.rules.definitions import Boost, Count, Exclusion, Pin, Rule, Slot
from divsvc.methods.rules.encoding import encode_boosts
from divsvc.methods.rules.insertion import with_only
from divsvc.pools.chunks import one_list
from divsvc.service.lookup import prices_by_row
from divsvc.service.runs import history
from divsvc.service.stored_pools import PoolReranker, with_exclusions_of
from divsvc.service.stored_shown import recorded_shown
from divsvc.storage import exposure
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session


@dataclass(frozen=True)
class Attribution:
    """Why a list's rows stand there.

    Attributes:
        reasons: By row: the rules and prices without which it wouldn't.
        displaced: By own id, the price of each item that the list would hold without exposure and spread.
    """

    reasons: list[str | None]
    displaced: dict[object, float]


def attribute_rows(
    session: Session, run: RunRecord, owner: int | None, positions: np.ndarray, relaxed: list[int]
) -> Attribution:
    """For a list that is given as positions in its pool."""
    request = Request.from_params(run.params)
    rules = [rule for rule in request.rules if rule.number not in relaxed and not isinstance(rule, Exclusion)]
    pool = history.pool_of(session, run)
    features = FeatureCache().get(session, run.feature_set_id)
    chunk = one_list(session, pool, features.index, owner)
    shown = recorded_shown(session, run, features.index, chunk.users)
    request = replace(request, rules=tuple(rules), exposure=None, spread=None)
    reranker = PoolReranker(session, [request], features, pool.split_id, run.keyed_by, shown)
    as_made = with_exclusions_of(session, run, chunk, features.index)
    batch = reranker.prepare(chunk._replace(batch=as_made), reranker.ratings(session))._replace(skip=as_made.skip)
    if exposure.totals(session, run.id) is None:
        return Attribution(_joined(_rules_by_row(reranker, batch, rules, positions)), {})

    prices = prices_by_row(session, run.id, features.index)
    unlimited = _list_under(reranker, batch, rules, len(positions))
    reranker.pickers[0] = reranker.pickers[0].with_adjustment(-prices)
    # The run put the priced list in another order, and may have changed an item of it to meet a limit.
    priced = _list_under(reranker, batch, rules, len(positions))
    by_position = dict(zip(priced.tolist(), _rules_by_row(reranker, batch, rules, priced), strict=True))
    reasons = [by_position.get(position, []) for position in positions.tolist()]
    for at in np.flatnonzero(~np.isin(positions, unlimited)):
        price = prices[batch.rows[positions[at]]]
        reasons[at].append(
            f"exposure (a price of {price:.3g})" if price < 0 else "exposure (the prices of other items)"
        )
    gone = batch.rows[unlimited[(unlimited >= 0) & ~np.isin(unlimited, positions)]]
    displaced = dict(zip(features.index.own_ids(gone).tolist(), prices[gone].tolist(), strict=True))
    return Attribution(_joined(reasons), displaced)


def _joined(reasons: list[list[str]]) -> list[str | None]:
    return ["; ".join(found) or None for found in reasons]


def _list_under(reranker: PoolReranker, batch: Batch, rules: list[Rule], size: int) -> np.ndarray:
    picker = reranker.pickers[0].with_rules(rules, boosts=())
    return reranker.pick(picker, with_only(batch, picker.pinned)).positions[0, :size]


def _rules_by_row(reranker: PoolReranker, batch: Batch, rules: list[Rule], positions: np.ndarray) -> list[list[str]]:
    ranks = np.arange(len(positions))

    def list_under(kept: list[Rule]) -> np.ndarray:
        return _list_under(reranker, batch, kept, len(positions))

    def rows_placed_by(rule: Rule) -> np.ndarray:
        if isinstance(rule, Pin):
            return ranks == rule.position - 1
        without = list_under([other for other in rules if other is not rule])
        has_moved = without != positions
        is_new = ~np.isin(positions, without)
        if isinstance(rule, Slot):
            return has_moved & (ranks == rule.position - 1)
        if isinstance(rule, Boost):
            return is_new | (has_moved & (encode_boosts([rule], reranker.lookup)[batch.rows[positions]] != 0))
        if isinstance(rule, Count) and rule.first is not None:
            return (ranks < rule.first) & ~np.isin(positions, without[: rule.first])
        return has_moved if isinstance(rule, Count) and rule.within is not None else is_new

    reasons: list[list[str]] = [[] for _ in positions]
    for rule in rules:
        for at in np.flatnonzero(rows_placed_by(rule)):
            reasons[at].append(str(rule))
    for at in np.flatnonzero(~np.isin(positions, list_under([]))):
        reasons[at] = reasons[at] or ["the rules together"]
    return reasons
