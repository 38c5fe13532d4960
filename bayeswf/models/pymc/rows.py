"""Rewrites that make the rows of a PyMC log-likelihood graph independent, so that some can be left out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayeswf.models.pymc.interpret import substituted


def checked_by_element(terms: Sequence[Variable], shape: Callable[[Variable], tuple[int, ...]]) -> list[Variable]:
    """PyMC makes every row -inf where one row's parameters are invalid. Here only that row is."""
    swaps: dict[Variable, Variable] = {}

    def holds(condition: Variable, wanted: tuple[int, ...]) -> Variable:
        lengths = zip(shape(condition), condition.type.broadcastable, wanted, strict=False)
        new = swaps.get(condition, condition)
        if condition.ndim < len(wanted) or not all(spreads or own == length for own, spreads, length in lengths):
            return new.all()
        return new.all(axis=tuple(range(len(wanted), new.ndim))) if new.ndim > len(wanted) else new

    def check(node: Apply, inputs: list[Variable]) -> Variable | None:
        if not isinstance(node.op, CheckParameterValue) or not inputs[0].ndim:
            return None
        conditions = [part for whole in node.inputs[1:] for part in _conditions(whole)]
        valid = reduce(pt.and_, [holds(part, shape(node.inputs[0])) for part in conditions])
        return pt.switch(valid, inputs[0], -np.inf).astype(inputs[0].dtype)

    return substituted(terms, swaps, check)


def _conditions(condition: Variable) -> Iterator[Variable]:
    """The arrays that were reduced to one truth value."""
    op = condition.owner and condition.owner.op
    if isinstance(op, ScalarFromTensor | MakeVector) or (isinstance(op, All) and condition.ndim == 0):
        for part in condition.owner.inputs:
            yield from _conditions(part)
    else:
        yield pt.as_tensor(condition)


def taken(graph: Variable, elements: Variable) -> Variable:
    """`graph[elements]`, picked before the arithmetic: one left out then costs nothing, and makes no gradient NaN."""

    @cache
    def take(array: Variable) -> Variable:
        if array.type.broadcastable[0]:
            return array
        if array.owner is None:
            return array[elements]
        op, inputs = array.owner.op, array.owner.inputs
        if isinstance(op, Elemwise):
            return op(*map(take, inputs), return_list=True)[array.index]
        if isinstance(op, Alloc | SpecifyShape | ViewOp) and inputs[0].type.broadcastable == array.type.broadcastable:
            return take(inputs[0])
        if isinstance(op, DimShuffle) and op.new_order[0] == 0:
            return op(take(inputs[0]))
        if isinstance(getattr(op, "core_op", op), Dot) and array.ndim == 2:
            return op(take(inputs[0]), inputs[1])
        if isinstance(op, AdvancedSubtensor) and op.idx_list == (0,) and inputs[1].dtype != "bool":
            return inputs[0][take(inputs[1])]
        if isinstance(op, RandomVariable) and array.ndim == 1 and not op.ndim_supp:
            return op.make_node(inputs[0], elements.shape, *map(take, inputs[2:])).outputs[1]
        return array[elements]

    return graph[elements] if graph.type.broadcastable[0] else take(graph)


def raveled(graph: Variable) -> Variable:
    return graph if graph.ndim == 1 else graph.ravel()
