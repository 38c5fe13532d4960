"""Rewrites that make the rows of a PyMC log-likelihood graph independent, so that some can be left out."""

from collections.abc import Callable, Iterator
from functools import cache, reduce

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import ViewOp
from pytensor.graph import FunctionGraph, Variable
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All
from pytensor.tensor.shape import SpecifyShape


def checked_by_row(log_lik: Variable, has_rows: Callable[[Variable], bool]) -> Variable:
    """PyMC makes every row -inf where one row's parameters are invalid. Here only that row is."""
    graph = FunctionGraph(outputs=[log_lik], clone=True, copy_inputs=False)
    for node in graph.toposort():
        if isinstance(node.op, CheckParameterValue) and has_rows(node.inputs[0]):
            value, conditions = node.inputs[0], [part for whole in node.inputs[1:] for part in _conditions(whole)]
            holds = [_within_rows(part) if has_rows(part) else part.all() for part in conditions]
            valid = pt.shape_padright(pt.atleast_1d(reduce(pt.and_, holds)), value.ndim - 1)
            graph.replace(node.outputs[0], pt.switch(valid, value, -np.inf).astype(value.dtype), import_missing=True)
    return graph.outputs[0]


def _within_rows(condition: Variable) -> Variable:
    return condition if condition.ndim == 1 else condition.all(axis=tuple(range(1, condition.ndim)))


def _conditions(condition: Variable) -> Iterator[Variable]:
    """The arrays that were reduced to one truth value."""
    op = condition.owner and condition.owner.op
    if isinstance(op, ScalarFromTensor | MakeVector) or (isinstance(op, All) and condition.ndim == 0):
        for part in condition.owner.inputs:
            yield from _conditions(part)
    else:
        yield pt.as_tensor(condition)


def taken(log_lik: Variable, rows: Variable) -> Variable:
    """`log_lik[rows]`, with the rows picked before the arithmetic: one left out then cannot make a gradient NaN."""

    @cache
    def take(vector: Variable) -> Variable:
        if vector.type.broadcastable[0]:
            return vector
        if vector.owner and isinstance(vector.owner.op, Elemwise):
            return vector.owner.op(*map(take, vector.owner.inputs), return_list=True)[vector.index]
        wrapped = vector.owner and isinstance(vector.owner.op, Alloc | SpecifyShape | ViewOp)
        if wrapped and vector.owner.inputs[0].type.broadcastable == (False,):
            return take(vector.owner.inputs[0])
        return vector[rows]

    return take(log_lik)
