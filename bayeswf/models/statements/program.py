"""A structure as scalar graphs, in which every number that the user or the data supply is an input.

Leaves: `data` (an entry of `Program.data`), `value` (a parameter, with a `Gather`), `output` (of one of
`Program.blocks`), and a parameter's `free` coordinate with its `information` and `pull`.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.formulas import operation
from bayeswf.compiler.graph import Depends, Node, apply, constant, in_order, leaf, log, replaced, sqrt, square, where
from bayeswf.language.syntax import Call, Expr, Name, Number, call, listed
from bayeswf.models.statements.blocks import ArrayBlock, Block, output_leaf
from bayeswf.models.statements.densities.distribution import IMPOSSIBLE, Dist
from bayeswf.models.statements.ode.equations import STATES, TIME, Equations
from bayeswf.models.statements.ode.solver import Solver
from bayeswf.models.statements.ode.system import System
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.response import invert, position
from bayeswf.models.statements.structure.structure import (
    ENTRY,
    Likelihood,
    Parameter,
    Structure,
    entry_parts,
    lag_parts,
)

DRAWN = leaf("drawn", depends=Depends.ROW | Depends.UNKNOWN)
RAW = leaf("raw", depends=Depends.ROW)


@dataclass(frozen=True)
class Prior:
    """A parameter, as a function of its free coordinate z.

    On the real line it is `unbounded = shift + stretch * z`, where the prior has a rough `location` and `scale`. If the
    data's evidence about it is like a normal density with precision `information` and mean `pull / information`, then z
    is near N(0, 1) whatever its parents are. No information is the non-centred form, and much is the centred one.
    """

    name: str
    dist: Dist
    adaptive: bool
    free: Node
    tuning: tuple[Node, Node]  # the information and the pull
    location: Node
    scale: Node
    shift: Node
    stretch: Node
    unbounded: Node
    value: Node
    log_density: Node  # of z
    log_prior: Node  # of the value, taken from its leaf

    @property
    def placement(self) -> list[Node]:
        return [self.shift, self.stretch, self.location, self.scale]


@dataclass(frozen=True)
class Observation:
    """A likelihood on the scale of its raw response. `transform` is a graph of RAW on the scale of `dist`."""

    likelihood: Likelihood
    dist: Dist
    y: Node
    transform: Node
    flags: tuple[Node | None, ...]  # right-, left- and interval-censored
    interval_end: Node | None
    inverse: Node  # the raw value of DRAWN

    def _at(self, y: Node) -> Node:
        return replaced([self.transform], {RAW: y})[0]

    def _slope(self, y: Node) -> Node:
        return replaced(gradient(self.transform, [RAW]), {RAW: y})[0]

    @cached_property
    def _falls(self) -> Node:
        """Whether the transform decreases. Where it has no slope, as a root at 0, a point within the bin tells."""
        nearby = _defined(self._slope(self.y + 0.25), self._slope(self.y - 0.25))
        return where(self._slope(self.y), self._slope(self.y), nearby) < 0

    def _between(self, low: Node, high: Node) -> Node:
        """log P(low < Y <= high). An end beyond the transform's domain leaves the interval open on that side."""
        if self.transform == RAW:
            return self.dist.between(low, high)
        far, step = where(self._falls, -math.inf, math.inf), int(self.dist.discrete)
        start, end = _defined(self._at(low), -far), _defined(self._at(high), far)
        return self.dist.between(where(self._falls, end - step, start), where(self._falls, start - step, end))

    def _tail(self, y: Node, lower: bool) -> Node:
        at, tails = self._at(y), (self.dist.logcdf, self.dist.logccdf)[:: 1 if lower else -1]
        tail = where(self._falls, tails[1](at - int(self.dist.discrete)), tails[0](at))
        return tail if at == y else where(apply("==", at, at), tail, IMPOSSIBLE if lower else 0)

    def logcdf(self, x: Node) -> Node:
        return self._tail(x, True)

    def logccdf(self, x: Node) -> Node:
        return self._tail(x, False)

    @property
    def _edges(self) -> tuple[Node, Node]:
        """The response is an event of the form low < Y <= high."""
        return (self.y - 0.5, self.y + 0.5) if self.likelihood.binned else (self.y - int(self.dist.discrete), self.y)

    @property
    def _interval(self) -> tuple[Node, Node]:
        """An interval-censored response is an event of the same form. As in brms, its recorded value is left out."""
        assert self.interval_end is not None
        return self._edges[1], self.interval_end + 0.5 if self.likelihood.binned else self.interval_end

    @cached_property
    def log_lik(self) -> Node:
        low, high = self._edges
        right, left, interval = self.flags
        term = self._between(low, high) if self.likelihood.binned else self.dist.logp(self._at(self.y))
        if not self.likelihood.binned and not self.dist.discrete:
            term = term + log(apply("abs", self._slope(self.y)))
        term = where(right, self.logccdf(low), term) if right else term
        term = where(interval, self._between(*self._interval), term) if interval else term
        return where(left, self.logcdf(high), term) if left else term

    @cached_property
    def log_cdfs(self) -> tuple[Node, Node]:
        low, high = self._edges
        right, left, interval = self.flags
        if interval:
            low, high = where(interval, self._interval[0], low), where(interval, self._interval[1], high)
        return where(left or 0, IMPOSSIBLE, self.logcdf(low)), where(right or 0, 0, self.logcdf(high))


