"""Properties of the split into folds."""

import numpy as np
import pytest

from bayeswf.stats.folds import assign


@pytest.fixture(params=range(8))
def case(request):
    rng = np.random.default_rng(request.param)
    count, k = int(rng.integers(200, 600)), int(rng.integers(2, 11))
    keys = rng.integers(0, 2**64, count + 6, dtype=np.uint64)
    return keys[6:], k, rng.choice(keys[:6], count, p=[0.4, 0.3, 0.1, 0.1, 0.07, 0.03])


def test_folds_are_balanced_overall_and_within_strata(case):
    keys, k, strata = case
    for folds in (assign(keys, k), assign(keys, k, strata)):
        assert np.ptp(np.bincount(folds, minlength=k)) <= 1
    for stratum in np.unique(strata):
        counts = np.bincount(folds[strata == stratum], minlength=k)
        assert np.abs(counts - counts.mean()).max() < 2


def test_the_order_of_the_items_does_not_matter(case):
    keys, k, strata = case
    order = np.random.default_rng(0).permutation(len(keys))
    assert (assign(keys[order], k, strata[order]) == assign(keys, k, strata)[order]).all()


def test_a_new_item_moves_few_others(case):
    keys, k, strata = case
    assert (assign(keys, k)[1:] != assign(keys[1:], k)).sum() < k
    assert (assign(keys, k, strata)[1:] != assign(keys[1:], k, strata[1:])).sum() < 2 * k
