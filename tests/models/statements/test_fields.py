"""Random walks, autoregressions, Gaussian processes and known covariances, against their covariances written out."""

from dataclasses import dataclass

import gaussian
import numpy as np
import pandas as pd
import pytest
from modelling import assert_gradient_is_right, build, log_jacobian, points
from scipy import stats

from bayeswf.core.errors import InputError
from bayeswf.evaluate.validation.scoring import integrand_of
from bayeswf.stats.integrate import integrate

T = np.array([3, 4, 6, 7, 8, 12, 13, 15.0])
X = np.array([0.3, -1.0, 2.2, 0.9, 1.4, -0.2, 3.1, 0.0])
SITE = np.array(list("abababab"))
LABELS = np.array(list("hcafbgde"))
Y = np.array([0.4, 1.1, -0.3, 0.8, 1.9, 0.2, -0.7, 0.5])
DATA = {"t": T, "x": X, "site": SITE, "g": LABELS, "y": Y, "n": [2, 0, 5, 1, 3, 3, 0, 7]}
KIN = gaussian.gp(X, 1, 1, "matern32") * np.outer(1 + T / 20, 1 + T / 20)
ROWS, NOISE = np.arange(8), 0.5


@dataclass(frozen=True)
class Case:
    statement: str
    covariance: object  # of the rows, from the two scales

    def build(self, folder, likelihood=f"y ~ normal(a + u, {NOISE})", scales="s ~ lognormal(0, 0.3)\nr ~ beta(4, 4)"):
        pd.DataFrame(KIN, LABELS, LABELS).iloc[::-1].to_csv(folder / "kin.csv")
        return build(folder, DATA, f"a ~ normal(0, 1)\n{scales}\n{self.statement}\n{likelihood}")[0]


