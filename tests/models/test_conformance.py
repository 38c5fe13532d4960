"""Every adapter, held to each capability that it claims: against a closed form, and against its other capabilities.

A new adapter adds a line to `CASES`, which writes one of the two reference models in its own way.
"""

import pickle
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import toys
from modelling import write
from scipy import special, stats

import bayeswf
from bayeswf.core.protocols import needs
from bayeswf.core.protocols.censoring import censored_kinds
from bayeswf.inference.cluster.parcel import Portable
from bayeswf.models import ADAPTERS
from bayeswf.run.context import RunContext

GROUP, ERROR = np.repeat(list("abcdef"), 2), np.tile([0.6, 1.0], 6)
Y = np.array([2.1, 1.6, -0.4, 0.3, 1.3, 0.2, 3.0, 3.8, -1.2, -0.1, 0.9, 1.9])
COUNT = np.array([3, 0, 2, 5, 1, 4, 2, 2, 6, 3, 1, 4])
DATA = {"y": Y, "g": GROUP, "s": ERROR, "n": COUNT, "unread": "private"}
ROWS, FIRST_GROUP, LATER_ROWS = np.arange(12), np.arange(2), np.arange(2, 12)
MCSES = 4.5  # a sound fit misses by more once in 100,000 times


class Groups:
    """Normal responses with known errors, round a mean that varies by group."""

    response, observed, columns, is_discrete = "y", Y, {"y", "g", "s"}, False
    main, main_prior = "Intercept", stats.norm(0, 2)

    def log_prior(self, values):
        spread, effects = values["sd_g_Intercept"], [x for name, x in values.items() if name.startswith("r_g")]
        return {
            "Intercept": self.main_prior.logpdf(values["Intercept"]),
            "sd_g_Intercept": stats.halfnorm.logpdf(spread),
            "r_g_Intercept": stats.norm.logpdf(effects, 0, spread).sum(axis=0),
        }

    def law(self, values, rows):
        by_group = [draws for name, draws in values.items() if name.startswith("r_g")]  # Stan numbers its levels
        effects = np.array(by_group)[np.searchsorted(np.unique(GROUP), GROUP[rows])]
        return stats.norm(values["Intercept"] + effects, ERROR[rows, None])

    def posterior_mean(self, rows):
        """The mean is normal given the groups' SD, which is integrated over on a grid."""
        spreads, means, weights = np.linspace(0.005, 6, 600), [], []
        for spread in spreads:
            covariance = self.main_prior.var() + self._covariance(spread, rows)
            means.append(self.main_prior.var() * np.linalg.solve(covariance, Y[rows]).sum())
            weights.append(stats.multivariate_normal.pdf(Y[rows], cov=covariance) * stats.halfnorm.pdf(spread))
        return np.average(means, weights=weights)

    def log_lik_of_new_group(self, values, draw, rows):
        covariance = self._covariance(values["sd_g_Intercept"][draw], rows)
        return stats.multivariate_normal.logpdf(Y[rows] - values["Intercept"][draw], cov=covariance)

    def _covariance(self, spread, rows):
        return spread**2 * (GROUP[rows, None] == GROUP[rows]) + np.diag(ERROR[rows] ** 2)


class Counts:
    """Poisson counts with one rate, whose gamma prior is conjugate."""

    response, observed, columns, is_discrete = "n", COUNT, {"n"}, True
    main, main_prior = "rate", stats.gamma(3)

    def log_prior(self, values):
        return {"rate": self.main_prior.logpdf(values["rate"])}

    def law(self, values, rows):
        return stats.poisson(np.tile(values["rate"], (len(rows), 1)))

    def posterior_mean(self, rows):
        return (3 + COUNT[rows].sum()) / (1 + len(rows))


@dataclass(frozen=True)
class Case:
    reference: Groups | Counts
    spec: dict
    files: dict = field(default_factory=dict)


PYTHON = """
import pymc as pm

def build(data):
    codes, levels = data.g.factorize()
    with pm.Model(coords={"g": levels}) as model:
        mean, spread = pm.Normal("Intercept", 0, 2), pm.HalfNormal("sd_g_Intercept", 1)
        effects = pm.Normal("r_g_Intercept", 0, spread, dims="g")
        pm.Normal("y", mean + effects[codes], data.s.to_numpy(), observed=data.y)
    return model
"""
STAN = """
data { int N; int J; array[N] int g; vector[N] s; vector[N] y; }
parameters { real Intercept; real<lower=0> sd_g_Intercept; vector<multiplier=sd_g_Intercept>[J] r_g_Intercept; }
model {
  Intercept ~ normal(0, 2);
  sd_g_Intercept ~ normal(0, 1);
  r_g_Intercept ~ normal(0, sd_g_Intercept);
  y ~ normal(Intercept + r_g_Intercept[g], s);
}
generated quantities {
  vector[N] mu = Intercept + r_g_Intercept[g], log_lik;
  array[N] real y_rep = normal_rng(mu, s);
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu[n], s[n]);
}
"""


