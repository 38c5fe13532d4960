"""The special terms as brms users write them, and beside other methods and kinds of model. The data are simulated."""

import numpy as np
import pytest
from modelling import build, results, write
from scipy import special, stats

from bayeswf.core.errors import InputError
from bayeswf.run.runner import prepare
from bayeswf.run.study import explain_models

RNG, SIZE = np.random.default_rng(3), 12
DATA = {name: RNG.normal(size=SIZE) for name in ("y", "y_2", "z")} | {
    "w": np.arange(SIZE) % 3 + 1,
    "gap": np.where(np.arange(SIZE) % 4, RNG.normal(size=SIZE), np.nan),
    "sire": list("abc") * 4,
    "dam": list("pq") * 6,
    "shouted": list("AB") * 6,
}


def drawn(folder, formula, columns=DATA):
    model, rows = build(folder, columns, {"formula": formula})
    return model.prior(rows, 3, np.random.default_rng(1), {})


def statements(folder, formula, columns=DATA):
    return explain_models(prepare(write(folder, columns, {"m": {"formula": formula}})).workflow)["m"]


def test_the_sigma_formula_of_one_response_leaves_alone_another_whose_name_starts_alike(tmp_path):
    names = drawn(tmp_path, ["mvbind(y, y_2) ~ 1", "y_2_sigma ~ z"]).parameters()
    assert {name for name in names if "sigma" in name} == {"y_sigma", "y_2_sigma_Intercept", "y_2_sigma_b_z"}


def test_members_need_share_no_label(tmp_path):
    draws = drawn(tmp_path, "y ~ 0 + (1 | mm(sire, dam))")
    values = draws.parameters()
    sires, dams = ([values[f"r_mm(sire, dam)_Intercept[{each}]"] for each in DATA[role]] for role in ("sire", "dam"))
    np.testing.assert_allclose(draws.expectation(draws.rows)["y"], np.add(sires, dams) / 2)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ (1 | mm(sire, shouted))", "share no label"),
        ("y ~ (1 | mm(sire, dam, weights=cbind(w, z)))", "none can be negative"),
        (["y ~ mi(gap)", "gap | mi() + weights(w) ~ z"], "the response's weights"),
        (["gap | mi() ~ z"], "The response cannot be imputed"),
    ],
)
def test_slips_are_refused(tmp_path, formula, words):
    with pytest.raises(InputError, match=words):
        build(tmp_path, DATA, {"formula": formula})


def test_an_imputing_formula_may_come_first_and_repeat_the_weights(tmp_path):
    columns = {name: DATA[name] for name in ("y", "z", "w", "gap")}
    plain = statements(tmp_path, ["y | weights(w) ~ mi(gap)", "gap | mi() ~ z"], columns)
    assert statements(tmp_path, ["gap | mi() + weights(w) ~ .", "y | weights(w) ~ mi(gap)"], columns) == plain


@pytest.mark.parametrize(("least", "warned"), [(0, ["stored"]), (1, [])])
def test_a_stored_fit_beside_a_point_mass_is_unchecked(tmp_path, least, warned):
    log_lik = np.random.default_rng(0).normal(-1, 0.1, (400, SIZE))
    np.savetxt(
        tmp_path / "fit.csv",
        log_lik,
        delimiter=",",
        header=",".join(f"log_lik.{k + 1}" for k in range(SIZE)),
        comments="",
    )
    models = {"hurdle": {"formula": "y ~ 1", "family": "hurdle_gamma"}, "stored": {"fit": "fit.csv", "response": "y"}}
    findings = prepare(write(tmp_path, {"y": least + 0.7 * (np.arange(SIZE) % 4)}, models, validation="loo")).findings
    found = [(each.model, each.severity) for each in findings if each.code == "point-mass-unchecked"]
    assert found == [(name, "warning") for name in warned]


@pytest.mark.slow
def test_lfo_sums_a_change_point_out_given_all_the_past(tmp_path):
    counts = np.array([5, 3, 6, 4, 7, 4, 5, 1, 2, 0, 1, 3, 0, 1, 2, 1])

    def stretch(part):
        return (
            special.gammaln(2 + part.sum()) - (2 + part.sum()) * np.log1p(len(part)) - special.gammaln(part + 1).sum()
        )

    def evidence(seen):
        return special.logsumexp([stretch(seen[:k]) + stretch(seen[k:]) for k in range(1, 16)])

    model = "a ~ gamma(2, 1)\nb ~ gamma(2, 1)\nk ~ discrete_uniform(1, 15)\nc ~ poisson(where(t <= k, a, b))"
    columns, method = {"c": counts, "t": np.arange(1, 17)}, [{"lfo": {"last": 10}}]
    score = results(tmp_path, columns, {"m": model}, {"time": "t"}, validation=method).validation["lfo"].models["m"]
    assert score.elpd == pytest.approx(evidence(counts) - evidence(counts[:6]), abs=4 * score.mcse)


@pytest.mark.slow
def test_lfo_imputes_from_every_earlier_value_of_the_predictor(tmp_path):
    """All scales and the slope are as good as known, so only the predictor's mean is learnt. It drifts."""
    x = np.arange(SIZE) / 3
    y, is_gap = x + DATA["y"] / 2, np.arange(SIZE) == SIZE - 1
    priors = {"Intercept": "normal(0, 0.001)", "b": "normal(1, 0.001)", "gap_Intercept": "normal(0, 10)"}
    priors |= {"sigma": "lognormal(0, 0.001)", "gap_sigma": "lognormal(0, 0.001)"}
    columns = {"y": y, "gap": np.where(is_gap, np.nan, x), "t": np.arange(SIZE)}
    models = {"m": {"formula": ["y ~ mi(gap)", "gap | mi() ~ 1"], "priors": priors}}
    found = results(tmp_path, columns, models, {"time": "t"}, validation=[{"lfo": {"last": 5}}])
    score, variance = found.validation["lfo"].models["m"], 1 / (SIZE - 1 + 1 / 10**2)
    exact = stats.norm.logpdf(y[-5:-1], x[-5:-1]).sum()
    exact += stats.norm.logpdf(y[-1], variance * x[:-1].sum(), np.sqrt(2 + variance))
    assert score.elpd == pytest.approx(exact, abs=4 * score.mcse)
