"""Telling a regression, multilevel or not, from a model whose form can give its posterior several modes.

Given its scales, a regression has a log-concave likelihood. The answer only sets how hard modes are looked for.
"""

from functools import cache

from bayeswf.language.distributions import DISTRIBUTIONS
from bayeswf.language.syntax import Call, Expr, Name, Number, children
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import Structure

# As likelihoods these are not log-concave in their location or shape: clusters in the data make modes.
_NOT_CONCAVE = ("student_t", "cauchy", "half_student_t", "half_cauchy", "skew_normal", "von_mises")
_LINKS = ("exp", "expm1", "log1p", "inv_logit", "Phi", "neg")
_OF_SCALES = ("+", "neg", "*", "/", "sqrt", "exp", "lgamma")


def _is_positive(law: Law) -> bool:
    own_bound = DISTRIBUTIONS[law.name].lower if law.name in DISTRIBUTIONS else None
    lower = law.args[0] if law.name == "uniform" else law.lower
    return own_bound in ("0", "minimum") or (isinstance(lower, Number) and lower.value >= 0)


def noise_scales(structure: Structure) -> list[str]:
    """The positive scalars in the last argument of a likelihood, where a family has its scale."""
    last_arguments = (each.law.args[-1] for each in structure.likelihoods if len(each.law.args) > 1)
    read = structure.facts(*last_arguments).unknowns
    scalars = (each for each in structure.parameters.values() if not each.index)
    return [each.name for each in scalars if each.name in read and _is_positive(each.law)]


def is_regression(structure: Structure) -> bool:
    """Whether no law is a mixture, and every argument of a law is made of links of linear predictors."""

    def known(expr: Expr) -> bool:
        return not structure.facts(expr).unknowns

    def defined(expr: Expr) -> Expr:
        while isinstance(expr, Name) and expr.id in structure.definitions:
            expr = structure.definitions[expr.id].value
        return expr

    @cache
    def is_scale(expr: Expr) -> bool:
        """A positive parameter with one value, or a plain function of such."""
        expr = defined(expr)
        if isinstance(expr, Call):
            plain = expr.function in _OF_SCALES and not structure.facts(expr).varies
            return plain and all(known(arg) or is_scale(arg) for arg in expr.args)
        parameter = structure.parameters.get(expr.id) if isinstance(expr, Name) else None
        return parameter is not None and not parameter.index and _is_positive(parameter.law)

    @cache
    def linear(expr: Expr) -> bool:
        expr = defined(expr)
        if known(expr) or is_scale(expr) or not isinstance(expr, Call):
            return True
        unknown = [arg for arg in expr.args if not known(arg)]
        match expr.function:
            case "+" | "neg" | "[]" | "I" | "lag":
                return all(map(linear, unknown))
            case "*":
                factors = [arg for arg in unknown if not is_scale(arg)]
                return len(factors) <= 1 and all(map(linear, factors))
            case "/":
                return known(expr.args[1]) and linear(expr.args[0])
        return False

    @cache
    def linked(expr: Expr) -> bool:
        """A link of a linear predictor, perhaps with a scale, as in a gamma's `shape / exp(eta)`."""
        expr = defined(expr)
        if linear(expr):
            return True
        assert isinstance(expr, Call)
        unknown = [arg for arg in expr.args if not known(arg) and not is_scale(arg)]
        if expr.function == "/" and expr.args[1] in unknown and linear(expr.args[1]):
            return False  # it has a pole
        return expr.function in (*_LINKS, "+", "*", "/") and len(unknown) <= 1 and all(map(linked, unknown))

    def is_joint(expr: Expr) -> bool:
        """A step in the chain of conditionals that stands for correlated effects."""
        definition = structure.definitions.get(expr.id) if isinstance(expr, Name) else None
        return definition.hidden if definition else any(map(is_joint, children(expr)))

    def plain(law: Law) -> bool:
        return not law.parts and all(linked(expr) or is_joint(expr) for expr in law.expressions())

    likelihoods = [each.law for each in structure.likelihoods]
    priors = [each.law for each in structure.parameters.values() if each.law.name != "stretched_beta"]
    concave = not (structure.states or structure.discrete) and all(law.name not in _NOT_CONCAVE for law in likelihoods)
    return concave and all(map(plain, likelihoods + priors))
