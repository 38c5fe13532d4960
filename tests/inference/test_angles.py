"""A circular parameter of a Python model under the samplers without gradients, against quadrature."""

import numpy as np
import pytest
from modelling import results
from scipy import stats

CODE = """import pymc as pm
def model(data):
    with pm.Model() as model:
        pm.VonMises('y', pm.VonMises('mu', 0, 0.5), 3, observed=data['y'])
    return model
"""


@pytest.mark.slow
@pytest.mark.parametrize(("method", "centre"), [("smc", 1), ("smc", np.pi), ("metropolis", 1), ("rejection", 1)])
def test_an_angle_is_sampled_within_one_turn(tmp_path, method, centre):
    y = np.random.default_rng(0).vonmises(centre, 3, 12)
    (tmp_path / "models.py").write_text(CODE)
    spec = {"python": "models.py:model", "derived": {"across": "sin(mu)"}, "sampling": {"method": method}}
    found = results(tmp_path, {"y": y}, {"m": spec}, validation="none").models["m"]
    grid = np.linspace(-np.pi, np.pi, 2001)[1:]
    density = stats.vonmises.pdf(grid, 0.5) * stats.vonmises.pdf(y[:, None], 3, grid).prod(axis=0)
    across = found.parameters["across"]
    assert found.health.reliable
    assert abs(across.mean - np.average(np.sin(grid), weights=density)) < 4 * across.mcse
