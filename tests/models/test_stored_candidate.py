"""`fit:` against a normal model of known SD and a flat prior, whose leave-one-out scores have a closed form."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from modelling import write
from scipy import stats

import bayeswf
from bayeswf import InputError

SD, CHAINS, DRAWS = 0.5, 4, 500
LOGS = np.random.default_rng(0).normal(3, SD, 20)
DATA = pd.DataFrame({"id": [f"t{at}" for at in range(20)], "y": np.exp(LOGS), "x": np.arange(20.0)})


def draws_of(values, sd=SD):
    mean = np.random.default_rng(1).normal(values.mean(), sd / np.sqrt(len(values)), (CHAINS, DRAWS))
    return mean, stats.norm.logpdf(values, mean[..., None], sd)


def tree_of(values, labels=None, mean=None):
    exact, log_lik = draws_of(values)
    coords = {} if labels is None else {"row": list(labels)}
    groups = {
        "posterior": xr.Dataset({"mu": (("chain", "draw"), exact if mean is None else mean)}),
        "log_likelihood": xr.Dataset({"obs": (("chain", "draw", "row"), log_lik)}, coords),
        "observed_data": xr.Dataset({"obs": ("row", values)}, coords),
    }
    return xr.DataTree.from_dict(groups)


def write_chains(folder, sd=SD, divergent=0):
    """CmdStan's files, with warm-up draws far from the posterior."""
    head = f"# stan_version_major = 2\n# num_samples = {DRAWS}\n# num_warmup = 5\n# save_warmup = 1\n"
    for chain, (mean, log_lik) in enumerate(zip(*draws_of(LOGS, sd), strict=True), 1):
        columns = {"lp__": log_lik.sum(1), "divergent__": 1 * (np.arange(DRAWS) < divergent), "mu": mean, "L.1.2": 0}
        kept = pd.DataFrame(columns | {f"log_lik.{at + 1}": log_lik[:, at] for at in range(20)} | {"y_rep.1": mean})
        (folder / f"output_{chain}.csv").write_text(head + pd.concat([kept[:5] + 99, kept]).to_csv(index=False))


def exact_loo(logs):
    others = (logs.sum() - logs) / (len(logs) - 1)
    return stats.norm.logpdf(logs, others, SD * np.sqrt(1 + 1 / (len(logs) - 1))) - logs


def run(fit, data=DATA, response="log(y)", rivals=None, options=None, **keys):
    models = {"m": {"fit": fit, "response": response, **keys}, **(rivals or {})}
    workflow = {"data": {"path": data, "id": "id", "missing": "drop"}, "models": models, **(options or {})}
    return bayeswf.run_workflow(workflow, models="m").results


def assert_scores(results, expected):
    score = results.validation["loo"].models["m"]
    np.testing.assert_allclose(score.pointwise.elpd, expected, atol=4.5 * score.mcse)
    assert score.reliable


def codes(results):
    return {finding.code for finding in results.findings}


@pytest.fixture
def stan_workflow(tmp_path):
    folder = tmp_path / "a [b]"
    folder.mkdir()
    write_chains(folder)
    model = {"fit": "output_*.csv", "response": "log(y)", "hypotheses": "mu > 0"}
    return write(folder, DATA, {"m": model}, {"id": "id"}, validation="loo")


def test_stans_chains_are_scored_on_the_raw_scale_and_reopen_without_their_files(stan_workflow, tmp_path):
    whole = bayeswf.run_workflow(stan_workflow, out=tmp_path / "run")
    results = whole.results
    assert_scores(results, exact_loo(LOGS))
    assert list(results.models["m"].parameters) == ["mu", "L[1,2]"]
    assert results.models["m"].parameters["mu"].mean == pytest.approx(draws_of(LOGS)[0].mean())
    assert results.models["m"].hypotheses["mu > 0"].probability == 1
    for again in (whole, tmp_path / "run"):
        assert_scores(run(again, response="y"), exact_loo(LOGS))
    for file in stan_workflow.parent.iterdir():
        file.unlink()
    assert bayeswf.load_run(tmp_path / "run").fits["m"].size == CHAINS * DRAWS
    with pytest.raises(InputError, match="is a stored fit"):
        bayeswf.predict_rows(tmp_path / "run", DATA)


def test_a_changed_file_is_scored_afresh_and_fails_the_gate(stan_workflow):
    before = bayeswf.run_workflow(stan_workflow)
    write_chains(stan_workflow.parent, sd=8 * SD)
    assert bayeswf.exit_status(bayeswf.run_workflow(stan_workflow, baseline=before)) == 1


