"""Compiled passes over rows by draws give what NumPy and SciPy give."""

import numpy as np
import pytest
from modelling import build, points

from bayeswf.compiler import interpret, sweep
from bayeswf.compiler.graph import Depends, apply, leaf, where
from bayeswf.compiler.log_sums import sum_of_logs

X, P = leaf("x", depends=sweep.CELL), leaf("p", depends=Depends.ROW)
EDGES = [0, -0.0, 1, -1, 2, -2.5, np.inf, -np.inf, np.nan, 5e-324, 1e200, -1e200]


def test_special_functions_hold_over_all_doubles():
    rng = np.random.default_rng(0)
    ordinary = [rng.normal(0, 3, 900), rng.uniform(-40, 40, 900), *np.exp(rng.normal(0, [[1], [30]], (2, 900)))]
    x = np.concatenate([*ordinary, np.repeat(EDGES, 6), EDGES * 6]).reshape(-1, 6)  # so the last vector overlaps
    arrays = {X: x, P: rng.choice([-3, 0, 0.4, 2.5], (len(x), 1))}
    roots = [*(apply(name, X) for name in ("lgamma", "digamma", "Phi", "log_Phi", "expm1")), apply("^", X, P)]
    expected = interpret.run(roots, arrays.__getitem__)
    for root, found, exact in zip(roots, sweep.on_arrays(roots, arrays, *x.shape), expected, strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-12, atol=2e-14 if "gamma" in root.op else 1e-300)


def test_whole_powers_of_whole_numbers_are_exact():
    arrays = {X: np.tile(np.arange(1.0, 13), (11, 1)), P: np.arange(11.0)[:, None]}
    (found,) = sweep.on_arrays([apply("^", X, P)], arrays, 11, 12)
    assert found.tolist() == [[x**p for x in range(1, 13)] for p in range(11)]


def test_branches_are_skipped_only_where_no_lane_takes_them():
    rng = np.random.default_rng(1)
    shared = apply("softplus", X)
    root = where(
        P, where(X > 1, apply("lgamma", shared), apply("sin", X)), where(X > 1, shared, apply("log1p", shared))
    )
    arrays = {X: rng.normal(0, 1, (40, 37)), P: rng.integers(0, 2, (40, 1)).astype(float)}
    expected = interpret.run([root], arrays.__getitem__)[0]
    np.testing.assert_allclose(sweep.on_arrays([root], arrays, 40, 37)[0], expected, atol=1e-13)


def test_a_row_outside_its_matrix_is_refused():
    with pytest.raises(IndexError):
        sweep.run([X * X], lambda _: [sweep.Gathered(np.ones((2, 8)), np.array([0, 2]))], 2, 8)


def test_sums_of_logs():
    rng = np.random.default_rng(2)
    theta, x = rng.uniform(-50, 1, (5, 7)), rng.random((5, 101))
    np.testing.assert_allclose(sum_of_logs(theta, x), np.log1p(-theta[..., None] * x[:, None]).sum(axis=2), atol=1e-12)


def slow(*entry):
    return pytest.param(*entry, marks=pytest.mark.slow)


WIDE = " + ".join(f"I(x^{k} / 3^{k})" for k in range(1, 15))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("count ~ x + factor(h) + (x | g)", "neg_binomial"),
        slow("y | cens(side) ~ x + (1 | g)", "weibull"),
        slow("y | cens(side) ~ x + (1 | g)", "gamma"),
        slow("y | trunc(lb = 0) ~ x + (1 | g)", "student_t"),
        slow(f"log(y) ~ {WIDE}", "normal"),
        slow("y ~ 1", "skew_normal"),
        slow("I(y / 99) ~ x", "beta"),
        slow("count ~ x + (1 | g)", "ordered_logistic"),
        slow("count ~ x + (1 | g)", "zero_inflated_poisson"),
    ],
)
def test_a_models_compiled_log_likelihood_is_the_interpreted_one(tmp_path, monkeypatch, formula, family):
    rng, at = np.random.default_rng(3), np.arange(60)
    data = {"y": rng.gamma(3, 1, 60), "count": rng.integers(0, 4, 60), "x": rng.normal(size=60)}
    data |= {"g": at // 10, "h": at % 3, "side": rng.choice(["none", "right", "left"], 60)}
    model, rows = build(tmp_path, data, {"formula": formula, "family": family})
    density = model.density_on(rows[:45])  # so the last level is a new one
    draws = density.unfold(points(density, 35, spread=0.4))
    cases = [(draws, rows[:45]), (draws, rows), (draws.select(np.arange(34)[::-1]), rows[5:40])]
    expected = [each.matrix(model.program.log_lik, chosen) for each, chosen in cases]
    monkeypatch.setattr(sweep, "COMPILED_CELLS", 0)
    monkeypatch.setattr(sweep, "LEAST_CELLS", 0)
    plans = sweep._plan.cache_info()
    for (each, chosen), exact in zip(cases, expected, strict=True):
        np.testing.assert_allclose(each.matrix(model.program.log_lik, chosen), exact, rtol=1e-9, atol=1e-11)
    assert sweep._plan.cache_info() != plans
