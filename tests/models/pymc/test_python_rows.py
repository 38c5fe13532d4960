"""Python models as people write them. Each row's density is held against SciPy's, at one point and with no sampling."""

import textwrap

import numpy as np
import pandas as pd
import pytest
from modelling import write
from scipy import stats

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import Encoding, FitError
from bayeswf.models.pytensor_config import graph_work
from bayeswf.run.runner import prepare

RNG = np.random.default_rng(5)
X, Y, G, T = RNG.normal(3, 2, 24).round(2), RNG.gamma(6, 2, 24).round(2), np.tile(list("bdfh"), 6), np.arange(24)
DATA = {"t": T, "x": X, "y": Y, "g": G}
TEST = {"t": [24, 25, 26], "x": [9.0, -4.0, 2.5], "y": [40.0, 3.0, 11.0], "g": ["h", "c", "b"]}
NEW_X, NEW_Y, NEW_ROWS = np.array(TEST["x"]), np.array(TEST["y"]), [24, 25, 26]
HEAD = """import numpy as np, pandas as pd, pymc as pm, pytensor.tensor as pt, scipy.stats
def build(data):
    x, y = data.get("x"), data.y
    with pm.Model() as model:
        b = pm.Normal("b")
"""
B = 0.4


def prepared(folder, body, validation="loo", columns=DATA, data=None, **spec):
    (folder / "m.py").write_text(f"{HEAD}{textwrap.indent(textwrap.dedent(body), ' ' * 8)}\n    return model\n")
    if validation == "holdout":
        pd.DataFrame(TEST).to_csv(folder / "test.csv", index=False)
        validation = [{"holdout": {"path": "test.csv"}}]
    models = {"m": {"python": "m.py:build", **spec}}
    return prepare(write(folder, columns, models, data or {"time": "t"}, validation=validation))


def model_of(*args, **keys):
    return prepared(*args, **keys).study.models["m"]


def scores(built, point=(B,)):
    with graph_work():
        return built.graph.at([built.likelihood.log_lik], np.array(point, dtype=float))[0]


def fitted(model, rows=None):
    return model.builds.on_data(Encoding() if rows is None else model.encode(rows))


def regression(predictor, response="y"):
    return f"pm.Normal('y', b * pt.as_tensor({predictor}), observed={response})"


@pytest.mark.parametrize(
    ("observed", "response", "exact"),
    [
        ("(y - y.mean()) / y.std()", None, stats.norm.logpdf(Y, Y.mean() + B * X * Y.std(ddof=1), Y.std(ddof=1))),
        ("pt.log(pm.Data('raw', y)) / 2", None, stats.lognorm.logpdf(Y, 2, scale=np.exp(2 * B * X))),
        ("-np.sqrt(y)", None, stats.norm.logpdf(-np.sqrt(Y), B * X) - np.log(2 * np.sqrt(Y))),
        ("np.log(y + 5)", "log(y + 5)", stats.lognorm.logpdf(Y + 5, 1, scale=np.exp(B * X))),
        ("data.logged", "log(y)", stats.lognorm.logpdf(Y, 1, scale=np.exp(B * X))),
    ],
)
def test_a_transformed_response_is_scored_on_its_raw_scale(tmp_path, observed, response, exact):
    spec, columns = {"response": response} if response else {}, DATA | {"logged": np.log(Y)}
    model = model_of(tmp_path, regression("x", observed), columns=columns, **spec)
    assert model.responses == ("y",)
    np.testing.assert_allclose(scores(fitted(model)), exact)


def test_a_censored_row_gets_no_jacobian(tmp_path):
    body = "pm.Censored('y', pm.Normal.dist(b), None, np.log(14), observed=np.log(y))"
    model = model_of(tmp_path, body, columns=DATA | {"y": Y.clip(max=14)})
    law = stats.lognorm(1, scale=np.exp(B))
    np.testing.assert_allclose(scores(fitted(model)), np.where(Y < 14, law.logpdf(Y), law.logsf(14)))


