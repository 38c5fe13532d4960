"""A user's PyMC model: right answers beside the other kinds of model, and refusals before any sampling."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import yaml
from scipy import special, stats

import bayeswf
from bayeswf.core.errors import InputError
from bayeswf.run import runner
from bayeswf.run.context import RunContext
from bayeswf.run.saved import reopen

Y = np.array([2.1, -0.4, 1.3, 3.8, 0.2, 1.9, -1.2, 2.6, 0.9, 1.1, 4.4, 0.5])
X = np.linspace(-1, 1, 12)
COUNT = np.array([0, 3, 1, 9, 2, 2, 0, 5, 1, 4, 12, 1])

LINE = """
b = pm.Normal("b", 0, 2)
pm.Normal("y", b * data.x.to_numpy(), 1, observed=data.y)
"""

# Each row has an effect of its own. With known scales, y is multivariate normal and every score has a closed form.
OWN_EFFECTS = """
model.add_coord("site", data.site)
mu = pm.Normal("mu", 0, 3)
theta = pm.Normal("theta", mu, 1.5, dims="site")
pm.Deterministic("twice", 2 * mu)
pm.Normal("height", theta, 0.5, observed=pm.Data("given", data.y))
"""
COVARIANCE = 9 + 2.5 * np.eye(12)


def write(folder, body, validation="loo", spec=None, others=None, preamble="", **keys):
    rows = (f"s{at},{y},{x:.17g},{count},{at % 3},\n" for at, (y, x, count) in enumerate(zip(Y, X, COUNT, strict=True)))
    if not (folder / "d.csv").exists():
        (folder / "d.csv").write_text("site,y,x,count,fold,notes\n" + "".join(rows))
    code = f"import numpy as np, pymc as pm; {preamble}\ndef build(data):\n    with pm.Model() as model:"
    (folder / "m.py").write_text(f"{code}{textwrap.indent(body, ' ' * 8)}\n    return model\n")
    models = {"coded": {"python": "m.py:build", **(spec or {})}, **(others or {})}
    (folder / "w.yaml").write_text(
        yaml.safe_dump({"data": "d.csv", "models": models, "validation": validation, **keys})
    )
    return folder / "w.yaml"


def model_of(*args, **keys):
    return runner.prepare(write(*args, **keys)).study.models["coded"]


def refusal(*args, **keys):
    with pytest.raises(InputError) as caught:
        runner.prepare(write(*args, **keys))
    return str(caught.value)


def predicted(rows, given, covariance=COVARIANCE):
    """The log density of each of `rows`, given other rows of a centred normal vector."""
    weights = np.linalg.solve(covariance[np.ix_(given, given)], covariance[np.ix_(given, rows)])
    variance = covariance[rows, rows] - (weights * covariance[np.ix_(given, rows)]).sum(0)
    return stats.norm.logpdf(Y[rows], Y[given] @ weights, np.sqrt(variance)).sum()


def exact_loo(covariance=COVARIANCE):
    return sum(predicted([row], np.delete(np.arange(12), row), covariance) for row in range(12))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    twin = {"twin": {"model": "mu ~ normal(0, 3)\ny ~ normal(mu, sqrt(2.5))"}}
    spec = {"derived": {"gap": "theta[s0] - mean(theta)"}, "hypotheses": ["twice > 2", "gap > 0"]}
    methods = ["loo", "waic", {"kfold": {"folds": "fold"}}, "bayes_factor"]
    path = write(
        folder,
        OWN_EFFECTS,
        methods,
        spec,
        twin,
        checks=["posterior_predictive"],
        gate={"hypotheses": {"coded": {"mu > 0": 0.9}}},
    )
    return bayeswf.run_workflow(path, out=folder / "out"), folder


def test_loo_integrates_out_a_parameter_for_each_row(saved):
    score = saved[0].results.validation["loo"].models["coded"]
    assert score.reliable and score.integrated == 12
    assert abs(score.elpd - exact_loo()) < 4 * score.mcse < 0.3


def test_waic_warns_of_a_parameter_for_each_row(saved):
    assert ("own-effects", "coded") in {(finding.code, finding.model) for finding in saved[0].results.findings}


def test_kfold_matches_the_closed_form(saved):
    score, fold = saved[0].results.validation["kfold"].models["coded"], np.arange(12) % 3
    exact = sum(predicted(np.flatnonzero(fold == k), np.flatnonzero(fold != k)) for k in range(3))
    assert abs(score.elpd - exact) < 4 * score.mcse < 0.4


def test_the_marginal_likelihood_matches_the_closed_form_and_the_same_model_in_statements(saved):
    validation = saved[0].results.validation["bayes_factor"]
    assert validation.trusted
    for entry in validation.models.values():
        assert abs(entry.log_marginal_likelihood - stats.multivariate_normal(cov=COVARIANCE).logpdf(Y)) < 4 * entry.mcse


def test_hypotheses_derived_quantities_and_the_gate_use_the_models_names(saved):
    results, precision = saved[0].results, 1 / 9 + 12 / 2.5
    mean, model = Y.sum() / 2.5 / precision, results.models["coded"]
    assert abs(model.parameters["mu"].mean - mean) < 4 * model.parameters["mu"].mcse
    assert abs(model.parameters["gap"].mean - 0.9 * (Y[0] - Y.mean())) < 4 * model.parameters["gap"].mcse
    claim = model.hypotheses["twice > 2"]
    assert abs(claim.probability - stats.norm.sf(1, mean, precision**-0.5)) < 4 * claim.mcse
    assert [outcome.passed for outcome in results.gate] == [True]


def test_replicates_follow_each_draw_and_the_generator(saved):
    fit, rows = saved[0].fits["coded"], np.array([10, 6])
    first, again = (fit.simulate(rows, np.random.default_rng(0))["y"] for _ in range(2))
    noise = first - [fit.parameters()[f"theta[s{row}]"] for row in rows]
    assert np.array_equal(first, again) and stats.kstest(noise.ravel(), stats.norm(0, 0.5).cdf).pvalue > 0.001
    assert saved[0].results.models["coded"].checks["posterior_predictive"].passed


def test_a_rows_integral_does_not_evaluate_the_whole_model_at_each_point(saved, monkeypatch):
    fit, calls = saved[0].fits["coded"], []
    outputs = fit.built.compiled.outputs
    whole = outputs.over
    effects = fit.effects(np.array([4]))
    monkeypatch.setattr(outputs, "over", lambda *args: calls.append(1) or whole(*args))
    assert np.isfinite(effects.terms(np.zeros((1, 500)), np.arange(500))).all()
    assert not calls


def test_a_saved_run_reopens_without_the_code(saved):
    done, folder = saved
    (folder / "m.py").unlink()
    again = reopen(folder / "out").fits["coded"]
    np.testing.assert_array_equal(again.parameters()["gap"], done.fits["coded"].parameters()["gap"])


@pytest.mark.slow
def test_latent_states_with_a_joint_prior_are_integrated_given_their_neighbours(tmp_path):
    body = """
    steps = np.arange(1, 13)
    state = pm.MvNormal("state", np.zeros(12), np.minimum.outer(steps, steps) * 4.0)
    pm.Normal("y", state, 1, observed=data.y)
    """
    score = bayeswf.run_workflow(write(tmp_path, textwrap.dedent(body))).results.validation["loo"].models["coded"]
    steps = np.arange(1, 13)
    assert score.integrated == 12
    assert abs(score.elpd - exact_loo(4 * np.minimum.outer(steps, steps) + np.eye(12))) < 4 * score.mcse < 1


@pytest.mark.slow
def test_skewed_effects_and_a_row_left_out(tmp_path):
    body = """
