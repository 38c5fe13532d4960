"""Every distribution's log CDFs, interval probabilities and their gradients against mpmath, far into both tails."""

import itertools
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from compiling import by_llvm, by_numpy, inputs

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import constant
from bayeswf.language.distributions import DISTRIBUTIONS
from bayeswf.models.statements.densities.distribution import Dist

DIGITS, STEP = 50, 1e-26  # STEP is relative, for derivatives by differences
LEGENDRE = list(zip(*(each.tolist() for each in np.polynomial.legendre.leggauss(14)), strict=True))


def series(ratio):
    """1 + r(0) + r(0) r(1) + ..., for ratios that end below 1 or reach 0."""
    total = term = mp.mpf(1)
    k, small = 0, +mp.eps
    while abs(term) >= small:
        term *= ratio(k)
        total, k = total + term, k + 1
    return total


def both(lower):
    return lower, 1 - lower


def symmetric(tail, z):
    """From the probability beyond |z|."""
    return both(tail(abs(z)))[:: 1 if z < 0 else -1]


@cache
def normal(z):
    return symmetric(lambda z: mp.erfc(z / mp.sqrt(2)) / 2, z)


def gamma(a, x):
    if x < a:
        return both(mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * series(lambda k: x / (a + 1 + k)))
    if x > 200:  # the asymptotic series, whose terms fall to exp(-x) before they grow
        return both(mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a)) * series(lambda k: (a - 1 - k) / x))[::-1]
    return both(mp.gammainc(a, x, regularized=True))[::-1]


def beta(a, b, odds):
    """At p = odds / (1 + odds), by the hypergeometric series of DLMF 8.17.8 on the side where it is quick."""
    p, q = odds / (1 + odds), 1 / (1 + odds)
    if p > (a + 1) / (a + b + 2):
        return beta(b, a, 1 / odds)[::-1]
    if q < 0.1 and a * q < 2000:  # the other side's series is shorter; more digits pay for subtracting it
        with mp.extradps(int(a * q / 2) + 20):
            return beta_series(b, a, 1 / (1 + odds), odds / (1 + odds))[::-1]
    return beta_series(a, b, p, q)


def beta_series(a, b, p, q):
    return both(p**a * q**b / (a * mp.beta(a, b)) * series(lambda k: (a + b + k) * p / (a + 1 + k)))


def student(nu, z):
    return symmetric(lambda z: beta(nu / 2, mp.mpf(0.5), nu / z**2)[0] / 2 if z else mp.mpf(0.5), z)


def skew(z, alpha):
    """By integrating the density over the tail, in panels that start as narrow as its finest feature."""
    if z > 0:
        return skew(-z, -alpha)[::-1]
    total, width = 0, 2 / (1 + abs(alpha) + abs(z) * (1 + max(alpha, 0) ** 2))
    while True:
        nodes = [(z - width * (1 + u) / 2, weight) for u, weight in LEGENDRE]
        panel = width / 2 * sum(weight * mp.npdf(t) * mp.erfc(-alpha * t / mp.sqrt(2)) for t, weight in nodes)
        total, z, width = total + panel, z - width, 2 * width
        if panel < 1e-6 * total:
            return both(total)


def hazard(total):
    return -mp.expm1(-total), mp.exp(-total)


def grid(xs, *arguments):
    return [(x, *each) for each in arguments for x in xs]


REAL = [-1e12, -1e4, -900, -70, -9, -0.6, 0.5, 2, 11, 80, 900, 1e4, 1e12]
POSITIVE = [1e-200, 1e-30, 1e-5, 0.3, 2, 9, 60, 260, 2000, 1e9]

