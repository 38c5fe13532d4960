"""Correlated effects, whose matrix algebra is a block, against SciPy and finite differences."""

from itertools import combinations

import numpy as np
import pytest
from modelling import assert_gradient_is_right, build, log_jacobian, points
from scipy import special, stats

from bayeswf.compiler.elimination import Elimination
from bayeswf.compiler.graph import in_order
from bayeswf.core.errors import InputError

GROUPS = 3
DATA = {"y": np.linspace(-1, 2, 12), "g": np.arange(12) % GROUPS, "w": np.array([-0.5, 0.1, 0.6] * 4)}


def effects(size, correlations):
    names = [f"u{k}" for k in range(size)]
    law = f"multi_normal({list(range(size))}, [{', '.join(['s'] + ['2'] * (size - 1))}], [{', '.join(correlations)}])"
    return f"s ~ gamma(4, 2)\n{', '.join(f'{n}[g]' for n in names)} ~ {law}\ny ~ normal({' + '.join(names)}, 3)"


def with_lkj(size, eta):
    names = [f"r_{a}_{b}" for a, b in combinations(range(size), 2)]
    return names, f"{', '.join(names)} ~ lkj({eta})\n{effects(size, names)}"


def matrix(size, correlations):
    upper = np.zeros((size, size))
    upper[np.triu_indices(size, 1)] = correlations
    return upper + upper.T + np.eye(size)


def log_density_of_effects(at, size, correlations_by_group):
    sds, total = np.array([at["s"]] + [2] * (size - 1)), stats.gamma(4, scale=0.5).logpdf(at["s"])
    for group, correlations in enumerate(correlations_by_group):
        law = stats.multivariate_normal(np.arange(size), matrix(size, correlations) * np.outer(sds, sds))
        total += law.logpdf([at[f"u{k}[{group}]"] for k in range(size)])
    return total


def assert_density_is(model, rows, log_prior):
    density = model.density_on(rows)
    density, position = density.retuned(points(density, 3))
    draws = density.unfold(position)
    values = draws.parameters()
    expected = [log_prior({name: each[k] for name, each in values.items()}) for k in range(draws.size)]
    np.testing.assert_allclose(sum(draws.log_prior().values()), expected, rtol=1e-9)
    expected += draws.log_lik(rows).sum(axis=0) + [log_jacobian(density, point) for point in position.T]
    np.testing.assert_allclose(density.entry().evaluate(position)[0], expected, atol=1e-5)
    assert_gradient_is_right(density, position)


@pytest.mark.parametrize("pivots", [1, 3, 4])
def test_elimination_gives_regressions_and_what_they_leave(pivots):
    covariance = stats.wishart(8, np.eye(5)).rvs(random_state=1)
    result = Elimination(5, pivots).compute(np.triu(covariance).ravel()).reshape(5, 5)
    for row in range(5):
        given = min(row, pivots)
        coefficients = np.linalg.solve(covariance[:given, :given], covariance[:given, row])
        np.testing.assert_allclose(result[row, :given], coefficients)
        np.testing.assert_allclose(result[row, row:], covariance[row, row:] - coefficients @ covariance[:given, row:])


@pytest.mark.parametrize("size", [2, 5])
def test_the_density_under_lkj_is_normalised_and_has_its_gradient(tmp_path, size):
    names, text = with_lkj(size, eta := 1.5)
    left = np.arange(1, size)  # Lewandowski, Kurowicka and Joe (2009), equation 16
    shapes = eta + (left - 1) / 2
    constant = np.sum(left * ((2 * eta - 2 + left) * np.log(2) + special.betaln(shapes, shapes)))

    def log_prior(at):
        correlations = [at[name] for name in names]
        lkj = (eta - 1) * np.linalg.slogdet(matrix(size, correlations))[1] - constant
        return lkj + log_density_of_effects(at, size, [correlations] * GROUPS)

    assert_density_is(*build(tmp_path, DATA, text), log_prior)


def test_correlations_may_differ_between_groups(tmp_path):
    def log_prior(at):
        by_group = [[w * np.tanh(at["b"]), -0.2, w] for w in DATA["w"][:GROUPS]]
        return stats.norm.logpdf(at["b"]) + log_density_of_effects(at, 3, by_group)

    text = "b ~ normal(0, 1)\n" + effects(3, ["w * tanh(b)", "-0.2", "w"])
    assert_density_is(*build(tmp_path, DATA, text), log_prior)


def test_correlations_may_be_known(tmp_path):
    model, rows = build(tmp_path, DATA, effects(3, ["0.3", "-0.2", "0.5"]))
    assert_density_is(model, rows, lambda at: log_density_of_effects(at, 3, [[0.3, -0.2, 0.5]] * GROUPS))


@pytest.mark.parametrize(("size", "correlations"), [(2, ["1.5"]), (3, ["0.9", "-0.9", "0.9"])])
def test_impossible_correlations_are_refused(tmp_path, size, correlations):
    with pytest.raises(InputError, match="No effects can have these correlations"):
        build(tmp_path, DATA, effects(size, correlations))


def test_each_correlation_has_the_marginal_of_lkj_and_the_effects_follow_it(tmp_path):
    names, text = with_lkj(size := 5, eta := 2)
    model, rows = build(tmp_path, DATA, text)
    values = model.prior(rows, 4000, np.random.default_rng(0)).parameters()
    shape = eta - 1 + size / 2
    for name in names:
        assert stats.kstest(values[name], stats.beta(shape, shape, -1, 2).cdf).pvalue > 1e-4
    third, fourth, r = (values["u3[0]"] - 3) / 2, (values["u4[0]"] - 4) / 2, values["r_3_4"]
    assert stats.kstest((fourth - r * third) / np.sqrt(1 - r**2), "norm").pvalue > 1e-4


def test_no_statement_grows_faster_than_the_number_of_effects(tmp_path):
    model, _ = build(tmp_path, DATA, with_lkj(size := 20, 2)[1])
    assert max(len(in_order([prior.log_density])) for prior in model.program.priors.values()) < 15 * size
