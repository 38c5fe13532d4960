"""Effective draws a second for each family and term, beside the Stan program that brms writes, run by stanli.

    python benchmarks/brms.py --rscript RSCRIPT_WITH_BRMS [--rows 200 10000] [--seeds 3] [NAME ...]

The data are simulated, with each number of rows. Both sides have four chains and their own defaults, priors included.
The time is that of the processors for the whole fit, without compiling: ours includes pilot runs, the search for modes,
diagnostics and any remedies. The draws are the least bulk ESS of any parameter. Stan's divergences are not held against
it. brms writes its programs when this runs, and none is kept.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from stan import ours, theirs

WIDE = [f"w{number}" for number in range(1, 31)]


@dataclass(frozen=True)
class Job:
    """`model` is ours. `formula` and `more` are R, for the formula and for further arguments of brms."""

    model: dict
    formula: str
    more: str = ""


def family(name: str, left: str, in_brms: str = "", their_left: str = "") -> Job:
    model = {"formula": f"{left} ~ x + z", "family": name}
    return Job(model, f"{their_left or left} ~ x + z", f', family = "{in_brms or name}"')


def term(formula: str) -> Job:
    return Job({"formula": formula}, formula)


def shrinkage(prior: str, in_brms: str) -> Job:
    formula = f"sparse ~ {' + '.join(WIDE)}"
    return Job({"formula": formula, "priors": {"b": prior}}, formula, f', prior = set_prior("{in_brms}")')


JOBS = {
    "exponential": family("exponential", "time"),
    "hurdle_poisson": family("hurdle_poisson", "count"),
    "hurdle_neg_binomial": family("hurdle_neg_binomial", "spread_count", "hurdle_negbinomial"),
    "hurdle_gamma": family("hurdle_gamma", "amount"),
    "hurdle_lognormal": family("hurdle_lognormal", "amount"),
    "zero_inflated_binomial": family("zero_inflated_binomial", "successes | trials(n)"),
    "zero_inflated_beta": family("zero_inflated_beta", "share"),
    "zero_one_inflated_beta": family("zero_one_inflated_beta", "cover"),
    "sratio": family("sratio", "stage"),
    "multinomial": family("multinomial", "cbind(na, nb, nc)", their_left="cbind(na, nb, nc) | trials(n)"),
    "dirichlet": family("dirichlet", "cbind(pa, pb, pc)"),
    "weights": term("y | weights(w) ~ x + z"),
    "mo": term("y ~ mo(dose) + x"),
    "mm": term("shared ~ x + (1 | mm(first, second))"),
    "mvbind": Job({"formula": "mvbind(y, v) ~ x + z"}, "bf(mvbind(y, v) ~ x + z) + set_rescor(TRUE)"),
    "mi": Job(
        {"formula": ["y ~ mi(gappy) + z", "gappy | mi() ~ z"]},
        "bf(y ~ mi(gappy) + z) + bf(gappy | mi() ~ z) + set_rescor(FALSE)",
    ),
    "me": term("y ~ me(noisy, error) + z"),
    "horseshoe": shrinkage("horseshoe()", "horseshoe()"),
    "r2d2": shrinkage("r2d2()", "R2D2()"),
}

PREAMBLE = """
suppressMessages(library(brms))
items <- function(v) paste0("[", paste(v, collapse = ","), "]")
numbers <- function(v) sub("Inf", "Infinity", as.character(v))
json <- function(v) {
  if (is.matrix(v)) items(apply(v, 1, function(row) items(numbers(row))))
  else if (is.array(v) || length(v) != 1) items(numbers(v))
  else numbers(v)
}
export <- function(name, size, formula, ...) {
  data <- read.csv(paste0(size, ".csv"))
  writeLines(stancode(formula, data, ...), paste0(name, "-", size, ".stan"))
  inputs <- standata(formula, data, ...)
  pairs <- paste0('"', names(inputs), '":', sapply(inputs, json), collapse = ",")
  writeLines(paste0("{", pairs, "}"), paste0(name, "-", size, ".json"))
}
"""


def simulated(rows: int) -> pd.DataFrame:
    """A response for every job."""
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, rows))
    eta, trials, kept = 0.4 + 0.5 * x - 0.3 * z, rng.integers(5, 20, rows), rng.random(rows) > 0.3
    mean, chance = np.exp(eta), expit(eta)
    share = rng.beta(10 * chance, 10 * (1 - chance))
    chances = softmax([0 * x, eta, -0.5 * eta], axis=0).T
    counts, parts = rng.multinomial(trials, chances), rng.gamma(20 * chances)
    passes = rng.logistic(size=(3, rows)) > np.array([[-0.5], [-1], [0.5]]) - eta
    dose, wide = rng.integers(0, 5, rows), rng.normal(size=(len(WIDE), rows))
    members, effects = rng.integers(0, rows // 10, (2, rows)), rng.normal(size=rows // 10)
    columns = {
        "x": x,
        "z": z,
        "n": trials,
        "time": rng.exponential(mean),
        "count": kept * np.maximum(rng.poisson(3 * mean), 1),
        "spread_count": kept * np.maximum(rng.poisson(rng.gamma(3, mean)), 1),
        "amount": kept * rng.gamma(3, mean / 3),
        "successes": kept * rng.binomial(trials, chance),
        "share": kept * share,
        "cover": np.where(kept, share, rng.random(rows) < 0.6),
        "stage": 1 + np.cumprod(passes, axis=0).sum(axis=0),
        **dict(zip(["na", "nb", "nc"], counts.T, strict=True)),
        **dict(zip(["pa", "pb", "pc"], parts.T / parts.sum(axis=1), strict=True)),
        "y": eta + 0.5 * np.sqrt(dose) + noise,
        "v": -eta + 0.6 * noise + 0.8 * rng.normal(size=rows),
        "w": rng.integers(1, 5, rows),
        "dose": dose,
        "first": members[0],
        "second": members[1],
        "shared": eta + effects[members].mean(axis=0) + noise,
        "gappy": np.where(rng.random(rows) < 0.2, np.nan, x),
        "noisy": x + rng.normal(0, 0.4, rows),
        "error": 0.4,
        "sparse": wide[0] - 0.7 * wide[1] + 0.5 * wide[2] + noise,
    }
    return pd.DataFrame(columns | dict(zip(WIDE, wide, strict=True)))


def export(folder: Path, rscript: str, names: Sequence[str], sizes: Sequence[int]) -> None:
    """The data, and for each job and size our workflow and brms's program and inputs."""
    lines = [PREAMBLE]
    for size in sizes:
        simulated(size).to_csv(folder / f"{size}.csv", index=False)
        for name in names:
            job = JOBS[name]
            lines.append(f'export("{name}", "{size}", {job.formula}{job.more})')
            content = {"data": f"{size}.csv", "models": {"m": job.model}, "validation": "none"}
            (folder / f"{name}-{size}.yaml").write_text(json.dumps(content))
    (folder / "export.R").write_text("\n".join(lines))
    subprocess.run([rscript, "export.R"], cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", choices=list(JOBS), metavar="NAME", help=", ".join(JOBS))
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 10_000])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    names, seeds = options.names or list(JOBS), range(1, options.seeds + 1)
    print(f"{'job':24}{'rows':>7}{'our ESS':>9}{'seconds':>9}{'their ESS':>11}{'seconds':>9}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        export(folder, options.rscript, names, options.rows)
        for size in options.rows:
            for name in names:
                workflow, program, inputs = (folder / f"{name}-{size}.{end}" for end in ("yaml", "stan", "json"))
                ours(workflow, 0)  # compiles
                runs = [(*ours(workflow, seed), *theirs(program, inputs, seed)) for seed in seeds]
                our_ess, our_time, their_ess, their_time = np.mean(runs, axis=0)
                ratio = our_ess / our_time / (their_ess / their_time)
                figures = f"{our_ess:9.0f}{our_time:9.2f}{their_ess:11.0f}{their_time:9.2f}{ratio:8.1f}"
                print(f"{name:24}{size:7}{figures}", flush=True)


if __name__ == "__main__":
    main()
