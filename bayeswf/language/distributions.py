"""The distributions, by Stan's names and arguments, but `neg_binomial` is its `neg_binomial_2`. Adding one is one row.

The strings are expressions of the language in the distribution's arguments, and may use the compiler's operations.
"""

from collections.abc import Callable, Mapping
from dataclasses import field
from functools import cache
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.errors import Place
from bayeswf.core.records import record
from bayeswf.language.parse import parse_expression
from bayeswf.language.syntax import Expr, substitute

type Domain = Literal["real", "positive", "nonnegative", "probability", "count", "correlation"]


@record
class Distribution:
    """A distribution of one number.

    `logp` is the log density, with every constant, at an `x` within the bounds. In it, `scaled(a, b)` is a product that
    is 0 wherever `a` is. Terms that are usually the same in every row stand together, and are then worked out once.
    `valid` says for which arguments that holds, where this is not just their domains.
    `draw(rng, *arguments)` gets arrays of one shape.
    `standard` is a rough location and scale once the support is mapped to the real line, by log or logit.
    `widen` rescales arguments so that the spread grows by the factor f. `strict` leaves the bounds out of the support.
    """

    arguments: Mapping[str, Domain]
    logp: str
    draw: Callable[..., np.ndarray]
    mean: str
    standard: tuple[str, str] = ("0", "1")
    lower: str | None = None
    upper: str | None = None
    widen: Mapping[str, str] = field(default_factory=dict)
    discrete: bool = False
    strict: bool = False
    has_cdf: bool = True
    power_tail: bool = False
    valid: str | None = None


def _location_scale(
    logp: str, noise: Callable[..., Floats], mean: str = "mu", power_tail: bool = False
) -> Distribution:
    return Distribution(
        {"mu": "real", "sigma": "positive"},
        logp,
        lambda rng, mu, sigma: mu + sigma * noise(rng, mu.shape),
        mean,
        ("mu", "sigma"),
        widen={"sigma": "sigma * f"},
        power_tail=power_tail,
    )


def _poisson(rng: np.random.Generator, mean: Floats) -> Floats:
    """NumPy refuses means near the largest integer, which vague priors reach; there the noise is negligible."""
    usable = mean < 1e18
    return np.where(usable, rng.poisson(np.where(usable, mean, 0)), mean)


def _skew_normal(rng: np.random.Generator, xi: Floats, omega: Floats, alpha: Floats) -> Floats:
    first, second = rng.standard_normal((2, *xi.shape))
    return xi + omega * (alpha * np.abs(first) + second) / np.sqrt(1 + alpha**2)


_NONE, _INFINITE = "0 / 0", "1 / 0"
_Z = "((x - mu) / sigma)"
_LOG_NORMAL_SCALE = "(log(sigma) + log(2 * pi) / 2)"
_LOG_T_SCALE = "(log(sigma) + log(nu * pi) / 2 + lgamma(nu / 2) - lgamma((nu + 1) / 2))"
_LOG_BETA = "(lgamma(a) + lgamma(b) - lgamma(a + b))"
_LOG_WAYS = "(lgamma(n + 1) - lgamma(x + 1) - lgamma(n - x + 1))"
_POISSON = "scaled(x, log(mean)) - mean - lgamma(x + 1)"
_POISSON_PHI = 1e10  # beyond it the log-gammas of a negative binomial cancel to noise, and it is as good as a Poisson
_NEG_BINOMIAL = (
    "lgamma(x + phi) - lgamma(phi) - lgamma(x + 1)"
    " - scaled(x, softplus(log(phi) - log(mean))) - phi * softplus(log(mean) - log(phi))"
)

