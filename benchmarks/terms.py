"""Effective draws a second for each formula term, beside the Stan program that brms writes, run by stanli.

    python benchmarks/terms.py --rscript RSCRIPT_WITH_BRMS [--rows 100 2000] [--seeds 3] [TERM ...]

The data are simulated. Both have four chains and their own defaults, priors included. The time is that of the
processors for the whole fit, without compiling: ours includes pilot runs, diagnostics and any remedies. The draws are
the least bulk ESS of any parameter. Stan's divergences are not held against it.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from stan import ours, theirs

SLOPES = " + ".join(f"p{number}" for number in range(20))
# By term: our model, and brms's formula and any prior.
MODELS = {
    "weights": ({"formula": "y | weights(w) ~ z"}, "y | weights(w) ~ z"),
    "mo": ({"formula": "y ~ mo(k) + z"}, "y ~ mo(k) + z"),
    "mm": ({"formula": "y ~ z + (1 | mm(g, h))"}, "y ~ z + (1 | mm(g, h))"),
    "mvbind": ({"formula": "mvbind(y, x) ~ z"}, "bf(mvbind(y, x) ~ z) + set_rescor(TRUE)"),
    "mi": (
        {"formula": ["y ~ mi(gap) + z", "gap | mi() ~ z"]},
        "bf(y ~ mi(gap) + z) + bf(gap | mi() ~ z) + set_rescor(FALSE)",
    ),
    "me": ({"formula": "y ~ me(x, sdx) + z"}, "y ~ me(x, sdx) + z"),
    "horseshoe": ({"formula": f"y ~ {SLOPES}", "priors": {"b": "horseshoe()"}}, f"y ~ {SLOPES}, prior(horseshoe())"),
    "r2d2": ({"formula": f"y ~ {SLOPES}", "priors": {"b": "r2d2()"}}, f"y ~ {SLOPES}, prior(R2D2())"),
}
EXPORT = r"""
suppressMessages(library(brms)); data <- read.csv("data.csv")
items <- function(v) paste0("[", paste(v, collapse = ","), "]")
json <- function(v) if (is.matrix(v)) items(apply(v, 1, items)) else if (is.array(v) || length(v) > 1) items(v) else v
export <- function(name, formula, prior = NULL) {
  writeLines(stancode(formula, data, prior = prior), paste0(name, ".stan"))
  inputs <- standata(formula, data, prior = prior)
  text <- paste0("{", paste0('"', names(inputs), '":', sapply(inputs, json), collapse = ","), "}")
  writeLines(gsub("Inf", "0", text), paste0(name, ".json"))
}
"""


def simulated(size: int) -> pd.DataFrame:
    rng, groups = np.random.default_rng(0), max(10, size // 20)
    z, level, members = rng.normal(size=size), rng.integers(1, 6, size), rng.integers(groups, size=(2, size))
    true, predictors = 0.5 * z + rng.normal(size=size), rng.normal(size=(20, size))
    mean = true + z + np.log(level) + rng.normal(size=groups)[members].mean(axis=0) + predictors[:2].sum(axis=0)
    columns = {"y": mean + rng.normal(size=size), "z": z, "k": level, "g": members[0], "h": members[1], "sdx": 0.5}
    columns |= {"x": true + rng.normal(0, 0.5, size), "gap": np.where(rng.random(size) < 0.25, np.nan, true)}
    columns |= {"w": rng.integers(1, 10, size), **{f"p{number}": each for number, each in enumerate(predictors)}}
    return pd.DataFrame(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("terms", nargs="*", default=list(MODELS))
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(f"{'term':10}{'rows':>6}{'our ESS':>9}{'seconds':>9}{'their ESS':>11}{'seconds':>9}{'ratio':>8}")
    for size in options.rows:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            simulated(size).to_csv(folder / "data.csv", index=False)
            calls = [f'export("{name}", {MODELS[name][1]})' for name in options.terms]
            (folder / "export.R").write_text("\n".join([EXPORT, *calls]))
            subprocess.run([options.rscript, "export.R"], cwd=folder, check=True)
            for name in options.terms:
                workflow, program, data = (folder / f"{name}.{kind}" for kind in ("yaml", "stan", "json"))
                content = {"data": "data.csv", "models": {"m": MODELS[name][0]}, "validation": "none"}
                workflow.write_text(json.dumps(content))
                ours(workflow, 0)  # compiles
                runs = [(*ours(workflow, k), *theirs(program, data, k)) for k in range(1, options.seeds + 1)]
                our_ess, our_time, their_ess, their_time = np.mean(runs, axis=0)
                ratio = our_ess / our_time / (their_ess / their_time)
                figures = f"{our_ess:9.0f}{our_time:9.2f}{their_ess:11.0f}{their_time:9.2f}{ratio:8.1f}"
                print(f"{name:10}{size:6}{figures}", flush=True)


if __name__ == "__main__":
    main()