def stan_draws():
    """Exact draws of the rate, as a table that holds their log-likelihood."""
    rate = np.random.default_rng(6).gamma(3 + COUNT.sum(), 1 / (1 + len(COUNT)), 1400)
    columns = {f"log_lik.{row + 1}": stats.poisson.logpmf(COUNT[row], rate) for row in ROWS}
    return pd.DataFrame({"rate": rate, **columns}).to_csv(index=False)


PRIORS = {"Intercept": "normal(0, 2)", "sd": "half_normal(1)"}
CASES = {
    "formula": Case(Groups(), {"formula": "y | se(s) ~ 1 + (1 | g)", "priors": PRIORS}),
    "model": Case(Counts(), {"model": "rate ~ gamma(3, 1)\nn ~ poisson(rate)"}),
    "stan": Case(Groups(), {"stan": "g.stan", "inputs": {"J": "levels(g)", "g": "index(g)"}}, {"g.stan": STAN}),
    "python": Case(Groups(), {"python": "groups.py:build"}, {"groups.py": PYTHON}),
    "fit": Case(Counts(), {"fit": "draws.csv", "response": "n", "discrete": True}, {"draws.csv": stan_draws()}),
    "rate_of": Case(Counts(), {"rate_of": "n", "shape": 3}),
}


@dataclass(frozen=True)
class Subject:
    """A case, run and saved. `values` are the draws of the sampled scalars, by name."""

    reference: Groups | Counts
    folder: object
    run: bayeswf.Run
    model: object
    fit: object
    values: dict

    @property
    def law(self):
        return self.reference.law(self.values, ROWS)


# PyTensor compiles a function for each capability of a Python model.
KINDS = [pytest.param(kind, marks=pytest.mark.slow if kind == "python" else ()) for kind in [*ADAPTERS, "rate_of"]]


@pytest.fixture(scope="module", params=KINDS)
def subject(request, tmp_path_factory):
    assert request.param in CASES, f"the adapter '{request.param}' needs a line in CASES"
    case, folder = CASES[request.param], tmp_path_factory.mktemp(request.param)
    assert request.param in case.spec
    for name, text in case.files.items():
        (folder / name).write_text(text)
    spec = case.spec | {"derived": {"twice": f"2 * {case.reference.main}"}}
    path = write(folder, DATA, {"m": spec}, sampling={"chains": 2, "draws": 700, "warmup": 200})
    with pytest.MonkeyPatch.context() as monkeypatch:
        toys.register(monkeypatch)
        run = bayeswf.run_workflow(path, out=folder / "run")
        fit = run.fits["m"]
        yield Subject(case.reference, folder, run, run.study.models["m"], fit, fit.parameters(defined=False))


def claimed(capability):
    if not capability:
        pytest.skip("the adapter does not claim this capability")
    return capability


def log_lik(reference, values, rows):
    law, observed = reference.law(values, rows), reference.observed[rows, None]
    return law.logpmf(observed) if reference.is_discrete else law.logpdf(observed)


def assert_follow(values, law):
    """Each value is a draw from its own law, so its rank there is uniform. Ties of counts are broken at random."""
    below = law.cdf(values - 1) if isinstance(law.dist, stats.rv_discrete) else law.cdf(values)
    ranks = below + np.random.default_rng(0).uniform(size=values.shape) * (law.cdf(values) - below)
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 1e-4


def assert_density_is_the_sum_of_its_parts(reference, fit):
    """Prior plus pointwise scores of the training rows plus the Jacobian of the map to the values, by differences."""
    density, step = claimed(fit.offers.density), 1e-5

    def values_at(position):
        return np.array(list(density.at(position).parameters(defined=False).values()))

    for point in density.position.T[:3, :, None]:
        shifts = step * np.eye(len(point))
        _, log_jacobian = np.linalg.slogdet((values_at(point + shifts) - values_at(point - shifts)) / (2 * step))
        values = density.at(point).parameters(defined=False)
        parts = sum(reference.log_prior(values).values()) + log_lik(reference, values, fit.rows).sum() + log_jacobian
        np.testing.assert_allclose(density.log_density(point), parts, atol=1e-6)


