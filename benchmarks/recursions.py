"""Processor seconds of a GARCH(1, 1) model against the length of its simulated series. Each column should be linear.

    python benchmarks/recursions.py [LENGTH ...]

The columns are 100 gradients, the scores of all rows in 1,000 draws, and one simulated series for each of 100 draws.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from bayeswf.core.arrays import blocks
from bayeswf.run.runner import prepare

MODEL = """
mu ~ normal(0, 1)
omega ~ lognormal(-1, 0.5)
alpha, beta ~ uniform(0, 0.45)
v = omega + alpha * lag((y - mu)^2, 1, fill=0) + beta * lag(v, 1, fill=1)
y ~ normal(mu, sqrt(v))
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(length: int, folder: Path) -> list[float]:
    rng = np.random.default_rng(0)
    pd.DataFrame({"t": np.arange(length), "y": rng.normal(size=length)}).to_csv(folder / "data.csv", index=False)
    content = {"data": {"path": "data.csv", "time": "t"}, "models": {"m": {"model": MODEL}}, "validation": "none"}
    (folder / "workflow.yaml").write_text(json.dumps(content))
    study = prepare(folder / "workflow.yaml").study
    model, rows = study.models["m"], study.rows
    entry, many, few = model.density_on(rows).entry(), model.prior(rows, 1000, rng), model.prior(rows, 100, rng)
    return [
        seconds(lambda: entry.evaluate(rng.normal(size=(4, 100)))),
        seconds(lambda: [many.log_lik(rows[block]).sum() for block in blocks(length, many.size)]),
        seconds(lambda: few.simulate(rows, rng)),
    ]


def main() -> None:
    print(f"{'steps':>8}{'gradients':>11}{'scores':>9}{'simulation':>12}")
    for length in map(int, sys.argv[1:] or [1000, 10_000, 100_000]):
        with tempfile.TemporaryDirectory() as folder:
            gradients, scores, simulation = measure(length, Path(folder))
        print(f"{length:8}{gradients:11.3f}{scores:9.2f}{simulation:12.2f}", flush=True)


if __name__ == "__main__":
    main()
