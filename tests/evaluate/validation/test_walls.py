"""Cross-validation where the data bound a parameter, against closed forms and quadrature."""

import modelling
import numpy as np
import pytest
from scipy import integrate, stats

from bayeswf.core.errors import InputError
from bayeswf.stats import walls

TOP = "top ~ pareto(0.1, 1, lower=max(y))\ny ~ uniform(0, top)"
ROWS = np.arange(20)
GROUP = ROWS // 4
Y = np.where(ROWS == 12, 3.0, np.random.default_rng(1).uniform(0, 1, 20))


def log_evidence(y):
    """Of `TOP`, whose prior needs no bound: the likelihood is 0 under the largest value."""
    return np.log(0.1 / (len(y) + 1)) - (len(y) + 1) * np.log(y.max())


def held_out(evidence, y, units):
    return sum(evidence(y) - evidence(y[units != unit]) for unit in np.unique(units))


def score(folder, y, model, method):
    columns = {"t": ROWS, "g": GROUP, "y": y}
    results = modelling.results(folder, columns, {"m": model}, {"time": "t"}, validation=[method])
    (validation,) = results.validation.values()
    return validation.models["m"], {finding.code for finding in results.findings}


@pytest.mark.parametrize(
    ("method", "exact"),
    [
        ("loo", held_out(log_evidence, Y, ROWS)),
        ({"lgo": {"group": "g"}}, held_out(log_evidence, Y, GROUP)),
        ({"lfo": {"min_history": 5}}, log_evidence(Y) - log_evidence(Y[:5])),
    ],
)
def test_the_largest_row_is_scored_as_in_closed_form(tmp_path, method, exact):
    found, _ = score(tmp_path, Y, TOP, method)
    assert found.reliable
    assert abs(found.elpd - exact) < 5 * found.mcse < 1


def test_truncation_at_a_parameter_is_scored_as_by_quadrature(tmp_path):
    y = np.where(ROWS == 3, 1.6, 2 + np.random.default_rng(2).exponential(size=20))

    def evidence(y):
        return np.log(integrate.quad(lambda m: np.exp(-(y - m).sum()) * stats.norm.pdf(m), 0, y.min(), epsabs=0)[0])

    model = "least = min(y)\nm ~ normal(0, 1, lower=0, upper=least)\ny ~ exponential(1, lower=m)"
    found, _ = score(tmp_path, y, model, "loo")
    assert found.reliable
    assert abs(found.elpd - held_out(evidence, y, ROWS)) < 5 * found.mcse < 1


@pytest.mark.parametrize("method", ["waic", {"loo": {"repair": False}}, {"loo": {"max_refits": 0}}])
def test_without_a_refit_the_row_is_flagged(tmp_path, method):
    found, codes = score(tmp_path, Y, TOP, method)
    assert not found.reliable
    assert "bounding-row" in codes


def test_a_tied_extreme_bounds_nothing_alone(tmp_path):
    y = np.where(ROWS == 0, 3.0, Y)
    found, _ = score(tmp_path, y, TOP, "loo")
    assert (found.reliable, found.refits) == (True, 0)
    assert abs(found.elpd - held_out(log_evidence, y, ROWS)) < 5 * found.mcse


def test_an_extreme_typed_as_a_number_is_flagged(tmp_path):
    found, codes = score(tmp_path, Y, TOP.replace("max(y)", "3"), "loo")
    assert not found.reliable
    assert "bound-from-response" in codes


@pytest.mark.slow
def test_a_python_bound_is_learnt_anew_by_a_refit(tmp_path):
    (tmp_path / "m.py").write_text(
        "import pymc as pm\n"
        "def m(data):\n"
        "    with pm.Model() as model:\n"
        "        pm.Uniform('y', 0, pm.Pareto('top', 1, data.y.max()), observed=data.y)\n"
        "    return model\n"
    )
    found, codes = score(tmp_path, Y, {"python": "m.py:m"}, "loo")
    second, first = np.sort(Y)[-2:]
    assert "bound-from-response" not in codes
    exact = np.log(len(Y) / (len(Y) + 1)) + len(Y) * np.log(second / first) - np.log(first)  # top is Pareto(n, second)
    assert found.pointwise.elpd[int(np.argmax(Y))] == pytest.approx(exact, abs=0.3)


def test_only_the_nearest_walls_count():
    probes = np.linspace(-1, 1, 41)
    impossible = np.array([probes < -0.5, probes < -0.8, probes > 0.6, probes > 0.6, probes > 0.9, probes > 2])
    assert walls.nearest(impossible).tolist() == [0]
    assert walls.nearest(impossible[[1, 2, 4]]).tolist() == [0, 1]
    assert walls.nearest(impossible[5:]).tolist() == []


@pytest.mark.parametrize("keys", [{"validation": "loo"}, {"checks": ["model_recovery"]}])
def test_one_row_cannot_be_left_out(tmp_path, keys):
    with pytest.raises(InputError, match="only one row"):
        modelling.results(tmp_path, {"y": [2.0]}, {"a": {"formula": "y ~ 1"}, "b": {"formula": "y ~ 1"}}, **keys)