def test_divergences_and_unmixed_parameters_leave_no_verdict(stan_workflow):
    write_chains(stan_workflow.parent, divergent=10)
    diverged = bayeswf.run_workflow(stan_workflow).results
    unmixed = run(tree_of(LOGS, mean=draws_of(LOGS)[0] + np.arange(CHAINS)[:, None]))
    assert diverged.models["m"].health.faults == ("40 of 2000 draws diverged",)
    assert "for mu" in unmixed.models["m"].health.faults[0]
    assert bayeswf.exit_status(diverged) == bayeswf.exit_status(unmixed) == 3


def test_rows_that_the_run_drops_are_not_scored_whether_or_not_the_fit_saw_them():
    gaps, rivals = DATA.assign(x=DATA.x.mask(DATA.x.isin([2, 7]))), {"line": {"formula": "y ~ x"}}
    kept = gaps.x.notna().to_numpy()
    saw_all, saw_kept = (run(draws_of(logs)[1], gaps, rivals=rivals) for logs in (LOGS, LOGS[kept]))
    assert_scores(saw_all, exact_loo(LOGS)[kept])
    assert_scores(saw_kept, exact_loo(LOGS[kept]))
    assert codes(saw_all) - codes(saw_kept) == {"fitted-to-more-rows"}


def test_labels_put_a_fit_in_the_order_of_the_rows():
    order = np.random.default_rng(2).permutation(20)
    results = run(tree_of(LOGS[order], DATA.id[order]))
    assert_scores(results, exact_loo(LOGS))
    assert "paired-by-position" not in codes(results)


def test_a_standardised_response_gets_its_jacobian():
    standard = (LOGS - LOGS.mean()) / LOGS.std(ddof=1)
    results = run(tree_of(standard), DATA.assign(y=LOGS), "scale(y)")
    assert_scores(results, exact_loo(standard) + standard - np.log(LOGS.std(ddof=1)))


def test_observed_data_can_stand_for_the_key_response():
    results = run(tree_of(LOGS), DATA.assign(y=LOGS), None, {"line": {"formula": "y ~ x"}})
    assert_scores(results, exact_loo(LOGS) + LOGS)


def test_beside_a_model_of_counts_a_fit_must_hold_probabilities():
    counts, rivals = DATA.assign(y=np.tile([2, 3], 10)), {"rate": {"formula": "y ~ 1", "family": "poisson"}}
    log_lik = stats.poisson.logpmf(counts.y, np.random.default_rng(3).gamma(50, 1 / 20, (2000, 1)))
    assert run(log_lik, counts, "y", rivals).data.scale == "probability"
    with pytest.raises(InputError, match="a density cannot be held against those"):
        run(log_lik + 2, counts, "y", rivals)


@pytest.mark.parametrize(
    ("fit", "keys", "words"),
    [
        (tree_of(LOGS[:19]), {}, "scores 19 observations, and the data have 20 rows"),
        (tree_of(LOGS[::-1]), {}, "same values in another order"),
        (tree_of(LOGS + (np.arange(20) == 4)), {}, r"line 5 \(column y\).*in 1 of 20 rows"),
        (tree_of(LOGS), {"response": "y"}, "on another scale"),
        (tree_of(np.exp(LOGS)), {}, "write `response: y`"),
        (draws_of(LOGS)[1], {"response": None}, "Nothing tells which column"),
        (np.where(np.arange(20) == 3, np.nan, draws_of(LOGS)[1]), {}, "observation 4 is nan"),
        (tree_of(LOGS), {"variable": "ob"}, "Did you mean 'obs'"),
        (tree_of(LOGS), {"hypotheses": "nu > 0"}, "'nu'"),
        (tree_of(LOGS), {"sampling": {"draws": 50}}, "not sampled again"),
        (tree_of(LOGS), {"checks": "posterior_predictive"}, "cannot give"),
        ("absent_*.csv", {}, "no such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fit_that_does_not_suit_the_workflow_is_refused(fit, keys, words):
    with pytest.raises(InputError, match=words):
        run(fit, **keys)


@pytest.mark.parametrize("method", ["kfold", {"lgo": {"group": "x"}}, "bayes_factor", {"loo": {"metrics": "mae"}}])
def test_a_method_that_needs_more_than_scores_is_refused_before_any_sampling(method):
    steps, models = [], {"line": {"formula": "y ~ 1 + (1 | x)"}, "m": {"fit": tree_of(LOGS), "response": "log(y)"}}
    with pytest.raises(InputError, match="the model 'm' cannot give"):
        bayeswf.run_workflow({"data": DATA, "models": models, "validation": method}, progress=steps.append)
    assert not steps
