"""The parameters that the sampler moves as one vector: fields, smooths, and the coefficients added to them.

An intercept and a walk offset each other by an amount that depends on the scales, which no linear map could follow.
Any choice of the vector, and any error in what is found here, costs speed and leaves the density right.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Node, constant, depending, frontier, in_order, replaced
from bayeswf.core.records import record
from bayeswf.language.syntax import Call, Name, walk
from bayeswf.models.statements.fields.kinds import KINDS
from bayeswf.models.statements.lowering import value_leaf
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.structure.fields import ancestors, holds_a_chain
from bayeswf.models.statements.structure.splines import SPLINES

WHOLE = "(vector)"  # a name that no parameter or block has
_BELL_SHAPED = ("normal", "student_t", "cauchy")  # the priors for which a normal of the same scale can stand
_WITH_NOISE = ("normal", "student_t", "lognormal")  # the likelihoods whose last argument scales a row's error


@record(eq=False)
class Linear:
    """A graph as the sum of each of the `slopes` times its leaf, and of what it is where the leaves are 0."""

    whole: Node
    leaves: list[Node]
    slopes: list[Node]

    @classmethod
    def of(cls, node: Node, names: Collection[str]) -> "Linear":
        leaves = _leaves([node], names)
        return cls(node, leaves, gradient(node, leaves))

    @property
    def rest(self) -> Node:
        return replaced([self.whole], dict.fromkeys(self.leaves, constant(0)))[0]


@record(eq=False)
class Vector:
    """`residuals` has each coefficient's distance from its prior's middle, in units of its scale.

    The likelihood reads the vector through the `predictors`, and tells of it in proportion to `sharpness` squared.
    `gains` are 1, and then each unknown number by which a slope is scaled in all rows, as in `tau * u[year]`.
    `followers` are the other parameters whose priors read it.
    """

    names: list[str]
    residuals: Mapping[str, Linear]
    predictors: list[Linear]
    sharpness: Node
    gains: list[Node]
    followers: list[str]
    graphs: Mapping[str, list[Node]]  # what the kernel works out for each parameter, before the vector

    @property
    def weights(self) -> list[Node]:
        """The sharpness times each gain."""
        return [self.sharpness * gain for gain in self.gains]

    @property
    def arguments(self) -> list[tuple[str, Node]]:
        """All that the kernel works out before the vector, each once and with the parameter that it is for."""
        own = [(name, node) for name, nodes in self.graphs.items() for node in dict.fromkeys(nodes)]
        return [*own, *((WHOLE, node) for node in dict.fromkeys(self.weights))]


def vector_of(program: Program) -> Vector | None:
    if not (seeds := _seeds(program)):
        return None
    structure = program.structure
    arguments = [node for each in program.observations.values() for node in each.dist.nodes()]
    sums = linear_parts(arguments, seeds)
    chosen = _settled(program, sums, seeds, seeds | _coefficients(program, sums))
    names = [name for name in program.priors if name in chosen]
    residuals = {name: _residual(program, name, chosen) for name in names if name not in structure.fields}
    graphs = {name: [each.rest, *each.slopes] for name, each in residuals.items()}
    for name, parameter in structure.fields.items():
        graphs[name] = KINDS[parameter.law.name].graphs(parameter.law, program.field_arguments[name])
    followers = [name for name in program.priors if name not in chosen and ancestors(structure, name) & chosen]
    predictors = [Linear.of(node, chosen) for node in sums]
    later = {*chosen, *followers}
    gains = _gains(program, predictors, later)
    return Vector(names, residuals, predictors, _sharpness(program, later), gains, followers, graphs)


def _seeds(program: Program) -> set[str]:
    """The parameters for whose sake there is a vector."""
    return set(program.structure.fields) | _penalised(program)


def _penalised(program: Program) -> set[str]:
    """A smooth's coefficients: scalars with a normal prior of unknown scale, which multiply the columns of a spline."""
    structure, found = program.structure, set()
    for expr, _ in structure.expressions():
        for node in walk(expr):
            match node:
                case Call("*", (Name(name), Call(function))) if function in SPLINES and name in program.priors:
                    dist, parameter = program.priors[name].dist, structure.parameters[name]
                    if dist.name == "normal" and not (dist.truncated or parameter.top_level or parameter.index):
                        found.add(name)
    read_earlier = [node for each in program.blocks.values() for node in each.arguments]
    read_earlier += [node for prior in program.priors.values() for node in prior.dist.nodes()]
    return found - _names(read_earlier, found)


