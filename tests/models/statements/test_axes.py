"""One parameter read through several columns, against the normal model in which everything has a closed form."""

import numpy as np
import pandas as pd
import pytest
from modelling import assert_gradient_is_right, build, fit, log_jacobian, points, results
from scipy import special, stats

from bayeswf.core.errors import InputError
from bayeswf.inference.curvature import Curvature

PAIRED = "ability[home] ~ normal(0, 2)\ny ~ normal(ability[home] - ability[away], 1)"
POOLED = "tau ~ half_normal(2)\n" + PAIRED.replace("0, 2", "0, tau")


def games(size=30):
    """A never plays at home, X plays once, and Y and Z play once, against each other."""
    rng = np.random.default_rng(3)
    pairs = [rng.choice(list("BCDEF"), 2, replace=False).tolist() for _ in range(size - 5)]
    home, away = zip(*pairs, "BA", "CA", "DA", "BX", "YZ", strict=True)
    data = pd.DataFrame({"home": home, "away": away, "fold": np.arange(size) % 3})
    return data.assign(y=contrasts(data) @ rng.normal(0, 2, 9) + rng.normal(size=size))


def contrasts(data):
    teams = np.array(sorted({*data.home, *data.away}))
    return (data.home.to_numpy(str)[:, None] == teams) * 1.0 - (data.away.to_numpy(str)[:, None] == teams)


def log_marginal(data, rows):
    x = contrasts(data)[rows]
    return stats.multivariate_normal(cov=4 * x @ x.T + np.eye(len(x))).logpdf(data.y[rows])


def test_every_method_gives_the_closed_form(tmp_path):
    data = games()
    methods = ["loo", {"kfold": {"folds": "fold"}}, {"lgo": {"group": "away"}}, "bayes_factor"]
    model = {"model": PAIRED, "hypotheses": "ability[A] > ability[B]"}
    found = results(tmp_path, data, {"m": model}, validation=methods)
    x, everything = contrasts(data), np.ones(len(data), dtype=bool)
    covariance = np.linalg.inv(x.T @ x + np.eye(9) / 4)
    mean = covariance @ x.T @ data.y.to_numpy()
    for team, expected in zip("ABCDEFXYZ", mean, strict=True):
        summary = found.models["m"].parameters[f"ability[{team}]"]
        assert abs(summary.mean - expected) < 5 * summary.mcse
    gap = np.array([1, -1, *[0] * 7])
    (claim,) = found.models["m"].hypotheses.values()
    assert claim.probability == pytest.approx(stats.norm.cdf(gap @ mean / np.sqrt(gap @ covariance @ gap)), abs=0.04)

    whole, rows = log_marginal(data, everything), np.arange(len(data))
    by_fold = 0
    for row in rows:
        training = (data.fold != data.fold[row]).to_numpy()
        by_fold += log_marginal(data, training | (rows == row)) - log_marginal(data, training)
    expected = {
        "loo": sum(whole - log_marginal(data, rows != row) for row in rows),
        "kfold": by_fold,
        "lgo": sum(whole - log_marginal(data, (data.away != team).to_numpy()) for team in set(data.away)),
    }
    for method, elpd in expected.items():
        assert found.validation[method].models["m"].elpd == pytest.approx(elpd, abs=0.5), method
    assert found.validation["bayes_factor"].models["m"].log_marginal_likelihood == pytest.approx(whole, abs=0.05)


def test_a_row_owns_the_levels_that_it_alone_uses_in_either_column(tmp_path):
    posterior = fit(tmp_path, games(), POOLED)
    assert posterior.own_effects(posterior.rows) == {28: ("ability[X]",), 29: ("ability[Y]", "ability[Z]")}
    touches = posterior.effects(np.array([29])).touches
    assert sorted(touches[0]) == [0, 1]


def test_pooled_abilities_agree_with_quadrature(tmp_path):
    data, taus = games(), np.linspace(0.025, 9.975, 200)
    x, rows = contrasts(data), np.arange(len(data))

    def log_evidence(kept):
        spectrum, vectors = np.linalg.eigh(x[kept] @ x[kept].T)
        given_tau = stats.norm.logpdf(data.y[kept].to_numpy() @ vectors, 0, np.sqrt(1 + taus[:, None] ** 2 * spectrum))
        return special.logsumexp(given_tau.sum(axis=1) + stats.halfnorm(0, 2).logpdf(taus)) + np.log(0.05)

    found = results(tmp_path, data, {"m": POOLED}, validation=["loo", "bayes_factor"]).validation
    whole = log_evidence(rows >= 0)
    loo = found["loo"].models["m"]
    assert abs(loo.elpd - sum(whole - log_evidence(rows != row) for row in rows)) < 4 * loo.mcse
    assert found["bayes_factor"].models["m"].log_marginal_likelihood == pytest.approx(whole, abs=0.05)


