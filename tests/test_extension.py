"""An adapter, a method and a check that are one file and one registry line each serve every part of the product."""

import json
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import toys
import yaml
from modelling import write
from scipy import stats

import bayeswf
from bayeswf.cli import main
from bayeswf.run.runner import prepare

COUNTS = np.array([3, 0, 2, 5, 1, 4, 2, 2, 6, 3, 1, 4])
DATA = {"n": [*COUNTS[:4], None, *COUNTS[4:]], "unread": "private"}
TOY = {"rate_of": "n", "shape": 3, "hypotheses": "rate > 2", "derived": {"twice": "2 * rate"}}
FORMULA = {"formula": "n ~ 1", "family": "poisson", "link": "identity", "priors": {"Intercept": "gamma(3, 1)"}}
KEYS = {
    "validation": [{"last_rows": {"count": 3}}, "waic"],
    "checks": [{"least_score": {"floor": -3}}],
    "sampling": {"chains": 2, "draws": 600, "warmup": 150},
}


@pytest.fixture(scope="module", autouse=True)
def registered():
    with pytest.MonkeyPatch.context() as monkeypatch:
        toys.register(monkeypatch)
        yield


def workflow(folder, toy=TOY, other=FORMULA, **keys):
    return write(folder, DATA, {"toy": toy, "other": other}, {"missing": "drop"}, **(KEYS | keys))


@pytest.fixture(scope="module")
def folder(registered, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toys")
    bayeswf.run_workflow(workflow(folder), out=folder / "run")
    return folder


def test_the_toy_method_scores_both_adapters_as_the_closed_form_does(folder):
    results, earlier = bayeswf.load_results(folder / "run"), COUNTS[:-3]
    rate = 1 + len(earlier)
    exact = stats.nbinom.logpmf(COUNTS[-3:], 3 + earlier.sum(), rate / (rate + 1)).sum()
    assert results.validation["last_rows"].options == {"count": 3}
    for score in results.validation["last_rows"].models.values():
        assert abs(score.elpd - exact) < 5 * score.mcse
    assert "rows-dropped" in {finding.code for finding in results.findings}


def test_the_toy_adapter_gets_hypotheses_and_checks(folder):
    toy = bayeswf.load_results(folder / "run").models["toy"]
    exact, claim = stats.gamma(3 + COUNTS.sum(), scale=1 / (1 + len(COUNTS))), toy.hypotheses["rate > 2"]
    assert abs(claim.probability - exact.sf(2)) < 5 * claim.mcse
    assert abs(toy.parameters["twice"].mean - 2 * exact.mean()) < 5 * toy.parameters["twice"].mcse
    assert not toy.checks["least_score"].passed  # the count of 6 scores about -3.4


def test_a_saved_run_opens_reports_and_gates(folder, capsys):
    run, saved = bayeswf.load_run(folder / "run"), str(folder / "run")
    assert run.fits["toy"].parameters()["twice"].mean() == pytest.approx(
        run.results.models["toy"].parameters["twice"].mean
    )
    assert list(run.study.table.columns) == ["n"]
    assert "least_score" in bayeswf.write_report(saved, folder / "page.html").read_text()
    assert main(["compare", saved, "--baseline", saved, "--method", "last_rows"]) in (0, 3)
    assert "last_rows" in capsys.readouterr().out
    with pytest.raises(bayeswf.InputError, match="toy"):
        bayeswf.predict_rows(run, folder / "data.csv", model="toy")


def test_the_schema_and_explain_know_the_toys(folder, capsys):
    assert main(["schema"]) == 0
    validator = jsonschema.Draft202012Validator(json.loads(capsys.readouterr().out))
    content = yaml.safe_load((folder / "workflow.yaml").read_text())
    validator.validate(content)
    validator.validate(content | {"validation": "last_rows"})
    for wrong in (
        {"validation": {"last_rows": {"count": 1}}},
        {"checks": "least_score"},
        {"models": {"toy": {"rate_of": "n", "shape": 0}}},
        {"models": {"toy": {"rate_of": "n", "formula": "n ~ 1"}}},
    ):
        assert not validator.is_valid(content | wrong)
    assert main(["explain", str(folder / "workflow.yaml")]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["models"]["toy"] == {"rate_of": "n", "shape": 3}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"toy": {"rate_off": "n"}}, "(models.toy.rate_off): Unknown key 'rate_off'.\nDid you mean 'rate_of'?"),
        ({"toy": {"shape": 2}}, "exactly one of formula, model, stan, python, fit and rate_of, and this has none"),
        ({"toy": TOY | {"shape": -1}}, "(models.toy.shape): 'shape' must be above 0"),
        ({"toy": TOY | {"family": "poisson"}}, "'family' applies only to a model with a formula"),
        ({"other": FORMULA | {"shape": 2}}, "'shape' applies only to a model with the key 'rate_of'"),
        ({"toy": {"rate_of": "m"}}, "(models.toy.rate_of): "),
        ({"toy": TOY | {"hypotheses": "rates > 1"}}, "Did you mean 'rate'?"),
        ({"validation": "last_row"}, "Did you mean 'last_rows'?"),
        ({"validation": {"last_rows": {"count": 1}}}, "(validation.last_rows.count): 'count' must be at least 2"),
        ({"validation": {"last_rows": {"count": 12}}}, "No row would be left"),
        ({"checks": "least_score"}, "(checks.least_score): The key 'floor' is missing."),
        ({"sampling": {"method": "nut"}}, "(sampling.method): There is no sampler 'nut'.\nDid you mean 'nuts'?"),
        ({"checks": "sbc"}, "which the model 'toy' cannot give"),
    ],
)
def test_faults_are_told_before_sampling(tmp_path, changes, said):
    with pytest.raises(bayeswf.InputError) as caught:
        prepare(workflow(tmp_path, **changes))
    assert said in str(caught.value)


def test_an_adapter_that_ignores_unit_bins_is_refused(tmp_path, monkeypatch):
    """Its density would be held against the other model's probabilities."""
    from toys import rate

    reading = rate.Reading
    monkeypatch.setattr(rate, "Reading", lambda counts, **rest: reading(**rest))
    with pytest.raises(bayeswf.InputError, match="cannot be scored on unit bins"):
        prepare(workflow(tmp_path))


def test_only_what_a_workflow_names_is_imported(tmp_path):
    path = write(tmp_path, {"n": COUNTS}, {"m": FORMULA}, validation="waic")
    script = "import sys, pathlib, bayeswf.run.runner as r; r.prepare(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True).stdout
    assert "bayeswf.evaluate.validation.waic" in imported
    for unnamed in ("bayeswf.models.pymc", "bayeswf.evaluate.validation.lfo", "bayeswf.evaluate.checks.sbc"):
        assert unnamed not in imported