CASES = {
    "walk": Case("u[t] ~ random_walk(s)", lambda s, r: gaussian.walk(T, s)),
    "walks": Case("u[site, t] ~ random_walk(s)", lambda s, r: gaussian.walk(T, s) * (SITE[:, None] == SITE)),
    "ar1": Case("u[t] ~ ar1(-r, s)", lambda s, r: gaussian.ar1(T, -r, s)),
    "gp": Case("u[x] ~ gp(s, r)", lambda s, r: gaussian.gp(X, s, r)),
    "plane": Case(
        'u[x, t] ~ gp(s, 9 * r, cov="matern52")',
        lambda s, r: gaussian.gp(np.column_stack([X, T]), s, 9 * r, "matern52"),
    ),
    "kin": Case('u[g] ~ known_covariance(s, cov="kin.csv")', lambda s, r: s**2 * KIN),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def at_rows(draws, rows=ROWS):
    return draws.value("u", rows)


def free_rows(covariance, rows):
    return rows[covariance.diagonal()[rows] > 0]


@pytest.mark.parametrize(
    "name", ["ar1", *(pytest.param(each, marks=pytest.mark.slow) for each in ("walks", "plane", "kin"))]
)
def test_the_kernel_has_the_joint_normal_density_and_its_gradient(tmp_path, name):
    """The rows leave gaps, across which a chain's step is longer."""
    case, rows = CASES[name], np.array([0, 1, 3, 4, 6, 7])
    density = case.build(tmp_path, "n ~ poisson_log(a + u)").density_on(rows)
    density, position = density.retuned(points(density, 6))
    position = position[:, :2]
    assert_gradient_is_right(density, position)
    draws, heights = density.unfold(position), density.entry().evaluate(position)[0]
    for at, height in enumerate(heights):
        a, s, r = (draws.parameters()[key][at] for key in "asr")
        covariance, u = case.covariance(s, r), at_rows(draws)[:, at]
        free = free_rows(covariance, rows)
        prior = stats.multivariate_normal.logpdf(u[free], cov=covariance[np.ix_(free, free)])
        assert draws.log_prior()["u"][at] == pytest.approx(prior, abs=1e-4)
        rest = stats.norm.logpdf(a) + stats.lognorm.logpdf(s, 0.3) + stats.beta.logpdf(r, 4, 4)
        rest += stats.poisson.logpmf(np.array(DATA["n"])[rows], np.exp(a + u[rows])).sum()
        assert height == pytest.approx(prior + rest + log_jacobian(density, position[:, at]), abs=1e-4)


@pytest.mark.slow
def test_under_normal_noise_the_vector_is_standard_normal_at_any_scales(tmp_path):
    """That is what leaves no funnel, even where a walk is scaled by hand."""
    case = Case("u[t] ~ random_walk(1)\nv[site, t] ~ ar1(r, s)", None)
    density = case.build(tmp_path, "y ~ normal(a + r * u + r * x * v, s)").density_on(ROWS)
    density, position = density.retuned(points(density, 6))
    position = 2 * position
    places = density.layout.placement.places
    np.testing.assert_allclose(density.entry().evaluate(position)[1][places], -position[places], atol=1e-6)


@each_case
@pytest.mark.parametrize(("trained", "unit"), [(ROWS, [3]), (ROWS, [2, 3, 4, 7]), ([0, 1, 4, 5], [2, 4, 6, 7])])
def test_a_unit_is_scored_with_its_levels_integrated_out_given_the_rest(tmp_path, case, trained, unit):
    trained, unit = np.array(trained), np.array(unit)
    draws = case.build(tmp_path).prior(trained, 6, np.random.default_rng(1))
    found = integrate(integrand_of(draws.effects(unit)), draws.size, np.random.default_rng(2)).log_value
    for at in range(draws.size):
        a, s, r = (draws.parameters()[key][at] for key in "asr")
        covariance = case.covariance(s, r)
        others = free_rows(covariance, np.setdiff1d(trained, unit))
        mean, left = gaussian.given(covariance, unit, others, at_rows(draws, others)[:, at])
        expected = stats.multivariate_normal.logpdf(Y[unit], a + mean, left + NOISE**2 * np.eye(len(unit)))
        assert found[at] == pytest.approx(expected, abs=2e-3)


@each_case
def test_seen_unseen_and_forgotten_levels_are_one_draw_of_the_prior(tmp_path, case):
    """Each row is asked for by itself, as the blocks of a forecast are."""
    model, size = case.build(tmp_path), 3000
    draws = model.prior(np.array([1, 2, 5]), size, np.random.default_rng(3), fixed={"s": 1.3, "r": 0.6})
    covariance = case.covariance(1.3, 0.6)
    error = np.sqrt((np.outer(covariance.diagonal(), covariance.diagonal()) + covariance**2) / size)
    for sample in (draws, draws.forget(np.array([2]))):
        u = np.vstack([at_rows(sample, np.array([row])) for row in ROWS])
        assert (np.abs(u @ u.T / size - covariance) <= 4.5 * error).all()


def test_series_have_their_own_scales_and_one_that_is_left_out_draws_its_own(tmp_path):
    case = Case("u[site, t] ~ random_walk(tau)", None)
    model = case.build(tmp_path, scales="s ~ lognormal(0, 0.3)\ntau[site] ~ lognormal(log(s), 0.4)")
    draws, unit = model.prior(ROWS, 40, np.random.default_rng(4), fixed={"a": 0.2, "s": 0.7}), np.arange(1, 8, 2)
    found = integrate(integrand_of(draws.effects(unit)), draws.size, np.random.default_rng(5)).log_value
    taus = stats.lognorm.ppf((np.arange(400) + 0.5) / 400, 0.4, scale=0.7)
    covariances = (gaussian.walk(T[unit], tau, origin=3) + NOISE**2 * np.eye(4) for tau in taus)
    expected = np.mean([stats.multivariate_normal.pdf(Y[unit] - 0.2, cov=each) for each in covariances])
    assert np.exp(found).mean() == pytest.approx(expected, abs=max(4 * np.exp(found).std() / 40**0.5, expected / 100))


@pytest.mark.parametrize(
    ("times", "steps"),
    [
        ([10, 20, 40, 50], [0, 1, 3, 4]),
        ([0, 2, 5, 7], [0, 2, 5, 7]),
        ([0.25, 0.5, 1.0, 1.25], [0, 1, 3, 4]),
        (["2024-01-01", "2024-02-01", "2024-03-01", "2025-03-01"], [0, 1, 2, 14]),
        (["2024-01-04", "2024-01-05", "2024-01-08", "2024-01-09"], [0, 1, 4, 5]),
    ],
)
def test_an_autoregression_counts_whole_steps(tmp_path, times, steps):
    model, rows = build(tmp_path, {"t": times, "y": Y[:4]}, "u[t] ~ ar1(0.6, 1)\ny ~ normal(u, 1)")
    draws = model.prior(rows, 3, np.random.default_rng(0))
    expected = stats.multivariate_normal.logpdf(at_rows(draws, rows).T, cov=gaussian.ar1(np.array(steps), 0.6, 1))
    np.testing.assert_allclose(draws.log_prior()["u"], expected)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("u ~ random_walk(1)", "is not so indexed"),
        ("u[1:3] ~ gp(1, 1)", "is not so indexed"),
        ("u[site] ~ random_walk(1)", "holds labels"),
        ("u[x] ~ ar1(0.5, 1)", "equal steps"),
        ("u[t] ~ ar1(1, 1)", "above -1 and below 1"),
        ("u[t] ~ random_walk(1, lower=0)", "cannot be truncated"),
        ("u[t] ~ random_walk(exp(x))", "must be the same for all the levels"),
        ("v[t] ~ normal(0, 1)\nu[t, x] ~ gp(exp(v), 1)", "must be the same for all the levels"),
        ("v[t] ~ random_walk(1)\nu[t, x] ~ random_walk(exp(v))", "both have linked levels"),
        ('u[x] ~ gp(1, 1, cov="periodic")', "no kernel"),
        ("u[g] ~ known_covariance(1)", "name of its file"),
        ('u[g] ~ known_covariance(1, cov="absent.csv")', "There is no file"),
        ("u[t] ~ random_walk(1)\nd = u[new]", "depends on the column 't'"),
    ],
)
def test_a_field_that_means_nothing_is_refused(tmp_path, statements, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, DATA, f"{statements}\ny ~ normal(u, 1)")