def test_the_model_describes_itself_as_its_candidate_did(subject):
    model, reference = subject.model, subject.reference
    assert model.responses == (reference.response,) == model.columns[:1]
    assert set(model.columns) == reference.columns == subject.run.study.columns
    assert bool(model.discrete) == reference.is_discrete
    np.testing.assert_array_equal(model.observed(ROWS)[reference.response], reference.observed)
    assert {info.name for info in model.parameter_info} == {name.partition("[")[0] for name in subject.values}
    assert model.statements(ROWS)
    assert not censored_kinds(model, ROWS)


def test_the_draws_offer_just_what_the_model_promised(subject):
    capabilities = [each for each in vars(needs).values() if isinstance(each, needs.DrawsCapability)]
    promised = {each.gives for each in capabilities if each.is_met(subject.model)}
    assert promised == {each.gives for each in capabilities if each.find(subject.fit.offers)}


def test_the_posterior_mean_is_the_exact_one(subject):
    summary = subject.run.results.models["m"].parameters[subject.reference.main]
    assert abs(summary.mean - subject.reference.posterior_mean(ROWS)) < MCSES * summary.mcse


def test_expressions_and_selections_see_the_same_draws(subject):
    fit, main, chosen = subject.fit, subject.reference.main, np.array([5, 0, 5])
    assert fit.size == len(subject.values[main]) == len(fit.sample_stats["lp"])
    np.testing.assert_allclose(fit.parameters()["twice"], 2 * subject.values[main])
    np.testing.assert_array_equal(fit.evaluate(f"{main} > 1"), subject.values[main] > 1)
    np.testing.assert_allclose(fit.select(chosen).parameters()[main], subject.values[main][chosen])


def test_pointwise_scores(subject):
    rows = np.array([7, 2, 3])
    found = claimed(subject.fit.offers.pointwise).log_lik(rows)
    np.testing.assert_allclose(found, log_lik(subject.reference, subject.values, rows), atol=1e-9)


def test_prior_densities(subject):
    found, exact = claimed(subject.fit.offers.prior_density).log_prior(), subject.reference.log_prior(subject.values)
    assert found.keys() == exact.keys()
    for name, density in exact.items():
        np.testing.assert_allclose(found[name], density, atol=1e-8)


def test_the_density_is_prior_plus_scores_plus_jacobian(subject):
    assert_density_is_the_sum_of_its_parts(subject.reference, subject.fit)
    density = subject.fit.offers.density
    again = density.at(density.position).parameters(defined=False)
    np.testing.assert_allclose(list(again.values()), list(subject.values.values()), atol=1e-12)


def test_a_refit_sees_only_its_own_rows(subject):
    claimed(subject.model.offers.refits)
    rows = np.delete(ROWS, [1, 7])
    with RunContext(seed=1) as context:
        refit = context.fit(subject.model, rows, "part")
    np.testing.assert_array_equal(refit.rows, rows)
    held_out = claimed(refit.offers.pointwise).log_lik(np.array([1, 7]))
    np.testing.assert_allclose(held_out, log_lik(subject.reference, refit.parameters(), [1, 7]), atol=1e-9)
    assert_density_is_the_sum_of_its_parts(subject.reference, refit)


def test_cdfs(subject):
    reference = subject.reference
    below, up_to = claimed(subject.fit.offers.cdfs).log_cdf(ROWS)[reference.response]
    np.testing.assert_allclose(np.exp(up_to), subject.law.cdf(reference.observed[:, None]), atol=1e-9)
    jump = np.exp(log_lik(reference, subject.values, ROWS)) if reference.is_discrete else 0
    np.testing.assert_allclose(np.exp(up_to) - np.exp(below), jump, atol=1e-9)


def test_means(subject):
    found = claimed(subject.fit.offers.means).expectation(ROWS)[subject.reference.response]
    np.testing.assert_allclose(found, subject.law.mean(), atol=1e-9)


def test_simulation_agrees_with_the_cdf(subject):
    simulation = claimed(subject.fit.offers.simulation)
    assert_follow(simulation.simulate(ROWS, np.random.default_rng(1))[subject.reference.response], subject.law)


