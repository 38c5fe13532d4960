"""Hold the gate's verdicts without `data.id` against those with it, where rows are dropped from all over the file.

    python benchmarks/gate_unpaired.py [SEEDS] [ROWS]

The data are simulated, and the model is a line with a flat prior, whose posterior and leave-one-out scores have closed
forms. A loss is hidden if the gate stops the run with an id and passes it without one.
"""

import itertools
import json
import sys
from collections import Counter

import numpy as np
from scipy import stats

from bayeswf import InputError
from bayeswf.core.results import ModelResult, Pointwise, Results, Score, Summary
from bayeswf.core.table import Column, Table
from bayeswf.evaluate.gate import judge
from bayeswf.evaluate.ranking import rank
from bayeswf.store import digests
from bayeswf.store.results_file import to_json

type Columns = dict[str, np.ndarray]

ESS = 2000  # which sets the Monte Carlo noise of the scores and of the means
DROPS = {"3 at random": (3, False), "10 at random": (10, False), "the 3 worst": (3, True), "the 10 worst": (10, True)}
CHANGES = ("nothing", "a useless predictor added", "a predictor dropped", "noise in a predictor")


def fitted(rng: np.random.Generator, columns: Columns, predictors: list[str]) -> tuple[ModelResult, Score]:
    y = columns["y"]
    design = np.column_stack([np.ones(len(y)), *(columns[name] for name in predictors)])
    inverse, freedom = np.linalg.inv(design.T @ design), len(y) - design.shape[1]
    slopes = inverse @ design.T @ y
    errors, rest = y - design @ slopes, 1 - np.vecdot(design @ inverse, design)
    held_out = (errors @ errors - errors**2 / rest) / (freedom - 1)
    elpd = stats.t.logpdf(errors / rest, freedom - 1, scale=np.sqrt(held_out / rest))
    sigma = np.sqrt(errors @ errors / freedom)
    means, sds = np.r_[slopes, sigma], sigma * np.sqrt(np.r_[np.diag(inverse), 0.5 / freedom])
    means += rng.normal(size=len(means)) * sds / ESS**0.5
    unused = dict.fromkeys(("median", "mad", "q5", "q95", "rhat", "ess_bulk", "ess_tail"), 1.0)
    parameters = {
        name: Summary(mean=mean, sd=sd, mcse=sd / ESS**0.5, **unused)
        for name, mean, sd in zip(["Intercept", *predictors, "sigma"], means, sds, strict=True)
    }
    mcse = (len(means) / ESS) ** 0.5
    elpd += rng.normal(0, mcse / len(y) ** 0.5, len(y))
    score = Score(elpd=elpd.sum(), se=1, p=len(means), mcse=mcse, reliable=True, pointwise=Pointwise(elpd=tuple(elpd)))
    return ModelResult(statements=(f"y ~ {' + '.join(predictors)}",), parameters=parameters, health=None), score


def run(columns: Columns, fit: tuple[ModelResult, Score], ids: tuple[str, ...]) -> Results:
    size = len(columns["y"])
    cells = {name: Column(values) for name, values in columns.items()}
    table = Table(cells, np.full(size, "data.csv", dtype=object), np.arange(size) + 2, {}, id=ids)
    loo = rank({"m": fit[1]}, "loo")[0].model_copy(update={"rows": tuple(range(size))})
    data = digests.record(table, ["y"], ["x", "w", "useless"], "density")
    return Results(rows=size, seed=1, data=data, models={"m": fit[0]}, validation={"loo": loo})


def verdict(new: Results, old: Results) -> str:
    try:
        judged = judge(new, Results.model_validate(json.loads(to_json(old))))
    except InputError:
        return "refused"
    return "passed" if all(outcome.passed for outcome in judged.gate) else "failed"


def verdicts(seed: int, size: int, drop: str, change: str, is_sorted_anew: bool) -> list[str]:
    """With an id, and without. A fault costs about 5 to 40 elpd, so that dropping the worst rows may make up for it."""
    rng = np.random.default_rng(seed)
    x, w, useless, noise, spoilt = rng.normal(size=(5, size))
    harm = np.sqrt(np.expm1(2 * rng.uniform(5, 40) / size))
    old = {"key": np.arange(size) + 0.0, "x": x, "w": w, "useless": useless, "y": 3 * x + harm * w + noise}
    before = fitted(rng, old, ["x", "w"])
    count, worst = DROPS[drop]
    order = np.argsort(before[1].pointwise.elpd) if worst else rng.permutation(size)
    kept = rng.permutation(order[count:]) if is_sorted_anew else np.sort(order[count:])
    new = old | {"x": x + harm / 3 * spoilt} if change == "noise in a predictor" else old
    new = {name: values[kept] for name, values in new.items()}
    edits = {"a useless predictor added": ["x", "w", "useless"], "a predictor dropped": ["x"]}
    after = fitted(rng, new, edits.get(change, ["x", "w"]))
    return [verdict(run(new, after, ids), run(old, before, ids)) for ids in (("key",), ())]


def main(seeds: int = 50, size: int = 100) -> None:
    for is_sorted_anew, change in itertools.product((False, True), CHANGES):
        print(f"{'Sorted anew' if is_sorted_anew else 'In order'}, {change}")
        for drop in DROPS:
            tally = Counter(tuple(verdicts(seed, size, drop, change, is_sorted_anew)) for seed in range(seeds))
            print(
                f"  {drop:14} with an id {sum(n for (first, _), n in tally.items() if first != 'passed'):4} stopped;"
                f" without, {tally['failed', 'passed']:4} of those hidden, and of the others"
                f" {tally['passed', 'failed']:4} failed and {tally['passed', 'refused']:4} refused",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