# For each distribution: both tails' probabilities, and points (x, *arguments).
CASES = {
    "normal": (lambda x, m, s: normal((x - m) / s), grid(REAL, (0.5, 2))),
    "cauchy": (lambda x, m, s: symmetric(lambda z: mp.acot(z) / mp.pi, (x - m) / s), grid([*REAL, -1e100], (0.4, 2))),
    "laplace": (lambda x, m, s: symmetric(lambda z: mp.exp(-z) / 2, (x - m) / s), grid(REAL, (0.5, 2))),
    "logistic": (lambda x, m, s: symmetric(lambda z: mp.sigmoid(-z), (x - m) / s), grid(REAL, (0.5, 2))),
    "student_t": (
        lambda x, nu, m, s: student(nu, (x - m) / s),
        grid([*REAL, -1e60], (0.7, 0.5, 2), (12, 0.5, 2), (400, 0.5, 2)) + grid([-70, -50, 3, 44], (1e9, 0.5, 2)),
    ),
    "skew_normal": (
        lambda x, xi, omega, alpha: skew((x - xi) / omega, alpha),
        grid([-1e4, -0.91, -0.85, 1.5, 80], (0.5, 2, 5))
        + grid([-61, -59, 90], (0.5, 2, 0.07))
        + grid([-90], (0.5, 2, 0))
        + grid([0.49, 0.52], (0.5, 2, -400)),
    ),
    "lognormal": (lambda x, m, s: normal((mp.log(x) - m) / s), grid(POSITIVE, (0.5, 0.2))),
    "exponential": (lambda x, rate: hazard(rate * x), grid(POSITIVE, (1.5,), (1e-150,))),
    "gamma": (
        lambda x, a, rate: gamma(a, rate * x),
        grid(POSITIVE, (0.01, 1.5), (2, 1.5), (300, 1.5)) + grid([1e5, 9.6e5, 1.03e6], (1e6, 1)),
    ),
    "inv_gamma": (
        lambda x, a, scale: gamma(a, scale / x)[::-1],
        grid([1e-12, *POSITIVE[2:], 1e60], (0.3, 1.5), (7, 1.5)),
    ),
    "chi_square": (lambda x, nu: gamma(nu / 2, x / 2), grid(POSITIVE, (1,), (9,))),
    "weibull": (lambda x, a, scale: hazard((x / scale) ** a), grid(POSITIVE[:-1], (0.4, 1.5), (9, 1.5))),
    "pareto": (
        lambda x, least, a: hazard(a * mp.log(x / least)),
        grid([2 + 1e-12, 2.1, 9, 1e9, 1e100], (2, 0.3), (2, 50)),
    ),
    "beta": (
        lambda x, a, b: beta(a, b, x / (1 - x)),
        grid([1e-200, 1e-9, 0.02, 0.3, 0.8, 1 - 1e-5, 1 - 1e-14], (0.3, 0.05), (3, 40), (2000, 1500)),
    ),
    "uniform": (lambda x, low, high: both((x - low) / (high - low)), grid([1 + 1e-12, 2, 3 - 1e-12], (1, 3))),
    "half_normal": (lambda x, s: (mp.erf(x / s / mp.sqrt(2)), 2 * normal(x / s)[1]), grid(POSITIVE, (1.5,))),
    "half_cauchy": (lambda x, s: (2 * mp.atan(x / s) / mp.pi, 2 * mp.acot(x / s) / mp.pi), grid(POSITIVE, (1.5,))),
    "half_student_t": (
        lambda x, nu, s: beta(mp.mpf(0.5), nu / 2, (x / s) ** 2 / nu),
        grid(POSITIVE, (3, 1.5), (200, 1.5)),
    ),
    "bernoulli": (lambda k, p: (1 - p, p), grid([0], (1e-200,), (0.3,), (1 - 1e-14,))),
    "binomial": (
        lambda k, n, p: beta(k + 1, n - k, p / (1 - p))[::-1],
        grid([0, 3, 11], (12, 1e-40), (12, 0.3), (12, 1 - 1e-13)) + grid([0, 700, 1500, 2400, 4999], (5000, 0.3)),
    ),
    "poisson": (
        lambda k, mean: gamma(k + 1, mean)[::-1],
        grid([0, 4, 30, 120, 400, 1e5], (1e-20,), (6.5,), (2000,)) + grid([9.6e5, 1.005e6], (1e6,)),
    ),
    "neg_binomial": (
        lambda k, mean, phi: beta(phi, k + 1, phi / mean),
        grid([0, 4, 90, 3000], (1e-20, 2), (6.5, 0.3), (6.5, 1e12), (900, 400), (1e15, 30)),
    ),
}


@cache
def tails_of(name, *point):
    return CASES[name][0](*point)


def dist_of(name, args):
    return Dist(name, tuple(args), DISTRIBUTIONS[name].discrete)


def unknowns(name, first):
    """The positions of the arguments that can be parameters, when they start at `first`."""
    return [k for k, domain in enumerate(DISTRIBUTIONS[name].arguments.values(), first) if domain != "count"]


def exact(logs, point, moving):
    """Each log probability, then its derivative by each moving coordinate: logs by (1 + moving)."""
    with mp.workdps(DIGITS):
        point = [mp.mpf(value) for value in point]
        columns = [centre := np.array(logs(*point))]
        for k in moving:
            shift = STEP * (abs(point[k]) or mp.mpf(1))
            columns.append((np.array(logs(*point[:k], point[k] + shift, *point[k + 1 :])) - centre) / shift)
        return np.array(columns, dtype=float).T