def test_definitions_and_joint_priors_follow_the_view(tmp_path):
    data = games()
    model, rows = build(
        tmp_path,
        data,
        """r ~ lkj(1)
        z[home], defence[home] ~ multi_normal([0, 0], [1, 3], [r])
        attack[home] = 2 * z[home]
        edge[home] ~ normal(0, 1)
        y ~ normal(edge[home] + attack[home] - attack[away] - defence[away], 1)""",
    )
    density = model.density_on(rows)
    position = points(density, 1)
    assert_gradient_is_right(density, position)
    value = {name: each[0] for name, each in density.values(position).items()}
    assert "z[A]" in value and "edge[A]" not in value

    def of(name, teams):
        return np.array([value[f"{name}[{team}]"] for team in teams])

    mean = of("edge", data.home) + 2 * (of("z", data.home) - of("z", data.away)) - of("defence", data.away)
    joint = stats.multivariate_normal(cov=[[1, 3 * value["r"]], [3 * value["r"], 9]])
    expected = stats.norm.logpdf(data.y, mean).sum() + stats.norm.logpdf(of("edge", set(data.home))).sum()
    expected += joint.logpdf(np.column_stack([of("z", "ABCDEFXYZ"), of("defence", "ABCDEFXYZ")])).sum() - np.log(2)
    logp = density.entry().evaluate(position)[0][0]
    assert logp - log_jacobian(density, position[:, 0]) == pytest.approx(expected, abs=1e-5)


def test_a_correlation_for_each_level_follows_the_view(tmp_path):
    text = """r[home] ~ uniform(-1, 1)
    a[home], b[home] ~ multi_normal([0, 0], [1, 1], [r[home]])
    y ~ normal(a[home] - b[away], 1)"""
    data = games()
    model, rows = build(tmp_path, data, text)
    density = model.density_on(rows)
    position = points(density, 1)
    value = {name: each[0] for name, each in density.values(position).items()}
    mean = [value[f"a[{home}]"] - value[f"b[{away}]"] for home, away in zip(data.home, data.away, strict=True)]
    expected = stats.norm.logpdf(data.y, mean).sum()
    for team in "ABCDEFXYZ":
        r, a, b = (value[f"{name}[{team}]"] for name in "rab")
        expected += stats.multivariate_normal(cov=[[1, r], [r, 1]]).logpdf([a, b]) - np.log(2)
    logp = density.entry().evaluate(position)[0][0]
    assert logp - log_jacobian(density, position[:, 0]) == pytest.approx(expected, abs=1e-5)


def test_no_row_uses_two_levels_of_a_plate(tmp_path):
    data = games()
    model, rows = build(tmp_path, data, PAIRED)
    density = model.density_on(rows)
    curvature, diagonal = Curvature(density.entry(), points(density)), np.full(9, np.nan)
    for levels in density.layout.plates(density.layout.design.structure.index_of(next(iter(density.layout.spans)))):
        diagonal[levels] = curvature.diagonal(levels)
    np.testing.assert_allclose(diagonal, 1 + 4 * (contrasts(data) ** 2).sum(axis=0), rtol=1e-6)


def names_of(folder, home, away, model=PAIRED):
    model, rows = build(folder, {"home": home, "away": away, "y": np.arange(len(home)) / 2}, model)
    return list(model.prior(rows, 1, np.random.default_rng(0)).parameters())


@pytest.mark.parametrize(
    ("home", "away", "labels"),
    [
        (["1.1", "2", "10"], ["2", "1.10", "1.10"], ["1.1", "1.10", "2", "10"]),
        (["007", "008", "007"], ["008", "009", "009"], ["007", "008", "009"]),
        (["1.0", "2.0", "2.0"], ["2", "1", "3"], ["1", "2", "3"]),
    ],
)
def test_labels_keep_their_spelling_across_the_columns(tmp_path, home, away, labels):
    assert names_of(tmp_path, home, away) == [f"ability[{label}]" for label in labels]


def test_the_reference_is_the_first_label_of_any_column(tmp_path):
    model = PAIRED.replace("ability[home] ~", "ability[contrast(home)] ~")
    assert names_of(tmp_path, list("bcb"), list("abc"), model) == ["ability[b]", "ability[c]"]


@pytest.mark.parametrize(
    ("home", "away", "model", "words"),
    [
        ("aba", "cdd", PAIRED, "share no label"),
        (["01", "02", "10"], ["10", "1", "2"], PAIRED, "writes '1' where another of its columns has '01'"),
        ("abc", "bca", PAIRED.replace("ability[away]", "ability[y]"), "depends on itself"),
        ("abc", "bca", PAIRED.replace("[away]", "[away, home]"), "not indexed as it was declared"),
        ("123", "231", PAIRED.replace("0, 2", "home, 2"), "one value for each home or away, but it depends on 'home'"),
    ],
)
def test_bad_readings_are_refused(tmp_path, home, away, model, words):
    with pytest.raises(InputError, match=words):
        names_of(tmp_path, list(home), list(away), model)
