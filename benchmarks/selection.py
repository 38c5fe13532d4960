"""How often the verdict names a clear winner among equally good candidates, on simulated data.

    python benchmarks/selection.py [--simulations 200] [--rows 50 200] [--runs 0]

Scores are the exact leave-one-out densities of normal regressions under the prior 1 / sigma^2, and go through the
product's ranking. It fails if a clear winner is named in over 5% of a setting's simulations. `--runs N` also puts the
first N data sets of each design through the sampler, with 10 candidates, and compares the standings.

noise:  a base model, and rivals that each add one predictor of pure noise.
rivals: each model has one of several predictors, all equally useful.
signal: as noise, but one added predictor is real. Here a winner is right, so the share is the power.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import bayeswf
from bayeswf.core.results import Pointwise, Score
from bayeswf.evaluate import ranking

CANDIDATES = (2, 10, 40)
MOST_LUCKY = 0.05
SIGNAL = 8  # the real predictor's coefficient, in its standard errors


def simulate(design: str, count: int, rows: int, seed: int) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The data, and each model's predictors."""
    rng = np.random.default_rng([seed, count, rows])
    x, error, others = rng.normal(size=rows), rng.normal(size=rows), rng.normal(size=(count, rows))
    if design == "rivals":  # each is a noisy reading of x
        columns = {f"z{at}": x + other for at, other in enumerate(others)}
        return pd.DataFrame({"y": x + error, **columns}), {name: [name] for name in columns}
    columns = {f"z{at}": other for at, other in enumerate(others[1:])}
    effect = SIGNAL / np.sqrt(rows) if design == "signal" else 0
    data = pd.DataFrame({"y": x + effect * columns["z0"] + error, "x": x, **columns})
    return data, {"base": ["x"]} | {name: ["x", name] for name in columns}


def exact_loo(y: np.ndarray, predictors: np.ndarray) -> Score:
    basis = np.linalg.qr(np.column_stack([np.ones(len(y)), predictors]))[0]
    unexplained = 1 - (basis**2).sum(axis=1)  # one less each row's leverage
    residuals = y - basis @ (basis.T @ y)
    freedom = len(y) - 1 - basis.shape[1]
    variance = (residuals @ residuals - residuals**2 / unexplained) / freedom
    elpd = stats.t.logpdf(residuals / unexplained, freedom, scale=np.sqrt(variance / unexplained))
    return Score(elpd=elpd.sum(), se=0, p=0, mcse=0, reliable=True, pointwise=Pointwise(elpd=elpd.tolist()))


def exact_standing(data: pd.DataFrame, models: dict[str, list[str]]) -> ranking.Standing:
    columns = {name: column.to_numpy() for name, column in data.items()}
    scores = {
        name: exact_loo(columns["y"], np.column_stack([columns[each] for each in used]))
        for name, used in models.items()
    }
    return ranking.standing(ranking.rank(scores)[0])


def sampled_standing(data: pd.DataFrame, models: dict[str, list[str]]) -> ranking.Standing | None:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder) / "data.csv", index=False)
        lines = [f"  {name}: {{formula: y ~ {' + '.join(used)}}}" for name, used in models.items()]
        (path := Path(folder) / "workflow.yaml").write_text("\n".join(["data: data.csv", "models:", *lines]))
        return ranking.standing(bayeswf.run_workflow(path).results.validation["loo"])


def count_winners(design: str, count: int, rows: int, simulations: int) -> float:
    found = [exact_standing(*simulate(design, count, rows, seed)) for seed in range(simulations)]
    shares = [
        np.mean([not each.close for each in found]),
        np.mean([each.close == each.by_luck for each in found]),
        np.mean([bool(each.beaten) for each in found]),
        np.mean([bool(each.beaten or each.by_luck) for each in found]),
    ]
    print(f"{design:8}{rows:5}{count:8}" + "".join(f"{share:14.1%}" for share in shares), flush=True)
    return shares[0]


def compare_runs(design: str, rows: int, runs: int) -> None:
    winners = agreeing = 0
    for seed in range(runs):
        case = simulate(design, 10, rows, seed)
        exact, sampled = exact_standing(*case), sampled_standing(*case)
        winners += sampled is not None and not sampled.close
        agreeing += sampled is not None and set(sampled.beaten) == set(exact.beaten)
    print(f"{design}: of {runs} runs, {winners} name a winner, and {agreeing} call the same models clearly worse")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 200])
    parser.add_argument("--runs", type=int, default=0)
    options = parser.parse_args()
    headings = "clear winner", "...at 2 se", "any worse", "...at 2 se"
    print(f"{'design':8}{'rows':>5}{'models':>8}" + "".join(f"{heading:>14}" for heading in headings))
    worst = 0.0
    for design in ("noise", "rivals", "signal"):
        for rows in options.rows:
            shares = [count_winners(design, count, rows, options.simulations) for count in CANDIDATES]
            if design != "signal":
                worst = max(worst, *shares)
        if options.runs:
            compare_runs(design, options.rows[0], options.runs)
    return int(worst > MOST_LUCKY)


if __name__ == "__main__":
    sys.exit(main())
