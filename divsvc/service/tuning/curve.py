"""One method's measured settings: what each gains and loses, and which to measure next."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divsvc.methods.request import Request
from divsvc.metrics.registry import direction
from divsvc.service.tuning import budget
from divsvc.service.tuning.question import Goal
from divsvc.service.tuning.sweep import Measurement

LEAST_GAIN = 1e-9  # less than this is rounding
DIGITS = 3  # of a refined setting

# Refining aims at the first share of the budget, and stops once it has used the second.
AIM = 0.995
ENOUGH = 0.985


@dataclass(frozen=True)
class Point:
    """A setting against the plain lists. Losses are shares, and NaN if the plain lists have nothing to lose."""

    measurement: Measurement
    value: float  # of the swept field
    gain: float  # above 0 is better, whichever way the metric runs
    score_lost: float
    loss: float
    expected_loss: float
    loss_bound: float
    is_in_budget: bool

    @property
    def improves(self) -> bool:
        return self.gain > LEAST_GAIN

    @property
    def order(self) -> tuple[float, float]:
        """The best sorts first: by gain, and then by cost."""
        return -round(self.gain, 12), self.score_lost


@dataclass(frozen=True)
class Curve:
    """A method's settings on one set of users.

    Attributes:
        goal: What they are judged by.
        swept: The field of the request that changes along the curve.
        grid: The settings that may be tried, in order.
        plain: The plain lists of those users.
        is_sample: Whether the users stand for more than themselves.
        measured: The settings tried so far.
    """

    goal: Goal
    swept: str
    grid: list[Request]
    plain: Measurement
    is_sample: bool
    measured: tuple[Measurement, ...] = ()

    @property
    def method(self) -> str:
        return self.grid[0].method

    def extended(self, measurements: list[Measurement]) -> "Curve":
        """With those of the measurements that are of its method."""
        own = [one for one in measurements if one.request.method == self.method]
        if not own:
            return self
        return replace(self, measured=tuple(sorted([*self.measured, *own], key=lambda one: self._value(one.request))))

    @cached_property
    def points(self) -> list[Point]:
        metric = self.goal.metric
        plain_figure = self.plain.figure(metric)
        score_lost = 1 - np.array([one.figure("score_kept") for one in self.measured]) / self.plain.figure("score_kept")
        losses = self._losses(score_lost)
        return [
            Point(
                measurement=measurement,
                value=self._value(measurement.request),
                gain=direction(metric) * (measurement.figure(metric) - plain_figure),
                score_lost=float(score_lost[place]),
                loss=float(losses.measured[place]),
                expected_loss=float(losses.expected[place]),
                loss_bound=float(losses.bound[place]),
                is_in_budget=bool(losses.bound[place] <= self.goal.max_loss + 1e-12),
            )
            for place, measurement in enumerate(self.measured)
        ]

    @property
    def best(self) -> Point | None:
        """The setting that gains most within the budget, if any does."""
        fitting = [point for point in self.points if point.is_in_budget and point.improves]
        return min(fitting, key=lambda point: point.order, default=None)

    def next_on_grid(self) -> Request | None:
        """A setting beside the best one that has not been tried. There is none if the whole grid has been."""
        tried = {point.value for point in self.points}
        best = self.best
        if best is not None:
            above = [request for request in self.grid if self._value(request) > best.value]
            if above and self._value(above[0]) not in tried:
                return above[0]
        lowest = self.points[0]
        below = [request for request in self.grid if self._value(request) < lowest.value]
        return below[-1] if below and (best is None or best is lowest) else None

    def next_between(self) -> Request | None:
        """Between the best setting and the next, which gains more but costs too much: where the budget should end."""
        best = self.best
        value = best.value if best else 0.0
        gain = best.gain if best else 0.0
        bound = best.loss_bound if best else 0.0
        above = [point for point in self.points if point.value > value and not point.is_in_budget]
        if not above or not above[0].gain > gain + LEAST_GAIN or not bound < ENOUGH * self.goal.max_loss:
            return None
        over = above[0]
        share = (AIM * self.goal.max_loss - bound) / (over.loss_bound - bound)
        between = round(value + share * (over.value - value), DIGITS)
        if not value < between < over.value or any(point.value == between for point in self.points):
            return None
        return replace(over.measurement.request, **{self.swept: between})  # type: ignore[arg-type]

    def _value(self, request: Request) -> float:
        return float(getattr(request, self.swept))

    def _losses(self, score_lost: np.ndarray) -> budget.Losses:
        plain = self.plain.values[self.goal.loss]
        if not self.plain.figure(self.goal.loss) > 0:
            unknown = np.full(len(self.measured), np.nan)
            return budget.Losses(unknown, unknown, unknown)
        settings = np.array([one.values[self.goal.loss] for one in self.measured])
        if self.goal.loss_is_accuracy:
            return budget.accuracy_losses(plain, settings, score_lost, self.goal.max_loss)
        return budget.score_losses(plain, settings, self.is_sample)
