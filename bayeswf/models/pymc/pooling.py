"""Which of a Python model's variables are pooled: by their prior, or written non-centred as in `sigma * z[group]`."""

from collections.abc import Collection

import pymc as pm
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

_LINEAR = {"Add", "Sub", "Neg", "Identity", "ViewOp", "DimShuffle", "Subtensor", "AdvancedSubtensor", "SpecifyShape"}


def pooled(model: pm.Model) -> set[str]:
    free = set(model.free_RVs)
    centred = {rv for rv in free if free.intersection(ancestors(rv.owner.inputs))}
    pending = [(each, False) for rv in model.basic_RVs for each in rv.owner.inputs]
    pending += [(potential, False) for potential in model.potentials]
    uses = set(pending)
    while pending:
        uses.update(new := set(_below(*pending.pop(), free)) - uses)
        pending += new
    return {rv.name for rv in free if rv in centred or (rv.ndim and (rv, True) in uses and (rv, False) not in uses)}


def _operation(variable: Variable) -> str:
    op = variable.owner.op if variable.owner else None
    return type(getattr(op, "scalar_op", op)).__name__


def _below(variable: Variable, scaled: bool, free: Collection[Variable]) -> list[tuple[Variable, bool]]:
    """A variable's inputs, and whether each is read in proportion to a parameter that all levels share."""
    operation = _operation(variable)
    if variable.owner is None or variable in free or operation == "Shape":
        return []
    inputs = variable.owner.inputs
    if operation in ("Mul", "TrueDiv"):
        scaled = scaled or any(_is_scale(each, free) for each in inputs)
        return [(each, scaled and (operation == "Mul" or at == 0)) for at, each in enumerate(inputs)]
    return [(each, scaled and operation in _LINEAR) for each in inputs]


def _is_scale(variable: Variable, free: Collection[Variable]) -> bool:
    if _operation(variable) == "Mul":
        return any(_is_scale(each, free) for each in variable.owner.inputs)
    return all(getattr(variable.type, "broadcastable", [False])) and any(each in free for each in ancestors([variable]))
