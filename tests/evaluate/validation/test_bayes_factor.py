"""Bayes factors, DIC and AIC through whole workflows, and the rules for when they give no verdict."""

import textwrap

import modelling
import numpy as np
import pytest
import yaml
from scipy import special, stats

import bayeswf
from bayeswf.core.errors import InputError
from bayeswf.evaluate import validation
from bayeswf.evaluate.validation import bayes_factor, marginal
from bayeswf.evaluate.validation.marginal import Marginal
from bayeswf.run import runner
from bayeswf.run.context import RunContext

Y = np.array([0.9, -0.4, 1.3, 0.8, 0.2, 1.9, -0.2, 0.6, 0.9, 1.1, 1.4, 0.5])
X = np.linspace(-1, 1, 12)
HITS = np.array([3, 5, 2, 7, 4, 6, 1, 5, 8, 3, 4, 6])

MEANS = {
    "null": {"model": "m ~ uniform(-0.01, 0.01)\ny ~ normal(m, 1)"},
    "free": {"model": "m ~ normal(0, 1)\ny ~ normal(m, 1)"},
    "vague": {"model": "m ~ normal(0, 30)\ny ~ normal(m, 1)"},
}


def write(folder, models, method="bayes_factor", **keys):
    columns = {"y": Y, "x": X, "hits": HITS, "row": np.arange(12), "late": (X > 0).astype(int)}
    return modelling.write(folder, columns, models, validation=method, **keys)


def results(*args, **keys):
    return bayeswf.run_workflow(write(*args, **keys)).results


def codes(findings):
    return {(finding.code, finding.model) for finding in findings}


def exact(sd):
    return stats.multivariate_normal(cov=np.eye(12) + sd**2).logpdf(Y)


@pytest.fixture(scope="module")
def means(tmp_path_factory):
    models = MEANS | {"vague": MEANS["vague"] | {"prior_probability": 0.98}}
    return bayeswf.run_workflow(write(tmp_path_factory.mktemp("means"), models))


def test_bayes_factors_and_probabilities_match_the_closed_form(means):
    found = means.results.validation["bayes_factor"]
    assert (found.best, found.trusted, list(found.models)) == ("free", True, ["free", "null", "vague"])
    vague = found.models["vague"]
    assert abs(vague.log_bf - (exact(30) - exact(1))) < 4 * vague.log_bf_mcse
    odds = vague.posterior_probability / found.models["free"].posterior_probability
    assert odds == pytest.approx(98 * np.exp(vague.log_bf))
    assert sum(entry.posterior_probability for entry in found.models.values()) == pytest.approx(1)
    assert ("bf-prior-odds", "vague") in codes(means.results.findings)


def test_rescaled_priors_match_the_closed_form(means):
    moved = means.results.validation["bayes_factor"].models["vague"].sensitivity
    for label, factor in {"half as wide": 0.5, "twice as wide": 2}.items():
        assert abs(moved[label].value - (exact(30 * factor) - exact(factor))) < 4 * moved[label].se


def test_a_prior_that_cannot_be_rescaled_is_named(means):
    (note,) = (finding for finding in means.results.findings if finding.code == "bf-priors-not-rescaled")
    assert note.model == "null" and "priors of m could not" in note.message


def test_a_conclusion_that_hinges_on_the_priors_is_a_warning(tmp_path):
    models = {"null": MEANS["null"], "wide": {"model": "m ~ normal(0, 4)\ny ~ normal(m, 1)"}}
    assert exact(4) - exact(0) < np.log(3) < exact(2) - exact(0)
    assert ("bf-prior-sensitive", "null") in codes(results(tmp_path, models).findings)


def test_more_draws_are_taken_for_a_close_race_within_the_bound(means, monkeypatch):
    monkeypatch.setattr(marginal, "LEAST_ERROR", 0)
    with RunContext(1) as context:
        found = marginal.marginals({"free": means.fits["free"]}, context)["free"]
    assert found.draws == 16 * means.fits["free"].size
    assert abs(found.value - exact(1)) < 4 * found.mcse


def sound(value, mcse=0.01):
    return Marginal(value=value, mcse=mcse, draws=4000)


def doubtful(value, ceiling):
    return Marginal(value=value, mcse=0.9, draws=4000, fault="its terms are heavy-tailed", ceiling=ceiling)


