"""The gate holds no probability against a density, however the models are written. The data are simulated."""

from itertools import product

import pytest
from evaluate.gate.test_gate_refresh import committed
from modelling import write
from models.statements.test_families import AMOUNTS, PYMC, STAN
from records import results

from bayeswf import InputError
from bayeswf.evaluate.gate import judge
from bayeswf.run.runner import data_record, prepare

TERMS = {
    ("stan", True): "y[i] == 0 ? log(hu) : log1m(hu) + lognormal_lpdf(y[i] | mu, 1)",
    ("stan", False): "normal_lpdf(y[i] | mu, 1)",
    ("python", True): 'pm.HurdleLogNormal("y", psi=1 - hu, mu=mu, sigma=1, observed=data["y"])',
    ("python", False): 'pm.Normal("y", mu, 1, observed=data["y"])',
}


def recorded(folder, kind, is_hurdle):
    (folder := folder / f"{kind}_{is_hurdle}").mkdir()
    spec = {"formula": "y ~ 1", "family": "hurdle_gamma" if is_hurdle else "normal"}
    if kind != "formula":
        name, text = ("own.stan", STAN) if kind == "stan" else (f"own_{is_hurdle}.py", PYMC)
        (folder / name).write_text(text.format(term=TERMS[kind, is_hurdle]))
        spec = {kind: name if kind == "stan" else f"{name}:build", "response": "y"}
    prepared = prepare(write(folder, {"y": AMOUNTS}, {"m": spec}, validation="loo"))
    return results({"m": -1 - AMOUNTS}, data_record(prepared.workflow, prepared.study, {}))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stan", "python"])
def test_only_runs_with_the_same_point_masses_are_compared(tmp_path, kind):
    cases = product([kind, "formula"], [True, False])
    runs = [(is_hurdle, recorded(tmp_path, written, is_hurdle)) for written, is_hurdle in cases]
    for (was_hurdle, old), (is_hurdle, new) in product(runs, runs):
        if was_hurdle == is_hurdle:
            assert [outcome.passed for outcome in judge(new, committed(old)).gate] == [True]
        else:
            with pytest.raises(InputError, match="at a point mass"):
                judge(new, committed(old))
