"""One chain on a million simulated rows, with one thread and with two: `python benchmarks/threads.py [ROWS]`.

It times the fit, pilot runs included, and checks that both give the same draws.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayeswf.run.context import RunContext
from bayeswf.run.runner import prepare

WORKFLOW = """
data: data.csv
sampling: {chains: 1}
models:
  logistic: {formula: y ~ a + b + c + (1 | g), family: bernoulli}
"""


def main(rows: int) -> None:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc")).assign(g=rng.integers(200, size=rows))
    data["y"] = (rng.logistic(data.a - data.b / 2 + rng.normal(size=200)[data.g]) > 0).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "workflow.yaml").write_text(WORKFLOW)
        study = prepare(Path(folder, "workflow.yaml")).study
    model, seconds, draws = study.models["logistic"], [], []
    model.density_on(study.rows).entry()  # compiles
    for jobs in (1, 2):
        with RunContext(1, jobs=jobs, reuse=False) as context:
            start, cpu = time.perf_counter(), time.process_time()
            draws.append(context.fit(model, study.rows, "", sampling=replace(model.sampling, remedies=0)).position)
            seconds.append(time.perf_counter() - start)
        print(f"--jobs {jobs}: {seconds[-1]:.1f} s, {time.process_time() - cpu:.1f} CPU s")
    print(f"{seconds[0] / seconds[1]:.2f} times as fast; the same draws: {np.array_equal(*draws)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