def _leaves(roots: Iterable[Node], names: Collection[str]) -> list[Node]:
    return [node for node in in_order(roots) if node.op == "value" and node.tag[0] in names]


def _names(roots: Iterable[Node], names: Collection[str]) -> set[str]:
    return {leaf.tag[0] for leaf in _leaves(roots, names)}


def linear_parts(roots: Sequence[Node], names: Collection[str]) -> list[Node]:
    """The largest parts that read these parameters, and do so linearly."""
    active, linear = depending(roots, lambda node: bool(_leaves([node], names))), set[Node]()
    for node in in_order(roots):
        read = [arg in active for arg in node.args]
        if node not in active or not linear.issuperset(active.intersection(node.args)):
            continue
        is_scaled = node.op in ("*", "dot") and not any(map(all, zip(read[::2], read[1::2], strict=True)))
        is_divided, is_picked = node.op == "/" and not read[1], node.op == "where" and not read[0]
        if node.op in ("value", "+", "-", "neg") or is_scaled or is_divided or is_picked:
            linear.add(node)
    return frontier(roots, linear.__contains__)


def _coefficients(program: Program, sums: Sequence[Node]) -> set[str]:
    """A pooled effect is one only if a chain is nested in it. Crossed with a field, it would fill the factor."""
    found = set()
    for name in _names(sums, program.priors):
        dist, parameter = program.priors[name].dist, program.structure.parameters[name]
        is_outer = not parameter.index or holds_a_chain(program.structure, name)
        if dist.name in _BELL_SHAPED and not dist.truncated and (parameter.top_level or is_outer):
            found.add(name)
    return found


def _settled(program: Program, sums: Sequence[Node], seeds: set[str], chosen: set[str]) -> set[str]:
    """Without the coefficients that anything reads other than as a summand of a predictor or of a prior's middle."""
    structure = program.structure
    while True:
        slopes = [slope for node in sums for slope in Linear.of(node, chosen).slopes]
        for name in chosen.difference(structure.fields):
            slopes += _residual(program, name, chosen).slopes
        unfit = _names([*slopes, *(node for each in program.blocks.values() for node in each.arguments)], chosen)
        for name in program.priors:
            if name in structure.fields or name not in chosen:
                unfit |= ancestors(structure, name) & chosen
            elif ancestors(structure, name) & structure.fields.keys():
                unfit.add(name)
        if not unfit - seeds:
            return chosen
        chosen = chosen - (unfit - seeds)


def _residual(program: Program, name: str, chosen: Collection[str]) -> Linear:
    location, scale = program.priors[name].dist.standard()
    return Linear.of((value_leaf(program.structure, name, Gather()) - location) / scale, chosen)


def _sharpness(program: Program, later: Collection[str]) -> Node:
    first, *others = (each.dist for each in program.observations.values())
    if others or first.name not in _WITH_NOISE:
        return constant(1)
    return 1 / first.args[-1] if _is_early_scalar(program, first.args[-1], later) else constant(1)


def _gains(program: Program, predictors: Sequence[Linear], later: Collection[str]) -> list[Node]:
    """A known covariance is rotated to suit one matrix of information, so its slopes count at their mean."""
    rotated = [name for name, each in program.structure.fields.items() if each.law.name == "known_covariance"]
    pairs = [pair for each in predictors for pair in zip(each.leaves, map(gain_of, each.slopes), strict=True)]
    fixed = {gain for leaf, gain in pairs if leaf.tag[0] in rotated}
    found = (gain for _, gain in pairs if gain not in fixed and _is_early_scalar(program, gain, later))
    return list(dict.fromkeys([constant(1), *found]))


def gain_of(slope: Node) -> Node:
    """The unknown number of which the slope is a multiple by the data, or else 1."""
    if slope.unknown and not slope.varies:
        return slope
    unknown = [arg for arg in slope.args if arg.unknown]
    is_masked = slope.op == "where" and slope.args[2].number == 0 and not slope.args[0].unknown
    return gain_of(unknown[0]) if len(unknown) == 1 and (slope.op in ("*", "scaled") or is_masked) else constant(1)


def _is_early_scalar(program: Program, node: Node, later: Collection[str]) -> bool:
    return not (node.varies or _leaves([node], later) or program.blocks_read([node]))
