"""Expected responses of changed rows, with the groups' discrete parameters averaged over their prior."""

from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.prediction import Means
from bayeswf.models.statements.discrete.grid import Grid
from bayeswf.models.statements.discrete.tally import at_values
from bayeswf.models.statements.prediction import simulation
from bayeswf.models.statements.prediction.groups import Regrouped


@np.errstate(all="ignore")
def means(sample: Regrouped, rows: Ints) -> dict[str, Means]:
    """A discrete value has no centre, and cannot follow a predictor smoothly. Its chances can."""
    if not sample.averages_discrete:
        return simulation.means(sample, rows)
    grid, expected, chances = Grid.of(sample), dict[str, Floats](), dict[str, Floats]()
    for at in range(grid.count):
        share = np.exp(at_values(sample, grid.summation.prior.graph, rows, np.full(len(rows), at)))
        fixed = replace(sample, fixed={name: values[at] for name, values in grid.values.items()})
        for name, each in simulation.means(fixed, rows).items():
            expected[name] = expected.get(name, 0) + _weighted(share, each.expected)
            chances[name] = chances.get(name, 0) + _weighted(share[:, :, None], each.chances)
    return {name: Means(expected[name], chances[name]) for name in expected}


def _weighted(share: Floats, values: Floats) -> Floats:
    return np.where(share > 0, share * values, 0)