# fmt: off
DISTRIBUTIONS: dict[str, Distribution] = {
    "normal": _location_scale(f"-0.5 * {_Z}^2 - {_LOG_NORMAL_SCALE}", lambda rng, shape: rng.standard_normal(shape)),
    "cauchy": _location_scale(
        f"-(log(sigma) + log(pi)) - log1p({_Z}^2)", lambda rng, shape: rng.standard_cauchy(shape), _NONE, True),
    "laplace": _location_scale("-log(2 * sigma) - abs(x - mu) / sigma", lambda rng, shape: rng.laplace(size=shape)),
    "logistic": _location_scale(
        f"-{_Z} - log(sigma) - 2 * softplus(-{_Z})", lambda rng, shape: rng.logistic(size=shape)),
    "student_t": Distribution(
        {"nu": "positive", "mu": "real", "sigma": "positive"},
        f"-{_LOG_T_SCALE} - (nu + 1) / 2 * log1p((x - mu)^2 * (1 / (nu * sigma^2)))",
        lambda rng, nu, mu, sigma: mu + sigma * rng.standard_t(nu),
        "mu", ("mu", "sigma"), widen={"sigma": "sigma * f"}, power_tail=True),
    "skew_normal": Distribution(
        {"xi": "real", "omega": "positive", "alpha": "real"},
        "log_Phi(alpha * ((x - xi) / omega)) - 0.5 * ((x - xi) / omega)^2 - (log(omega) + log(pi / 2) / 2)",
        _skew_normal,
        "xi + omega * alpha * sqrt(2 / pi / (1 + alpha^2))", ("xi", "omega"), widen={"omega": "omega * f"}),
    "lognormal": Distribution(
        {"mu": "real", "sigma": "positive"},
        f"where(x > 0, -0.5 * ((log(x) - mu) / sigma)^2 - {_LOG_NORMAL_SCALE} - log(x), -{_INFINITE})",
        lambda rng, mu, sigma: rng.lognormal(mu, sigma),
        "exp(mu + sigma^2 / 2)", ("mu", "sigma"), "0", widen={"sigma": "sigma * f"}, strict=True, power_tail=True),
    "exponential": Distribution(
        {"rate": "positive"},
        "log(rate) - rate * x",
        lambda rng, rate: rng.exponential(1 / rate),
        "1 / rate", ("-log(rate) - 0.4", "1.2"), "0", widen={"rate": "rate / f"}),
    "gamma": Distribution(
        {"shape": "positive", "rate": "positive"},
        "shape * log(rate) - lgamma(shape) + scaled(shape - 1, log(x)) - rate * x",
        lambda rng, a, rate: rng.gamma(a, 1 / rate),
        "shape / rate", ("log(shape / rate)", "1 / sqrt(shape)"), "0",
        widen={"shape": "shape / f^2", "rate": "rate / f^2"}, strict=True),
    "inv_gamma": Distribution(
        {"shape": "positive", "scale": "positive"},
        f"where(x > 0, shape * log(scale) - lgamma(shape) - (shape + 1) * log(x) - scale / x, -{_INFINITE})",
        lambda rng, a, b: b / rng.gamma(a),
        f"where(shape > 1, scale / (shape - 1), {_INFINITE})", ("log(scale / shape)", "1 / sqrt(shape)"), "0",
        widen={"shape": "shape / f^2", "scale": "scale / f^2"}, strict=True, power_tail=True),
    "chi_square": Distribution(
        {"nu": "positive"},
        "-nu / 2 * log(2) - lgamma(nu / 2) + scaled(nu / 2 - 1, log(x)) - x / 2",
        lambda rng, nu: rng.chisquare(nu),
        "nu", ("log(nu)", "sqrt(2 / nu)"), "0", strict=True),
    "weibull": Distribution(
        {"shape": "positive", "scale": "positive"},
        "log(shape) - log(scale) + scaled(shape - 1, log(x / scale)) - (x / scale)^shape",
        lambda rng, a, b: b * rng.weibull(a),
        "scale * exp(lgamma(1 + 1 / shape))", ("log(scale)", "1 / shape"), "0",
        widen={"shape": "shape / f"}, strict=True),
    "pareto": Distribution(
        {"minimum": "positive", "shape": "positive"},
        "log(shape) + shape * log(minimum) - (shape + 1) * log(x)",
        lambda rng, m, a: m * (1 + rng.pareto(a)),
        f"where(shape > 1, shape * minimum / (shape - 1), {_INFINITE})", ("log(minimum / shape)", "1 + 1 / shape"),
        "minimum", widen={"shape": "shape / f"}, power_tail=True),
    "beta": Distribution(
        {"a": "positive", "b": "positive"},
        f"scaled(a - 1, log(x)) + scaled(b - 1, log1p(-x)) - {_LOG_BETA}",
        lambda rng, a, b: rng.beta(a, b),
        "a / (a + b)", ("log(a / b)", "sqrt(1 / a + 1 / b)"), "0", "1",
        widen={"a": "a / f^2", "b": "b / f^2"}, strict=True),
    "uniform": Distribution(
        {"low": "real", "high": "real"},
        "-log(high - low)",
        lambda rng, a, b: a + (b - a) * rng.random(a.shape),
        "(low + high) / 2", ("0", "1.7"), "low", "high", valid="low <= high"),
    "von_mises": Distribution(
        {"mu": "real", "kappa": "positive"},
        "kappa * (cos(mu - x) - 1) - log(2 * pi * i0e(kappa))",
        lambda rng, mu, kappa: rng.vonmises(mu, kappa),
        "mu", ("0", "1.7"), "-pi", "pi", widen={"kappa": "kappa / f^2"}, has_cdf=False),
    "half_normal": Distribution(
        {"sigma": "positive"},
        "-0.5 * (x / sigma)^2 - (log(sigma) + log(pi / 2) / 2)",
        lambda rng, sigma: np.abs(rng.normal(0, sigma)),
        "sigma * sqrt(2 / pi)", ("log(sigma) - 0.4", "1"), "0", widen={"sigma": "sigma * f"}),
    "half_cauchy": Distribution(
        {"sigma": "positive"},
        "-(log(sigma) + log(pi / 2)) - log1p((x / sigma)^2)",
        lambda rng, sigma: sigma * np.abs(rng.standard_cauchy(sigma.shape)),
        _INFINITE, ("log(sigma)", "1.5"), "0", widen={"sigma": "sigma * f"}, power_tail=True),
    "half_student_t": Distribution(
        {"nu": "positive", "sigma": "positive"},
        f"log(2) - {_LOG_T_SCALE} - (nu + 1) / 2 * log1p(x^2 / (nu * sigma^2))",
        lambda rng, nu, sigma: sigma * np.abs(rng.standard_t(nu)),
        f"where(nu > 1, sigma * sqrt(nu / pi) * exp(lgamma(nu / 2 - 0.5) - lgamma(nu / 2)), {_INFINITE})",
        ("log(sigma) - 0.3", "1.2"), "0", widen={"sigma": "sigma * f"}, power_tail=True),
    "bernoulli": Distribution(
        {"p": "probability"},
        "where(x, log(p), log(1 - p))",
        lambda rng, p: rng.random(p.shape) < p,
        "p", lower="0", upper="1", discrete=True),
    "binomial": Distribution(
        {"n": "count", "p": "probability"},
        f"{_LOG_WAYS} + scaled(x, log(p)) + scaled(n - x, log(1 - p))",
        lambda rng, n, p: rng.binomial(n.astype(np.int64), p),
        "n * p", lower="0", upper="n", discrete=True),
    "discrete_uniform": Distribution(
        {"low": "real", "high": "real"},
        "-log(floor(high) + floor(-low) + 1)",
        lambda rng, a, b: np.ceil(a) + np.floor((np.floor(b) - np.ceil(a) + 1) * rng.random(a.shape)),
        "(floor(high) - floor(-low)) / 2", lower="low", upper="high", discrete=True, has_cdf=False,
        valid="-floor(-low) <= high"),
    "poisson": Distribution(
        {"mean": "nonnegative"},
        _POISSON,
        _poisson, "mean", lower="0", discrete=True),
    "neg_binomial": Distribution(
        {"mean": "positive", "phi": "positive"},
        f"where(phi > {_POISSON_PHI}, {_POISSON}, {_NEG_BINOMIAL})",
        lambda rng, mean, phi: _poisson(rng, rng.gamma(phi, mean / phi)), "mean", lower="0", discrete=True,
        valid="phi > 0 and mean >= 0"),
    "beta_binomial": Distribution(
        {"n": "count", "a": "positive", "b": "positive"},
        f"{_LOG_WAYS} + lgamma(x + a) + lgamma(n - x + b) - lgamma(n + a + b) - {_LOG_BETA}",
        lambda rng, n, a, b: rng.binomial(n.astype(np.int64), rng.beta(a, b)),
        "n * a / (a + b)", lower="0", upper="n", discrete=True, has_cdf=False),
}