rate = pm.Gamma("rate", 2, 0.5, shape=len(data))
tilt = pm.Uniform("tilt", -3, 3)
pm.Poisson("count", rate * pm.math.sqrt(1 + tilt * (data.x.to_numpy() == 1)), observed=data["count"])
"""
    model, rows = model_of(tmp_path, body), np.arange(11)
    with RunContext(1) as context:
        fit = context.fit(model, rows, "without the last")
    tilt = fit.parameters()["tilt"]  # the last row is undefined below -1, which must not bound a fit without it
    assert fit.health.reliable and abs(np.mean(tilt < -1) - 1 / 3) < 4 * np.sqrt(2 / 9 / fit.health.min_ess_bulk)
    assert np.isfinite(fit.log_lik(rows)).all()
    effects, z = fit.effects(np.array([3])), np.linspace(-15, 8, 2001)
    integral = special.logsumexp(effects.terms(z[None], np.zeros(len(z), int)).sum(0)) + np.log(z[1] - z[0])
    assert effects.names == ["rate[3]"]
    assert integral == pytest.approx(stats.nbinom.logpmf(COUNT[3], 2, 1 / 3), abs=1e-6)


def test_the_key_follows_the_code_its_imports_and_the_cells_that_it_reads(tmp_path):
    def key(width, body=LINE):
        (tmp_path / "widths.py").write_text(f"WIDTH = {width}")
        return model_of(tmp_path, body.replace("0, 2", "0, widths.WIDTH"), preamble="import widths").fingerprint

    first = key(2)
    assert key(2, LINE + "# a comment") == first
    assert key(3) != first
    assert key(2, LINE.replace("Normal", "Laplace", 1)) != first
    (tmp_path / "d.csv").write_text((tmp_path / "d.csv").read_text().replace("s3,", "t3,"))
    assert key(2) == first
    (tmp_path / "d.csv").write_text((tmp_path / "d.csv").read_text().replace("3.8,", "3.9,"))
    assert key(2) != first


def test_a_graph_that_calls_python_which_may_have_changed_is_never_reused(tmp_path):
    body = """
