"""A graph without its numbers. What is left is its structure, for which one compilation serves all data."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import ScalarType

from bayeswf.core.records import record
from bayeswf.models.pymc.interpret import Values, evaluate

LARGEST_LITERAL = 3  # halves up to this size stay in the graph, since rewrites look for them: log(1 + x), x ** 2
LONGEST_SHAPE = 4  # a vector of so few integers may be a shape, whose length must be known when compiling


@record
class Lifted:
    """`output` is a function of `inputs`, `generators` and `parameters`. The last stand for the arrays `numbers`."""

    output: Variable
    inputs: list[Variable]
    generators: list[Variable]
    parameters: list[Variable]
    numbers: list[np.ndarray]


def lift(output: Variable, inputs: list[Variable]) -> Lifted:
    """All that reads no input is computed now. Lengths are lifted too, unless some operation insists on them."""
    try:
        return _Lifter(keeps_lengths=False).lift(output, inputs)
    except (AssertionError, NotImplementedError, TypeError, ValueError):
        return _Lifter(keeps_lengths=True).lift(output, inputs)


class _Lifter:
    def __init__(self, keeps_lengths: bool) -> None:
        self._keeps_lengths = keeps_lengths
        self._known: Values = {}
        self._first: dict[Variable, Variable] = {}  # for a known value, the first variable that computed it
        self._folded: dict[tuple[object, ...], Apply] = {}
        self._new: dict[Variable, Variable] = {}
        self._generators: list[Variable] = []
        self._numbers: dict[Variable, np.ndarray] = {}

    def lift(self, output: Variable, inputs: list[Variable]) -> Lifted:
        for given in inputs:
            self._new[given] = given.type() if self._keeps_lengths else pt.vector(dtype=given.dtype)
        for node in toposort([output]):
            if all(isinstance(part, Constant) or part in self._known for part in node.inputs):
                self._fold(node)
            else:
                self._rebuild(node)
        lifted, free = self._lifted(output), [self._new[given] for given in inputs]
        return Lifted(lifted, free, self._generators, list(self._numbers), list(self._numbers.values()))

    def _fold(self, node: Apply) -> None:
        """Equal computations get one parameter, so that PyTensor can still merge what is built on them."""
        evaluate(node.outputs, self._known)
        first = self._folded.setdefault((node.op, *(self._first.get(part, part) for part in node.inputs)), node)
        self._first.update(zip(node.outputs, first.outputs, strict=True))

    def _rebuild(self, node: Apply) -> None:
        rebuilt = node.clone_with_new_inputs([self._lifted(part) for part in node.inputs], strict=False)
        for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
            broadcast = [axis for axis, length in enumerate(getattr(old.type, "shape", ())) if length == 1]
            lost = any(new.type.shape[axis] != 1 for axis in broadcast)
            self._new[old] = pt.specify_broadcastable(new, *broadcast) if lost else new

    def _lifted(self, variable: Variable) -> Variable:
        variable = self._first.get(variable, variable)
        if variable not in self._new:
            if isinstance(variable, SharedVariable):
                self._new[variable] = variable.type()
                self._generators.append(self._new[variable])
            else:
                self._new[variable] = self._stand_in(variable, evaluate([variable], self._known)[0])
        return self._new[variable]

    def _stand_in(self, variable: Variable, value: Any) -> Variable:
        if type(variable.type) not in (pt.TensorType, ScalarType):
            return variable.type.make_constant(value)
        array = np.array(value, dtype=variable.dtype, order="C")
        may_be_shape = array.dtype.kind in "iu" and array.ndim <= 1 and array.size <= LONGEST_SHAPE
        if _is_literal(array) or (may_be_shape and self._keeps_lengths):
            tensor = pt.constant(array)
        else:
            tensor = self._parameter(array, may_be_shape or self._keeps_lengths)
        if isinstance(variable.type, ScalarType):
            return variable.type.make_constant(value) if tensor not in self._numbers else pt.scalar_from_tensor(tensor)
        return tensor

    def _parameter(self, array: np.ndarray, keeps_lengths: bool) -> Variable:
        """PyTensor stores a number in the narrowest type that holds it, which must not make a new structure."""
        wide = {"f": "float64", "i": "int64"}.get(array.dtype.kind, str(array.dtype))
        shape = array.shape if keeps_lengths else [1 if length == 1 else None for length in array.shape]
        parameter = pt.tensor(dtype=wide, shape=shape)
        self._numbers[parameter] = array.astype(wide)
        return parameter.astype(str(array.dtype)) if self._keeps_lengths else parameter


def _is_literal(array: np.ndarray) -> bool:
    if array.size != 1:
        return not array.size
    value = float(array.item())
    return not np.isfinite(value) or (abs(value) <= LARGEST_LITERAL and (2 * value).is_integer())
