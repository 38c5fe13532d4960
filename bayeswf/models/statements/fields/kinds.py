"""The class of field for each law."""

from collections.abc import Sequence

from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Ints
from bayeswf.models.statements.fields.chain import Chain
from bayeswf.models.statements.fields.field import Field
from bayeswf.models.statements.fields.process import Process
from bayeswf.models.statements.fields.related import Related
from bayeswf.models.statements.structure.design import Design

KINDS: dict[str, type[Field]] = {"random_walk": Chain, "ar1": Chain, "gp": Process, "known_covariance": Related}


def field_of(design: Design, name: str, arguments: Sequence[Node], rows: Ints) -> Field:
    """One for each design and array of training rows, which is kept with it so that its identity stays its own."""
    if (key := ("field", name, id(rows))) not in design.remembered:
        parameter = design.structure.parameters[name]
        field = KINDS[parameter.law.name](parameter, arguments, design, design.representatives(parameter.index, rows))
        design.remembered[key] = field, rows
    found: Field = design.remembered[key][0]
    return found
