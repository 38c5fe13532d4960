"""Which of a Python model's variables are pooled: by their prior, or written non-centred as in `sigma * z[group]`."""

from collections.abc import Collection

import pymc as pm
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

_LINEAR = {"Add", "Sub", "Neg", "Identity", "ViewOp", "DimShuffle", "Subtensor", "AdvancedSubtensor", "SpecifyShape"}


def pooled(model: pm.Model) -> set[str]:
    """The variables whose prior reads another, and the vectors that are only ever read times a shared scale."""
    free = set(model.free_RVs)
    centred = {rv for rv in free if free.intersection(ancestors(rv.owner.inputs))}
    uses = _uses(model, free)
    read_scaled = {variable for variable, scaled in uses if scaled}
    read_plainly = {variable for variable, scaled in uses if not scaled}
    non_centred = {rv for rv in free if rv.ndim and rv in read_scaled and rv not in read_plainly}
    return {rv.name for rv in centred | non_centred}


def _uses(model: pm.Model, free: Collection[Variable]) -> set[tuple[Variable, bool]]:
    """Every variable that the density reads, with whether it is read scaled: twice, if it is read both ways."""
    pending = [(each, False) for rv in model.basic_RVs for each in rv.owner.inputs]
    pending += [(potential, False) for potential in model.potentials]
    uses = set(pending)
    while pending:
        variable, scaled = pending.pop()
        new = set(_below(variable, scaled, free)) - uses
        uses |= new
        pending += new
    return uses


def _operation(variable: Variable) -> str:
    op = variable.owner.op if variable.owner else None
    return type(getattr(op, "scalar_op", getattr(op, "core_op", op))).__name__


def _below(variable: Variable, scaled: bool, free: Collection[Variable]) -> list[tuple[Variable, bool]]:
    """A variable's inputs, and whether each is read in proportion to a parameter that all levels share."""
    operation = _operation(variable)
    if variable.owner is None or variable in free or operation == "Shape":
        return []
    inputs = variable.owner.inputs
    if operation in ("Mul", "TrueDiv"):
        scaled = scaled or any(_is_scale(each, free) for each in inputs)
        return [(each, scaled and (operation == "Mul" or at == 0)) for at, each in enumerate(inputs)]
    if operation == "Dot":  # as in `cholesky @ z`
        return [
            (each, not set(free).isdisjoint(ancestors([other])))
            for each, other in zip(inputs, inputs[::-1], strict=True)
        ]
    return [(each, scaled and operation in _LINEAR) for each in inputs]


def _is_scale(variable: Variable, free: Collection[Variable]) -> bool:
    if _operation(variable) == "Mul":
        return any(_is_scale(each, free) for each in variable.owner.inputs)
    return all(getattr(variable.type, "broadcastable", [False])) and any(each in free for each in ancestors([variable]))
