"""The law of each observed number, given the parameters and the numbers before it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.moments.means import mean
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.timeseries import AutoRegressiveRV, RandomWalkRV
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph import Variable
from pytensor.tensor.random.basic import NormalRV

from bayeswf.core.arrays import Bools, Ints
from bayeswf.core.records import record
from bayeswf.models.pymc.graph import Graph, tensor
from bayeswf.models.pymc.proper import op_names


@record(eq=False)
class Law:
    """`random` draws these flat `elements` of an observed variable, in their shape. It reads the model's variables."""

    variable: str
    random: Variable
    elements: Ints
    is_whole: bool


def laws_of(graph: Graph, name: str) -> list[Law]:
    """One for most variables. A series has one for its start, and one for each later step given its past."""
    rv = graph.model[name]
    op, values = rv.owner.op, tensor(graph.model.rvs_to_values[rv])
    elements = np.arange(graph.observed[name].size).reshape(graph.observed[name].shape)
    if isinstance(op, AutoRegressiveRV):
        rho, sigma, start = rv.owner.inputs[:3]
        order, first = op.ar_order, int(op.constant_term)
        steps = [rho[..., first + lag, None] * values[..., order - lag - 1 : -lag - 1] for lag in range(order)]
        centre, spread = sum(steps, rho[..., :1] if first else 0), sigma[..., None]
    elif isinstance(op, RandomWalkRV) and isinstance(rv.owner.inputs[1].owner.op, NormalRV) and elements.ndim == 1:
        start, (drift, spread) = rv.owner.inputs[0], rv.owner.inputs[1].owner.inputs[2:]
        order, centre = 1, values[:-1] + drift
    else:
        return [Law(name, rv, elements, is_whole=True)]
    early, late = elements[..., :order], elements[..., order:]
    if start.owner.op.ndim_supp:
        return [Law(name, rv, elements, is_whole=True)]
    return [
        Law(name, change_dist_size(start, early.shape), early, is_whole=False),
        Law(name, pm.Normal.dist(centre, spread, shape=late.shape), late, is_whole=False),
    ]


def given_values(model: pm.Model, random: Variable) -> Variable:
    """A law with every other variable at its value: a function of the coordinates, or what was observed."""
    others = {rv: value for rv, value in model.rvs_to_values.items() if rv is not random}
    return replace_rvs_by_values([random], rvs_to_values=others, rvs_to_transforms=model.rvs_to_transforms)[0]


def log_density(graph: Graph, law: Law) -> Variable:
    """Given the position: for each element, or for each vector of them if the law is multivariate."""
    if law.is_whole:
        return graph.factors[law.variable]
    observed = graph.observed[law.variable].ravel()[law.elements]
    return graph.log_densities([pm.logp(given_values(graph.model, law.random), observed)])[0]


def point_masses(graph: Graph, name: str) -> Bools:
    """The flat elements that get a probability and not a density, and so no Jacobian."""
    rv, observed = graph.model[name], graph.observed[name]
    if not rv.dtype.startswith("float"):
        return np.ones(observed.size, dtype=bool)
    if isinstance(rv.owner.op, CensoredRV):
        lower, upper = graph.at(graph.flat(given_values(graph.model, rv).owner.inputs[1:3]), graph.start)
        return ((observed <= lower) | (observed >= upper)).ravel()
    return hurdled(graph, name)


def hurdled(graph: Graph, name: str) -> Bools:
    """The flat elements of a continuous variable that are 0, where that has a probability of its own."""
    rv, observed = graph.model[name], graph.observed[name]
    has_zeros = any("Hurdle" in kind or "DiracDelta" in kind for kind in op_names(rv, graph.model))
    return (observed == 0).ravel() & has_zeros & rv.dtype.startswith("float")


def closed_mean(random: Variable) -> Variable | None:
    """The mean of each element, where it has a closed form."""
    op, inputs = random.owner.op, random.owner.inputs
    if "Hurdle" in type(op).__name__:
        positive = closed_mean(inputs[-1])
        return None if positive is None else pt.broadcast_to(inputs[1][..., 1] * positive, random.shape)
    try:
        return mean(random)
    except (NotImplementedError, TypeError, UndefinedMomentException):
        return None
