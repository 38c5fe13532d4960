"""Finding the normal vector in a program's graphs, and the statements that are normal terms in it."""

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Depends, Node, apply, constant, leaf, log, replaced, sqrt
from bayeswf.core.records import record
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.models.statements.lowering import value_leaf
from bayeswf.models.statements.normal.linear import ONE, Form, NotLinear, expand, names_read, split
from bayeswf.models.statements.observation import RAW, Observation
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.structure.axis import Gather

ZERO = constant(0)


@record
class Mixing:
    """Student's t is a normal whose precision is multiplied by `leaf`, which is Gamma(freedom / 2, freedom / 2)."""

    leaf: Node
    freedom: Node


@record
class _Statement:
    residual: Node
    sd: Node
    log_jacobian: Node = ZERO
    mixing: Mixing | None = None


@record
class Term:
    """A prior or a likelihood, whose `residual` at each level or row is normal about 0 with SD `scale * spread`.

    `spread` and `log_jacobian`, which takes the density to the scale of a raw response, read only data.
    That of a field only names it, since its levels are not independent.
    """

    name: str
    residual: Form
    scale: Node
    spread: Node
    log_jacobian: Node
    mixing: Mixing | None


@record
class Terms:
    """`priors` has a term for each parameter of the vector, and `scales` names the other parameters."""

    priors: list[Term]
    likelihoods: list[Term]
    scales: list[str]


def find_terms(program: Program) -> Terms | None:
    """None unless every likelihood is normal, and some parameter is then normal given the others."""
    if program.structure.unscored:  # the closed forms leave out a whole row, and a score keeps its predictors
        return None
    if program.structure.discrete:  # summing them out leaves a mixture
        return None
    likelihoods = {}
    for response, observation in program.observations.items():
        if (statement := _likelihood(observation)) is None:
            return None
        likelihoods[response] = statement
    priors = {}
    for name, prior in program.priors.items():
        if statement := _prior(name, prior.dist, value_leaf(program.structure, name, Gather())):
            priors[name] = statement
    while priors:
        statements = [*priors.items(), *likelihoods.items()]
        try:
            if unfit := names_read(_nonlinear(program, priors, likelihoods)) & set(priors):
                raise NotLinear(unfit)
            forms = expand([each.residual for _, each in statements], priors)
        except NotLinear as fault:
            priors = {name: each for name, each in priors.items() if name not in fault.names}
            continue
        terms = [
            Term(name, form, *split(each.sd), each.log_jacobian, each.mixing)
            for (name, each), form in zip(statements, forms, strict=True)
        ]
        return Terms(
            terms[: len(priors)], terms[len(priors) :], [name for name in program.priors if name not in priors]
        )
    return None


def _nonlinear(program: Program, priors: dict[str, _Statement], likelihoods: dict[str, _Statement]) -> list[Node]:
    """The graphs that must not read the vector at all."""
    roots = [each.sd for each in (*priors.values(), *likelihoods.values())]
    roots += [each.mixing.freedom for each in priors.values() if each.mixing]
    roots += [node for name, prior in program.priors.items() if name not in priors for node in prior.dist.nodes()]
    roots += [node for arguments in program.field_arguments.values() for node in arguments]
    return roots + [node for block in program.blocks.values() for node in block.arguments]


def _prior(name: str, dist: Dist, value: Node) -> _Statement | None:
    if dist.truncated or dist.least_of > 1:
        return None
    if dist.name == "normal":
        return _Statement(value - dist.args[0], dist.args[1])
    if dist.name not in ("student_t", "cauchy"):
        return None
    freedom = dist.args[0] if dist.name == "student_t" else ONE
    mixing = Mixing(leaf("mixing", name, Depends(value.depends)), freedom)
    return _Statement(value - dist.args[-2], dist.args[-1] / sqrt(mixing.leaf), mixing=mixing)


def _likelihood(observation: Observation) -> _Statement | None:
    dist = observation.dist
    if dist.name not in ("normal", "lognormal") or dist.truncated:
        return None
    if observation.likelihood.binned or any(observation.flags):
        return None
    transform = log(observation.transform) if dist.name == "lognormal" else observation.transform
    value, slope = replaced([transform, *gradient(transform, [RAW])], {RAW: observation.y})
    if value.unknown:
        return None
    return _Statement(value - dist.args[0], dist.args[1], log(apply("abs", slope)))
