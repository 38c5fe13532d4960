"""Small Stan programs on simulated data, and their draws at arbitrary coordinates, which need no sampling."""

import numpy as np
from modelling import write

from bayeswf.inference.chains import Chains
from bayeswf.run.runner import prepare

_RNG = np.random.default_rng(0)
GROUP, X = np.repeat(np.arange(4), 3), _RNG.normal(2, 1, 12).round(2)
Y, COUNT = np.exp(0.3 * X + 0.2 * GROUP + _RNG.normal(0, 0.3, 12)).round(3), _RNG.poisson(3, 12)
DATA = {"y": Y, "x": X, "site": np.array(list("abcd"))[GROUP], "k": COUNT, "t": np.arange(12)}
ROWS = np.arange(12)
LEVELS = {"J": "levels(site)", "g": "index(site)"}


def line(**parts):
    """A regression, any part of which can be replaced."""
    mean = parts.get("mean", "a + b * x[n]")
    parts = {
        "functions": "",
        "data": "",
        "response": "vector[N] y;",
        "fixed": "",
        "parameters": "",
        "priors": "a ~ normal(0, 2); b ~ normal(0, 1); s ~ normal(0, 1);",
        "likelihood": f"for (n in 1:N) y[n] ~ normal({mean}, s);",
        "score": f"normal_lpdf(y[n] | {mean}, s)",
        "draw": f"normal_rng({mean}, s)",
    } | parts
    return """functions {{ {functions} }}
data {{ int<lower=0> N; vector[N] x; {response} {data} }}
transformed data {{ {fixed} }}
parameters {{ real a; real b; real<lower=0> s; {parameters} }}
model {{
  {priors}
  {likelihood}
}}
generated quantities {{
  vector[N] log_lik;
  vector[N] y_rep;
  for (n in 1:N) {{ log_lik[n] = {score}; y_rep[n] = {draw}; }}
}}""".format(**parts)


def grouped(prior="u ~ normal(0, 0.7);", declared="vector[J] u;", mean="a + b * x[n] + u[g[n]]", **parts):
    priors = f"a ~ normal(0, 2); b ~ normal(0, 1); s ~ normal(0, 1); {prior}"
    return line(data="int J; array[N] int g;", parameters=declared, priors=priors, mean=mean, **parts)


def workflow(folder, text, columns=DATA, data=None, spec=None, **keys):
    (folder / "m.stan").write_text(text)
    inputs = {"inputs": LEVELS} if "int J;" in text else {}
    return write(
        folder, columns, {"m": {"stan": "m.stan", **inputs, **(spec or {})}}, data, **{"validation": "loo"} | keys
    )


def build(folder, text, **keys):
    return prepare(workflow(folder, text, **keys)).study.models["m"]


def draws(model, rows=ROWS, count=5):
    density = model.density_on(rows)
    position = np.random.default_rng(1).uniform(-0.7, 0.7, (density.size, count))
    return density.posterior(Chains(position, {}, None, {}))
