"""Count how often the gate stops a change, over many seeds, on simulated data.

    python benchmarks/gate.py [--seeds 100] [WORD ...]

Each seed draws new rows and samples afresh, and ten seeds share a baseline, which goes through its file. A clean change
may fail once in 100 seeds, and a fault must fail or be refused every time. Under loo, each pair of runs is judged with
and without `data.id`, which changes no score. Words choose the cases whose names hold one of them.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import yaml

import bayeswf
from bayeswf.core.results import Results
from bayeswf.run.finished import Run
from bayeswf.run.runner import data_record
from bayeswf.store.results_file import to_json

ROWS, MANY, SEEDS_A_BASELINE, NOISE = 100, 2000, 10, 30.0
LFO = {"validation": {"lfo": {"last": 12}}}

type Rng = np.random.Generator
type Weeks = np.ndarray


def shop(rng: Rng, week: Weeks, noise: np.ndarray | None = None) -> pd.DataFrame:
    price, promo = rng.normal(10, 1, len(week)).round(2), (rng.random(len(week)) < 0.3).astype(int)
    noise = rng.normal(size=len(week)) if noise is None else noise
    sales = (2000 - 80 * price + 150 * promo + NOISE * noise).round(1)
    return pd.DataFrame({"week": week, "price": price, "promo": promo, "y": sales})


def heavy(rng: Rng, week: Weeks) -> pd.DataFrame:
    return shop(rng, week, rng.standard_t(3, len(week)))


def counts(rng: Rng, week: Weeks) -> pd.DataFrame:
    return pd.DataFrame({"week": week, "y": rng.poisson(np.exp(1 + 0.05 * week))})


def clicks(rng: Rng, week: Weeks) -> pd.DataFrame:
    rows = shop(rng, week)
    return rows.assign(y=(rng.logistic(size=len(week)) > rows.price - 10).astype(int))


def churn(rng: Rng, week: Weeks) -> pd.DataFrame:
    rows = shop(rng, week)
    return rows.assign(y=(rng.logistic(size=len(week)) > 2 * (rows.price - 10)).astype(int))


def orders(rng: Rng, week: Weeks) -> pd.DataFrame:
    rows = shop(rng, week)
    return rows.assign(y=rng.poisson(3 * np.exp(0.5 * (10 - rows.price))))


def stores(rng: Rng, week: Weeks) -> pd.DataFrame:
    rows, store = shop(rng, week), week // 10
    return rows.assign(store=store, y=(rows.y + rng.normal(0, 60, store.max() + 1)[store]).round(1))


def pumps(rng: Rng, week: Weeks) -> pd.DataFrame:
    load = rng.normal(size=len(week)).round(2)
    life, watched = 50 * np.exp(-0.3 * load) * rng.weibull(2, len(week)), rng.uniform(30, 90, len(week))
    running = (life > watched).astype(int)
    return pd.DataFrame(
        {"week": week, "load": load, "y": np.minimum(life, watched).round(3), "running": running, "failed": 1 - running}
    )


def worn_pumps(rng: Rng, week: Weeks) -> pd.DataFrame:
    """About one in eight is still running."""
    load = rng.normal(size=len(week)).round(2)
    life, watched = 35 * np.exp(-0.3 * load) * rng.weibull(2, len(week)), rng.uniform(35, 100, len(week))
    running = (life > watched).astype(int)
    return pd.DataFrame({"week": week, "load": load, "y": np.minimum(life, watched).round(3), "running": running})


def with_clues(rng: Rng, week: Weeks) -> pd.DataFrame:
    """`honest` explains up to half of the residual variance, and `leak` all but a tenth of it or less."""
    noise, (first, second) = rng.normal(size=len(week)), rng.normal(size=(2, len(week)))
    honest, leak = rng.uniform(0, 0.5), rng.uniform(0.9, 0.99)
    return shop(rng, week, noise).assign(
        honest=honest**0.5 * noise + (1 - honest) ** 0.5 * first, leak=leak**0.5 * noise + (1 - leak) ** 0.5 * second
    )


def formula(text: str, **more: object) -> dict[str, object]:
    return {"models": {"m": {"formula": text, **more}}}


def beside_a_challenger(slope: str, lift: str) -> dict[str, object]:
    """With its coefficients squared, the production model has four modes."""
    priors = "a ~ normal(1200, 300)\nu ~ normal(0, 30)\nv ~ normal(0, 30)\ns ~ half_normal(100)\n"
    production = {"model": priors + f"y ~ normal(a - {slope} * (price - 10) + {lift} * promo, s)"}
    return {"models": {"production": production, "challenger": {"formula": "y ~ price + promo + leak"}}}


def corrupted(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(price=np.where(rows.week >= ROWS - 12, 0, rows.price))


def new_responses(change: Callable[[pd.Series], pd.Series]) -> Callable[[pd.DataFrame], pd.DataFrame]:
    return lambda rows: rows.assign(y=np.where(rows.week >= ROWS, change(rows.y), rows.y))


def beyond_many(column: str, change: Callable[[pd.Series], object]) -> Callable[[pd.DataFrame], pd.DataFrame]:
    def spoil(rows: pd.DataFrame) -> pd.DataFrame:
        rows.loc[rows.week >= MANY, column] = change(rows[column][rows.week >= MANY])
        return rows

    return spoil


ORDERS, WEAR = formula("y ~ price", family="poisson"), formula("y | cens(running) ~ load", family="weibull")
ZEROED, INVERTED = beyond_many("y", lambda y: 0), beyond_many("y", lambda y: 1 - y)
SHUFFLED = beyond_many("price", np.random.default_rng(0).permutation)
FLAG_INVERTED = beyond_many("running", lambda running: 1 - running)
DEMAND, ROBUST = formula("y ~ price + promo"), formula("y ~ price + promo", family="student_t")
GROWTH, CLICKS = formula("y ~ week", family="poisson"), formula("y ~ price", family="bernoulli")
LOOSENED = formula("y ~ promo") | {"gate": {"max_loss": 1000, "hard_loss": 1000}}
WRONG_UNIT, DRIFT = new_responses(lambda y: y / 1000), new_responses(lambda y: y - 6 * NOISE)


@dataclass(frozen=True)
class Case:
    """`expected` is "pass", "stop" or "warn", or nothing for a case that is only reported."""

    expected: str
    rows: Callable[[Rng, Weeks], pd.DataFrame]
    workflow: dict[str, object]
    added: int = 0
    spoil: Callable[[pd.DataFrame], pd.DataFrame] = lambda rows: rows
    edit: dict[str, object] = field(default_factory=dict)
    size: int = ROWS


CASES = {
    "another seed": Case("pass", shop, DEMAND),
    "more rows": Case("pass", shop, DEMAND, 20),
    "more rows, and the oldest dropped": Case("pass", shop, DEMAND, 20, lambda rows: rows[20:]),
    "more binary rows, shuffled": Case("pass", clicks, CLICKS, 30, lambda rows: rows.sample(frac=1, random_state=0)),
    "growing counts": Case("pass", counts, GROWTH, 20),
    "heavy tails": Case("pass", heavy, ROBUST, 20),
    "new groups": Case("pass", stores, formula("y ~ price + promo + (1 | store)"), 40),
    "lfo, growing counts": Case("pass", counts, GROWTH | LFO, 8),
    "lfo, heavy tails, window moved on": Case("pass", heavy, ROBUST | LFO, 20),
    "honest new predictor": Case("pass", with_clues, DEMAND, edit=formula("y ~ price + promo + honest")),
    "heavy tails under a normal model": Case("", heavy, DEMAND, 20),
    "leaked column": Case("warn", with_clues, DEMAND, edit=formula("y ~ price + promo + leak")),
    "predictor corrupted in 12 rows": Case("stop", shop, DEMAND, spoil=corrupted),
    "8 new rows in the wrong unit": Case("stop", shop, DEMAND, 8, WRONG_UNIT),
    "8 new rows after a drift of 6 SDs": Case("stop", shop, DEMAND, 8, DRIFT),
    "lfo, 8 new rows in the wrong unit": Case("stop", shop, DEMAND | LFO, 8, WRONG_UNIT),
    "lfo, 8 new rows after a drift of 6 SDs": Case("stop", shop, DEMAND | LFO, 8, DRIFT),
    "large table, 100 clean labels": Case("pass", churn, CLICKS, 100, size=MANY),
    "large table, 30 clean counts": Case("pass", orders, ORDERS, 30, size=MANY),
    "large table, 30 clean censored rows": Case("pass", worn_pumps, WEAR, 30, size=MANY),
    "large table, 100 labels inverted": Case("stop", churn, CLICKS, 100, INVERTED, size=MANY),
    "large table, 100 labels all zero": Case("stop", churn, CLICKS, 100, ZEROED, size=MANY),
    "large table, 100 labels with a shuffled predictor": Case("stop", churn, CLICKS, 100, SHUFFLED, size=MANY),
    "large table, 30 counts all zero": Case("stop", orders, ORDERS, 30, ZEROED, size=MANY),
    "large table, censoring inverted in 30 rows": Case("stop", worn_pumps, WEAR, 30, FLAG_INVERTED, size=MANY),
    "censoring flag inverted": Case(
        "stop",
        pumps,
        formula("y | cens(running) ~ load", family="weibull"),
        10,
        edit=formula("y | cens(failed) ~ load", family="weibull"),
    ),
    "predictor dropped and limits raised": Case("stop", shop, DEMAND, edit=LOOSENED),
    "model turns unreliable": Case(
        "stop", with_clues, beside_a_challenger("9 * u", "12 * v"), edit=beside_a_challenger("u^2", "v^2")
    ),
}


def runs(folder: Path, rows: pd.DataFrame, workflow: dict[str, object], seed: int) -> dict[str, Results]:
    """The results by how the rows are identified."""
    key = "time" if "validation" in workflow else "id"
    rows.to_csv(folder / "data.csv", index=False)
    content = {"data": {"path": "data.csv", key: "week"}, **workflow}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    run = bayeswf.run_workflow(folder / "workflow.yaml", seed=seed, jobs=1)
    return {"time": run.results} if key == "time" else {"id": run.results, "no id": without_id(run)}


def without_id(run: Run) -> Results:
    study = replace(run.study, table=replace(run.study.table, id=()))
    return run.results.model_copy(update={"data": data_record(run.workflow, study, run.results.validation)})


def committed(results: Results, folder: Path) -> Results:
    (folder / "baseline.json").write_text(to_json(results))
    return bayeswf.load_results(folder / "baseline.json")


def verdict(results: Results, baseline: Results) -> str:
    try:
        judged = bayeswf.apply_gate(results, baseline)
    except bayeswf.InputError:
        return "refused"
    if failed := sorted({outcome.rule for outcome in judged.gate if not outcome.passed}):
        return f"failed ({', '.join(failed)})"
    return "warned" if any(finding.code == "gate-large-gain" for finding in judged.findings) else "passed"


def verdicts(folder: Path, case: Case, seeds: int) -> Iterator[tuple[str, str]]:
    for seed in range(seeds):
        if seed % SEEDS_A_BASELINE == 0:
            for kind in ("fits", "scores"):  # no run reuses them, and each would look through them all
                shutil.rmtree(folder / "cache" / kind, ignore_errors=True)
            earlier = case.rows(np.random.default_rng([0, seed]), np.arange(case.size))
            made = runs(folder, earlier, case.workflow, 1000 + seed)
            baselines = {way: committed(results, folder) for way, results in made.items()}
        later = case.rows(np.random.default_rng([1, seed]), np.arange(case.size + case.added))[case.size :]
        rows = case.spoil(pd.concat([earlier, later], ignore_index=True))
        for way, results in runs(folder, rows, case.workflow | case.edit, seed).items():
            yield way, verdict(results, baselines[way])


def is_met(expected: str, tally: Counter[str], seeds: int) -> bool:
    stopped = seeds - tally["passed"] - tally["warned"]
    met = {"pass": seeds - tally["passed"] <= seeds / 100, "stop": stopped == seeds, "warn": tally["warned"] == seeds}
    return met.get(expected, True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("words", nargs="*")
    arguments, all_met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BAYESWF_CACHE_DIR"] = scratch + "/cache"
        for name, case in CASES.items():
            if arguments.words and not any(word in name for word in arguments.words):
                continue
            found = list(verdicts(Path(scratch), case, arguments.seeds))
            for way in dict(found):
                tally = Counter(said for each, said in found if each == way)
                met = is_met(case.expected, tally, arguments.seeds)
                counted = ", ".join(f"{count} {said}" for said, count in tally.most_common())
                print(f"{name} [{way}]: {counted}{'' if met else '  <- MISSED'}", flush=True)
                all_met &= met
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