def assert_exact(nodes, leaves, moving, points, expected, back_ends):
    """`expected` is points by nodes by (1 + moving). A slope counts by what a relative step does to the log."""
    points = np.array(points, dtype=float).T
    roots = [root for node in nodes for root in (node, *gradient(node, [leaves[k] for k in moving]))]
    scales = np.vstack([np.ones(points.shape[1]), np.where(points[moving], np.abs(points[moving]), 1)]).T[:, None]
    rtol, atol = np.array([1e-9] + [1e-5] * len(moving)), np.array([1e-11] + [1e-7] * len(moving))
    for back_end in back_ends:
        found = back_end(roots, points).T.reshape(np.shape(expected))
        wrong = ~(np.abs(found - expected) <= rtol * np.abs(expected) + atol / scales)
        faults = [(points[:, at[0]].tolist(), at[1:], found[*at], expected[*at]) for at in np.argwhere(wrong).tolist()]
        assert not faults, (back_end.__name__, faults)


def test_every_distribution_with_a_cdf_has_a_case():
    assert CASES.keys() == {name for name, row in DISTRIBUTIONS.items() if row.has_cdf}


@pytest.mark.parametrize("name", CASES)
def test_log_cdfs_and_their_gradients_hold_far_into_both_tails(name):
    points = CASES[name][1]
    x, *args = leaves = inputs(len(points[0]))
    dist = dist_of(name, args)
    moving = unknowns(name, 1) if dist.discrete else [0, *unknowns(name, 1)]
    expected = [exact(lambda *point: [mp.log(p) for p in tails_of(name, *point)], point, moving) for point in points]
    assert_exact([dist.logcdf(x), dist.logccdf(x)], leaves, moving, points, np.array(expected), [by_numpy, by_llvm])


@pytest.mark.parametrize("name", [name for name in CASES if name != "bernoulli"])
def test_an_interval_has_its_probability_and_gradient_however_far_out_or_narrow(name):
    """From each point to the next with the same arguments, and over a sliver as a unit bin at a large count is."""
    points = CASES[name][1]
    spans = [(a[0], *b) for a, b in itertools.pairwise(points) if a[1:] == b[1:] and a[0] < b[0]][::2]
    if not DISTRIBUTIONS[name].discrete:
        ordinary = [point for point in points[2::4] if max(point[1:]) < 1e6]  # huge shapes blur the density itself
        spans += [(x - 1e-9 * abs(x), x, *args) for x, *args in ordinary]

    def log_mass(low, high, *args):
        (under_low, over_low), (under_high, over_high) = tails_of(name, low, *args), tails_of(name, high, *args)
        return [mp.log(under_high - under_low if under_low < 0.5 else over_low - over_high)]

    low, high, *args = leaves = inputs(len(spans[0]))
    moving = unknowns(name, 2)
    expected = np.array([exact(log_mass, span, moving) for span in spans])
    assert_exact([dist_of(name, args).between(low, high)], leaves, moving, spans, expected, [by_numpy])


@pytest.mark.parametrize("name", CASES)
def test_log_cdfs_are_certain_beyond_the_support_and_undefined_outside_the_domain(name):
    x, *args = inputs(len(point := CASES[name][1][0]))
    dist, row = dist_of(name, args), DISTRIBUTIONS[name]
    roots = [dist.logcdf(x), dist.logccdf(x)]
    edges = np.array([[edge, *point[1:]] for edge in (-1 if row.lower else -np.inf, np.inf, np.nan)]).T
    np.testing.assert_array_equal(by_numpy(roots, edges)[:, :2], [[-np.inf, 0], [0, -np.inf]])
    for k, domain in enumerate(row.arguments.values(), 1):
        bad = np.array([[*point[:k], np.nan if domain == "real" else -1, *point[k + 1 :]]], dtype=float).T
        assert np.isnan(by_numpy(roots, bad)).all()


def test_a_mixture_has_the_small_probability_between_its_modes_even_when_truncated():
    parts = tuple(Dist("normal", (constant(mean), constant(1)), False) for mean in (-40, 45))
    whole = Dist("mixture", (constant(0.3),), False, parts)
    cut = Dist("mixture", (constant(0.3),), False, parts, constant(-1), constant(2))

    def mass(low, high):
        return 0.3 * (mp.ncdf(-40 - low) - mp.ncdf(-40 - high)) + 0.7 * (mp.ncdf(high - 45) - mp.ncdf(low - 45))

    assert whole.between(constant(0), constant(1)).number == pytest.approx(float(mp.log(mass(0, 1))), rel=1e-12)
    expected = float(mp.log(mass(1, 2) / mass(-1, 2)))
    assert cut.between(constant(1), constant(5)).number == pytest.approx(expected, rel=1e-12)
