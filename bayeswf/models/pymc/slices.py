"""Single terms of the density as functions of a few effects, for many points at once.

Integrating one row's effect out takes some 100,000 evaluations of two terms. The compiled density computes every term
each time, so here the graph is walked back from the wanted elements instead, with NumPy running over the points.
"""

import math
from collections.abc import Callable, Collection, Mapping
from functools import cache, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy.special
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, Variable, clone_replace, rewrite_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.pymc.compiled import Stacked
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pytensor_config import graph_work

REARRANGING = (AdvancedSubtensor, Alloc, DimShuffle, Reshape, SpecifyShape, Subtensor, ViewOp)
UFUNCS: dict[str, Any] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Identity": lambda x: x,
    "Second": lambda _, x: x,
    "Cast": lambda x: x,
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
}


class Entangled(Exception):
    """An element depends on the effects through an operation that mixes elements, such as a matrix product."""


class Slices:
    """The graphs `roots`, cut where they stop depending on the variables `local`. The rest is compiled, as `fixed`."""

    def __init__(self, graph: Graph, roots: list[Variable], local: Collection[str]) -> None:
        inputs = {
            name: pt.tensor(name, shape=graph.part(graph.position, name).type.shape, dtype="float64") for name in local
        }
        cuts = [part for part in ancestors(roots) if part.owner and graph.position in part.owner.inputs]
        swaps = {
            part: inputs[name]
            for name in local
            for part in cuts
            if equal_computations([part], [graph.part(graph.position, name)])
        }
        self._offsets = {variable: graph.coordinates[name].start for name, variable in inputs.items()}
        with graph_work():
            freed = clone_replace(roots, swaps, rebuild_strict=False)
            self.roots = rewrite_graph(freed, include=("ShapeOpt", "canonicalize", "stabilize"), clone=False)
        moving, cut = set(self._offsets), []
        for node in toposort(self.roots):
            if moving.intersection(node.inputs):
                cut += [part for part in node.inputs if part not in moving and not isinstance(part, Constant)]
                moving.update(node.outputs)
        self.fixed = Stacked(graph, {part: pt.as_tensor(part) for part in cut})
        self._sources = cache(self._find_sources)

    def evaluator(
        self, coordinate: Callable[[int], Floats], fixed: Callable[[int], Floats]
    ) -> Callable[[Variable, int], Any]:
        """A function from a graph and one of its elements to values, given those of the coordinates and of `fixed`."""

        @cache
        def element(variable: Variable, at: int) -> Any:
            if variable in self._offsets:
                return coordinate(self._offsets[variable] + at)
            if isinstance(variable, Constant):
                return np.asarray(variable.data).flat[at]
            if variable in self.fixed.spans:
                return fixed(self.fixed.spans[variable].start + at).astype(variable.dtype, copy=False)
            inputs = [element(part, int(source.flat[at])) for part, source in self._sources(variable.owner).items()]
            if isinstance(variable.owner.op, REARRANGING):
                return inputs[0]
            by_input = dict(zip(self._sources(variable.owner), inputs, strict=True))
            value = _ufunc(variable.owner.op.scalar_op)(*(by_input[part] for part in variable.owner.inputs))
            return np.asarray(value).astype(variable.dtype, copy=False)

        return element

    def _find_sources(self, node: Apply | None) -> Mapping[Variable, Ints]:
        """For each input, the element of it that goes into each element of the output."""
        if node and isinstance(node.op, Elemwise) and len(node.outputs) == 1:
            return dict(zip(node.inputs, np.broadcast_arrays(*map(self._numbered, node.inputs)), strict=True))
        if node and isinstance(node.op, REARRANGING) and all(isinstance(part, Constant) for part in node.inputs[1:]):
            output: list[Any] = [None]
            node.op.perform(node, [self._numbered(node.inputs[0]), *(part.data for part in node.inputs[1:])], [output])
            return {node.inputs[0]: np.asarray(output[0])}
        raise Entangled

    def _numbered(self, variable: Variable) -> Ints:
        if variable in self._offsets or isinstance(variable, Constant):
            shape = variable.type.shape
        elif variable in self.fixed.shapes:
            shape = self.fixed.shapes[variable]
        else:
            shape = next(iter(self._sources(variable.owner).values())).shape
        return np.arange(math.prod(shape)).reshape(shape)


def _ufunc(operation: Any) -> Callable[..., Any]:
    if known := UFUNCS.get(type(operation).__name__):
        return known
    if spec := getattr(operation, "nfunc_spec", None):
        module, _, name = spec[0].rpartition(".")
        return getattr(scipy.special if module == "scipy.special" else np, name)
    return np.vectorize(operation.impl, otypes=[float])
