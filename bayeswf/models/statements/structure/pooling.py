"""Effects written non-centred, as in `sigma * z[group]`: their prior is fixed, and yet they are pooled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from bayeswf.language.syntax import Call, Expr, Name, Number, children
from bayeswf.models.statements.structure.structure import Parameter, Structure

_LOCATION = {"normal": 0, "cauchy": 0, "laplace": 0, "logistic": 0, "student_t": 1}  # its place among the arguments


def with_pooling(structure: Structure) -> Structure:
    """Levels about 0 that a shared parameter multiplies wherever they are used are not `top_level`."""
    candidates = {name for name, parameter in structure.parameters.items() if _is_standard(parameter)}
    uses = set(_uses(structure)) if candidates else set()
    pooled = {name for name in candidates if (name, True) in uses and (name, False) not in uses}
    parameters = {
        name: replace(each, top_level=False) if name in pooled else each for name, each in structure.parameters.items()
    }
    return replace(structure, parameters=parameters) if pooled else structure


def _is_standard(parameter: Parameter) -> bool:
    law = parameter.law
    about_zero = law.name in _LOCATION and law.args[_LOCATION[law.name]] == Number(0.0)
    return parameter.top_level and bool(parameter.index) and about_zero


def _uses(structure: Structure) -> Iterator[tuple[str, bool]]:
    """Each name that the density reads, and whether it is read in proportion to a parameter that all levels share."""

    @cache
    def is_scale(expr: Expr) -> bool:
        if isinstance(expr, Call) and expr.function == "*":
            return any(map(is_scale, expr.args))
        return bool((facts := structure.facts(expr)).unknowns) and not facts.varies

    def below(expr: Expr, scaled: bool) -> list[tuple[Expr, bool]]:
        match expr:
            case Name(name) if name in structure.definitions:
                return [(structure.definitions[name].value, scaled)]
            case Call("*" | "/" as function, (left, right)):
                return [(left, scaled or is_scale(right)), (right, function == "*" and (scaled or is_scale(left)))]
        linear = isinstance(expr, Call) and expr.function in ("+", "neg")
        return [(child, scaled and linear) for child in children(expr)]

    pending = [(expr, False) for expr, _ in structure.density_expressions()]
    seen = set(pending)
    while pending:
        expr, scaled = pending.pop()
        if isinstance(expr, Name):
            yield expr.id, scaled
        seen.update(new := set(below(expr, scaled)) - seen)
        pending += new
