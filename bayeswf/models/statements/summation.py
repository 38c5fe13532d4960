"""The graphs of a program in which each discrete parameter is a column, that holds one of its values."""

from collections.abc import Mapping, Sequence
from typing import Self

from bayeswf.compiler.formulas import operation
from bayeswf.compiler.graph import Depends, Node, depending, frontier, leaf, replaced
from bayeswf.core.records import record
from bayeswf.models.statements.lowering import value_leaf
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.structure.structure import Index

SUMMED = "summed out"  # the block that does it


@record
class Term:
    """A log density. It is the same for two joint values if its `telling` parts are, which read no other parameter."""

    graph: Node
    telling: Sequence[Node]


@record
class Summation:
    """All the discrete parameters have one `index`. Each of its levels is a group, which is summed over on its own."""

    index: Index
    columns: Mapping[str, Node]
    swaps: Mapping[Node, Node]
    prior: Term  # at a site of each group
    likelihood: Term  # at each row

    @classmethod
    def of(cls, program: Program) -> Self | None:
        structure = program.structure
        if not structure.discrete:
            return None
        columns = {name: leaf("discrete", name, Depends.ROW) for name in structure.discrete}
        swaps = {value_leaf(structure, name, Gather()): column for name, column in columns.items()}

        def term(graph: Node, arguments: Sequence[Node]) -> Term:
            parts = frontier(replaced(arguments, swaps), lambda node: not node.unknown)
            moved = depending(parts, lambda node: node.op == "discrete")
            return Term(replaced([graph], swaps)[0], [part for part in parts if part in moved])

        log_prior = operation("+", [program.priors[name].log_prior for name in columns])
        arguments = [node for each in program.observations.values() for node in each.dist.nodes()]
        index = structure.index_of(next(iter(columns)))
        return cls(index, columns, swaps, term(log_prior, [log_prior]), term(program.log_lik, arguments))

    @property
    def terms(self) -> tuple[Term, Term]:
        return self.prior, self.likelihood

    def with_columns(self, roots: Sequence[Node]) -> list[Node]:
        return replaced(roots, self.swaps)