# What compound distributions are made of. A remainder is what the other parts of a whole leave, and so is certain.
_PIECES: dict[str, Distribution] = {
    "point": Distribution(
        {"value": "real"}, "0", lambda _, value: value, "value", lower="value", upper="value", discrete=True),
    "beta_share": Distribution(
        {"a": "positive", "b": "positive", "whole": "nonnegative"},
        f"scaled(a - 1, log(x / whole)) + scaled(b - 1, log1p(-x / whole)) - {_LOG_BETA} - log(whole)",
        lambda rng, a, b, whole: whole * rng.beta(a, b),
        "whole * a / (a + b)", DISTRIBUTIONS["beta"].standard, "0", "whole", strict=True),
    "remaining_share": Distribution(
        {"value": "real"}, "0", lambda _, value: np.maximum(value, 0), "value", has_cdf=False),
    "remaining_count": Distribution(
        {"value": "count"}, "0", lambda _, value: value, "value", discrete=True, has_cdf=False),
}
# fmt: on
TABLED = DISTRIBUTIONS | _PIECES

# Other spellings: their arguments, and what they stand for. bernoulli(0) is a point mass at zero.
ALIASES: dict[str, tuple[str, str]] = {
    "bernoulli_logit": ("eta", "bernoulli(inv_logit(eta))"),
    "binomial_logit": ("n eta", "binomial(n, inv_logit(eta))"),
    "poisson_log": ("eta", "poisson(exp(eta))"),
    "neg_binomial_2": ("mean phi", "neg_binomial(mean, phi)"),
    "neg_binomial_2_log": ("eta phi", "neg_binomial(exp(eta), phi)"),
    "double_exponential": ("mu sigma", "laplace(mu, sigma)"),
    "std_normal": ("", "normal(0, 1)"),
    "zero_inflated_poisson": ("mean zi", "mixture(zi, bernoulli(0), poisson(mean))"),
    "zero_inflated_neg_binomial": ("mean phi zi", "mixture(zi, bernoulli(0), neg_binomial(mean, phi))"),
    "zero_inflated_binomial": ("n p zi", "mixture(zi, point(0), binomial(n, p))"),
    "zero_inflated_beta": ("a b zi", "mixture(zi, point(0), beta(a, b))"),
    "zero_one_inflated_beta": ("a b zoi coi", "mixture(zoi, mixture(coi, point(1), point(0)), beta(a, b))"),
    "hurdle_poisson": ("mean hu", "mixture(hu, point(0), poisson(mean, lower=1))"),
    "hurdle_neg_binomial": ("mean phi hu", "mixture(hu, point(0), neg_binomial(mean, phi, lower=1))"),
    "hurdle_gamma": ("shape rate hu", "mixture(hu, point(0), gamma(shape, rate))"),
    "hurdle_lognormal": ("mu sigma hu", "mixture(hu, point(0), lognormal(mu, sigma))"),
}

