"""The benchmark's jobs in PyMC by hand, compiled once by nutpie, with folds as weights: `with_pymc.py JOB DATA`.

On the large data it is spared LOO, whose log-likelihood matrix alone would take 3.2 GB, and its effects are centred,
which suits 100 rows a group.
"""

import json
import sys

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import logsumexp
from scipy.stats import norm

job, data = sys.argv[1], pd.read_csv(sys.argv[2])
y, x, group = data.Reaction.to_numpy(), data.Days.to_numpy(), pd.factorize(data.Subject)[0]
count = int(group.max()) + 1


def build(name):
    with pm.Model() as model:
        shape = count if name == "heterogeneous" else 1
        a, b = pm.Normal("Intercept", 250, 100, shape=shape), pm.Normal("b", 0, 50, shape=shape)
        if name == "hierarchical":
            sd, r = pm.HalfNormal("sd", 50, shape=2), 2 * pm.Beta("cor", 2, 2) - 1
            if job == "large":
                u = pm.Normal("u", a, sd[0], shape=count)
                a, b = u, pm.Normal("v", b + r * sd[1] / sd[0] * (u - a), sd[1] * pt.sqrt(1 - r**2), shape=count)
            else:
                z = pm.Normal("z", shape=(2, count))
                a, b = a + sd[0] * z[0], b + sd[1] * (r * z[0] + pt.sqrt(1 - r**2) * z[1])
        a, b = pm.Deterministic("a_g", a * pt.ones(count)), pm.Deterministic("b_g", b * pt.ones(count))
        pointwise = pm.logp(pm.Normal.dist(a[group] + b[group] * x, pm.HalfNormal("sigma", 50)), y)
        pm.Potential("likelihood", (pm.Data("weight", np.ones(len(y))) * pointwise).sum())
    return nutpie.compile_pymc_model(model)


def sample(compiled):
    return nutpie.sample(compiled, draws=1000, tune=400, chains=4, seed=1, progress_bar=False, save_warmup=False)


def log_lik(draws, rows):
    a, b, sigma = (draws.posterior[name].values for name in ("a_g", "b_g", "sigma"))
    return norm.logpdf(y[rows], a[..., group[rows]] + b[..., group[rows]] * x[rows], sigma[..., None])


scores, ess, elpd = {}, [], {}
for name in ["hierarchical"] if job == "large" else ["pooled", "heterogeneous", "hierarchical"]:
    compiled = build(name)
    draws = sample(compiled)
    ess.append(az.summary(draws, round_to="none")[["ess_bulk", "ess_tail"]].min(axis=None))
    if job != "large":
        groups = {"posterior": {"sigma": draws.posterior["sigma"].values}}
        scores[name] = az.loo(
            az.from_dict(groups | {"log_likelihood": {"y": log_lik(draws, slice(None))}}), pointwise=True
        )
        elpd[name] = float(scores[name].elpd)
    if job == "kfold":
        folds, elpd[name] = np.random.default_rng(0).permutation(len(y)) % 10, 0.0
        for fold in range(10):
            held = log_lik(sample(compiled.with_data(weight=(folds != fold) * 1.0)), folds == fold)
            elpd[name] += float((logsumexp(held, axis=(0, 1)) - np.log(4000)).sum())
if scores:
    az.compare(scores)
print(json.dumps({"ess": float(min(ess)), "elpd": elpd}))
