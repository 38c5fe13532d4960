"""Expressions of a model as scalar graphs, and the inputs and blocks that those graphs read."""

from collections.abc import Mapping
from dataclasses import field, replace

from bayeswf.compiler.formulas import operation
from bayeswf.compiler.graph import Depends, Node, apply, constant, leaf, where
from bayeswf.core.records import record
from bayeswf.language.syntax import Call, Expr, Name, Number, call, listed
from bayeswf.models.statements.blocks import ArrayBlock, Block, output_leaf
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.models.statements.ode.equations import STATES
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import (
    ENTRY,
    Structure,
    entry_parts,
    lag_parts,
)


@record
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
        # A column is one input wherever it is used. Each use of a number is its own, so that no graph depends on
        # which numbers happen to be equal.
        use = 0 if varies else len(self.data)
        slot = self.data.setdefault((expr, lag, use), len(self.data))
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
            return where(exists, self.node(inner, lag + steps), self.node(fill, lag))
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
        if law.discrete and law.lower == Number(1.0):  # a count that only lacks its 0 has a simpler graph
            lower = constant(1)
        return Dist(law.name, args, law.discrete, tuple(map(self.dist, law.parts)), lower, upper, law.least_of)


def value_leaf(structure: Structure, name: str, gather: Gather) -> Node:
    if name in structure.states:
        return output_leaf(STATES, list(structure.states).index(name), gather.lag, varies=True)
    if carried := structure.carried.get(name):
        return output_leaf(carried.scan, structure.scans[carried.scan].index(carried), gather.lag, varies=True)
    if structure.index_of(name):
        return leaf("value", (name, gather), Depends.ROW | Depends.UNKNOWN)
    return leaf("value", (name, Gather()), Depends.UNKNOWN)


def _sum(terms: list[Node]) -> Node:
    """A sum whose products of a coefficient and a column are one `dot`, and whose scalar terms are added first."""
    pairs: list[Node] = []
    rest: list[Node] = []
    for term in terms:
        factors = sorted(term.args, key=lambda factor: factor.varies)
        if term.op == "*" and [factor.depends for factor in factors] == [Depends.UNKNOWN, Depends.ROW]:
            pairs += factors
        else:
            rest.append(term)
    rest.sort(key=lambda term: term.varies)
    if pairs:
        rest.append(apply("dot" if len(pairs) > 2 else "*", *pairs))
    return operation("+", rest)
