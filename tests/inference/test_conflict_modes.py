"""A regression whose prior and data conflict has two modes, one of them narrow. The data are simulated."""

import numpy as np
import pytest
from modelling import fit
from scipy import stats


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "noise", "prior"), [(5, 0.01, 1.45), (20, 0.3, 0.9)])
def test_the_narrow_mode_at_the_data_is_found(tmp_path, rows, noise, prior, seed):
    """By quadrature it holds about a half, and nine tenths, of the mass."""
    y = 10 + noise * stats.zscore(np.arange(rows))
    model = f"a ~ normal(0, {prior})\ns ~ half_student_t(3, 5)\ny ~ normal(a, s)"
    assert fit(tmp_path, {"y": y}, model, seed=seed, sampling={"method": "nuts"}).health.unweighed_modes == 2