def _defined(x: Node, otherwise: Node) -> Node:
    return where(apply("==", x, x), x, otherwise)


@dataclass(frozen=True)
class Lowering:
    """Turns expressions into nodes. The names in `bound` stand for the given nodes, except under a lag.

    `view` is that of the definition which is being read through other columns, if any.
    """

    structure: Structure
    data: dict[tuple[Expr, int, int], int]
    blocks: dict[str, Block]
    bound: Mapping[str, Node] = field(default_factory=dict)
    view: int = 0
    _defined: dict[tuple[str, Gather], Node] = field(default_factory=dict)

    def within(self, bound: Mapping[str, Node]) -> "Lowering":
        return Lowering(self.structure, self.data, self.blocks, bound)

    def argument(self, expr: Expr, lag: int = 0) -> Node:
        """As `node`, but even a plain number is an input, so that editing it compiles nothing."""
        return self._input(expr, lag) if isinstance(expr, Number) else self.node(expr, lag)

    def _input(self, expr: Expr, lag: int, varies: bool = False) -> Node:
        varies = varies or self.structure.facts(expr).varies
        slot = self.data.setdefault((expr, lag, 0 if varies else len(self.data)), len(self.data))
        return leaf("data", slot, Depends.ROW if varies else Depends.NOTHING)

    def node(self, expr: Expr, lag: int = 0) -> Node:
        facts = self.structure.facts(expr)
        if isinstance(expr, Number):
            return constant(expr.value)
        if not facts.unknowns and (lag or facts.current.isdisjoint(self.bound)):
            return self._input(expr, lag)
        if isinstance(expr, Name):
            return replace(self, view=self.structure.views.get(expr, self.view))._name(expr.id, lag)
        assert isinstance(expr, Call)
        if expr.function == ENTRY:
            return self._entry(expr, lag)
        if expr.function == "lag":
            inner, steps, fill = lag_parts(expr)
            if fill is None:
                return self.node(inner, lag + steps)
            exists = self._input(call("exists", steps + self.structure.facts(inner).history), lag, varies=True)
            return where(exists, self.node(inner, lag + steps), self.node(fill))
        args = [self.node(arg, lag) for arg in expr.args]
        return _sum(args) if expr.function == "+" else operation(expr.function, args)

    def _name(self, name: str, lag: int) -> Node:
        if name in self.bound and not lag:
            return self.bound[name]
        gather = Gather(lag, self.view)
        if name not in self.structure.definitions:
            return value_leaf(self.structure, name, gather)
        if (name, gather) not in self._defined:
            self._defined[name, gather] = self.node(self.structure.definitions[name].value, lag)
        return self._defined[name, gather]

    def _entry(self, expr: Call, lag: int) -> Node:
        """An entry of an array is an output of the block that computes it."""
        array, position = entry_parts(expr)
        definition, varies = self.structure.definitions[array.id], self.structure.facts(array).varies
        if array.id not in self.blocks:
            assert definition.function
            arguments = [self.within({}).node(each) for each in listed(definition.value)]
            self.blocks[array.id] = ArrayBlock(definition.function, arguments, definition.index if varies else ())
        return output_leaf(array.id, position, lag, varies)

    def dist(self, law: Law) -> Dist:
        args = tuple(self.argument(item) for arg in law.args for item in listed(arg))
        lower, upper = (self.argument(edge) if edge else None for edge in (law.lower, law.upper))
        return Dist(law.name, args, law.discrete, tuple(map(self.dist, law.parts)), lower, upper, law.least_of)


