"""Draws from the priors of a PyMC model's top-level variables."""

import numpy as np
import pymc as pm
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayeswf.core.arrays import Floats
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.proper import improper
from bayeswf.models.pytensor_config import graph_work


def top_level_prior(graph: Graph, size: int, rng: np.random.Generator) -> dict[str, Floats]:
    """As `TopLevelPrior.top_level_prior`, for the variables whose prior is proper and reads no other variable."""
    model, unknown, found = graph.model, improper(graph.model), dict[str, Floats]()
    for info, variable in zip(graph.parameter_info, model.free_RVs, strict=True):
        if not info.top_level or info.name in unknown or _has_parents(variable, model):
            continue
        try:
            with graph_work():
                draws = pm.draw(variable, size, random_seed=rng, mode="FAST_COMPILE")
        except (NotImplementedError, RuntimeError):  # PyMC has no way, or no quick way, to draw from some laws
            continue
        found |= zip(graph.labels[info.name], np.reshape(draws, (size, -1)).T, strict=True)
    return found


def _has_parents(variable: Variable, model: pm.Model) -> bool:
    return len(set(ancestors([variable])).intersection(model.basic_RVs)) > 1
