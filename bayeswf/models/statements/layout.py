"""One set of training rows as the arrays that a compiled density reads. What goes into them is checked here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeswf.compiler.entry import offsets
from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.statements.compiled import CompiledModel
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.kernel import WEIGHT, Block
from bayeswf.models.statements.ode.system import Grid
from bayeswf.models.statements.structure.design import REFERENCE, Design
from bayeswf.models.statements.values import Levels

type Item = int | float | np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    """Where everything lies in the buffer: the parameters, a zero for reference levels, ODE arguments, then states.

    `levels` holds a row for each of a parameter's levels. Levels that no training row uses have no coordinate.
    """

    model: CompiledModel
    design: Design
    rows: Ints
    levels: Mapping[str, Ints]

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([len(rows) for rows in self.levels.values()]).tolist()
        return {name: slice(end - len(self.levels[name]), end) for name, end in zip(self.levels, ends, strict=True)}

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.levels.values()))

    @cached_property
    def empty(self) -> Sample:
        return Sample(self.model, self.design, self.rows, 1, {})

    @cached_property
    def grid(self) -> Grid | None:
        return Grid.of(self.design, self.design.reached(self.rows).ravel()) if self.model.system else None

    @cached_property
    def states_start(self) -> int:
        system = self.model.system
        return self.size + 1 + (len(system.arguments) * len(self.grid.series) if system and self.grid else 0)

    @property
    def buffer_size(self) -> int:
        return self.states_start + (len(self.design.structure.states) * len(self.grid.times) if self.grid else 0)

    def reference(self, node: Node, rows: Ints) -> Item:
        (name, lag), design = node.tag, self.design
        if not node.varies:
            return self.spans[name].start
        rows = design.shift(rows, lag)
        if self.grid and name in design.structure.states:
            first = self.states_start + list(design.structure.states).index(name) * len(self.grid.times)
            return offsets(first + self.grid.points(rows), self.buffer_size)
        index = design.structure.index_of(name)
        known = Levels(design.levels(index, self.levels[name]), np.empty((0, 0)))
        wanted = design.levels(index, rows)
        found = np.where((place := known.find(wanted)) < 0, -1, self.spans[name].start + place)
        return offsets(np.where(wanted == REFERENCE, self.size, found), self.buffer_size)

    def items(self, block: Block, rows: Ints, given: Mapping[Node, Floats]) -> list[Item]:
        """A block's numbers, matrix of columns and references, in the order of its slots."""
        values = dict(zip(block.inputs, self.empty.compute(block.inputs, rows, given), strict=True))
        matrix = np.empty((len(rows), len(block.columns)))
        for k, node in enumerate(block.columns):
            matrix[:, k] = values[node][:, 0]
        numbers = (float(values[node][0, 0]) for node in block.numbers)
        return [*numbers, matrix, *(self.reference(node, rows) for node in block.references)]

    @cached_property
    def likelihood(self) -> list[Item]:
        """Equal rows become one with a weight, in an order that owes nothing to the file's.

        Copies of the last row, with no weight, fill the lanes of the last step.
        """
        block = self.model.plan.likelihood
        items = self.items(block, self.rows, {WEIGHT: np.ones((1, 1))})
        whole = np.column_stack([item for item in items if isinstance(item, np.ndarray)])
        _, first, counts = np.unique(whole.view(f"V{whole.shape[1] * 8}")[:, 0], return_index=True, return_counts=True)
        padding = (0, -len(first) % block.lanes)
        items = [item[np.pad(first, padding, "edge")] if isinstance(item, np.ndarray) else item for item in items]
        matrix = np.asarray(items[len(block.numbers)])
        matrix[:, block.columns.index(WEIGHT)] = np.pad(counts, padding)
        items[len(block.numbers)] = np.ascontiguousarray(matrix.reshape(-1, block.lanes, len(block.columns)).mT)
        return [len(matrix) // block.lanes, *items]

    @cached_property
    def solver(self) -> list[Item]:
        block = self.model.plan.solver
        if not (block and self.grid):
            return []
        count = len(self.grid.series)
        outputs = (self.size + 1 + k * count for k in range(len(block.outputs)))
        return [count, *outputs, *self.items(block, self.grid.series, {})]
