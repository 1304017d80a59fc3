"""What the settings along one method's curve lose, and how much more they may lose than was measured.

Accuracy is noisy: with 600 users, a loss of 2% in nDCG is measured to about one point. The best of many settings
that only seem to fit is a lucky one. The score that a setting gives up is known almost exactly, though, and accuracy
falls with it. So one slope is fitted along the curve, and a setting is judged by a bound on the fitted loss.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.9  # one-sided

# Accuracy falls as this power of the score lost: the first swaps are nearly free in score, but not in hits.
# It was fitted on ml-latest-small, over other splits than the benchmark uses.
SHAPE = 0.85

# The fit ends at the first setting that is over the budget by this many standard errors.
FIT_REACH = 4

# The fit moves no setting's loss further than this many standard errors, so with many users the measurement decides.
MOST_CORRECTION = 2


@dataclass(frozen=True)
class Losses:
    """Each setting's loss, as a share of the plain lists' figure."""

    measured: np.ndarray
    expected: np.ndarray
    bound: np.ndarray  # a setting fits if this is within the budget


def score_losses(plain: np.ndarray, settings: np.ndarray, is_sample: bool) -> Losses:
    """For a metric with no noise but that of sampling users. `settings` is settings x users."""
    lost = _lost_by_user(plain, settings)
    measured = lost.mean(axis=1)
    if not is_sample:
        return Losses(measured, measured, measured)
    return Losses(measured, measured, measured + _margins(_standard_errors(lost), lost.shape[1]))


def accuracy_losses(plain: np.ndarray, settings: np.ndarray, score_lost: np.ndarray, budget: float) -> Losses:
    """For a metric of held-out items, which must be above 0 for some user's plain list.

    Args:
        plain: The metric of each user's plain list, or NaN where it is not defined.
        settings: The same for each setting, in order along the curve: settings x users.
        score_lost: The share of the score that each setting gives up.
        budget: The share of the metric that may be lost.
    """
    lost = _lost_by_user(plain, settings)
    measured = lost.mean(axis=1)

    # Where few users have a hit, it may be chance that none of them lost it. One user's worth is always in doubt.
    least_error = 1 / np.count_nonzero(plain > 0)
    errors = np.maximum(_standard_errors(lost), least_error)

    is_far_over = measured > budget + FIT_REACH * errors
    end = int(is_far_over.argmax()) + 1 if is_far_over.any() else len(measured)
    fitted = lost.copy()
    fitted[:end] = _fit(lost[:end], np.maximum(score_lost[:end], 0) ** SHAPE, errors[:end])

    correction = np.clip(fitted.mean(axis=1) - measured, -MOST_CORRECTION * errors, MOST_CORRECTION * errors)
    expected = measured + correction
    margins = _margins(np.maximum(_standard_errors(fitted), least_error), lost.shape[1])
    bound = np.minimum(expected + margins, 1)
    bound[end:] = np.maximum(bound[end:], bound[end - 1])  # past that one, a setting that seems to fit is lucky
    return Losses(measured, expected, bound)


def least_margin(users_with_hits: int) -> float:
    """No smaller budget can be confirmed for a setting that loses nothing."""
    return float(stdtrit(max(users_with_hits - 1, 1), CONFIDENCE)) / users_with_hits


def _lost_by_user(plain: np.ndarray, settings: np.ndarray) -> np.ndarray:
    """Settings x users, scaled so that a row's mean is the setting's relative loss."""
    is_defined = ~np.isnan(plain) & ~np.isnan(settings).any(axis=0)
    return (plain[is_defined] - settings[:, is_defined]) / plain[is_defined].mean()


def _fit(lost: np.ndarray, shape: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Weighted least squares through the origin. A slope for each user gives the mean slope its standard error."""
    if not shape.any():
        return lost
    weights = shape / errors**2
    slopes = weights @ lost / (weights @ shape)
    return np.outer(shape, slopes)


def _standard_errors(values: np.ndarray) -> np.ndarray:
    users = values.shape[1]
    if users < 2:
        return np.ones(len(values))  # anything may be lost
    return values.std(axis=1, ddof=1) / np.sqrt(users)


def _margins(errors: np.ndarray, users: int) -> np.ndarray:
    return stdtrit(max(users - 1, 1), CONFIDENCE) * errors
