"""A model's log density and gradient as one C function, with a fused loop for each statement.

The function reads all its sizes and addresses from an array of 64-bit slots, which `bound.py` fills. Parameter
values, ODE arguments and states live in one buffer, and their adjoints in a twin of it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import count
from typing import Any

from llvmlite import ir

from bayeswf.compiler import jit, simd
from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.emit import DENSITY, DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.graph import Depends, Node, apply, constant, frontier, in_order, leaf, replaced
from bayeswf.models.statements.program import Program
from bayeswf.store.cache import digest

WEIGHT = leaf("weight", depends=Depends.ROW)
BUFFER_SLOTS = 3  # the values, their adjoints, and how many there are
SOLVER_SLOTS = 6  # the solver and its argument, then the scatter that takes adjoints back through it
SOLVER = ir.FunctionType(LONG, [POINTER])


@dataclass(frozen=True)
class Block:
    """A statement's share of the density, over its levels or rows, and the values that it stores for later ones.

    Its slots are: how many steps its loop takes; the offset of each output; each of its `numbers`; the address of its
    `columns`, as steps by columns by lanes; and each reference, as an offset or the address of offsets. A `free`
    coordinate has the same offset as the one output.
    """

    term: Node
    outputs: tuple[Node, ...] = ()
    free: Node | None = None
    looped: bool = True
    lanes: int = 1

    @cached_property
    def references(self) -> list[Node]:
        return [node for node in in_order([self.term, *self.outputs]) if node.op == "value"]

    @cached_property
    def inputs(self) -> list[Node]:
        """The largest parts that no parameter affects, which NumPy works out once for each fit."""
        return frontier([self.term, *self.outputs], lambda node: not node.unknown and WEIGHT not in node.args)

    @property
    def numbers(self) -> list[Node]:
        return [node for node in self.inputs if not node.varies]

    @property
    def columns(self) -> list[Node]:
        return [node for node in self.inputs if node.varies]

    @property
    def size(self) -> int:
        return 2 + len(self.outputs) + len(self.numbers) + len(self.references)


@dataclass(frozen=True)
class Plan:
    priors: tuple[Block, ...]
    solver: Block | None  # stores the arguments of each series' equations
    likelihood: Block

    @classmethod
    def of(cls, program: Program, solver_arguments: Sequence[Node]) -> "Plan":
        priors = (Block(p.log_density, (p.value,), p.free, p.free.varies) for p in program.priors.values())
        solver = Block(constant(0), tuple(solver_arguments)) if solver_arguments else None
        return cls(tuple(priors), solver, Block(WEIGHT * program.log_lik, lanes=simd.LANES))

    @property
    def blocks(self) -> list[Block]:
        return [*self.priors, *filter(None, [self.solver]), self.likelihood]

    @cached_property
    def key(self) -> str:
        return digest(*(b"".join(node.key for node in (block.term, *block.outputs)) for block in self.blocks))

    @cached_property
    def address(self) -> int:
        return jit.load("density", self.key, lambda: str(_Density(self).module)).address("density")


class _Density(Writer):
    def __init__(self, plan: Plan) -> None:
        super().__init__(ir.Module(), "density", DENSITY)
        _, self.position, self.gradient, logp, self.slots = self.function.args
        self.stored, self.adjoints = (self.read(self.slots, slot, POINTER) for slot in (0, 1))
        self.fill(self.adjoints, self.read(self.slots, 2, LONG))
        self.total, placed, first = self.accumulator(), [], BUFFER_SLOTS + SOLVER_SLOTS
        for block in plan.blocks:
            placed.append((block, first))
            first += block.size
        for block, first in placed[:-1]:
            _Pass(self, block, first).forward()
        if plan.solver:
            self.call_at(self.read(self.slots, 3, LONG), SOLVER, [self.read(self.slots, 4, POINTER)])
        for block, first in reversed(placed):
            if block is plan.solver:
                self.scatter(self.slots, 5, self.adjoints, self.adjoints)
            _Pass(self, block, first).backward()
        self.write(logp, 0, self.builder.load(self.total, typ=DOUBLE))
        self.builder.ret(LONG(0))


class _Pass:
    """One run through a block. Forward stores the outputs. Backward adds the term to the total, and takes the outputs'
    adjoints to their sources."""

    def __init__(self, out: _Density, block: Block, first: int) -> None:
        self.out, self.block, self.kind = out, block, simd.DOUBLES if block.lanes > 1 else DOUBLE
        slots, rows = count(first), Depends.ROW if block.looped else Depends.NOTHING

        def read(kind: Any) -> Value:
            return out.read(out.slots, next(slots), kind)

        self.count = read(LONG)
        self.seeds = {leaf("seed", k, rows | Depends.UNKNOWN): read(LONG) for k in range(len(block.outputs))}
        numbers = {node: leaf("number", k) for k, node in enumerate(block.numbers)}
        columns = {node: leaf("column", k, Depends.ROW) for k, node in enumerate(block.columns)}
        out.values = {number: read(DOUBLE) for number in numbers.values()}
        self.columns, self.matrix = list(columns.values()), read(POINTER)
        self.references = {node: read(POINTER if node.varies else LONG) for node in block.references}
        out.values |= {node: out.read(out.stored, slot) for node, slot in self.references.items() if not node.varies}
        # With leaves in their place, no rewrite can look inside the inputs.
        self.term, *self.outputs = replaced([block.term, *block.outputs], numbers | columns)

    def forward(self) -> None:
        with self._rows(self.outputs) as (index, _):
            for offset, value in zip(self.seeds.values(), self.out.compute(self.outputs), strict=True):
                self.out.write(self.out.stored, self.out.builder.add(offset, index), value)

    def backward(self) -> None:
        out, free = self.out, self.block.free
        product = "*" if free else "scaled"  # unlike a parameter, an argument of the rates may be infinite
        objective = sum((apply(product, *pair) for pair in zip(self.seeds, self.outputs, strict=True)), self.term)
        sources = [*self.references, *filter(None, [free])]
        roots = [self.term, *gradient(objective, sources)]
        totals = {None: out.total} | {n: out.cell(out.adjoints, s) for n, s in self.references.items() if not n.varies}
        sums = {node: out.accumulator(self.kind) for node in totals}
        with self._rows(roots) as (index, cells):
            for node, result in zip([None, *sources], out.compute(roots), strict=True):
                result = result if self.kind == DOUBLE else out.spread(result)
                if node in sums:
                    out.add_to(sums[node], result)
                elif node is free:
                    out.write(out.gradient, self._coordinate(index), result)
                elif node is not None:
                    for cell, lane in zip(cells[node], out.lanes(result), strict=True):
                        out.add_to(out.cell(out.adjoints, cell), lane)
        for node, address in sums.items():
            out.add_to(totals[node], reduce(out.builder.fadd, out.lanes(out.builder.load(address, typ=self.kind))))

    def _coordinate(self, index: Value) -> Value:
        return self.out.builder.add(next(iter(self.seeds.values())), index)

    @contextmanager
    def _rows(self, roots: Sequence[Node]) -> Iterator[tuple[Value, dict[Node, list[Value]]]]:
        """Loop over the rows, a few lanes at a time, with all leaves loaded and what does not vary done beforehand."""
        if not self.block.looped:
            yield LONG(0), self._load(LONG(0))
            return
        self.out.compute([node for node in in_order(roots) if not node.varies])
        with self.out.loop(self.count) as index:
            yield index, self._load(index)

    def _load(self, index: Value) -> dict[Node, list[Value]]:
        """Returns where in the buffer each lane of each reference points."""
        out, builder, lanes = self.out, self.out.builder, self.block.lanes
        row = out.cell(self.matrix, builder.mul(index, LONG(len(self.columns))), self.kind)
        for k, node in enumerate(self.columns):
            out.values[node] = builder.load(out.cell(row, k, self.kind), align=8, typ=self.kind)
        for seed, offset in self.seeds.items():
            out.values[seed] = out.read(out.adjoints, builder.add(offset, index))
        if self.block.free:
            out.values[self.block.free] = out.read(out.position, self._coordinate(index))
        rows = [builder.add(builder.mul(index, LONG(lanes)), LONG(lane)) for lane in range(lanes)]
        cells = {n: [out.read_index(slot, row) for row in rows] for n, slot in self.references.items() if n.varies}
        out.values |= {node: out.vector([out.read(out.stored, cell) for cell in cells[node]]) for node in cells}
        return cells