def related(folder, text, formula='y ~ (1 | gr(g, cov="kin.csv"))'):
    (folder / "kin.csv").write_text(text)
    return build(folder, {"g": [7, 8, 7, 8], "x": X[:4], "y": Y[:4]}, {"formula": formula})[0]


@pytest.mark.parametrize(
    "text",
    [
        ",7,8\n7,2,0.5\n8,0.5,1\n",
        '"8","7"\n"7",0.5,2\n"8",1,0.5\n',
        "\ufeffid;007;008;009\r\n007;2;0,5;0\r\n008;0,5;1;0\r\n009;0;0;1\r\n\r\n",
    ],
)
def test_a_covariance_is_matched_by_label_however_its_file_is_written(tmp_path, text):
    draws = related(tmp_path, text).prior(np.arange(4), 3, np.random.default_rng(0), fixed={"sd_g_Intercept": 1})
    effects = draws.value("r_g_Intercept", np.arange(2)).T
    expected = stats.multivariate_normal.logpdf(effects, cov=[[2, 0.5], [0.5, 1]])
    np.testing.assert_allclose(draws.log_prior()["r_g_Intercept"], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no matrix"),
        (",7,9\n7,1,0\n9,0,1\n", "no row for '8'"),
        (",7,8\n7,1,0\n9,0,1\n", "every label once"),
        (",7,8\n7,1,0.2\n8,0.3,1\n", "the other way"),
        (",7,8\n7,1,NA\n8,0,1\n", "'NA' is not a covariance"),
        (",7,8\n7,1,0,0\n8,0,1\n", "has 3 entries"),
        (",7,8\n7,1\n8,,1\n", "no entry for '7' with '8'"),
        (",7,8\n7,0,3\n8,3,0\n", "eigenvalue"),
    ],
)
def test_a_faulty_covariance_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        related(tmp_path, text)


def test_twins_share_their_slopes(tmp_path):
    text = ",7,8\n7,1,1\n8,1,1\n"  # twins, whose matrix is singular
    draws = related(tmp_path, text, 'y ~ (x || gr(g, cov="kin.csv"))').prior(np.arange(4), 5, np.random.default_rng(0))
    values = draws.parameters()
    np.testing.assert_allclose(values["r_g_x[7]"], values["r_g_x[8]"], atol=1e-3 * values["sd_g_x"].max())
