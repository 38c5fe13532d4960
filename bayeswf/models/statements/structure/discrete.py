"""Refuse the discrete parameters that cannot be summed out, one level of one index at a time."""

from collections.abc import Iterator

from bayeswf.core.errors import InputError, Place
from bayeswf.language.syntax import Call, Expr, Name, walk
from bayeswf.models.statements.structure.laws import CATEGORICAL, Law
from bayeswf.models.statements.structure.structure import Parameter, Structure, index_label, is_read_through


def check_discrete(structure: Structure) -> None:
    if not structure.discrete:
        return
    first = next(iter(structure.discrete.values()))
    for parameter in structure.discrete.values():
        _check_bounded(structure, parameter)
        _check_used(structure, parameter)
        if parameter.index != first.index:
            raise InputError(
                f"The discrete parameters {_shown(first)} and {_shown(parameter)} have different indices, so no "
                "group of rows can be summed over on its own.",
                parameter.place,
                "Give them one index, or sum one out yourself with mixture().",
            )
    for parameter in structure.parameters.values():
        if not parameter.law.discrete and (name := _read_by(structure, *parameter.law.expressions())):
            raise InputError(
                f"The prior of '{parameter.name}' depends on the discrete parameter '{name}', which then cannot be "
                "summed out.",
                parameter.place,
                f"Move it to the likelihood, as in {name} * {parameter.name}, or give the prior as a mixture().",
            )
    for each in structure.unscored:
        if name := _read_by(structure, *each.expressions()):
            cause = f"The model of the predictor '{each.response}' cannot depend on the discrete parameter '{name}'."
            raise InputError(cause, each.place, "Score it as a response.")
    for expr, place in _across_rows(structure):
        if name := _read_by(structure, expr):
            raise InputError(
                f"The discrete parameter '{name}' is read through a lag, a recursion, an equation or another column, "
                "so it cannot be summed out one group at a time.",
                place,
                "Use a continuous parameter there, or sum it out yourself in a stan: or python: model.",
            )


def _shown(parameter: Parameter) -> str:
    return f"{parameter.name}[{', '.join(map(index_label, parameter.index))}]" if parameter.index else parameter.name


def _read_by(structure: Structure, *expressions: Expr) -> str | None:
    return min(structure.facts(*expressions).unknowns & structure.discrete.keys(), default=None)


def _across_rows(structure: Structure) -> Iterator[tuple[Expr, Place]]:
    """What a block works out, and what ties a row to other levels than its own."""
    for state in structure.states.values():
        yield from ((state.initial, state.place), (state.rate, state.place))
    yield from ((each.value, each.place) for each in structure.carried.values())
    yield from ((each.value, each.place) for each in structure.definitions.values() if each.function)
    if next(iter(structure.discrete.values())).index:
        for expr, place in structure.expressions():
            for node in walk(expr):
                if isinstance(node, Call) and node.function == "lag":
                    yield node.args[0], place
                elif isinstance(node, Name) and is_read_through(node):
                    yield node, place


def _is_bounded(structure: Structure, law: Law) -> bool:
    """Whether the data and other discrete parameters give it a last value."""
    if law.name in CATEGORICAL:
        return True
    edges = [edge for edge in (*law.support(), law.lower, law.upper) if edge]
    has_end = law.upper or law.support()[1] or (law.parts and all(_is_bounded(structure, each) for each in law.parts))
    return bool(has_end) and structure.facts(*edges).unknowns <= structure.discrete.keys()


def _check_bounded(structure: Structure, parameter: Parameter) -> None:
    if not _is_bounded(structure, parameter.law):
        raise InputError(
            f"'{parameter.name}' is not a column of the data, and a discrete parameter needs fixed bounds to be summed "
            "out.",
            parameter.place,
            "Check the spelling. If it is a parameter, give its greatest value, as in poisson(rate, upper=50).",
        )


def _check_used(structure: Structure, parameter: Parameter) -> None:
    """A misspelt response would otherwise be a parameter, and its data left out."""
    if parameter.name not in structure.facts(*(expr for expr, _ in structure.density_expressions())).unknowns:
        raise InputError(
            f"'{parameter.name}' is not a column of the data, and nothing reads it as a parameter.",
            parameter.place,
            "Check the spelling, or remove the line.",
        )
