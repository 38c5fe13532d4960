"""The quick forms of a bin's probability, and of an ordered category's, against mpmath and the general forms."""

import mpmath as mp
import numpy as np
import pytest
from compiling import by_numpy, inputs
from modelling import assert_gradient_is_right, points, write
from scipy import special, stats
from test_tails import assert_exact, dist_of, exact, tails_of

from bayeswf.compiler.shortcuts import Forms
from bayeswf.models.statements.densities import intervals
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.run.runner import prepare

# The least and largest size of each argument, on which the edge of each shortcut lies somewhere.
PLACE, SCALE, SHAPE = (0.1, 30), (0.2, 30), (0.3, 300)
RANGES = {
    **dict.fromkeys(["normal", "logistic", "cauchy"], (PLACE, SCALE)),
    **dict.fromkeys(["half_normal", "half_cauchy", "exponential"], (SCALE,)),
    "lognormal": ((0.1, 4), (0.02, 3)),
    "weibull": ((0.3, 8), (3, 30)),
    "student_t": (SHAPE, PLACE, SCALE),
    "half_student_t": (SHAPE, SCALE),
    "gamma": (SHAPE, (0.05, 10)),
    "chi_square": (SHAPE,),
    "inv_gamma": (SHAPE, (0.3, 3000)),
    "skew_normal": ((2, 20), (1, 30), (0.05, 10)),
}


def random_bins(name, count, seed=0):
    """The two ends and the arguments, by bins."""
    rng = np.random.default_rng(seed)
    y = np.floor(np.exp(rng.uniform(0, 4, count))) - 1
    args = [np.exp(rng.uniform(*np.log(ends), count)) for ends in RANGES[name]]
    if name == "skew_normal":
        args[-1] *= rng.choice([-1, 1], count)
    return np.array([y - 0.5, y + 0.5, *args])


def log_mass_of(name):
    def log_mass(low, high, *args):
        under_high, over_high = tails_of(name, high, *args)
        is_open = low < 0 and dist_of(name, inputs(len(args))).bounds()[0]
        under_low, over_low = (0, 1) if is_open else tails_of(name, low, *args)
        return [mp.log(under_high - under_low if under_low < 0.5 else over_low - over_high)]

    return log_mass


def test_every_quick_form_has_a_case():
    assert RANGES.keys() == {*intervals.CLOSED, *intervals.SERIES, *intervals.SMOOTH}


@pytest.mark.parametrize("name", [*intervals.SERIES, *intervals.SMOOTH])
def test_a_shortcut_agrees_with_the_general_form_wherever_it_is_taken(name):
    bins = random_bins(name, 3000)
    low, high, *args = inputs(len(bins))
    forms = Forms.of([dist_of(name, args).between(low, high, high - low)])
    taken, quick, general = by_numpy(forms.all, bins)
    assert 0.1 < taken.mean() < 1
    np.testing.assert_allclose(quick[taken == 1], general[taken == 1], rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("name", RANGES)
def test_a_bin_has_its_probability_and_gradient(name):
    bins = random_bins(name, 2 if name == "skew_normal" else 8, seed=1).T.tolist()
    if name in ("normal", "logistic", "lognormal"):  # far out, wide, and so narrow that a difference would cancel
        bins += [[0.5, 1.5, 900, 0.3], [2.5, 3.5, 1.1, 0.01], [6.5, 7.5, -3e5, 1e4], [1e9 - 0.5, 1e9 + 0.5, 20, 1e7]]
    low, high, *args = leaves = inputs(len(bins[0]))
    moving = list(range(2, len(leaves)))
    expected = np.array([exact(log_mass_of(name), each, moving) for each in bins])
    mass = dist_of(name, args).between(low, high, high - low)
    assert_exact([mass], leaves, moving, bins, expected, [by_numpy])
    np.testing.assert_allclose(by_numpy([mass], np.array(bins).T)[0], expected[:, 0, 0], rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("name", intervals.CLOSED)
def test_an_interval_may_be_open_empty_or_undefined(name):
    low, high, *args = inputs(2 + len(RANGES[name]))
    dist, ordinary = dist_of(name, args), [1.3] * len(args)
    spans = np.array([[*ends, *ordinary] for ends in ([-np.inf, 2], [2, np.inf], [-np.inf, np.inf], [2, 2], [3, 2])]).T
    mass, under, over = by_numpy([dist.between(low, high, high - low), dist.logcdf(high), dist.logccdf(low)], spans)
    np.testing.assert_allclose(mass, [under[0], over[1], 0, -np.inf, -np.inf], atol=1e-14)
    assert np.isnan(by_numpy([dist.between(low, high, high - low)], np.array([[1, 2, *ordinary[1:], -9.0]]).T))


@pytest.mark.parametrize("name", ["ordered_logistic", "ordered_probit"])
def test_an_ordered_category_has_its_probability_and_gradient_on_both_sides_of_the_shortcut(name):
    cdf = mp.sigmoid if name == "ordered_logistic" else mp.ncdf

    def log_mass(x, eta, *cutpoints):
        low, high = (edge - eta for edge in [-mp.inf, *cutpoints, mp.inf][int(x) : int(x) + 2])
        return [mp.log(cdf(-low) - cdf(-high) if low > 0 else cdf(high) - cdf(low))]

    cuts = [(-1, 0.5, 2), (1, 1.0011, 1.0012), (-99, 3, 99), (-400, 3, 400)]
    cases = [(x, eta, *each) for x in range(4) for eta in (-800, -99, 0.3, 99, 101) for each in cuts]
    x, *args = leaves = inputs(5)
    expected = np.array([exact(log_mass, case, [1, 2, 3, 4]) for case in cases])
    assert_exact([Dist(name, tuple(args), True).logp(x)], leaves, [1, 2, 3, 4], cases, expected, [by_numpy])


def test_the_kernel_is_right_where_only_some_rows_take_the_shortcut(tmp_path):
    y = np.array([*range(8, 23), 90, 400])
    binned = {"model": "mu ~ normal(15, 1)\nsigma ~ lognormal(0.5, 0.3)\ny ~ normal(mu, sigma)"}
    models = {"binned": binned, "counts": {"model": "mu ~ gamma(2, 1)\ny ~ poisson(mu)"}}
    study = prepare(write(tmp_path, {"y": y}, models, validation="loo")).study
    density = study.models["binned"].density_on(study.rows)
    position = points(density)
    mu, sigma = (density.values(position)[name] for name in ("mu", "sigma"))
    more, less = (stats.norm.logsf(y[:, None] + end, mu, sigma) for end in (-0.5, 0.5))
    log_lik = more + np.log(-special.expm1(less - more))
    expected = log_lik.sum(axis=0) + stats.norm.logpdf(position).sum(axis=0)
    np.testing.assert_allclose(density.entry().evaluate(position)[0], expected, rtol=1e-11)
    assert_gradient_is_right(density, position)
