"""PyMC's log density of each distribution, as a scalar graph.

They are traced once for each version of PyMC and kept in the cache, so that later runs never import it.
"""

import json
import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeswf.compiler.graph import Node, apply, constant
from bayeswf.language.distributions import DISTRIBUTIONS, Distribution
from bayeswf.models.pytensor_config import graph_work, import_pymc
from bayeswf.store.cache import Cache, as_array

if TYPE_CHECKING:  # a warm run never imports PyTensor
    from pytensor.graph.basic import Variable

# As read from JSON: [operation, *earlier steps], ["constant", number] or ["argument", position].
type Steps = list[list[Any]]

_OPERATIONS = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "TrueDiv": "/", "Pow": "^", "Neg": "neg", "Sqr": "square"},
    **{"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NEQ": "!=", "AND": "&", "OR": "|", "Invert": "not"},
    **{"Switch": "where", "Sigmoid": "inv_logit", "GammaLn": "lgamma", "ArcTan": "atan", "Maximum": "max"},
    **{"Minimum": "min", "CheckParameterValue": "check", "MakeVector": "&"},
}
# The operations that only hand on one of their operands, and its position.
_PASS_THROUGH = {"ScalarFromTensor": 0, "TensorFromScalar": 0, "Alloc": 0, "Cast": 0, "Identity": 0, "Second": 1}
_ASSOCIATIVE = ("+", "*", "&", "|")
_lock = threading.Lock()


def instantiate(name: str, x: Node, args: Sequence[Node]) -> Node:
    """PyMC's graph at these nodes. It is NaN where an argument is outside its domain."""
    with _lock:
        steps = _library()[name]
    built: list[Node] = []
    for op, *operands in steps:
        if op == "argument":
            built.append((x, *args)[operands[0]])
        else:
            built.append(constant(operands[0]) if op == "constant" else apply(op, *(built[at] for at in operands)))
    return built[-1]


@cache
def _library() -> dict[str, Steps]:
    def build() -> dict[str, np.ndarray]:
        return {"json": as_array(json.dumps({name: _trace(row) for name, row in DISTRIBUTIONS.items()}).encode())}

    return json.loads(Cache().fetch("densities", "pymc", build)["json"].tobytes())


@graph_work()
def _trace(row: Distribution) -> Steps:
    pymc = import_pymc()
    from pytensor.tensor import dscalar

    class_name, *keywords = row.pymc.split()
    inputs = [dscalar(name) for name in ("x", *keywords)]
    distribution = getattr(pymc, class_name).dist(**dict(zip(keywords, inputs[1:], strict=True)))
    return _steps(pymc.logp(distribution, inputs[0]), inputs)


def _steps(output: "Variable", inputs: Sequence["Variable"]) -> Steps:
    steps: Steps = []

    def add(*step: str | float) -> int:
        steps.append(list(step))
        return len(steps) - 1

    @cache
    def visit(variable: "Variable") -> int:
        if variable in inputs:
            return add("argument", inputs.index(variable))
        if variable.owner is None:
            return add("constant", float(variable.data))
        name = type(getattr(variable.owner.op, "scalar_op", variable.owner.op)).__name__
        if name in _PASS_THROUGH:
            return visit(variable.owner.inputs[_PASS_THROUGH[name]])
        op, operands = _OPERATIONS.get(name, name.lower()), [visit(each) for each in variable.owner.inputs]
        if op in _ASSOCIATIVE:
            result = operands[0]
            for operand in operands[1:]:
                result = add(op, result, operand)
            return result
        if op == "reciprocal":
            return add("/", add("constant", 1.0), *operands)
        if op == "isinf":
            return add("==", add("abs", *operands), add("constant", float("inf")))
        return add(op, *operands)

    add("I", visit(output))
    return steps
