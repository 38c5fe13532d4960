"""Effective draws a second on the motorcycle data, beside the Stan program that brms writes, run by stanli.

    python benchmarks/smooths.py --rscript RSCRIPT_WITH_BRMS [--seeds 5]

Both have four chains and their own defaults, priors included. The time is that of the processors for the whole fit,
without compiling: ours includes pilot runs, diagnostics and any remedies. The draws are the least bulk ESS of any
parameter. Stan's divergences are not held against it.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from stan import ours, theirs

DATA = Path(__file__).resolve().parents[1] / "workflows" / "data" / "mcycle.csv"
MODELS = {"mean": ["accel ~ s(times)"], "mean and sigma": ["accel ~ s(times)", "sigma ~ s(times)"]}
EXPORT = """
formula <- brms::bf({formulas}); data <- read.csv("{data}")
writeLines(brms::stancode(formula, data), "model.stan")
items <- function(v) paste0("[", paste(v, collapse = ","), "]")
json <- function(v) if (is.matrix(v)) items(apply(v, 1, items)) else if (is.array(v)) items(v) else v
inputs <- brms::standata(formula, data)
writeLines(paste0("{{", paste0('"', names(inputs), '":', sapply(inputs, json), collapse = ","), "}}"), "data.json")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print(f"{'smooths of':16}{'our ESS':>9}{'seconds':>9}{'their ESS':>11}{'seconds':>9}{'ratio':>8}")
    for name, formulas in MODELS.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (folder / "export.R").write_text(EXPORT.format(formulas=", ".join(formulas), data=DATA))
            subprocess.run([options.rscript, "export.R"], cwd=folder, check=True)
            workflow = folder / "workflow.yaml"
            content = {"data": str(DATA), "models": {"m": {"formula": formulas}}, "validation": "none"}
            workflow.write_text(json.dumps(content))
            ours(workflow, 0)  # compiles
            seeds = range(1, options.seeds + 1)
            runs = [(*ours(workflow, k), *theirs(folder / "model.stan", folder / "data.json", k)) for k in seeds]
        our_ess, our_time, their_ess, their_time = np.mean(runs, axis=0)
        ratio = our_ess / our_time / (their_ess / their_time)
        print(f"{name:16}{our_ess:9.0f}{our_time:9.2f}{their_ess:11.0f}{their_time:9.2f}{ratio:8.1f}")


if __name__ == "__main__":
    main()
