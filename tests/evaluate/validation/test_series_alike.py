"""A model of lagged responses and a latent series are ranked only by methods that give both the same rows."""

import numpy as np
import pandas as pd
import pytest
from modelling import write

from bayeswf.core.errors import InputError
from bayeswf.run.runner import prepare

RNG = np.random.default_rng(0)
T = RNG.permutation(24)
DATA = {"t": T, "week": T // 2, "x": RNG.normal(size=24), "y": RNG.normal(size=24), "s": T % 2, "half": T // 12}
ERRORS = {"formula": "y ~ ar(p=1)"}
ARMA = {"model": "theta ~ uniform(-1, 1)\nm = theta * lag(e, 1, fill=0)\ne = y - m\ny ~ normal(m, 1)"}
ADSTOCK = {"model": "decay ~ beta(2, 2)\nstock = x + decay * lag(stock, 1, fill=0)\ny ~ normal(stock, 1)"}
LATENT = {"model": "tau ~ half_normal(1)\nu[t] ~ ar1(0.5, tau)\ny ~ normal(u[t], 1)"}
WEEKLY = {"model": "tau ~ half_normal(1)\nu[week] ~ random_walk(tau)\ny ~ normal(u[week], 1)"}


def prepared(folder, one, other, method):
    pd.DataFrame(DATA).assign(t=T + 24, week=T // 2 + 12).to_csv(folder / "test.csv", index=False)
    return prepare(write(folder, DATA, {"a": one, "b": other}, {"time": "t", "series": "s"}, validation=[method]))


@pytest.mark.parametrize(
    ("lagged", "latent", "method"),
    [
        (ERRORS, LATENT, "loo"),
        (ARMA, WEEKLY, "waic"),
        ({"formula": "y ~ lag(y, 1)"}, {"formula": "y ~ gp(t)"}, "kfold"),
        (ERRORS, LATENT, {"lgo": {"group": "half"}}),
        (ERRORS, LATENT, {"holdout": {"path": "test.csv"}}),
    ],
)
def test_scores_that_are_given_different_rows_are_not_ranked(tmp_path, lagged, latent, method):
    with pytest.raises(InputError, match=r"like with like: 'a' predicts .* series of 'b'"):
        prepared(tmp_path, lagged, latent, method)


@pytest.mark.parametrize(
    ("one", "other", "method"),
    [
        (ERRORS, LATENT, {"lfo": {"last": 3}}),
        (ERRORS, LATENT, {"lgo": {"group": "s"}}),
        (ERRORS, {"formula": "y ~ gp(x)"}, "loo"),
        (ERRORS, ARMA, "loo"),
        (ADSTOCK, LATENT, "loo"),
    ],
)
def test_scores_that_are_given_the_same_rows_are(tmp_path, one, other, method):
    assert list(prepared(tmp_path, one, other, method).study.models) == ["a", "b"]
