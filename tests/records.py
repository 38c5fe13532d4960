"""Results made by hand, for tests of the gate and the reports that need no sampling."""

import numpy as np

from bayeswf.core.results import Health, ModelResult, Pointwise, Results, Score, Summary
from bayeswf.core.table import Column, Table
from bayeswf.evaluate.validation import rank
from bayeswf.stats.compare import total_se
from bayeswf.store import digests
from bayeswf.store.digests import row_folds

ROWS = 120
_rng = np.random.default_rng(0)
COLUMNS = {"y": _rng.normal(size=ROWS).round(6), "x": _rng.normal(size=ROWS).round(6), "note": np.arange(ROWS) % 7}
GOOD = -1.4 + 0.3 * _rng.normal(size=ROWS)
POOR = GOOD - 0.3 + 0.3 * _rng.normal(size=ROWS)

HEALTHY = Health(
    chains=4,
    draws=1000,
    max_rhat=1.002,
    min_ess_bulk=2100,
    min_ess_tail=1900,
    figures={"divergent": "0", "E-BFMI": "0.90"},
)


def summary(mean, sd=1.0, mcse=None):
    spread = {"sd": sd, "mad": sd, "q5": mean - 1.645 * sd, "q95": mean + 1.645 * sd}
    mcse = sd / 50 if mcse is None else mcse
    return Summary(mean=mean, median=mean, mcse=mcse, rhat=1.001, ess_bulk=2500, ess_tail=2400, **spread)


def model(*statements, was=None, **means):
    parameters = {name: summary(mean) for name, mean in means.items()}
    return ModelResult(statements=statements or ("y ~ normal(a, 1)",), was=was, parameters=parameters, health=HEALTHY)


def score(pointwise, **fields):
    pointwise = np.asarray(pointwise, dtype=float)
    plain = {"elpd": pointwise.sum(), "se": total_se(pointwise), "p": 2.0, "mcse": 0.05, "reliable": True}
    return Score(pointwise=Pointwise(elpd=pointwise.tolist()), **plain | fields)


def data_record(columns, responses=("y",), used=("x",), scale="density"):
    count = len(next(iter(columns.values())))
    cells = {name: Column(np.asarray(values, dtype=float)) for name, values in columns.items()}
    table = Table(cells, np.full(count, "data.csv", dtype=object), np.arange(count) + 2, {})
    return digests.record(table, responses, used, scale)


def results(scores, data=None, method="loo", options=None, units=None, models=None, **fields):
    """`scores` maps names to pointwise scores or Scores; `units` replaces fields of the Validation."""
    data = data or data_record(COLUMNS)
    scores = {name: entry if isinstance(entry, Score) else score(entry) for name, entry in scores.items()}
    validation, _ = rank(scores, method, options=options)
    validation = validation.model_copy(update=units or {"rows": tuple(range(validation.n))})
    if validation.split:
        data = digests.sealed(data, {}, row_folds(validation, len(data.lines)))
    models = {name: model() for name in scores} | (models or {})
    return Results(rows=len(data.lines), seed=1, data=data, models=models, validation={method: validation}, **fields)
