"""How a metric differs between two sets of lists, and how sure that is."""

from dataclasses import dataclass, replace

import numpy as np

CONFIDENCE = 0.95
UNCHANGED = 1e-9  # a user's value that moves by less than this has only been rounded


@dataclass(frozen=True)
class Change:
    """A metric's mean against a baseline's. NaN stands where a figure is undefined.

    Attributes:
        baseline: The baseline's mean.
        value: The other lists' mean.
        change: `value` - `baseline`.
        low: The lower end of the t interval of `change`.
        high: Its upper end.
        relative: `change` as a share of the size of `baseline`.
        relative_low: The lower end of the interval of `relative`, which allows for the baseline's own noise.
        relative_high: Its upper end.
        p_value: Of the two-sided t test that the means are equal.
        better_off: The share of users whose value got better. Only for paired values.
        worse_off: The share whose value got worse.
        users: How many users `value` is the mean of.
        baseline_users: How many users `baseline` is the mean of.
        paired: Whether those are the same users.
    """

    baseline: float
    value: float
    change: float
    low: float = np.nan
    high: float = np.nan
    relative: float = np.nan
    relative_low: float = np.nan
    relative_high: float = np.nan
    p_value: float = np.nan
    better_off: float = np.nan
    worse_off: float = np.nan
    users: int = 0
    baseline_users: int = 0
    paired: bool = False


def mean(values: np.ndarray) -> float:
    """Over the values that are defined; NaN if none is."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def difference(value: float, baseline: float) -> Change:
    """For two figures that have no interval."""
    change = value - baseline
    return Change(baseline, value, change, relative=change / abs(baseline) if baseline else np.nan)


def paired_change(
    values: np.ndarray, baseline: np.ndarray, direction: int = 1, confidence: float = CONFIDENCE
) -> Change:
    """For the same users in the same order. A user counts only if both values are defined.

    `direction` is -1 where lower is better. The interval is two-sided, so each of its ends at a `confidence` of 0.8
    is a one-sided 90% bound.
    """
    is_defined = ~(np.isnan(values) | np.isnan(baseline))
    values = values[is_defined]
    baseline = baseline[is_defined]
    users = len(values)
    changes = values - baseline
    result = replace(
        difference(mean(values), mean(baseline)),
        better_off=mean(direction * changes > UNCHANGED),
        worse_off=mean(direction * changes < -UNCHANGED),
        users=users,
        baseline_users=users,
        paired=True,
    )
    if users < 2:
        return result
    variance = changes.var(ddof=1) / users
    ratio_variance = (values - _ratio(result) * baseline).var(ddof=1) / users
    return _with_intervals(result, variance, ratio_variance, users - 1, confidence)


def unpaired_change(values: np.ndarray, baseline: np.ndarray, confidence: float = CONFIDENCE) -> Change:
    """For different users, with Welch's interval."""
    values = values[~np.isnan(values)]
    baseline = baseline[~np.isnan(baseline)]
    result = replace(difference(mean(values), mean(baseline)), users=len(values), baseline_users=len(baseline))
    if min(len(values), len(baseline)) < 2:
        return result
    of_values = values.var(ddof=1) / len(values)
    of_baseline = baseline.var(ddof=1) / len(baseline)
    variance = of_values + of_baseline
    freedom = len(values) + len(baseline) - 2
    if variance > 0:
        freedom = variance**2 / (of_values**2 / (len(values) - 1) + of_baseline**2 / (len(baseline) - 1))
    return _with_intervals(result, variance, of_values + _ratio(result) ** 2 * of_baseline, freedom, confidence)


def _ratio(change: Change) -> float:
    return change.value / change.baseline if change.baseline else np.nan


def _with_intervals(
    change: Change, variance: float, ratio_variance: float, freedom: float, confidence: float
) -> Change:
    """`variance` is that of the change. `ratio_variance` is that of value - ratio x baseline: the delta method."""
    from scipy.special import stdtr, stdtrit

    quantile = float(stdtrit(freedom, (1 + confidence) / 2))
    error = float(np.sqrt(variance))
    relative_error = float(np.sqrt(ratio_variance)) / abs(change.baseline) if change.baseline else np.nan
    p_value = 2 * stdtr(freedom, -abs(change.change) / error) if error > 0 else abs(change.change) <= UNCHANGED
    return replace(
        change,
        low=change.change - quantile * error,
        high=change.change + quantile * error,
        relative_low=change.relative - quantile * relative_error,
        relative_high=change.relative + quantile * relative_error,
        p_value=float(p_value),
    )