# Distributions that are made from others, or that take lists.
COMPOUND: dict[str, str] = {
    "mixture": "weight first second",
    "ordered_logistic": "eta cutpoints",
    "ordered_probit": "eta cutpoints",
    "stopping_logistic": "eta cutpoints",
    "stopping_probit": "eta cutpoints",
    "stopping_cloglog": "eta cutpoints",
    "categorical": "chances",
    "categorical_logit": "etas",
    "multinomial": "n chances",
    "multinomial_logit": "n etas",
    "dirichlet_logit": "etas phi",
    "point": "value",
    "multi_normal": "means sds correlations",
    "lkj": "eta",
    "dirichlet": "concentration",
    "random_walk": "tau",
    "ar1": "rho tau",
    "gp": "alpha rho",
    "known_covariance": "sd",
}


def in_domain(domain: Domain, x: Floats) -> Bools:
    match domain:
        case "positive":
            return np.isfinite(x) & (x > 0)
        case "nonnegative":
            return np.isfinite(x) & (x >= 0)
        case "probability":
            return (x >= 0) & (x <= 1)
        case "correlation":
            return np.abs(x) < 1
        case "count":
            return (x >= 0) & (x < 2**53) & (x == np.floor(x))
    return np.isfinite(x)


@cache
def _parsed(text: str) -> Expr:
    return substitute(parse_expression(text, Place("bayeswf")), {"pi": parse_expression(repr(np.pi), Place("bayeswf"))})


def template(text: str, values: Mapping[str, Expr] | None = None) -> Expr:
    """One of our own expressions, with other expressions in place of its names."""
    return substitute(_parsed(text), values or {})
