"""Results on the shipped data, against answers worked out another way."""

import numpy as np
import pandas as pd
import pytest
from modelling import results
from paths import ROOT
from scipy import special, stats

SLEEP = pd.read_csv(ROOT / "workflows" / "data" / "sleepstudy.csv")
FOLDS = (
    "213354254114533124522314324155424315321554223514135132425143441232135555431223413451314252"
    "541513432215425133421531422354245312145353132544213423421515425542131335141532245343125142"
)


def held_out_scores(train, test):
    """The line integrated in closed form, and sigma on a grid."""
    x, y = np.column_stack([np.ones(180), SLEEP.Days]), SLEEP.Reaction.to_numpy() - 250
    weights, scores = [], []
    for sigma in np.linspace(30, 75, 91):
        covariance = np.linalg.inv(x[train].T @ x[train] / sigma**2 + np.diag([100**-2, 50**-2]))
        mean = covariance @ x[train].T @ y[train] / sigma**2
        fit = stats.norm.logpdf(y[train], x[train] @ mean, sigma).sum() + stats.norm.logpdf(mean, 0, [100, 50]).sum()
        weights.append(fit + np.linalg.slogdet(covariance)[1] / 2 + stats.norm.logpdf(sigma, 0, 50))
        spread = np.sqrt(sigma**2 + ((x[test] @ covariance) * x[test]).sum(axis=1))
        scores.append(stats.norm.logpdf(y[test], x[test] @ mean, spread))
    return special.logsumexp(np.array(scores) + special.log_softmax(weights)[:, None], axis=0)


def test_kfold_of_the_pooled_sleep_study(tmp_path):
    folds = np.array(list(FOLDS))
    exact = np.concatenate([held_out_scores(folds != fold, folds == fold) for fold in "12345"])
    assert (exact.sum(), exact.std(ddof=1) * np.sqrt(180)) == pytest.approx((-952.213, 10.286), abs=1e-3)
    assert held_out_scores(folds != "", folds != "").sum() == pytest.approx(-950.086, abs=1e-3)  # in sample
    priors = {"Intercept": "normal(250, 100)", "b": "normal(0, 50)", "sigma": "half_normal(50)"}
    models, method = {"pooled": {"formula": "Reaction ~ Days"}}, {"kfold": {"folds": "fold"}}
    found = results(tmp_path, SLEEP.assign(fold=folds), models, priors=priors, validation=[method])
    score = found.validation["kfold"].models["pooled"]
    assert abs(score.elpd - exact.sum()) < 4 * score.mcse