@pytest.mark.parametrize(
    ("estimates", "best", "trusted"),
    [
        ([sound(-10), sound(-10.001), sound(-10.002)], "free", True),
        ([sound(-10), sound(-12), doubtful(-90, -60)], "free", True),
        ([sound(-10), sound(-12), doubtful(-90, -9)], None, False),
        ([sound(-10), sound(-12), doubtful(np.nan, np.nan)], None, False),
        ([doubtful(-10, 0), sound(-50), sound(-60)], None, False),
        ([sound(-10, 0.29), sound(-10.5, 0.29), sound(-60)], "free", False),
        ([sound(-10), sound(-12)], None, False),
    ],
    ids=["tie", "straw man", "could be best", "no number", "unreliable leader", "noisy", "failed fit"],
)
def test_the_verdict_rests_only_on_models_that_could_be_best(means, monkeypatch, estimates, best, trusted):
    found = dict(zip(["free", "null", "vague"], estimates, strict=False))
    monkeypatch.setattr(bayes_factor, "marginals", lambda *_: found)
    monkeypatch.setattr(bayes_factor, "sensitivity", lambda *_: ({}, []))
    outcome, _ = validation.evaluate(means.workflow.validation[0], means.workflow, means.study, means.fits, None)
    assert (outcome.best, outcome.trusted) == (best, trusted)
    assert all(np.isnan(entry.posterior_probability) for entry in outcome.models.values()) == (best is None)


def test_default_priors_are_refused_with_yaml_that_settles_it(tmp_path):
    model = {"formula": "y ~ x + (x | late)"}
    with pytest.raises(InputError, match="b_x") as caught:
        runner.prepare(write(tmp_path, {"m": model}))
    pasted = yaml.safe_load(textwrap.dedent(caught.value.remedy.split("\n\n")[1]))["models"]["m"]
    assert runner.prepare(write(tmp_path, {"m": model | pasted})).study.models["m"].default_priors(np.arange(12)) == {}


@pytest.mark.parametrize(
    ("models", "words"),
    [
        ({"a": "m ~ normal(mean(y), 1)\ny ~ normal(m, 1)"}, "computed from the data: m in a"),
        (
            {"a": "m ~ gamma(2, 1)\nhits ~ poisson(m)", "b": "m ~ normal(0, 9)\nhits ~ normal(m, 2)"},
            "b treats hits as continuous, and a as a count",
        ),
    ],
)
def test_meaningless_bayes_factors_are_refused(tmp_path, models, words):
    with pytest.raises(InputError, match=words):
        runner.prepare(write(tmp_path, {name: {"model": text} for name, text in models.items()}))


def test_aic_is_that_of_least_squares_whatever_the_priors(tmp_path):
    models = {"weak": {"formula": "y ~ x"}, "strong": {"formula": "y ~ x", "priors": {"b_x": "normal(3, 0.05)"}}}
    residuals = Y - np.polyval(np.polyfit(X, Y, 1), X)
    found = results(tmp_path, models, ["waic", "aic"]).validation["aic"]
    assert found.best is None and len(found.models) == 2
    for score in found.models.values():
        assert (score.p, score.elpd) == (3, pytest.approx(stats.norm.logpdf(residuals, 0, residuals.std()).sum() - 3))


def test_aic_is_explained_where_it_has_no_meaning(tmp_path):
    texts = {
        "pooled": "s ~ half_normal(1)\nu[late] ~ normal(0, s)\ny ~ normal(u[late], 1)",
        "at a bound": "m ~ uniform(-1, 0.5)\ny ~ normal(m, 1)",
        "ridge": "a ~ normal(0, 1)\nb ~ normal(0, 1)\ny ~ normal(a + b, 1)",
        "curved ridge": "a ~ lognormal(0, 0.3)\nb ~ normal(1, 0.3)\ny ~ normal(a * b, 1)",
    }
    found = results(tmp_path, {name: {"model": text} for name, text in texts.items()}, ["waic", "aic"])
    assert found.validation["aic"].models == {}
    expected = {("aic-hierarchical" if name == "pooled" else "aic-no-maximum", name) for name in texts}
    assert expected <= codes(found.findings)


def test_aic_is_not_given_under_separation(tmp_path):
    found = results(tmp_path, {"m": {"formula": "late ~ x", "family": "bernoulli"}}, ["waic", "aic"])
    assert ("aic-no-maximum", "m") in codes(found.findings)


def test_dic_plugs_in_the_mean_on_the_parameters_own_scale(tmp_path):
    model = {"model": "p[row] ~ beta(1, 1)\nhits ~ binomial(9, p[row])"}
    score = results(tmp_path, {"m": model}, ["waic", "dic"], sampling={"draws": 4000}).validation["dic"].models["m"]
    a, b, misses = HITS + 1, 10 - HITS, 9 - HITS
    variance = HITS**2 * special.polygamma(1, a) + misses**2 * special.polygamma(1, b) - 81 * special.polygamma(1, 11)
    assert abs(score.p - 2 * variance.sum()) < 4 * score.mcse
    assert score.elpd + score.p == pytest.approx(stats.binom.logpmf(HITS, 9, a / 11).sum(), abs=0.03)
