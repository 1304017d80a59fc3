"""Intervals against SciPy's, and against how often they should hold."""

import numpy as np
import pytest
from scipy import stats

from divsvc.metrics.changes import paired_change, unpaired_change


def test_paired_intervals_against_scipy():
    values, baseline = np.random.default_rng(0).random((2, 50))
    values[:3] = baseline[3:5] = np.nan
    found = paired_change(values, baseline, direction=-1)
    test = stats.ttest_rel(values[5:], baseline[5:])
    assert (found.low, found.high, found.p_value) == pytest.approx((*test.confidence_interval(), test.pvalue))
    assert (found.users, found.better_off) == (45, (values[5:] < baseline[5:]).mean())


def test_unpaired_intervals_against_scipy():
    rng = np.random.default_rng(0)
    values = rng.normal(1, 3, 20)
    baseline = rng.normal(2, 1, 70)
    found = unpaired_change(values, baseline)
    test = stats.ttest_ind(values, baseline, equal_var=False)
    assert (found.low, found.high, found.p_value) == pytest.approx((*test.confidence_interval(), test.pvalue))


@pytest.mark.parametrize("compare", [paired_change, unpaired_change])
def test_the_relative_interval_holds_the_truth_19_times_in_20(compare):
    rng = np.random.default_rng(0)
    found = [compare(rng.exponential(1.5, 300), rng.exponential(1, 300)) for _ in range(1000)]
    assert np.mean([one.relative_low < 0.5 < one.relative_high for one in found]) == pytest.approx(0.95, abs=0.02)


def test_too_few_users_give_no_interval_and_a_baseline_of_0_no_share():
    assert np.isnan(paired_change(np.ones(1), np.zeros(1)).low)
    found = paired_change(np.ones(5), np.zeros(5))
    assert (found.low, found.high) == (1, 1) and np.isnan(found.relative)
