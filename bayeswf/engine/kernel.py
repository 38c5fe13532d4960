"""A model's log density and gradient as one C function, with a fused loop for each statement.

The function reads all its sizes and addresses from an array of 64-bit slots, which `engine.bound` fills. Parameter
values, ODE arguments and states live in one buffer, and their adjoints in a twin of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from llvmlite import ir

from bayeswf.engine import jit
from bayeswf.engine.derivative import gradient
from bayeswf.engine.emit import DENSITY, DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.engine.graph import Depends, Node, constant, frontier, in_order, leaf, replaced
from bayeswf.engine.program import Program
from bayeswf.store.cache import digest

WEIGHT = leaf("weight", depends=Depends.ROW)
BUFFER_SLOTS = 3  # the values, their adjoints, and how many there are
SOLVER_SLOTS = 6  # the solver and its argument, then the scatter that takes adjoints back through it
SOLVER = ir.FunctionType(LONG, [POINTER])


@dataclass(frozen=True)
class Block:
    """A statement's share of the density, over its levels or rows, and the values that it stores for later ones.

    Its slots are: the count; the offset of each output; each input, as a number or an address; and each reference, as
    an offset or the address of offsets. A `free` coordinate has the same offset as the one output.
    """

    term: Node
    outputs: tuple[Node, ...] = ()
    free: Node | None = None
    looped: bool = True

    @cached_property
    def references(self) -> list[Node]:
        return [node for node in in_order([self.term, *self.outputs]) if node.op == "value"]

    @cached_property
    def inputs(self) -> list[Node]:
        """The largest parts that no parameter affects, which NumPy works out once for each fit."""
        return frontier([self.term, *self.outputs], lambda node: not node.unknown)

    @property
    def size(self) -> int:
        return 1 + len(self.outputs) + len(self.inputs) + len(self.references)


@dataclass(frozen=True)
class Plan:
    priors: tuple[Block, ...]
    solver: Block | None  # stores the arguments of each series' equations
    likelihood: Block

    @classmethod
    def of(cls, program: Program, solver_arguments: Sequence[Node]) -> "Plan":
        priors = (Block(p.log_density, (p.value,), p.free, p.free.varies) for p in program.priors.values())
        solver = Block(constant(0), tuple(solver_arguments)) if solver_arguments else None
        return cls(tuple(priors), solver, Block(WEIGHT * program.log_lik))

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
            self._pass(block, first, backward=False)
        if plan.solver:
            self.call_at(self.read(self.slots, 3, LONG), SOLVER, [self.read(self.slots, 4, POINTER)])
        for block, first in reversed(placed):
            if block is plan.solver:
                self.scatter(self.slots, 5, self.adjoints, self.adjoints)
            self._pass(block, first, backward=True)
        self.write(logp, 0, self.builder.load(self.total, typ=DOUBLE))
        self.builder.ret(LONG(0))

    def _pass(self, block: Block, first: int, backward: bool) -> None:
        """Forward stores the outputs. Backward adds the term, and takes the outputs' adjoints to their sources."""
        rows = Depends.ROW if block.looped else Depends.NOTHING
        seeds = [leaf("seed", k, rows | Depends.UNKNOWN) for k in range(len(block.outputs))]
        sources = [*block.references, *filter(None, [block.free])]
        inputs = {node: leaf("input", k, Depends(node.depends)) for k, node in enumerate(block.inputs)}
        term, *roots = replaced([block.term, *block.outputs], inputs)  # so that no rewrite looks inside an input
        if backward:
            objective = sum((seed * output for seed, output in zip(seeds, roots, strict=True)), term)
            roots = [term, *gradient(objective, sources)]
        leaves = [*seeds, *inputs.values(), *block.references]
        slots = {node: self._slot(node, first + 1 + k) for k, node in enumerate(leaves)}
        slots |= {block.free: slots[seeds[0]]} if block.free else {}
        sums = {node: self.accumulator() for node in block.references if backward and not node.varies}
        self.values = {}
        self._load(slots, [node for node in slots if not node.varies], LONG(0))

        def body(index: Value) -> None:
            cells = self._load(slots, [node for node in slots if node.varies], index)
            results = self.compute(roots)
            if not backward:
                for seed, result in zip(seeds, results, strict=True):
                    self.write(self.stored, self.builder.add(slots[seed], index), result)
                return
            self.add_to(self.total, results[0])
            for node, result in zip(sources, results[1:], strict=True):
                if node is block.free:
                    self.write(self.gradient, self.builder.add(slots[node], index), result)
                else:
                    self.add_to(self.cell(self.adjoints, cells[node]) if node.varies else sums[node], result)

        if block.looped:
            self.compute([node for node in in_order(roots, slots.__contains__) if not node.varies])
            with self.loop(self.read(self.slots, first, LONG)) as index:
                body(index)
        else:
            body(LONG(0))
        for node, address in sums.items():
            self.add_to(self.cell(self.adjoints, slots[node]), self.builder.load(address, typ=DOUBLE))

    def _slot(self, node: Node, slot: int) -> Value:
        if node.op == "seed" or (node.op == "value" and not node.varies):
            return self.read(self.slots, slot, LONG)
        return self.read(self.slots, slot, POINTER if node.varies else DOUBLE)

    def _load(self, slots: dict[Node, Value], nodes: Sequence[Node], index: Value) -> dict[Node, Value]:
        """Give these leaves their values, and return where in the buffer each reference points."""
        cells = {}
        for node in nodes:
            slot = slots[node]
            if node.op in ("seed", "free"):
                base = self.adjoints if node.op == "seed" else self.position
                self.values[node] = self.read(base, self.builder.add(slot, index))
            elif node.op == "value":
                cells[node] = self.read_index(slot, index) if node.varies else slot
                self.values[node] = self.read(self.stored, cells[node])
            else:
                self.values[node] = self.read(slot, index) if node.varies else slot
        return cells
