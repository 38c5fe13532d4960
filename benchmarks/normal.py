"""Whole runs, with LOO, of large conditionally normal models on simulated data, and of InstEval if its file is given.

    python benchmarks/normal.py [--insteval insteval.csv] [--method nuts] [JOB ...]

Each run starts with no stored fit. It prints wall and CPU seconds, the peak of memory and the least ESS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml


def slopes(rows, groups, rng):
    g, x = np.arange(rows) % groups, rng.normal(size=rows)
    level, slope = rng.normal(0, [[1], [0.5]], (2, groups))
    y = 1 + level[g] + (0.5 + slope[g]) * x + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x": x, "g": g}), "y ~ x + (x | g)"


def wide(predictors, rng, rows=5000):
    x = pd.DataFrame(rng.normal(size=(rows, predictors))).add_prefix("x")
    y = x @ rng.normal(0, 0.2, predictors) + rng.normal(size=rows)
    return x.assign(y=y), "y ~ " + " + ".join(x.columns)


JOBS = {
    "100000-rows": partial(slopes, 100_000, 1000),
    "50-predictors": partial(wide, 50),
    "500-predictors": partial(wide, 500),
    "2000-groups": partial(slopes, 10_000, 2000),
    "20000-groups": partial(slopes, 100_000, 20_000),
}


def measure(name, table, formula, method):
    with tempfile.TemporaryDirectory() as folder:
        table.round(5).to_csv(Path(folder, "data.csv"), index=False)
        content = {"data": "data.csv", "models": {"m": {"formula": formula}}, "seed": time.time_ns() % 2**31}
        Path(folder, "workflow.yaml").write_text(yaml.safe_dump(content | {"sampling": {"method": method}}))
        command = [sys.executable, "-m", "bayeswf", "run", "workflow.yaml", "--format", "json"]
        with Path(folder, "out.json").open("w") as out:
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=out).pid, 0)
            wall = time.perf_counter() - start
        results = json.loads(Path(folder, "out.json").read_text())
    health, score = results["models"]["m"]["health"], results["validation"]["loo"]["models"]["m"]
    print(
        f"{name:15} exit {os.waitstatus_to_exitcode(status)}",
        f"{wall:6.1f} s  {usage.ru_utime + usage.ru_stime:6.1f} CPU s",
        f"{usage.ru_maxrss / 1e6:5.2f} GB  {health['method']}",
        f"ESS {min(health['min_ess_bulk'], health['min_ess_tail']):.0f}",
        f"elpd {score['elpd']:.1f} (MCSE {score['mcse']:.2f})  refits {score['refits']}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*JOBS, "insteval"])
    parser.add_argument("--insteval", type=Path)
    parser.add_argument("--method", default="collapsed")
    options = parser.parse_args()
    for name in options.jobs:
        if name != "insteval":
            measure(name, *JOBS[name](np.random.default_rng(0)), options.method)
        elif options.insteval:
            formula = "y ~ service + (1 | s) + (1 | d) + (1 | dept)"
            measure(name, pd.read_csv(options.insteval), formula, options.method)


if __name__ == "__main__":
    main()