@pytest.mark.parametrize(
    "body",
    [
        "wide = data.assign(day=data.t // 4).pivot(index='g', columns='day', values=['x', 'y'])\n"
        + regression("wide.x.to_numpy()", "wide.y.to_numpy()"),
        "for name, part in data.groupby('g'):\n    pm.Normal(f'in_{name}', b * part.x.to_numpy(), observed=part.y)",
    ],
)
@pytest.mark.slow
def test_rows_are_followed_wherever_the_function_puts_them(tmp_path, body):
    tied = Y.round(-1)
    model = model_of(tmp_path, body, columns=DATA | {"y": tied})
    np.testing.assert_allclose(scores(fitted(model)), stats.norm.logpdf(tied, B * X))


def test_the_rows_before_the_first_lag_are_history_even_with_no_times(tmp_path):
    done = prepared(tmp_path, regression("y[:-2]", "y[2:]"), data={"id": "t"})
    model = done.study.models["m"]
    assert (done.study.rows.tolist(), model.lags) == (list(range(2, 24)), 2)
    np.testing.assert_allclose(scores(fitted(model))[2:], stats.norm.logpdf(Y[2:], B * Y[:-2]))


@pytest.mark.slow
def test_an_observed_autoregression_has_a_term_for_each_step(tmp_path):
    body = "pm.AR('y', pt.stack([3, b, 0.1]), 2, constant=True, init_dist=pm.Normal.dist(12, 5), observed=y)"
    done = prepared(tmp_path, body, [{"lfo": {"last": 4}}])
    exact = [*stats.norm.logpdf(Y[:2], 12, 5), *stats.norm.logpdf(Y[2:], 3 + B * Y[1:-1] + 0.1 * Y[:-2], 2)]
    np.testing.assert_allclose(scores(fitted(done.study.models["m"])), exact)
    assert not done.findings


def knotted(x, taught):
    return np.maximum(x - np.quantile(taught, 0.3), 0) + np.cos((x - taught.min()) / taught.std())


@pytest.mark.parametrize(
    ("predictor", "exact"),
    [
        ("np.maximum(x - np.quantile(x, 0.3), 0) + np.cos((x - min(x)) / x.to_numpy().std())", knotted),
        ("scipy.stats.zscore(x)", lambda x, taught: (x - taught.mean()) / taught.std()),
        ("(pm.Data('any', x) - model['any'].mean()) ** 2", lambda x, taught: (x - taught.mean()) ** 2),
    ],
)
@pytest.mark.slow
def test_what_the_function_learns_comes_from_the_training_rows(tmp_path, predictor, exact):
    model = model_of(tmp_path, regression(predictor, "y / y.max()"), "holdout")
    held_out = scores(model.builds.with_tests(Encoding()).built)[NEW_ROWS]
    np.testing.assert_allclose(held_out, stats.norm.logpdf(NEW_Y, B * exact(NEW_X, X) * Y.max(), Y.max()))
    rows = np.flatnonzero((X.max() > X) & (X.min() < X) & (Y.max() > Y))
    top = Y[rows].max()
    np.testing.assert_allclose(scores(fitted(model, rows)), stats.norm.logpdf(Y, B * exact(X, X[rows]) * top, top))


@pytest.mark.slow
def test_a_group_keeps_its_fitted_mean_and_a_new_one_has_its_own(tmp_path):
    model = model_of(tmp_path, regression("x - x.groupby(data.g).transform('mean')"), "holdout")
    centred = NEW_X - [X[G == "h"].mean(), NEW_X[1], X[G == "b"].mean()]
    held_out = scores(model.builds.with_tests(Encoding()).built)[NEW_ROWS]
    np.testing.assert_allclose(held_out, stats.norm.logpdf(NEW_Y, B * centred))


@pytest.mark.parametrize("size", ["dims='g'", "shape=int(codes.max()) + 1"])
@pytest.mark.slow
def test_levels_keep_their_effects_when_a_new_one_sorts_between_them(tmp_path, size):
    body = f"""codes, levels = pd.factorize(data.g, sort=True)
model.add_coord("g", levels)
pm.Normal("y", pm.Normal("a", b, {size})[codes], observed=y)"""
    model = model_of(tmp_path, body, "holdout")
    extension = model.builds.with_tests(Encoding())
    point = np.full(6, 7.0)
    point[extension.places] = [B, 1, 2, 3, 4]
    assert len(model.labels["a"]) == 4
    np.testing.assert_allclose(scores(extension.built, point)[NEW_ROWS], stats.norm.logpdf(NEW_Y, [4, 7, 1]))


