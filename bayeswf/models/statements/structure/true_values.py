"""Columns that are not known exactly: some of their cells are empty, or were measured with error.

    x_true[rows(x, missing(x))] ~ normal(m, s)      the true x, with a level for each row where the condition holds
    x ~ normal(m, s, scored=false)                  what the recorded values tell of m and s
    y ~ normal(b * where(missing(x), x_true, x), sigma)

The prior of a true value is given what its row records, so integrating it out scores y given the recorded x.
"""

from dataclasses import replace
from itertools import combinations

from bayeswf.core.errors import InputError
from bayeswf.language.functions import is_reduction
from bayeswf.language.syntax import Call, Expr, Name, Number, call, rewrite, walk
from bayeswf.models.statements.structure.fields import ancestors
from bayeswf.models.statements.structure.structure import ROWS, Likelihood, Structure


def _missing(column: str) -> Call:
    """As `missing(column)` is once resolved."""
    return call("!=", Name(column), Name(column))


def inexact_columns(structure: Structure) -> frozenset[str]:
    return frozenset(each.stands_for for each in structure.parameters.values() if each.stands_for)


def with_imputed(structure: Structure) -> Structure:
    """Told which columns may have gaps: those that have true values there, and that nothing reads there."""
    columns = (name for name in inexact_columns(structure) if not _is_read_in_gaps(structure, name))
    return replace(structure, imputed=imputed) if (imputed := frozenset(columns)) else structure


def _is_read_in_gaps(structure: Structure, column: str) -> bool:
    def unguarded(node: Expr) -> Expr | None:
        if isinstance(node, Call) and node.function == "where" and node.args[0] == _missing(column):
            return rewrite(node.args[1], unguarded)
        is_harmless = node in (_missing(column), call(ROWS, Name(column), _missing(column))) or is_reduction(node)
        return Number(0.0) if is_harmless else None

    others = [replace(each, target=Number(0.0)) if each.response == column else each for each in structure.unscored]
    expressions = replace(structure, unscored=tuple(others)).expressions()
    return any(Name(column) in walk(rewrite(expr, unguarded)) for expr, _ in expressions)


def describing_columns(structure: Structure) -> frozenset[str]:
    """Those that only tell of true values, as an error's SD does. With the true values held, they move no mean."""
    own = [each for each in structure.parameters.values() if each.stands_for]
    conditions = {item.args[1] for each in own for item in each.index if isinstance(item, Call)}
    exact = {
        name: replace(each, value=_without(each.value, conditions)) for name, each in structure.definitions.items()
    }
    laws = [_without(expr, conditions) for each in structure.likelihoods for expr in each.law.expressions()]
    telling = structure.facts(*(expr for each in own for expr in each.law.expressions())).columns
    return telling - replace(structure, definitions=exact).facts(*laws).columns


def _without(expr: Expr, conditions: set[Expr]) -> Expr:
    return rewrite(expr, lambda node: Number(0.0) if node in conditions else None)


def parameters_behind(structure: Structure, likelihood: Likelihood) -> set[str]:
    read = structure.facts(*likelihood.law.expressions()).unknowns
    return set(read).union(*(ancestors(structure, name) for name in read if name in structure.parameters))


def check_unscored(structure: Structure) -> None:
    """Each must be a model of one predictor, which can be fitted by itself."""
    for each in structure.unscored:
        behind, facts = parameters_behind(structure, each), structure.facts(*each.law.expressions())
        if leaked := facts.columns.intersection(structure.responses):
            cause = f"The model of '{each.response}' reads the response '{min(leaked)}', which is to be predicted."
            raise InputError(cause, each.place, "Remove it: the fit already lets the response inform the true values.")
        if facts.reach or not behind <= structure.parameters.keys():
            raise InputError(f"The model of '{each.response}' cannot use lag() or a state.", each.place)
        if inexact := {column for name in behind if (column := structure.parameters[name].stands_for)}:
            cause = f"The model of '{each.response}' reads the true values of '{min(inexact)}'."
            raise InputError(cause, each.place, "Predict it from columns that are complete and exact.")
    for one, other in combinations(structure.unscored, 2):
        if shared := parameters_behind(structure, one) & parameters_behind(structure, other):
            cause = f"The models of '{one.response}' and '{other.response}' share the parameter '{min(shared)}'."
            raise InputError(cause, other.place, "Give each its own.")


def model_of(structure: Structure, likelihood: Likelihood) -> Structure:
    """That of an unscored likelihood by itself, with its column as the response."""
    behind = parameters_behind(structure, likelihood)
    return replace(
        structure,
        parameters={name: each for name, each in structure.parameters.items() if name in behind},
        definitions={n: d for n, d in structure.definitions.items() if structure.facts(d.value).unknowns <= behind},
        likelihoods=(likelihood,),
        unscored=(),
        states={},
        carried={},
    )
