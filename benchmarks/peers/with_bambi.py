"""The benchmark's jobs in Bambi, nutpie and ArviZ: `with_bambi.py JOB DATA`. Prints the least ESS and each elpd."""

import json
import sys

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
from scipy.special import logsumexp

job, data = sys.argv[1], pd.read_csv(sys.argv[2])
intercept, slope = bmb.Prior("Normal", mu=250, sigma=100), bmb.Prior("Normal", mu=0, sigma=50)
scale = bmb.Prior("HalfNormal", sigma=50)
effect = bmb.Prior("Normal", mu=0, sigma=scale)

if job == "verbagg":
    terms = "yes ~ Anger + Gender + (1 | id)"
    models, family = {"person": (terms, {}), "person_and_item": (terms + " + (1 | item)", {})}, "bernoulli"
else:
    data["Subject"], family, shared = data.Subject.astype(str), "gaussian", {"sigma": scale}
    line = shared | {"Intercept": intercept, "Days": slope}
    models = {
        "pooled": ("Reaction ~ Days", line),
        "heterogeneous": (
            "Reaction ~ 0 + Subject + Subject:Days",
            shared | {"Subject": intercept, "Subject:Days": slope},
        ),
        # Bambi has no correlated effects, so this model is a little simpler than the others' version of it.
        "hierarchical": ("Reaction ~ Days + (Days | Subject)", line | {"1|Subject": effect, "Days|Subject": effect}),
    }


def fit(formula, priors, rows):
    model = bmb.Model(formula, rows, family=family, priors=priors, center_predictors=job == "verbagg")
    return model, model.fit(draws=1000, tune=400, chains=4, inference_method="nutpie", progressbar=False, random_seed=1)


scores, ess, elpd = {}, [], {}
for name, (formula, priors) in models.items():
    model, draws = fit(formula, priors, data)
    ess.append(az.summary(draws, round_to="none")[["ess_bulk", "ess_tail"]].min(axis=None))
    model.compute_log_likelihood(draws)
    scores[name] = az.loo(draws, pointwise=True)
    elpd[name] = float(scores[name].elpd)
    if job == "kfold":
        folds, elpd[name] = np.random.default_rng(0).permutation(len(data)) % 10, 0.0
        for fold in range(10):
            model, draws = fit(formula, priors, data[folds != fold])
            held = model.compute_log_likelihood(draws, data[folds == fold], inplace=False).log_likelihood["Reaction"]
            elpd[name] += float((logsumexp(held.values, axis=(0, 1)) - np.log(4000)).sum())
az.compare(scores)
print(json.dumps({"ess": float(min(ess)), "elpd": elpd}))
