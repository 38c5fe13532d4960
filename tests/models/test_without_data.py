"""Workflows with no `data`, of a normal mean whose leave-one-out scores have a closed form."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayeswf
from bayeswf import InputError

Y = np.random.default_rng(0).normal(3, 1, 15).round(2)
EXACT = stats.norm.logpdf(Y, (Y.sum() - Y) / 14, np.sqrt(1 + 1 / 14))
MEANS = np.random.default_rng(1).normal(Y.mean(), np.sqrt(1 / 15), (4, 500, 1))
LOG_LIK = stats.norm.logpdf(Y, MEANS)
CODE = f"""import numpy as np, pymc as pm
def build(data, shift=0):
    with pm.Model() as model:
        pm.Normal("seen", pm.Flat("mu"), 1, observed=np.array({Y.tolist()}) + shift)
    return model
def shifted(data):
    return build(data, 1)
"""


def tree(name, values=Y):
    scores, observed = xr.Dataset({name: (("chain", "draw", "row"), LOG_LIK)}), xr.Dataset({name: ("row", values)})
    return xr.DataTree.from_dict({"log_likelihood": scores, "observed_data": observed})


def assert_exact(models, out):
    bayeswf.run_workflow({"models": models}, out=out)
    for score in bayeswf.load_run(out).results.validation["loo"].models.values():
        assert score.elpd == pytest.approx(EXACT.sum(), abs=4.5 * score.mcse)


@pytest.mark.parametrize("fits", [[tree("y"), tree("obs")], [LOG_LIK, LOG_LIK]])
def test_stored_fits_need_no_table(tmp_path, fits):
    assert_exact({"a": {"fit": fits[0]}, "b": {"fit": fits[1]}}, tmp_path / "run")


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (tree("y"), {"fit": tree("y", np.log(Y))}, "differ from y"),
        (LOG_LIK, {"fit": LOG_LIK[..., 1:]}, "14 observations, and the first fit 15"),
        (LOG_LIK, {"fit": LOG_LIK, "response": "log(y)"}, "has no values"),
    ],
)
def test_fits_of_other_data_are_refused(first, second, said):
    with pytest.raises(InputError, match=said):
        bayeswf.run_workflow({"models": {"a": {"fit": first}, "b": second}})


@pytest.mark.slow
def test_a_function_may_hold_its_own_observations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text(CODE)
    assert_exact({"a": {"python": "m.py:build"}, "b": {"fit": tree("y")}}, tmp_path / "run")
    with pytest.raises(InputError, match="not the other models' data"):
        bayeswf.run_workflow({"models": {"a": {"python": "m.py:build"}, "b": {"python": "m.py:shifted"}}})
