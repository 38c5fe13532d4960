"""Moment matching within a row's own group, and without solving equations twice, against exact scores."""

from dataclasses import replace

import numpy as np
import pytest
from modelling import fit, results
from scipy import special, stats

from bayeswf.models.statements.ode.solver import _Solves

GROUPS, TIMES = 6, np.array([1.0, 1.5, 2, 2.5, 6])
PRIORS = "mu ~ normal(0, 2)\nslope[g] ~ normal(mu, 1)\nsigma ~ lognormal(-0.7, 0.3)\n"
EQUATIONS = {"start": 0, "states": {"size": {"initial": 0, "rate": "slope"}}}
GROWTH = {"model": PRIORS + "y ~ normal(size, sigma)", "ode": EQUATIONS}
SERIES = {"time": "t", "series": "g"}


def lines():
    """The late row of each series says most of its slope, and the first series' is an outlier."""
    rng = np.random.default_rng(0)
    g, t = np.repeat(np.arange(GROUPS), len(TIMES)), np.tile(TIMES, GROUPS)
    y = rng.normal(rng.normal(size=GROUPS)[g] * t, 0.5)
    y[len(TIMES) - 1] += 5
    return {"g": g, "t": t, "y": y}


def exact_scores(g, t, y):
    """Ratios of marginal likelihoods, which are normal given sigma."""
    sigmas, shared = np.exp(np.linspace(-2.5, 1, 60)), np.outer(t, t) * (4 + (g[:, None] == g))

    def evidence(kept):
        spread, turn = np.linalg.eigh(shared[kept][:, kept])
        given = stats.norm.logpdf(y[kept] @ turn, 0, np.sqrt(spread + sigmas[:, None] ** 2)).sum(axis=1)
        return special.logsumexp(given + stats.norm.logpdf(np.log(sigmas), -0.7, 0.3))

    rows = np.arange(len(y))
    return np.array([evidence(rows >= 0) - evidence(rows != row) for row in rows])


def assert_moves_as_the_kernel(posterior, near):
    draws = np.arange(5, 500, 50)
    start = posterior.position[:, draws]
    moved = start.copy()
    moved[near.coordinates] += np.random.default_rng(0).normal(0, 0.5, moved[near.coordinates].shape)
    (before, _), (after, own) = (near.terms(each[near.coordinates], draws) for each in (start, moved))
    np.testing.assert_allclose(after - before, posterior.log_density(moved) - posterior.log_density(start), atol=1e-7)
    np.testing.assert_allclose(own, posterior.at(moved).log_lik(near.unit)[0])


@pytest.mark.slow
def test_a_series_is_moved_with_the_noise_and_alone_is_solved_again(tmp_path, monkeypatch):
    posterior = fit(tmp_path, lines(), GROWTH, SERIES)
    group, everything = posterior.neighbourhoods(np.array([7]))
    assert (len(group.coordinates), group.rows.tolist()) == (2, [5, 6, 7, 8, 9])
    assert len(everything.coordinates) == len(posterior.position)
    assert_moves_as_the_kernel(posterior, group)
    assert_moves_as_the_kernel(posterior, everything)
    solved, compute = [], _Solves.compute
    monkeypatch.setattr(_Solves, "compute", lambda *given: solved.append(given[1].shape[1]) or compute(*given))
    for near in (group, everything):
        near.terms(posterior.position[near.coordinates, :9], np.arange(9))
    assert solved == [1, GROUPS]


@pytest.mark.slow
def test_matched_scores_of_equations_are_the_exact_ones_with_no_refit(tmp_path):
    score = results(tmp_path, lines(), {"m": GROWTH}, SERIES, validation="loo").validation["loo"].models["m"]
    matched = [each.unit for each in score.troubles if each.repair == "moment matching"]
    assert len(TIMES) - 1 in matched and score.refits == 0
    exact = exact_scores(**lines())
    np.testing.assert_allclose(np.array(score.pointwise.elpd)[matched], exact[matched], atol=4 * score.mcse)
    assert score.elpd == pytest.approx(exact.sum(), abs=4 * score.mcse)


@pytest.mark.slow
def test_a_group_with_correlated_effects_is_a_neighbourhood_only_with_all_its_rows(tmp_path):
    columns = lines() | {"y": np.random.default_rng(0).poisson(4, GROUPS * len(TIMES))}
    posterior = fit(tmp_path, columns, {"formula": "y ~ t + (1 + t | g)", "family": "poisson"})
    (near,) = posterior.neighbourhoods(np.array([7]))
    assert len(near.coordinates) == 2
    assert_moves_as_the_kernel(posterior, near)
    assert not replace(near, rows=near.rows[:-1]).is_complete
