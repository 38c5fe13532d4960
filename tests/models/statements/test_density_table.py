"""The log densities in the table of distributions: against PyMC's, at their edges, and without importing it."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from bayeswf.compiler.graph import Depends, leaf
from bayeswf.compiler.interpret import run
from bayeswf.language.distributions import DISTRIBUTIONS
from bayeswf.models.statements.densities.distribution import Dist

# PyMC's class, and its keyword for each argument. None for a distribution that it lacks.
IN_PYMC = {
    "normal": "Normal mu sigma",
    "cauchy": "Cauchy alpha beta",
    "laplace": "Laplace mu b",
    "logistic": "Logistic mu s",
    "student_t": "StudentT nu mu sigma",
    "skew_normal": "SkewNormal mu sigma alpha",
    "lognormal": "LogNormal mu sigma",
    "exponential": "Exponential lam",
    "gamma": "Gamma alpha beta",
    "inv_gamma": "InverseGamma alpha beta",
    "chi_square": "ChiSquared nu",
    "weibull": "Weibull alpha beta",
    "pareto": "Pareto m alpha",
    "beta": "Beta alpha beta",
    "uniform": "Uniform lower upper",
    "von_mises": "VonMises mu kappa",
    "half_normal": "HalfNormal sigma",
    "half_cauchy": "HalfCauchy beta",
    "half_student_t": "HalfStudentT nu sigma",
    "bernoulli": "Bernoulli p",
    "binomial": "Binomial n p",
    "discrete_uniform": "DiscreteUniform lower upper",
    "poisson": "Poisson mu",
    "neg_binomial": "NegativeBinomial mu alpha",
    "beta_binomial": "BetaBinomial n alpha beta",
}


def logp(name, x, *args):
    values = [np.atleast_2d(np.asarray(each, dtype=float)) for each in (x, *args)]
    x, *args = (leaf("given", position, Depends.ROW) for position in range(len(values)))
    graph = Dist(name, tuple(args), DISTRIBUTIONS[name].discrete).logp(x)
    return run([graph], lambda node: values[node.tag])[0][0]


def arguments(name, rng, size):
    by_domain = {
        "positive": lambda: rng.lognormal(0.5, 0.8, size),
        "nonnegative": lambda: rng.lognormal(0.5, 1.5, size),
        "probability": lambda: rng.random(size),
        "count": lambda: rng.integers(1, 40, size).astype(float),
    }
    args = [
        by_domain.get(domain, lambda: rng.normal(0, 1, size))() for domain in DISTRIBUTIONS[name].arguments.values()
    ]
    if name == "discrete_uniform":
        return list(np.sort(np.round(3 * np.array(args)), axis=0))
    return list(np.sort(args, axis=0)) if name == "uniform" else args


def test_every_distribution_is_covered():
    assert IN_PYMC.keys() == DISTRIBUTIONS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, spelling in IN_PYMC.items() if spelling])
def test_a_log_density_is_pymcs_inside_and_outside_its_support(name):
    from bayeswf.models.pytensor_config import import_pymc

    pymc, rng, row = import_pymc(), np.random.default_rng(0), DISTRIBUTIONS[name]
    args = arguments(name, rng, 60)
    x = np.asarray(row.draw(rng, *args), dtype=float)
    x[:20] = rng.choice([-4, -1, 2, 50], 20)
    class_name, *keywords = IN_PYMC[name].split()
    expected = pymc.logp(getattr(pymc, class_name).dist(**dict(zip(keywords, args, strict=True))), x)
    with np.errstate(all="ignore"):
        expected = expected.eval(mode="FAST_COMPILE")
    found = logp(name, x, *args)
    comparable = (expected > -300) | (x == x.min()) & np.isneginf(found)  # PyMC's skew normal underflows
    np.testing.assert_allclose(found[comparable], expected[comparable], rtol=1e-6, atol=1e-9)
    assert (found[~comparable] < -300).all()


@pytest.mark.parametrize(
    ("name", "x", "args", "expected"),
    [
        ("poisson", [0, 2], [0], [0, -np.inf]),
        ("neg_binomial", [0, 2], [0, 3], [0, -np.inf]),
        ("neg_binomial", [0, 2], [1.5, 1e14], stats.poisson(1.5).logpmf([0, 2])),
        ("binomial", [0, 1, 5], [5, 0], [0, -np.inf, -np.inf]),
        ("binomial", [4, 5, 6], [5, 1], [-np.inf, 0, -np.inf]),
        ("beta", [0, 1], [1, 1], [0, 0]),
        ("beta", [0, 1], [2, 1], [-np.inf, np.log(2)]),
        ("gamma", [0, -1], [1, 3], [np.log(3), -np.inf]),
        ("weibull", [0], [1, 2], [-np.log(2)]),
        ("lognormal", [0], [0, 1], [-np.inf]),
        ("inv_gamma", [0], [2, 1], [-np.inf]),
        ("uniform", [0], [1, -1], [np.nan]),
    ],
)
def test_a_log_density_at_the_edge_of_its_support_or_domain(name, x, args, expected):
    np.testing.assert_allclose(logp(name, x, *args), expected, atol=1e-12)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_an_argument_outside_its_domain_gives_nan(name):
    rng, row = np.random.default_rng(1), DISTRIBUTIONS[name]
    args = arguments(name, rng, 1)
    x = row.draw(rng, *args)
    assert np.isfinite(logp(name, x, *args))
    for position, domain in enumerate(row.arguments.values()):
        if domain != "real":
            assert np.isnan(logp(name, x, *args[:position], -2, *args[position + 1 :]))


def test_a_run_from_an_empty_cache_imports_no_heavy_library(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESWF_CACHE_DIR", str(tmp_path / "cache"))
    rng = np.random.default_rng(0)
    rows = [f"{rng.normal(x + x % 4):.3f},{x},g{x % 4}" for x in range(24)]
    (tmp_path / "data.csv").write_text("\n".join(["y,x,g", *rows]))
    (tmp_path / "w.yaml").write_text("data: data.csv\nmodels:\n  line: {formula: y ~ x}\n")
    program = (
        "import sys; from bayeswf.cli import main; "
        f"main(['run', {str(tmp_path / 'w.yaml')!r}, '--out', {str(tmp_path / 'out')!r}]); "
        "print(sorted({'pymc', 'pytensor', 'numba', 'pandas', 'xarray', 'scipy'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (tmp_path / "out/results.json").exists()
    assert done.stdout.splitlines()[-1] == "[]"
