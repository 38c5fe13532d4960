"""A number of trials that is written as successes plus failures.

Such a sum reads the response, yet it is fixed by the design. It is marked as `trials(s + f)`, which always takes its
value from the table, also where `s` is simulated.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bayeswf.core.errors import InputError
from bayeswf.core.table import Table
from bayeswf.language.syntax import Call, Expr, Name, call, names, rewrite, substitute, total, walk
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import Likelihood, Structure


def _addends(expr: Expr) -> list[Expr]:
    match expr:
        case Call("+", terms):
            return [addend for term in terms for addend in _addends(term)]
        case Call("I", (inner,)):
            return _addends(inner)
    return [expr]


def added(successes: Expr, failures: Expr) -> Expr:
    """The trials of `cbind(successes, failures)`, with what cancels left out: `s + (n - s)` is `n`."""
    kept: list[Expr] = []
    for term in (*_addends(successes), *_addends(failures)):
        opposite = term.args[0] if isinstance(term, Call) and term.function == "neg" else call("neg", term)
        if opposite in kept:
            kept.remove(opposite)
        else:
            kept.append(term)
    return total(kept)


def counts(law: Law) -> list[Expr]:
    return [arg for _, arg, domain in law.domains() if domain == "count"]


def with_fixed_trials(
    likelihood: Likelihood, defined: Mapping[str, Expr], responses: Collection[str], table: Table
) -> Likelihood:
    """The likelihood with each sum of its response and other columns, where it is a number of trials, marked."""
    marked: dict[Expr, Expr] = {}
    for count in counts(likelihood.law):
        terms = _addends(substitute(count, defined))
        distinct_columns = {term.id for term in terms if isinstance(term, Name) and term.id in table}
        other_responses = distinct_columns.intersection(responses) - {likelihood.response}
        if likelihood.target in terms and 1 < len(terms) == len(distinct_columns) and not other_responses:
            marked[count] = call("trials", total(terms))
    return replace(likelihood, law=_rewritten(likelihood.law, marked)) if marked else likelihood


def _rewritten(law: Law, new: Mapping[Expr, Expr]) -> Law:
    args = tuple(rewrite(arg, new.get) for arg in law.args)
    return replace(law, args=args, parts=tuple(_rewritten(part, new) for part in law.parts))


def failure_columns(likelihood: Likelihood) -> list[str]:
    if likelihood.among:  # each is a response
        return []
    nodes = (node for count in counts(likelihood.law) for node in walk(count))
    sums = [node for node in nodes if isinstance(node, Call) and node.function == "trials"]
    return [name for name in names(total(sums)) if name != likelihood.response]


def check_failures_unread(structure: Structure) -> None:
    """Given the trials, the failures tell the successes."""
    taken = set(structure.facts(*(expr for expr, _ in structure.density_expressions())).current)
    for likelihood in structure.likelihoods:
        failures = failure_columns(likelihood)
        if read := taken.intersection(failures):
            raise InputError(
                f"'{min(read)}' counts the failures, so it gives '{likelihood.response}' away as a predictor.",
                likelihood.place,
                "Leave it out of the predictors, or put the number of trials in a column of its own.",
            )
        taken.update(failures)
