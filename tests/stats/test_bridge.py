"""Bridge sampling against densities whose integrals are known."""

import numpy as np
import pytest
from scipy import special
from scipy.signal import lfilter

from bayeswf.stats.bridge import log_normaliser

TRUTH = -123.4
GRID = np.linspace(-7, 7, 4001)


def chains(rng, size, rho, draws=500):
    """Four stationary AR(1) chains of standard normal vectors."""
    noise = rng.standard_normal((size, 4, draws))
    noise[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise).reshape(size, -1)


def normal(x):
    return TRUTH - (x**2).sum(0) / 2 - len(x) * np.log(2 * np.pi) / 2


def log_gamma(shape):
    """A map from normal draws to the logs of gamma draws, and their density."""
    quantiles = np.log(special.gammaincinv(shape, special.ndtr(GRID)))
    return (
        lambda z: np.interp(z, GRID, quantiles),
        lambda x: TRUTH + (shape * x - np.exp(x)).sum(0) - len(x) * special.gammaln(shape),
    )


def ridge(width=0.02):
    """Normal, and narrow in the direction of the coordinates' sum."""
    return lambda z: z + (width - 1) * z.mean(0), lambda x: normal(x + (1 / width - 1) * x.mean(0)) - np.log(width)


def estimate(target, size, rho, seed, draws=500):
    rng = np.random.default_rng(seed)
    return log_normaliser(target[0](chains(rng, size, rho, draws)), target[1], 4, rng)


@pytest.mark.parametrize(("size", "rho"), [(1, 0.0), (3, 0.9), (20, 0.5)])
def test_the_error_is_honest_on_skewed_and_autocorrelated_draws(size, rho):
    target = log_gamma(1.0)
    found = [estimate(target, size, rho, seed) for seed in range(50)]
    z = np.array([(each.value - TRUTH) / each.mcse for each in found])
    assert all(each.reliable for each in found)
    assert abs(z.mean()) < 3 / np.sqrt(50)
    assert abs(z.std() - 1) < 3 / np.sqrt(2 * 50)


def test_a_narrow_ridge_in_200_dimensions_is_measured_closely():
    found = estimate(ridge(), 200, 0.8, seed=0, draws=1000)
    assert found.reliable and found.mcse < 0.05
    assert abs(found.value - TRUTH) < 3 * found.mcse


def test_more_dimensions_than_draws_to_fit_on_are_no_obstacle():
    found = estimate((lambda z: z, normal), 1000, 0.0, seed=0, draws=250)
    assert found.reliable and abs(found.value - TRUTH) < 3 * found.mcse


def test_an_estimate_without_overlap_is_unreliable_and_still_bounds_the_truth():
    found = estimate(log_gamma(0.5), 700, 0.0, seed=0, draws=100)
    assert not found.reliable
    assert TRUTH < found.ceiling < np.inf


def test_proposals_where_the_density_is_undefined_count_as_zero():
    rng = np.random.default_rng(0)
    found = log_normaliser(np.abs(chains(rng, 1, 0.0)), lambda x: np.where(x[0] > 0, normal(x), np.nan), 4, rng)
    assert abs(found.value - (TRUTH - np.log(2))) < 3 * found.mcse < 0.1


@pytest.mark.parametrize(
    ("spoil", "density", "fault"),
    [
        (lambda x: x[:, :40], normal, "fewer than 100 draws"),
        (np.zeros_like, normal, "stuck"),
        (lambda x: x, lambda x: np.full(x.shape[1], -np.inf), "not finite"),
    ],
)
def test_useless_draws_give_no_number(spoil, density, fault):
    rng = np.random.default_rng(0)
    found = log_normaliser(spoil(chains(rng, 2, 0.0)), density, 4, rng)
    assert np.isnan(found.value) and fault in found.fault


def test_an_affine_change_of_scale_adds_only_its_jacobian():
    draws, scale = chains(np.random.default_rng(0), 2, 0.3), np.array([[1e-6], [1e9]])
    plain = log_normaliser(draws, normal, 4, np.random.default_rng(1))
    moved = log_normaliser(5 + scale * draws, lambda x: normal((x - 5) / scale), 4, np.random.default_rng(1))
    assert moved.value - np.log(scale).sum() == pytest.approx(plain.value, abs=1e-5)
