"""Predictive draws a block of rows at a time, so that memory does not grow with the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeswf.core.arrays import FORECAST_CELLS, PANEL_CELLS, Ints
from bayeswf.core.protocols.prediction import Forecast, Forecaster
from bayeswf.core.table import Table

type ForecastBlock = tuple[Ints, dict[str, Forecast]]


def simulate(
    models: Sequence[Forecaster], table: Table, rows: Ints, rngs: Sequence[np.random.Generator]
) -> Iterator[ForecastBlock]:
    """Blocks of rows, with the models' draws side by side. Rows go by series and time where a model has a past."""
    if any(model.needs.lags or model.needs.has_states for model in models):
        rows = table.time_order[np.isin(table.time_order, rows)]
    step = _rows_in_block(models)
    blocks = [rows[start : start + step] for start in range(0, len(rows), step)]
    paths = [model.forecast(blocks, rng) for model, rng in zip(models, rngs, strict=True)]
    for block, *parts in zip(blocks, *paths, strict=True):
        yield block, {name: _side_by_side([part[name] for part in parts]) for name in models[0].responses}


def _rows_in_block(models: Sequence[Forecaster]) -> int:
    """With states a block is larger, as each follows its series from their start."""
    cells = PANEL_CELLS if any(model.needs.has_states for model in models) else FORECAST_CELLS
    draws = sum(model.size for model in models)
    return max(1, cells // (draws * max(map(_numbers_in_draw, models))))


def _numbers_in_draw(model: Forecaster) -> int:
    return sum(len(form.outcomes) or 1 for form in model.responses.values())


def _side_by_side(parts: Sequence[Forecast]) -> Forecast:
    """The mix has probabilities of categories only if every model in it has."""
    if len(parts) == 1:
        return parts[0]
    counts = {part.chances.shape[2] for part in parts}
    categories = counts.pop() if len(counts) == 1 else 0
    return Forecast(
        expected=np.concatenate([part.expected for part in parts], axis=1),
        drawn=np.concatenate([part.drawn for part in parts], axis=1),
        chances=np.concatenate([part.chances[:, :, :categories] for part in parts], axis=1),
    )
