"""Predictive draws a block of rows at a time, so that memory does not grow with the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeswf.core.arrays import FORECAST_CELLS, PANEL_CELLS, Ints
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.predictive import Outcome, forecast
from bayeswf.models.statements.structure.design import Simulated

type Block = tuple[Ints, dict[str, Outcome]]


def simulate(samples: Sequence[Sample], rows: Ints, rngs: Sequence[np.random.Generator]) -> Iterator[Block]:
    """Blocks of rows, with the samples' draws side by side. Rows go by series and time where a model has a past."""
    structures, table = [sample.design.structure for sample in samples], samples[0].design.table
    if any(each.overall.reach or each.states for each in structures):
        rows = table.time_order[np.isin(table.time_order, rows)]
    width = max(sum(len(likelihood.outcomes) or 1 for likelihood in each.likelihoods) for each in structures)
    cells = PANEL_CELLS if any(each.states for each in structures) else FORECAST_CELLS
    step = max(1, cells // (width * sum(sample.size for sample in samples)))
    blocks = [rows[start : start + step] for start in range(0, len(rows), step)]
    paths = [_path(sample, blocks, rng) for sample, rng in zip(samples, rngs, strict=True)]
    for block, *parts in zip(blocks, *paths, strict=True):
        yield block, {name: _side_by_side([part[name] for part in parts]) for name in samples[0].model.responses}


def _path(sample: Sample, blocks: Sequence[Ints], rng: np.random.Generator) -> Iterator[dict[str, Outcome]]:
    """Of the rows before a block, only those that a lag can still reach are kept."""
    slots, reach = np.full(len(sample.design.table), -1), sample.model.lags
    kept, values = np.empty(0, dtype=np.int64), {name: np.empty((0, sample.size)) for name in sample.model.responses}
    for block in blocks:
        held = np.concatenate([kept, block])
        slots[held] = np.arange(len(held))
        values = {name: np.concatenate([old, np.zeros((len(block), sample.size))]) for name, old in values.items()}
        yield forecast(sample, block, rng, Simulated(slots, values, feedback=True))
        passed = max(0, len(held) - reach)
        slots[held] = -1
        kept, values = held[passed:], {name: each[passed:] for name, each in values.items()}


def _side_by_side(parts: Sequence[Outcome]) -> Outcome:
    """The mix has probabilities of categories only if every model in it has."""
    if len(parts) == 1:
        return parts[0]
    count = min(part.chances.shape[2] for part in parts) * (len({part.chances.shape[2] for part in parts}) == 1)
    fields = zip(*((part.expected, part.drawn, part.chances[:, :, :count]) for part in parts), strict=True)
    return Outcome(*(np.concatenate(field, axis=1) for field in fields))
