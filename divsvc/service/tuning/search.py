"""Finding each method's best setting, without measuring every setting on every user.

Every setting is measured on as many users as a fixed amount of work allows, which gives the curves. If there are
more users, the few methods that can win are then measured on all of them, and only near the budget's end.
"""

from dataclasses import dataclass, replace

import numpy as np

from divsvc.errors import DataError
from divsvc.methods.request import Request
from divsvc.metrics.registry import title
from divsvc.service.tuning.curve import Curve, Point
from divsvc.service.tuning.question import Candidates, Goal
from divsvc.service.tuning.sweep import Measurement, Sweep

FEW_USERS = 1_000  # up to this many, every setting is measured on all
CURVE_LISTS = 120_000  # how many lists the curves may take, over all settings
FEWEST_CURVE_USERS = 400
FINALISTS = 3
REFINEMENTS = 3


@dataclass(frozen=True)
class Outcome:
    """What a search found.

    Attributes:
        curves: The plain lists, and then every setting tried, in order, with all metrics on the same users.
        curve_users: How many users those are.
        finalists: The methods that the choice was among, on all the users.
    """

    curves: list[Measurement]
    curve_users: int
    finalists: list[Curve]

    @property
    def rivals(self) -> list[Point]:
        """Each finalist's best setting within the budget, from the best."""
        return sorted((curve.best for curve in self.finalists if curve.best), key=lambda point: point.order)

    @property
    def cheapest(self) -> Point | None:
        """The setting that improves the metric for the least score, within the budget or not."""
        improving = [point for curve in self.finalists for point in curve.points if point.improves]
        return min(improving, key=lambda point: point.score_lost, default=None)


def search(sweep: Sweep, candidates: Candidates, goal: Goal) -> Outcome:
    curve_users = max(CURVE_LISTS // len(candidates.requests), FEWEST_CURVE_USERS)
    screening = sweep if sweep.lists <= FEW_USERS else sweep.narrowed(curve_users)
    plain, *measured = screening.measure([candidates.plain, *candidates.requests])
    if np.isnan(plain.figure(goal.metric)):
        raise DataError(f"{title(goal.metric)} is not defined for these lists; choose another metric")
    curves = [
        Curve(goal, candidates.swept, grid, plain, screening.is_sample).extended(measured)
        for grid in candidates.by_method().values()
    ]

    if screening is sweep:
        curves = _refined(sweep, curves, None) if candidates.may_refine else curves
        finalists = curves
    else:
        finalists = _measure_finalists(sweep, _finalists(curves), candidates)
        best = [curve.best.measurement.request for curve in finalists if curve.best]
        refined = screening.measure([request for request in best if not _is_among(request, candidates)])
        curves = [curve.extended(refined) for curve in curves]
    return Outcome([plain, *(one for curve in curves for one in curve.measured)], screening.lists, finalists)


def _is_among(request: Request, candidates: Candidates) -> bool:
    return any(request is candidate for candidate in candidates.requests)


def _finalists(curves: list[Curve]) -> list[Curve]:
    """The methods that gain most for the score that the budget allows, and the best by its own estimate of loss.

    On few users a method's own loss in accuracy is noisy, so the first ranking takes the methods' median.
    """
    score_allowed = [_score_allowed(curve) for curve in curves]
    typical = float(np.median(score_allowed))
    ranked = sorted(curves, key=lambda curve: -_gain_for(curve, typical))[:FINALISTS]
    own_gains = [_gain_for(curve, allowed) for curve, allowed in zip(curves, score_allowed, strict=True)]
    leader = curves[int(np.argmax(own_gains))]
    return [curve for curve in curves if curve is leader or any(curve is other for other in ranked)]


def _score_allowed(curve: Curve) -> float:
    """The score that a method has given up where its expected loss reaches the budget."""
    losses = np.maximum.accumulate(np.nan_to_num([0, *(point.expected_loss for point in curve.points)], nan=1))
    return float(np.interp(curve.goal.max_loss, losses, [0, *(point.score_lost for point in curve.points)]))


def _gain_for(curve: Curve, score_lost: float) -> float:
    """The most that a method gains for that much score or less."""
    costs = np.maximum.accumulate([0, *(point.score_lost for point in curve.points)])
    gains = np.maximum.accumulate(np.nan_to_num([0, *(point.gain for point in curve.points)]))
    return float(np.interp(score_lost, costs, gains))


def _measure_finalists(sweep: Sweep, screened: list[Curve], candidates: Candidates) -> list[Curve]:
    """Each starts from the setting that looked best, and walks along its grid to the budget's end."""
    goal = screened[0].goal
    metrics = list(dict.fromkeys([goal.metric, goal.loss, "score_kept"]))
    plain, *measured = sweep.measure([candidates.plain, *map(_starting_point, screened)], metrics)
    curves = [replace(curve, plain=plain, is_sample=sweep.is_sample, measured=()) for curve in screened]
    while measured:
        curves = [curve.extended(measured) for curve in curves]
        requests = [request for curve in curves if (request := curve.next_on_grid())]
        measured = sweep.measure(requests, metrics) if requests else []
    return _refined(sweep, curves, metrics) if candidates.may_refine else curves


def _starting_point(curve: Curve) -> Request:
    likely = [point for point in curve.points if point.expected_loss <= curve.goal.max_loss]
    return min(likely, key=lambda point: point.order, default=curve.points[0]).measurement.request


def _refined(sweep: Sweep, curves: list[Curve], metrics: list[str] | None) -> list[Curve]:
    for _ in range(REFINEMENTS):
        requests = [request for curve in curves if (request := curve.next_between())]
        if not requests:
            break
        measured = sweep.measure(requests, metrics)
        curves = [curve.extended(measured) for curve in curves]
    return curves
