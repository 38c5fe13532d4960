"""One chain on a million simulated rows, as a whole process with LOO, on one core and on two.

    python benchmarks/threads.py [--rows 1000000] [logistic | poisson | grouped | normal ...]

It fails unless both give the same results. Run it on a machine that is otherwise idle.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import timed

MODELS = {
    "logistic": {"formula": "y ~ a + b + c", "family": "bernoulli"},
    "poisson": {"formula": "count ~ a + b + c", "family": "poisson"},
    "grouped": {"formula": "y ~ a + b + c + (1 | g)", "family": "bernoulli"},
    "normal": {"formula": "z ~ a + b + c + (1 | g)"},
}


def simulated(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc")).assign(g=rng.integers(200, size=rows))
    eta = data.a - data.b / 2 + rng.normal(size=200)[data.g] / 2
    return data.assign(y=(rng.logistic(eta) > 0).astype(int), count=rng.poisson(np.exp(eta / 2)), z=rng.normal(eta))


def compare(folder: Path, name: str) -> None:
    workflow, seconds, results = folder / "workflow.yaml", [], set()
    workflow.write_text(json.dumps({"data": "data.csv", "sampling": {"chains": 1}, "models": {name: MODELS[name]}}))
    for jobs in ("1", "2"):
        out, cache = folder / name / jobs, {"BAYESWF_CACHE_DIR": str(folder / name / f"cache-{jobs}")}
        timing = timed([sys.executable, "-m", "bayeswf", "run", workflow, "--jobs", jobs, "--out", out], cache)
        print(f"{name}, --jobs {jobs}: {timing.seconds:.1f} s, {timing.cpu_seconds:.1f} CPU s", flush=True)
        seconds.append(timing.seconds)
        results.add((out / "results.json").read_bytes())
    if len(results) > 1:
        sys.exit("The results depend on --jobs.")
    print(f"{seconds[0] / seconds[1]:.2f} times as fast, with the same results")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["logistic"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        simulated(options.rows).round(5).to_csv(Path(folder, "data.csv"), index=False)
        for name in options.names:
            compare(Path(folder), name)


if __name__ == "__main__":
    main()