@pytest.mark.parametrize(
    ("body", "validation", "keys", "words"),
    [
        (regression("x.rank()"), "holdout", {}, "cannot be kept"),
        (regression("pm.Normal('a', shape=4)[pd.Index(list('bdfh')).get_indexer(data.g)]"), "holdout", {}, "index -1"),
        (regression("np.arange(len(y))"), "holdout", {"data": {"id": "t"}}, "Set data.time"),
        (regression("x[x > 1]", "y[x > 1]"), "loo", {}, "not the first of their series"),
        (regression("x[1:]", "np.diff(y)"), "loo", {}, "match no column"),
        (regression("x"), "loo", {"response": "log(y)"}, r"are not log\(y\)"),
        (regression("x", "y / y.max()"), "bayes_factor", {}, "taken from the response"),
        (regression("x") + "\npm.Potential('each', b * y.to_numpy())", "kfold", {}, "for each row"),
        ("pm.Potential('all', -((y.to_numpy() - b) ** 2).sum())", "loo", {}, "for each row"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_made_right_is_refused(tmp_path, body, validation, keys, words):
    with pytest.raises(InputError, match=words):
        prepared(tmp_path, body, validation, **keys)


@pytest.mark.slow
def test_a_refit_that_cannot_learn_from_its_own_rows_is_announced(tmp_path):
    findings = prepared(tmp_path, regression("x.rank()"), "kfold").findings
    assert [finding.code for finding in findings] == ["python-learns-from-all-rows"]


@pytest.mark.slow
def test_a_predictor_chosen_by_the_response_reaches_no_refit(tmp_path):
    """No one row sways this choice."""
    choosing, rising = regression("x.rank() if data.t.corr(y) > 0.55 else x"), DATA | {"y": Y + 3 * T}
    with pytest.raises(InputError, match="held-out responses would help"):
        prepared(tmp_path, choosing, "kfold", rising)
    under_loo = prepared(tmp_path, choosing, "loo", rising)
    assert [finding.code for finding in under_loo.findings] == ["python-response-reused"]
    with pytest.raises(FitError, match="learns from the responses"):
        fitted(under_loo.study.models["m"], T[:12])


@pytest.mark.slow
def test_beside_ranks_the_responses_summaries_still_come_from_the_training_rows(tmp_path):
    model = model_of(tmp_path, regression("x.rank()", "(y - y.mean()) / y.std()"), "kfold")
    centre, sd = Y[:12].mean(), Y[:12].std(ddof=1)
    exact = stats.norm.logpdf(Y, centre + sd * B * stats.rankdata(X), sd)
    np.testing.assert_allclose(scores(fitted(model, T[:12])), exact)
    with pytest.raises(InputError, match="held-out responses would help"):
        prepared(tmp_path, regression("x.rank()", "scipy.stats.zscore(y)"), "kfold")


def test_gaps_are_kept_only_where_each_gets_a_parameter(tmp_path):
    columns = DATA | {"x": np.where(T % 8 == 3, np.nan, X)}
    model = model_of(tmp_path, regression("pm.Normal('x', observed=x)"), columns=columns)
    assert (model.responses, len(model.table)) == (("y",), 24)
    filled = np.where(T % 8 == 3, T // 8, X)
    np.testing.assert_allclose(scores(fitted(model), [B, 0, 1, 2]), stats.norm.logpdf(Y, B * filled))
    with pytest.raises(InputError, match=r"line 5 \(column x\)"):
        prepared(tmp_path, regression("x > 3"), columns=columns)


@pytest.mark.slow
def test_fake_data_keep_the_real_scale_and_feed_their_own_lags(tmp_path):
    body = "z = (np.log(y) - np.log(y).mean()) / 2\n" + regression("z.rolling(2).mean()[1:-1]", "z[2:]")
    fake = np.concatenate([Y[:2], Y[:1:-1] * 3])
    model = model_of(tmp_path, body).with_responses(T[2:], {"y": fake[2:]})
    z = (np.log(fake) - np.log(Y).mean()) / 2
    exact = stats.norm.logpdf(z[2:], B * (z[1:-1] + z[:-2]) / 2) - np.log(2 * fake[2:])
    np.testing.assert_allclose(scores(fitted(model))[2:], exact)