def test_new_rows_are_predicted_by_the_same_law(subject):
    (forecasts,) = claimed(subject.fit.offers.new_rows).forecast([ROWS], np.random.default_rng(2))
    forecast = forecasts[subject.reference.response]
    np.testing.assert_allclose(forecast.expected, subject.law.mean(), atol=1e-9)
    assert_follow(forecast.drawn, subject.law)


def test_effects_integrate_to_the_likelihood_of_a_new_group(subject):
    effects = claimed(subject.fit.offers.effects).effects(FIRST_GROUP)
    if isinstance(subject.reference, Counts):
        assert effects is None
        return
    grid, step = np.linspace(-12, 12, 2001, retstep=True)
    for draw in range(3):
        terms = effects.terms(grid[None], np.full(len(grid), draw))
        exact = subject.reference.log_lik_of_new_group(subject.values, draw, FIRST_GROUP)
        assert special.logsumexp(terms.sum(axis=0)) + np.log(step) == pytest.approx(exact, abs=1e-6)


def test_fresh_effects_come_from_their_prior_and_move_no_other_row(subject):
    fresh = claimed(subject.fit.offers.fresh_effects).forget(FIRST_GROUP)
    unmoved = log_lik(subject.reference, subject.values, LATER_ROWS)
    np.testing.assert_allclose(fresh.offers.pointwise.log_lik(LATER_ROWS), unmoved, atol=1e-9)
    if isinstance(subject.reference, Groups):
        means = fresh.offers.means.expectation(FIRST_GROUP)["y"][0]
        assert_follow(means, stats.norm(subject.values["Intercept"], subject.values["sd_g_Intercept"]))


def test_prior_draws(subject):
    reference, rng = subject.reference, np.random.default_rng(3)
    prior_draws = claimed(subject.model.offers.prior_draws)
    assert_follow(prior_draws.prior(ROWS, 2000, rng).parameters()[reference.main], reference.main_prior)
    assert (prior_draws.prior(ROWS, 5, rng, fixed={reference.main: 1.5}).parameters()[reference.main] == 1.5).all()


def test_top_level_prior_draws(subject):
    drawn = claimed(subject.fit.offers.top_level_prior).top_level_prior(1000, np.random.default_rng(4))
    assert_follow(drawn[subject.reference.main], subject.reference.main_prior)
    assert not any("[" in name for name in drawn)


def test_a_widened_prior_has_twice_the_spread(subject):
    reference, wider = subject.reference, claimed(subject.model.offers.rescaling).widened(2)
    drawn = claimed(wider.offers.prior_draws).prior(ROWS, 20_000, np.random.default_rng(5)).parameters()
    assert drawn[reference.main].std() == pytest.approx(2 * reference.main_prior.std(), rel=0.06)
    assert wider.fingerprint != subject.model.fingerprint


def test_fake_responses_replace_only_their_rows(subject):
    name, observed = subject.reference.response, subject.reference.observed
    fake = claimed(subject.model.offers.fake_responses).with_responses(FIRST_GROUP, {name: np.array([8.0, 9.0])})
    np.testing.assert_array_equal(fake.observed(ROWS)[name], [8, 9, *observed[LATER_ROWS]])
    np.testing.assert_array_equal(subject.model.observed(ROWS)[name], observed)
    assert fake.fingerprint != subject.model.fingerprint


def test_a_model_that_travels_keeps_its_density(subject):
    claimed(isinstance(subject.model, Portable))
    arrived = pickle.loads(pickle.dumps(subject.model.portable()))
    assert arrived.density_on(ROWS).key == subject.model.density_on(ROWS).key


def test_a_stored_fit_reopens_the_same(subject):
    reopened = bayeswf.load_run(subject.folder / "run")
    fit, again = subject.fit, reopened.fits["m"]
    assert "unread" not in reopened.study.table
    assert (again.health, again.model.responses) == (fit.health, fit.model.responses)
    np.testing.assert_array_equal(again.rows, fit.rows)
    np.testing.assert_array_equal(again.sample_stats["lp"], fit.sample_stats["lp"])
    for defined in (True, False):
        was, is_now = fit.parameters(defined), again.parameters(defined)
        assert list(is_now) == list(was)
        np.testing.assert_allclose(list(is_now.values()), list(was.values()), atol=1e-12)
    if pointwise := again.offers.pointwise:
        np.testing.assert_allclose(pointwise.log_lik(ROWS), log_lik(subject.reference, subject.values, ROWS), atol=1e-9)
