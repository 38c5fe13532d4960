"""Random small models against SciPy. With `RANDOM_MODELS=500` in the environment, it tries more of them."""

import os

import numpy as np
import pytest
from modelling import build, points
from random_models import LAWS, RandomModel

from bayeswf.language.distributions import DISTRIBUTIONS

SEEDS = range(int(os.environ["RANDOM_MODELS"])) if "RANDOM_MODELS" in os.environ else range(0, 24, 4)


def shifted(position, step):
    """For coordinates by points: coordinates by (ahead or behind, coordinate moved, point), flattened."""
    shifts = step * np.eye(len(position))[:, :, None]
    return np.hstack([(position[:, None] + sign * shifts).reshape(len(position), -1) for sign in (1, -1)])


def differences(function, position, step):
    """The function's last axis is the points. This puts an axis for the coordinates before it."""
    values = function(shifted(position, step))
    values = values.reshape(*values.shape[:-1], 2, *position.shape)
    return (values[..., 0, :, :] - values[..., 1, :, :]) / (2 * step)


def test_every_distribution_can_be_drawn():
    assert LAWS.keys() == DISTRIBUTIONS.keys() - {"discrete_uniform"}  # whose arguments have no slope


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model_has_scipys_density_and_its_gradient(tmp_path, seed):
    random = RandomModel(seed)
    print(random.text)
    model, rows = build(tmp_path, random.columns, random.text)
    density = model.density_on(rows)
    position = points(density, 2, seed, spread=0.5)

    def values(position):
        return np.array(list(density.values(position).values()))

    def exact(position):
        prior, by_row = random.log_density(density.values(position))
        jacobians = np.moveaxis(differences(values, position, 1e-4), -1, 0)
        return prior + by_row.sum(axis=0) + np.linalg.slogdet(jacobians)[1]

    draws = density.unfold(position)
    prior, by_row = random.log_density(density.values(position))
    assert np.isfinite(by_row).all()
    np.testing.assert_allclose(draws.log_lik(rows), by_row, rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(sum(draws.log_prior().values()), prior, rtol=1e-8, atol=1e-10)
    logp, gradient = density.entry().evaluate(position)
    np.testing.assert_allclose(logp, exact(position), rtol=1e-8, atol=1e-6)
    np.testing.assert_allclose(gradient, differences(exact, position, 1e-5), rtol=1e-5, atol=1e-5)
