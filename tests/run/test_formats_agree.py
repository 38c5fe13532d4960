"""Any table gives the same fit and the same predictions as CSV, Parquet and xlsx, in any pairing of the three."""

import numpy as np
import pandas as pd
import pytest
import yaml

import bayeswf
from bayeswf.run.predict.new_rows import read_new_rows
from bayeswf.run.runner import prepare

FORMATS = ("csv", "parquet", "xlsx")
ROWS, NEW_ROWS = 24, 5


def cycled(rng, values):
    """Each value is in the rows that are fitted, and any may be in the new ones."""
    order = [*rng.permutation(ROWS) % len(values), *rng.integers(len(values), size=NEW_ROWS)]
    return pd.Series(values).iloc[order].reset_index(drop=True)


def random_table(rng):
    """Columns of every kind, each with the term that reads it, and the levels that CSV and xlsx cannot declare."""
    size = ROWS + NEW_ROWS
    minutes = pd.Series(pd.to_timedelta(rng.integers(1, 9000, size), "min")).dt.as_unit(rng.choice(["s", "us", "ns"]))
    words = rng.permutation(["no", "Yes", "été", "a b", "x,y", 'say "so"', "Zürich", "<5"])[:3].tolist()
    grades = rng.permutation(["low", "mid", "high"]).tolist()
    codes = [["1.1", "1.10", "1.2"], ["007", "010", "300"], ["1.50", "2.25", "10.75"]][rng.integers(3)]
    columns = {
        "x": ("x", rng.normal(size=size).round(rng.integers(1, 12))),
        "count": ("count", rng.poisson(3, size)),
        "wet": (rng.choice(["wet", "factor(wet)", "(1 | wet)"]), cycled(rng, [True, False])),
        "word": ("word", cycled(rng, words)),
        "grade": ("grade", pd.Categorical(cycled(rng, grades), grades)),
        "batch": ("factor(batch)", pd.Categorical(cycled(rng, [1, 2, 10]))),
        "dose": ("factor(dose)", cycled(rng, [0.5, 1.0, 2.0])),
        "plot": (rng.choice(["factor(plot)", "(1 | plot)"]), cycled(rng, codes)),
        "visit": ("factor(visit)", cycled(rng, pd.to_datetime(["2024-03-01", "2024-03-14"]))),
        "when": ("scale(when)", pd.Timestamp("2024-01-01") + minutes.sample(frac=1, random_state=rng).to_numpy()),
        "elapsed": ("elapsed", minutes),
    }
    frame = pd.DataFrame({name: cells for name, (_, cells) in columns.items()})
    frame["y"] = rng.normal(size=size).round(3)
    frame.loc[rng.integers(ROWS), "x"] = np.nan
    return frame, [str(term) for term, _ in columns.values()], {"grade": grades}


def save(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False)
    return path


def files(folder, seed):
    """A workflow for each format, and the new rows in each."""
    frame, terms, levels = random_table(np.random.default_rng(seed))
    workflows = [folder / f"{form}.yaml" for form in FORMATS]
    for form, path in zip(FORMATS, workflows, strict=True):
        data = {"path": save(frame[:ROWS], folder / f"data.{form}").name, "missing": "drop"}
        workflow = {
            "data": data if form == "parquet" else data | {"levels": levels},
            "priors": {"b": "normal(0, 0.3)"},
            "models": {"m": {"formula": "y ~ " + " + ".join(terms)}},
            "sampling": {"chains": 2, "draws": 500},
            "validation": "none",
        }
        path.write_text(yaml.safe_dump(workflow))
    return workflows, [save(frame[ROWS:], folder / f"new.{form}") for form in FORMATS]


@pytest.mark.parametrize("seed", range(6))
def test_every_pairing_gives_the_same_densities_at_the_same_parameters(tmp_path, seed):
    workflows, news = files(tmp_path, seed)
    outcomes = []
    for path in workflows:
        prepared = prepare(path)
        model, rows = prepared.study.models["m"], prepared.study.rows
        for new in news:
            drawn = model.prior(rows, 3, np.random.default_rng(0))
            table = read_new_rows(new, prepared.workflow.data, model.table, int(rows[0]), [drawn.offers.new_rows]).table
            drawn = model.on(table).prior(rows, 3, np.random.default_rng(0))
            outcomes.append((model.statements(rows), list(drawn.parameters()), drawn.log_lik(np.arange(len(table)))))
    for statements, names, densities in outcomes:
        assert (statements, names) == outcomes[0][:2]
        np.testing.assert_allclose(densities, outcomes[0][2], rtol=1e-9, equal_nan=False)


def test_saved_runs_agree_in_every_pairing(tmp_path):
    """A workbook keeps 16 digits of a number, so its chains take other paths, and agree within Monte Carlo error."""
    workflows, news = files(tmp_path, 1)
    fits, predictions = [], []
    for path in workflows:
        fits.append(bayeswf.run_workflow(path, out=path.with_suffix("")).results.models["m"].parameters)
        run = bayeswf.load_run(path.with_suffix(""))
        predictions += [bayeswf.predict_rows(run, new) for new in news]
    for fit in fits[1:]:
        assert list(fit) == list(fits[0])
        for name, summary in fit.items():
            assert abs(summary.mean - fits[0][name].mean) <= 5 * np.hypot(summary.mcse, fits[0][name].mcse)
    for at, prediction in enumerate(predictions):
        assert not {finding.code for finding in prediction.findings} & {"new-level", "predicted-from-prior"}
        table, same_fit = prediction.table, predictions[at - at % len(FORMATS)].table
        numbers = ["expected", "expected_low", "expected_high"]
        np.testing.assert_allclose(table[numbers], same_fit[numbers], atol=1e-9)
        width = table["expected_high"] - table["expected_low"]
        error = width / 3.29 / np.sqrt(min(summary.ess_bulk for summary in fits[at // len(FORMATS)].values()))
        assert (abs(table["expected"] - predictions[0].table["expected"]) <= 5 * np.sqrt(2) * error).all()
