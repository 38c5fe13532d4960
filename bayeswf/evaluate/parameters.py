"""Small views of a model's parameters, which validation methods and checks share."""

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.model import Draws, Model


def top_level_names(model: Model) -> list[str]:
    """The parameters whose priors are the user's own numbers."""
    return [info.name for info in model.parameter_info if info.top_level]


def pooled_names(model: Model) -> list[str]:
    """The others: those whose priors have parameters of their own, unless they are summed out."""
    return [info.name for info in model.parameter_info if not info.top_level and not info.summed_out]


def continuous_draws(draws: Draws) -> Floats:
    """The sampled scalars that have coordinates, by draws."""
    summed_out = [info.name for info in draws.model.parameter_info if info.summed_out]
    found = draws.parameters(defined=False)
    kept = [
        values for name, values in found.items() if name not in summed_out and name.partition("[")[0] not in summed_out
    ]
    return np.array(kept).reshape(len(kept), draws.size)


def first_point(draws: Draws) -> dict[str, float]:
    """The sampled parameters in the first draw, fit to be fixed in `PriorDraws.prior`."""
    return {name: float(values[0]) for name, values in draws.parameters(defined=False).items()}