double = pytensor.wrap_py(itypes=[pytensor.tensor.dscalar], otypes=[pytensor.tensor.dscalar])(lambda b: 2 * b)
pm.Normal("y", double(pm.Normal("b")), 1, observed=data.y)
"""
    first, second = (model_of(tmp_path, body, preamble="import os, pytensor.tensor") for _ in range(2))
    assert first.fingerprint != second.fingerprint


def test_only_the_columns_that_it_reads_count_for_missing_values(tmp_path):
    assert model_of(tmp_path, LINE).columns == ("y", "x")
    (tmp_path / "d.csv").write_text((tmp_path / "d.csv").read_text().replace("3.8,", ","))
    assert "line 5 (column y)" in refusal(tmp_path, LINE)
    assert len(model_of(tmp_path, LINE, data={"path": "d.csv", "missing": "drop"}).table) == 11


@pytest.mark.parametrize(
    ("body", "validation", "words"),
    [
        ("\nb = data.slope", "loo", "m.py, line 4: AttributeError"),
        ("\nb = = 1", "loo", "m.py, line 4: SyntaxError"),
        ("\nraise SystemExit(3)", "loo", "m.py, line 4: SystemExit"),
        ("\nreturn 3", "loo", "returned int, not a pymc.Model"),
        ('\npm.Normal("b")', "loo", "no observed variable"),
        (LINE + 'pm.Bernoulli("z", 0.5)', "loo", "discrete: z"),
        (LINE.replace("data.y", "data.y**3"), "loo", "match no column"),
        (LINE.replace("data.y", "np.sort(data.y)"), "loo", "row for row"),
        ('\npm.Normal("y", pm.Normal("b"), observed=data.y[:-1])', "loo", "not the first"),
        (LINE + 'pm.Normal("again", b, observed=data.y)', "loo", "count twice"),
        ('\npm.MvNormal("y", pm.Normal("b") * np.ones(12), np.eye(12), observed=data.y)', "loo", "for each row"),
        (LINE + 'pm.Potential("more", b * data.y.sum())', "kfold", "for each row"),
        (LINE.replace('Normal("b", 0, 2)', 'Flat("b")'), "bayes_factor", "b: a flat prior"),
        (LINE + 'pm.Potential("pull", -b**2)', "bayes_factor", "pull: a Potential"),
        (LINE.replace("0, 2", "0, data.y.std()"), "bayes_factor", "b: it is computed from the response"),
        (LINE + 'pm.Normal("c", [0, 1], transform=pm.distributions.transforms.ordered)', "bayes_factor", "(ordered)"),
    ],
)
def test_what_cannot_be_done_is_refused_before_sampling(tmp_path, body, validation, words):
    assert words in refusal(tmp_path, body, validation)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"spec": {"python": "m.py:biuld"}}, "Did you mean 'build'?"),
        ({"spec": {"python": "absent.py:build"}}, "There is no file"),
        ({"spec": {"python": "m.py"}}, "models.py:build"),
        ({"spec": {"hypotheses": ["theta[s99] > 0"]}}, "no 'theta[s99]'"),
        ({"spec": {"hypotheses": ["theta[new] > 0"]}}, "no level never seen"),
        ({"spec": {"hypotheses": ["theta > 0"]}}, "a value for each level"),
        ({"spec": {"hypotheses": ["mu + 1"]}}, "not a claim"),
        ({"spec": {"derived": {"a": "c + 1", "c": "a"}}}, "in terms of itself"),
        ({"others": {"other": {"formula": "x ~ 1"}}}, "Scores of different data"),
    ],
)
def test_a_bad_workflow_is_refused(tmp_path, keys, words):
    assert words in refusal(tmp_path, OWN_EFFECTS, **keys)


def test_a_continuous_python_model_cannot_meet_a_count_model(tmp_path):
    counts = {"counts": {"formula": "count ~ x", "family": "poisson"}}
    assert "unit bins" in refusal(tmp_path, LINE.replace("data.y", 'data["count"]'), others=counts)


@pytest.mark.slow
def test_a_reopened_run_keeps_the_unit_bins_that_a_python_count_model_called_for(tmp_path):
    body = '\npm.Poisson("count", pm.Gamma("rate", 2, 1), observed=data["count"])'
    path = write(tmp_path, body, "none", others={"smooth": {"formula": "count ~ 1"}})
    done = bayeswf.run_workflow(path, out=tmp_path / "out", models=["smooth"]).fits["smooth"]
    again = reopen(tmp_path / "out").fits["smooth"]
    assert again.model.binned == {"count"}
    np.testing.assert_allclose(again.log_lik(again.rows), done.log_lik(done.rows))


@pytest.mark.parametrize(
    ("mean", "is_pooled"),
    [
        ('pm.Deterministic("u", 1 + s * z)[fold]', True),
        ("s * data.x.to_numpy() * z[fold]", True),
        ("s + z[fold]", False),
        ("s * pm.math.exp(z[fold])", False),
    ],
)
def test_effects_written_non_centred_are_pooled(tmp_path, mean, is_pooled):
    priors = '\ns, z, fold = pm.HalfNormal("s"), pm.Normal("z", shape=3), data.fold.to_numpy().astype(int)\n'
    model = model_of(tmp_path, f'{priors}pm.Normal("y", {mean}, observed=data.y)')
    assert {info.name: info.top_level for info in model.parameter_info} == {"s": True, "z": not is_pooled}


@pytest.mark.parametrize(("old", "new"), [("0, 2", "data.y.mean(), 2"), ("data.x.to_numpy()", "np.roll(data.y, 1)")])
def test_a_response_that_reaches_the_fit_another_way_is_a_warning(tmp_path, old, new):
    findings = runner.prepare(write(tmp_path, LINE.replace(old, new))).findings
    assert [finding.code for finding in findings] == ["python-response-reused"]


def test_what_the_function_prints_stays_off_standard_output(tmp_path, capsys):
    model_of(tmp_path, LINE + 'print("hello")')
    assert capsys.readouterr() == ("", "hello\n")


def test_validate_neither_runs_the_code_nor_imports_pymc(tmp_path):
    path = write(tmp_path, LINE, ["kfold", "bayes_factor"], preamble="raise RuntimeError")
    script = "import sys, pathlib, bayeswf.run.runner as r; r.prepare(pathlib.Path(sys.argv[1]), run_code=False)"
    subprocess.run([sys.executable, "-c", script + "; assert 'pymc' not in sys.modules", path], check=True)