def value_leaf(structure: Structure, name: str, gather: Gather) -> Node:
    if name in structure.states:
        return output_leaf(STATES, list(structure.states).index(name), gather.lag, varies=True)
    if structure.index_of(name):
        return leaf("value", (name, gather), Depends.ROW | Depends.UNKNOWN)
    return leaf("value", (name, Gather()), Depends.UNKNOWN)


def _sum(terms: list[Node]) -> Node:
    """A sum whose products of a coefficient and a column are one `dot`, and whose scalar terms are added first."""
    pairs, rest = [], []
    for term in terms:
        factors = sorted(term.args, key=lambda factor: factor.varies) if term.op == "*" else []
        if [factor.depends for factor in factors] == [Depends.UNKNOWN, Depends.ROW]:
            pairs += factors
        else:
            rest.append(term)
    dot = [apply("dot" if len(pairs) > 2 else "*", *pairs)] if pairs else []
    return operation("+", sorted(rest, key=lambda term: term.varies) + dot)


class Program:
    def __init__(self, structure: Structure, time: str | None) -> None:
        self.structure = structure
        self.blocks: dict[str, Block] = {}
        self._lowering = Lowering(structure, {}, self.blocks)
        self.priors = {name: self._prior(parameter) for name, parameter in structure.parameters.items()}
        self.observations = {each.response: self._observation(each) for each in structure.likelihoods}
        self.log_lik = operation("+", [each.log_lik for each in self.observations.values()])
        if structure.states and time:
            self.blocks[STATES] = Solver(System(self._equations(time), self.log_lik))
        self.data = [(expr, lag) for expr, lag, _ in self._lowering.data]

    def blocks_read(self, roots: Iterable[Node]) -> list[str]:
        return list(dict.fromkeys(node.tag.block for node in in_order(roots) if node.op == "output"))

    def block_arguments(self, roots: Iterable[Node]) -> list[Node]:
        """Those of every block on which these graphs depend, directly or through other blocks."""
        arguments = [node for name in self.blocks_read(roots) for node in self.blocks[name].arguments]
        return arguments + self.block_arguments(arguments) if arguments else []

    def _prior(self, parameter: Parameter) -> Prior:
        name, dist = parameter.name, self._lowering.dist(parameter.law)
        rows = Depends.ROW if parameter.index else Depends.NOTHING
        free = leaf("free", name, rows | Depends.UNKNOWN)
        shift, stretch = location, scale = dist.standard()
        tuning = information, pull = leaf("information", name, rows), leaf("pull", name, rows)
        if adaptive := not parameter.top_level and (location.unknown or scale.unknown):
            kept = 1 / (1 + information * square(scale))
            shift, stretch = kept * (location + square(scale) * pull), scale * sqrt(kept)
        unbounded = shift + stretch * free
        value, log_density = dist.on_real_line(unbounded)
        log_density = log_density + log(stretch)
        log_prior = dist.logp(value_leaf(self.structure, name, Gather()))
        return Prior(
            name,
            dist,
            adaptive,
            free,
            tuning,
            location,
            scale,
            shift,
            stretch,
            unbounded,
            value,
            log_density,
            log_prior,
        )

    def _observation(self, likelihood: Likelihood) -> Observation:
        lowering, response = self._lowering, likelihood.response
        y = lowering.node(position(likelihood) if likelihood.outcomes else Name(response))
        flags = tuple(lowering.argument(flag) if flag else None for flag in likelihood.flags)
        end = lowering.argument(likelihood.interval_end) if likelihood.interval_end else None
        undone = invert(likelihood.target, response, Name(response))
        assert undone is not None
        inverse = lowering.within({response: DRAWN}).node(undone)
        transform = lowering.within({response: RAW}).node(likelihood.target)
        return Observation(likelihood, lowering.dist(likelihood.law), y, transform, flags, end, inverse)

    def _equations(self, time: str) -> Equations:
        states = self.structure.states
        leaves = {name: leaf("state", position) for position, name in enumerate(states)}
        inside = self._lowering.within(leaves | {time: TIME})
        initials = tuple(self._lowering.argument(state.initial) for state in states.values())
        rates = tuple(inside.node(state.rate) for state in states.values())
        return Equations(tuple(leaves.values()), initials, rates)
