"""Blocks: steps of a model that work on whole arrays, such as solving equations or factoring a matrix.

A block's arguments are scalar graphs, and other graphs read its outputs as leaves. In NumPy it has a forward function.
In the kernel it has that and an adjoint function, which takes the derivatives by its outputs back to its arguments.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bayeswf.compiler.array_function import ArrayFunction, ArraySlot, routines
from bayeswf.compiler.entry import Slots
from bayeswf.compiler.graph import Depends, Node, leaf
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.structure.axis import rows_of
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.structure import Index

TOLERANCE = 1e-6  # relative, for each step of a block that approximates; an audit after the fit may tighten it


class Output(NamedTuple):
    """The tag of an `output` leaf."""

    block: str
    position: int
    lag: int


def output_leaf(block: str, position: int, lag: int, varies: bool) -> Node:
    if varies:
        return leaf("output", Output(block, position, lag), Depends.ROW | Depends.UNKNOWN)
    return leaf("output", Output(block, position, 0), Depends.UNKNOWN)


@record(eq=False)
class Memory:
    """A block's part of the kernel's buffers: flat arguments by cases, and outputs by points.

    A block adds to `failures` when it cannot give a result.
    """

    arguments: Floats
    outputs: Floats
    argument_adjoints: Floats
    output_adjoints: Floats
    failures: Ints


class Routine(NamedTuple):
    """A compiled function, and the one argument with which the kernel calls it."""

    address: int
    slots: Slots


class Batch(Protocol):
    """A block's work for some rows. It takes its arguments once for each case, and gives outputs at each point.

    For equations a case is a series, and a point is a time in one.
    """

    @property
    def case_rows(self) -> Ints:
        """A row of each case, at which its arguments are worked out."""

    @property
    def point_count(self) -> int: ...

    @property
    def key(self) -> str:
        """Tells apart any two batches that could give other outputs for the same arguments."""

    def points(self, rows: Ints) -> Ints:
        """The point that each of these rows reads."""

    def compute(self, arguments: Floats, tolerance: float) -> Floats:
        """Outputs by points by draws, from arguments by cases by draws."""

    def routines(self, memory: Memory, tolerance: float) -> tuple[Routine, Routine]:
        """The forward function and the adjoint function. The arguments' adjoints are 0 when the second starts."""


class Block(Protocol):
    @property
    def arguments(self) -> Sequence[Node]: ...

    @property
    def output_count(self) -> int: ...

    @property
    def tolerance_name(self) -> str | None:
        """What a message calls its tolerance, or None if it is exact."""

    def batch(self, design: Design, rows: Ints) -> Batch:
        """The work that gives these rows their outputs."""


@record(eq=False)
class ArrayBlock:
    """An array function as a block, with a case and a point for each level of `index`."""

    function: ArrayFunction
    arguments: Sequence[Node]
    index: Index
    tolerance_name: None = None

    @property
    def output_count(self) -> int:
        return self.function.output_count

    def batch(self, design: Design, rows: Ints) -> "_ArrayBatch":
        sites = design.in_each_view(self.index, rows_of(rows)).ravel()
        levels, firsts = np.unique(design.cells(self.index, sites), return_index=True)
        return _ArrayBatch(self, design, levels, sites[firsts])


@record(eq=False)
class _ArrayBatch:
    block: ArrayBlock
    design: Design
    levels: Ints
    case_rows: Ints

    @property
    def point_count(self) -> int:
        return len(self.levels)

    @property
    def key(self) -> str:
        return repr(self.block.function)

    def points(self, rows: Ints) -> Ints:
        return np.searchsorted(self.levels, self.design.cells(self.block.index, rows))

    def compute(self, arguments: Floats, tolerance: float) -> Floats:
        return self.block.function.compute(arguments)

    def routines(self, memory: Memory, tolerance: float) -> tuple[Routine, Routine]:
        slots = Slots.named(
            {
                ArraySlot.CASES: len(self.levels),
                ArraySlot.ARGUMENTS: memory.arguments,
                ArraySlot.OUTPUTS: memory.outputs,
                ArraySlot.ARGUMENT_ADJOINTS: memory.argument_adjoints,
                ArraySlot.OUTPUT_ADJOINTS: memory.output_adjoints,
                **dict(enumerate(self.block.function.sizes, ArraySlot.SIZES)),
            }
        )
        forward, adjoint = routines(self.block.function)
        return Routine(forward, slots), Routine(adjoint, slots)
