"""An adapter gets all that its capabilities allow, and is refused the rest before sampling."""

import numpy as np
import pytest
import toys
from modelling import write
from scipy import stats
from toys.rate import RateModel

import bayeswf
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.evaluate.checks import CHECKS
from bayeswf.evaluate.validation import METHODS
from bayeswf.run.runner import prepare

COUNTS = np.array([3, 0, 2, 5, 1, 4, 2, 2, 6, 3, 1, 4, 2, 3])
FOR_DISPLAY = ("dic", "aic")  # these cannot come first, so a model without scores never reaches them
OPTIONS = {"lgo": {"group": "g"}, "lfo": {"last": 2}, "holdout": {"path": "test.csv"}}


@pytest.fixture
def offering(tmp_path, monkeypatch):
    """A workflow whose one model has only these capabilities."""
    toys.register(monkeypatch)
    (tmp_path / "test.csv").write_text("n,g\n1,0\n")

    def workflow(offers, counts=COUNTS, **keys):
        monkeypatch.setattr(RateModel, "offers", offers)
        data = {"n": counts, "g": np.arange(len(counts)) % 2}
        return write(tmp_path, data, {"m": {"rate_of": "n"}}, sampling={"chains": 2, "warmup": 150}, **keys)

    return workflow


def test_a_model_with_no_capability_is_fitted_and_summarised(offering, tmp_path):
    bayeswf.run_workflow(offering(ModelOffers(), validation="none"), out=tmp_path / "run")
    rate = bayeswf.load_results(tmp_path / "run").models["m"].parameters["rate"]
    assert abs(rate.mean - (1 + COUNTS.sum()) / (1 + len(COUNTS))) < 5 * rate.mcse


@pytest.mark.parametrize("method", [name for name in METHODS if name not in FOR_DISPLAY])
def test_every_method_refuses_it_and_says_how_to_do_without(offering, method):
    with pytest.raises(bayeswf.InputError, match=f"{method} needs .*, which the model 'm' cannot give") as caught:
        prepare(offering(ModelOffers(), validation=[{method: OPTIONS.get(method, {})}]))
    assert "validation: none" in caught.value.remedy


@pytest.mark.parametrize("check", list(CHECKS))
def test_every_check_refuses_it(offering, check):
    with pytest.raises(bayeswf.InputError, match=f"{check} needs .*, which the model 'm' cannot give"):
        prepare(offering(ModelOffers(), validation="none", checks=check))


def test_pointwise_scores_are_enough_for_loo_and_waic(offering):
    results = bayeswf.run_workflow(offering(ModelOffers(pointwise=True), validation=["loo", "waic"])).results
    exact = stats.nbinom.logpmf(COUNTS, 1 + COUNTS.sum() - COUNTS, len(COUNTS) / (len(COUNTS) + 1)).sum()
    loo, waic = results.validation["loo"].models["m"], results.validation["waic"].models["m"]
    assert abs(loo.elpd - exact) < 5 * loo.mcse
    assert abs(waic.elpd - exact) < 5 * waic.mcse
    with pytest.raises(bayeswf.InputError, match="kfold needs fits to a part of the rows"):
        prepare(offering(ModelOffers(pointwise=True), validation="kfold"))
    for method in FOR_DISPLAY:
        with pytest.raises(bayeswf.InputError, match=f"{method} needs the posterior density"):
            prepare(offering(ModelOffers(pointwise=True), validation=["loo", method]))


def test_a_row_that_such_a_model_cannot_repair_is_reported(offering):
    results = bayeswf.run_workflow(offering(ModelOffers(pointwise=True), [*COUNTS, 60], validation="loo")).results
    score = results.validation["loo"].models["m"]
    assert (score.reliable, score.refits) == (False, 0)
    assert "high-pareto-k" in {finding.code for finding in results.findings}
