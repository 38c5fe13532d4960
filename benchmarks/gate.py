"""Count how often the gate fails over many seeds, on simulated data.

    python benchmarks/gate.py [--seeds 100]

Each seed has a baseline of its own, made with another seed. An unchanged workflow may fail at most once in 100; a model
that loses a real predictor, and one that loses thousands on three rows, must fail every time.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import bayeswf

GROUPS, ROWS = 15, 150

WORKFLOW = """
data: data.csv
models:
  pooled:
    formula: y ~ x + z + offset(shift)
  hierarchical:
    formula: y ~ x + z + offset(shift) + (1 | group)
gate:
  best: hierarchical
"""

# Three rows have a known shift of 60. Without it, a model with a known noise level loses about 900 on each.
SHIFTED = """
data: data.csv
models:
  known_noise:
    model: |
      a ~ normal(0, 5)
      b ~ normal(0, 5)
      y ~ normal(a + b * x + shift, 1.4)
validation:
  - kfold: {k: 5}
"""

CASES = {
    "unchanged": (WORKFLOW, WORKFLOW),
    "lost predictor": (WORKFLOW, WORKFLOW.replace("z + offset(shift) + (1", "offset(shift) + (1")),
    "three rows": (SHIFTED, SHIFTED.replace(" + shift", "")),
}


def write_data(path: Path) -> None:
    rng = np.random.default_rng(0)
    group, (x, z, noise) = np.arange(ROWS) % GROUPS, rng.normal(size=(3, ROWS))
    shift = 60.0 * (np.arange(ROWS) < 3)
    y = 1 + x + 0.5 * z + shift + rng.normal(0, 0.8, GROUPS)[group] + noise
    np.savetxt(path, np.c_[y, x, z, shift, group], "%.4f", ",", header="y,x,z,shift,group", comments="")


def failures(folder: Path, before: str, after: str, seeds: int) -> int:
    (old := folder / "old.yaml").write_text(before)
    (new := folder / "new.yaml").write_text(after)
    failed = 0
    for seed in range(seeds):
        baseline = bayeswf.run_workflow(old, seed=1000 + seed).results
        results = bayeswf.run_workflow(new, seed=seed, baseline=baseline).results
        failed += not all(outcome.passed for outcome in results.gate if outcome.rule == "baseline" or before == after)
    print(*(f"  last seed: {outcome.message}" for outcome in results.gate), sep="\n")
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds, met = parser.parse_args().seeds, True
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BAYESWF_CACHE_DIR"] = scratch + "/cache"
        write_data(Path(scratch, "data.csv"))
        for name, (before, after) in CASES.items():
            failed = failures(Path(scratch), before, after, seeds)
            print(f"{name}: the gate failed in {failed} of {seeds} seeds", flush=True)
            met &= failed <= seeds / 100 if before == after else failed == seeds
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
