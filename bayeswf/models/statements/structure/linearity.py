"""Whether a response's mean is linear in the other responses of its row, so that their means give its own."""

from collections.abc import Callable

from bayeswf.language.distributions import TABLED, template
from bayeswf.language.syntax import Call, Expr, Name, substitute, walk
from bayeswf.models.statements.structure.structure import Likelihood, Structure


def responses_read(structure: Structure, likelihood: Likelihood) -> frozenset[str]:
    """The other responses of the same row that its distribution or its transform reads."""
    current = structure.facts(likelihood.target, *likelihood.law.expressions()).current
    return current.intersection(structure.responses) - {likelihood.response}


def has_linear_mean(structure: Structure, likelihood: Likelihood) -> bool:
    """False is always safe, and is the answer for any distribution without a formula for its mean."""
    law, others = likelihood.law, responses_read(structure, likelihood)
    if law.name not in TABLED or law.lower or law.upper or law.least_of > 1:
        return False
    row = TABLED[law.name]
    mean = substitute(template(row.mean), dict(zip(row.arguments, law.args, strict=True)))

    def reads(names: frozenset[str]) -> Callable[[Expr], bool]:
        return lambda expr: not structure.facts(expr).current.isdisjoint(names)

    target_is_linear = _is_linear(structure, likelihood.target, reads(others | {likelihood.response}))
    return target_is_linear and _is_linear(structure, mean, reads(others))


def _is_linear(structure: Structure, expr: Expr, varies: Callable[[Expr], bool]) -> bool:
    pending, seen = [expr], set[str]()
    while pending:
        for node in filter(varies, walk(pending.pop(), varies)):
            if isinstance(node, Call) and not _keeps_linear(node.function, [varies(arg) for arg in node.args]):
                return False
            if isinstance(node, Name) and node.id in structure.definitions and node.id not in seen:
                seen.add(node.id)
                pending.append(structure.definitions[node.id].value)
    return True


def _keeps_linear(function: str, varying: list[bool]) -> bool:
    match function:
        case "+" | "neg" | "I" | "scale":
            return True
        case "*":
            return not all(varying)
        case "/":
            return not varying[1]
        case "where":
            return not varying[0]
    return False
