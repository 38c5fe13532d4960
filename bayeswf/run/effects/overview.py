"""The effects that a report draws: those of the main predictors, with bounded work whatever the size of the data."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from bayeswf.core.arrays import SKETCH_CELLS, Floats, thinned
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.prediction import Forecaster
from bayeswf.run.effects import estimate, population, recorded
from bayeswf.run.effects.answers import Effects, Question
from bayeswf.run.effects.averaging import ORDERING_DRAWS, Averager
from bayeswf.run.effects.estimands import Effort
from bayeswf.run.finished import Run
from bayeswf.run.predict.copies import Scenario, set_to

# What a page can show and still be read.
MOST_COLUMNS = 4  # unless the workflow names more
MOST_MODELS = 3
MOST_LEVELS = 20

SKETCH = Effort(curve_cells=SKETCH_CELLS, least_draws=500, is_sketch=True)
SIZING_ROWS = 50  # enough to tell a large effect from a small one
KNOWN = 1e-9  # no posterior is so narrow a share of its mean
SIZING_QUANTILES = (0.1, 0.5, 0.9)  # the middle one finds an effect that rises and falls


def main_effects(run: Run, names: Sequence[str]) -> Iterator[Effects]:
    """For the first few of these models that predict without a user's code, and for the mix if the run has no other."""
    able = {name: model for name in names if name in run.fits and (model := run.fits[name].offers.new_rows)}
    drawable = [(name, model) for name, model in able.items() if model.plot_hints.drawable]
    models = dict(drawable[:MOST_MODELS])
    only = () if len(models) == len(run.fits) else list(models)
    kept = {found.question.column: found for found in recorded.at_levels(run.results)}
    for column in _main_predictors(run, models):
        if column in kept:
            yield kept[column]
            continue
        if not models:  # `estimate` would ask them all
            continue
        with suppress(InputError):  # the page has no plot of what `effects` refuses
            effects = estimate(run, Question(column), only, SKETCH)
            if any(np.isfinite(answer.mean) for answer in effects.answers):
                yield effects


def _main_predictors(run: Run, models: Mapping[str, Forecaster]) -> list[str]:
    """Those that the workflow names, and then those that move the mean most in the best model that reads them."""
    offsets = {column for model in models.values() for column in model.plot_hints.offsets}
    named = [column for column in run.workflow.effects if column not in offsets]
    groups = {column for model in models.values() for column in model.needs.roles.groups - model.needs.roles.numbers}
    passed_over, by_model = {*offsets, *groups, *named, run.study.table.series}, []
    for model in models.values():
        own = [column for column in model.needs.columns if column not in passed_over and _suits(run, model, column)]
        passed_over.update(own)
        by_model.append((model, own))
    room = max(0, MOST_COLUMNS - len(named))
    sizes: dict[str, float] = {}
    for model, own in by_model:
        if room and own:
            sizes |= _sizes(run, model, own)
    return named + sorted(sizes, key=lambda column: -sizes[column])[:room]


def _suits(run: Run, model: Forecaster, name: str) -> bool:
    needs, table = model.needs, run.study.table
    if name in needs.noise or name in needs.events or (name == table.time and (needs.lags or needs.has_states)):
        return False
    column = table.column(name)
    count = len(np.unique(column.factor[1][run.study.rows]))
    return count > 1 and (count <= MOST_LEVELS or not (column.is_factor or name in needs.roles.labels))


def _sizes(run: Run, model: Forecaster, columns: Sequence[str]) -> dict[str, float]:
    """The range of the first outcome's mean over each column's usual values. An offset has none."""
    table, rows = run.study.table, run.study.rows
    scenarios: list[Scenario] = []
    for name in columns:
        column = table.column(name).take(rows[~table.column(name).missing[rows]])
        codes = column.factor[1]
        usual, first = np.unique(codes, return_index=True)
        if len(usual) > MOST_LEVELS:
            first = first[np.isin(usual, np.quantile(codes, SIZING_QUANTILES, method="nearest"))]
        scenarios += [{name: set_to(column.take(np.array([row])))} for row in first]
    few = population.of_fit(table, thinned(rows, SIZING_ROWS), Question())
    try:
        means = Averager(model, few, seed=0).with_draws(ORDERING_DRAWS).averages(scenarios)[:, 0, 0]
    except InputError:
        return {}
    by_column = {name: means[[name in each for each in scenarios]] for name in columns}
    return {name: np.nan_to_num(np.ptp(own.mean(axis=1))) for name, own in by_column.items() if not _is_known(own)}


@np.errstate(all="ignore")
def _is_known(means: Floats) -> bool:
    """Whether a column's values, by draws, differ or stand in a ratio that is the same in every draw.

    That tells an offset where a model's code is closed to us, and gives no hint of one.
    """
    if len(means) < 2 or (means == means[0]).all():  # it may yet move another outcome
        return False
    return any(np.allclose(each, each[:, :1], rtol=KNOWN, atol=0) for each in (means - means[0], means / means[0]))
