"""The lynx-hare model in CmdStan, compiled afresh, with a tolerance like ours: `with_cmdstan.py FOLDER DATA`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from bayeswf.stats.diagnostics import summarise

MODEL = """
functions {
  vector rates(real t, vector z, real alpha, real beta, real gamma, real delta) {
    return [(alpha - beta * z[2]) * z[1], (delta * z[1] - gamma) * z[2]]';
  }
}
data { int N; array[N] real times; array[N + 1] vector[2] y; }
parameters { real<lower=0> alpha, beta, gamma, delta; vector<lower=0>[2] z0, sigma; }
model {
  array[N] vector[2] z = ode_rk45_tol(rates, z0, 0, times, 1e-6, 1e-6, 20000, alpha, beta, gamma, delta);
  [alpha, gamma] ~ normal(1, 0.5);
  [beta, delta] ~ normal(0.05, 0.05);
  z0 ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  y[1] ~ lognormal(log(z0), sigma);
  for (n in 1:N) y[n + 1] ~ lognormal(log(z[n]), sigma);
}
"""
START = {
    "alpha": 0.5,
    "beta": 0.03,
    "gamma": 0.8,
    "delta": 0.03,
    "z0": [30, 5],
    "sigma": [0.5, 0.5],
}  # in the main mode

data = pd.read_csv(sys.argv[2])
with tempfile.TemporaryDirectory() as scratch:
    folder, times = Path(scratch), (data.year[1:] - data.year[0]).tolist()
    (folder / "model.stan").write_text(MODEL)
    (folder / "start.json").write_text(json.dumps(START))
    (folder / "data.json").write_text(
        json.dumps({"N": len(times), "times": times, "y": data[["hare", "lynx"]].values.tolist()})
    )
    subprocess.run(["make", str(folder / "model")], cwd=sys.argv[1], check=True, stdout=sys.stderr)

    def chain(number):
        settings = (
            f"sample num_warmup=400 data file=data.json init=start.json random seed={number} output file={number}.csv"
        )
        subprocess.run(["./model", *settings.split()], cwd=folder, check=True, capture_output=True)
        return pd.read_csv(folder / f"{number}.csv", comment="#").iloc[:, 7:].to_numpy().T

    start = time.perf_counter()
    summary = summarise(np.hstack(list(ThreadPoolExecutor(os.cpu_count()).map(chain, range(1, 5)))), 4)
    sampling = time.perf_counter() - start
print(json.dumps({"ess": min(summary["ess_bulk"].min(), summary["ess_tail"].min()), "elpd": {}, "sampling": sampling}))
