"""The benchmark's jobs as a Stan user would run them with no compiler, by stanli and ArviZ: `with_stanli.py JOB DATA`.

JOB is loo, kfold, verbagg or grouseticks. The last is spared LOO, which plain PSIS cannot give there.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import stanli

CHAINS, DRAWS, FOLDS = 4, 1000, 10

LINE = """
data {{ int N; int J; vector[N] y; vector[N] x; array[N] int g; }}
parameters {{ real<lower=0> sigma; {parameters} }}
model {{ sigma ~ normal(0, 50); a ~ normal(250, 100); b ~ normal(0, 50); {priors} y ~ normal({mean}, sigma); }}"""
LINES = {
    "pooled": LINE.format(parameters="real a; real b;", priors="", mean="a + b * x"),
    "heterogeneous": LINE.format(parameters="vector[J] a; vector[J] b;", priors="", mean="a[g] + b[g] .* x"),
    "hierarchical": LINE.format(
        parameters="""real<offset=250, multiplier=10> a; real b; vector<lower=0>[2] s; real<lower=0, upper=1> r;
        array[2] vector[J] z;""",
        priors="""s ~ normal(0, 50); r ~ beta(2, 2); z[1] ~ std_normal(); z[2] ~ std_normal(); real rho = 2 * r - 1;
        vector[J] u = a + s[1] * z[1]; vector[J] v = b + s[2] * (rho * z[1] + sqrt(1 - square(rho)) * z[2]);""",
        mean="u[g] + v[g] .* x",
    ),
}

ANSWER = """
data {{ int N; int J; int K; array[N] int y; matrix[N, 2] X; array[N] int g; array[N] int h; }}
parameters {{ real a; vector[2] b; real<lower=0> s; vector[J] z; {parameters} }}
model {{ a ~ normal(0, 2.5); b ~ normal(0, 2.5); s ~ student_t(3, 0, 1); z ~ std_normal(); {priors}
  y ~ bernoulli_logit_glm(X, a + (s * z)[g] {more}, b); }}"""
ANSWERS = {
    "person": ANSWER.format(parameters="", priors="", more=""),
    "person_and_item": ANSWER.format(
        parameters="real<lower=0> t; vector[K] w;",
        priors="t ~ student_t(3, 0, 1); w ~ std_normal();",
        more="+ (t * w)[h]",
    ),
}

TICKS = """
data { int N; int J; int K; array[N] int y; matrix[N, 3] X; array[N] int g; array[N] int h; }
parameters { real a; vector[3] b; vector<lower=0>[3] s; vector[J] u; vector[K] v; vector[N] w; }
model { a ~ normal(1.8, 2.5); b ~ normal(0, 5); s ~ student_t(3, 0, 1);
  u ~ std_normal(); v ~ std_normal(); w ~ std_normal();
  y ~ poisson_log_glm(X, a + (s[1] * u)[g] + (s[2] * v)[h] + s[3] * w, b); }"""


def codes(labels):
    return np.unique(labels, return_inverse=True)[1] + 1


def sample(code, data):
    """The fit, and its least ESS."""
    model = stanli.Model(stan_code=code, data=data | {"N": len(data["y"])})
    fit = model.sample(seed=1, warmup=400, samples=DRAWS, parallel_chains=2, refresh=0)
    table = fit.summary()
    return fit, float(min(table.ess_bulk.min(), table.ess_tail.min()))


def loo(log_lik):
    from arviz_stats.base import array_stats

    return float(array_stats.loo(log_lik.T.reshape(-1, CHAINS, DRAWS))[0].sum())


def line_log_lik(name, fit, y, x, g):
    a, b, sigma = fit["a"], fit["b"], fit["sigma"][:, None]
    if name == "pooled":
        mean = a[:, None] + b[:, None] * x
    else:
        if name == "hierarchical":
            s, z, r = fit["s"], fit["z"], fit["r"][:, None] * 2 - 1
            a, b = a[:, None] + s[:, :1] * z[:, 0], b[:, None] + s[:, 1:] * (r * z[:, 0] + (1 - r**2) ** 0.5 * z[:, 1])
        mean = a[:, g - 1] + b[:, g - 1] * x
    return -0.5 * ((y - mean) / sigma) ** 2 - np.log(sigma * (2 * np.pi) ** 0.5)


def sleep(table, with_folds):
    y, x, g = table["Reaction"].astype(float), table["Days"].astype(float), codes(table["Subject"])
    folds = np.random.default_rng(0).permutation(len(y)) % FOLDS
    for name, code in LINES.items():
        fit, ess = sample(code, {"J": g.max(), "y": y, "x": x, "g": g})
        elpd = loo(line_log_lik(name, fit, y, x, g))
        if with_folds:
            elpd = 0.0
            for out in (folds == fold for fold in range(FOLDS)):
                fit, _ = sample(code, {"J": g.max(), "y": y[~out], "x": x[~out], "g": g[~out]})
                elpd += np.log(np.exp(line_log_lik(name, fit, y[out], x[out], g[out])).mean(axis=0)).sum()
        yield name, ess, elpd


def grouped(y, predictors, first, second):
    design, g, h = np.column_stack(predictors).astype(float), codes(first), codes(second)
    return {"J": g.max(), "K": h.max(), "y": y.astype(int), "X": design - design.mean(axis=0), "g": g, "h": h}


def verbagg(table):
    data = grouped(table["yes"], [table["Anger"].astype(float), table["Gender"] == "M"], table["id"], table["item"])
    for name, code in ANSWERS.items():
        fit, ess = sample(code, data)
        eta = fit["a"][:, None] + fit["b"] @ data["X"].T + (fit["s"][:, None] * fit["z"])[:, data["g"] - 1]
        if name == "person_and_item":
            eta += (fit["t"][:, None] * fit["w"])[:, data["h"] - 1]
        yield name, ess, loo(data["y"] * eta - np.logaddexp(0, eta))


def grouseticks(table):
    predictors = [table["year"] == "96", table["year"] == "97", table["height"].astype(float)]
    yield "nested", sample(TICKS, grouped(table["ticks"], predictors, table["brood"], table["location"]))[1], None


if __name__ == "__main__":
    job, rows = sys.argv[1], list(csv.DictReader(Path(sys.argv[2]).read_text().splitlines()))
    table = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    others = {"verbagg": verbagg, "grouseticks": grouseticks}
    fits = list(others[job](table) if job in others else sleep(table, job == "kfold"))
    scores = {name: elpd for name, _, elpd in fits if elpd is not None}
    print(json.dumps({"ess": min(ess for _, ess, _ in fits), "elpd": scores}))
