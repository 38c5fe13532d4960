"""A model's log density and gradient as one C function: its stages forward, and then their adjoints in reverse.

The function reads all its sizes and addresses from an array of 64-bit slots, so that it serves any data.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from itertools import count

from llvmlite import ir

from bayeswf.compiler import jit, simd
from bayeswf.compiler.array_function import ROUTINE
from bayeswf.compiler.chunks import CHUNKED, PASS
from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.emit import DENSITY, DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.graph import Depends, Node, apply, in_order, leaf, replaced
from bayeswf.compiler.shortcuts import Forms
from bayeswf.core.records import record
from bayeswf.models.statements.stages import BlockCall, CallSlot, KernelSlot, Loop, LoopSlot, RoutineSlot, Stages
from bayeswf.store.cache import digest

_COPY = ir.FunctionType(ir.VoidType(), [POINTER] * 2)  # a block's `CallSlot`s, and the values or the adjoints


@record
class Kernel:
    stages: Stages

    @cached_property
    def key(self) -> str:
        steps = self.stages.in_order
        return digest(*([root.key for root in step.roots] if isinstance(step, Loop) else step.block for step in steps))

    @cached_property
    def address(self) -> int:
        return jit.load("density", self.key, self.source).address("density")

    def source(self) -> str:
        return str(_Density(self.stages).module)


@record
class _Shape:
    """A loop with numbered leaves in place of all that it reads. Loops of one shape share their code.

    Nor can any rewrite now look inside the inputs.
    """

    term: Node
    output: Node | None
    free: Node | None
    numbers: tuple[Node, ...]
    columns: tuple[Node, ...]
    references: tuple[Node, ...]
    looped: bool
    lanes: int

    @classmethod
    def of(cls, loop: Loop) -> "_Shape":
        def numbered(kind: str, nodes: Sequence[Node]) -> dict[Node, Node]:
            return {node: leaf(kind, k, Depends(node.depends)) for k, node in enumerate(nodes)}

        numbers, columns = numbered("number", loop.numbers), numbered("column", loop.columns)
        references, free = numbered("reference", loop.references), numbered("free", [loop.free] if loop.free else [])
        term, *outputs = replaced(loop.roots, numbers | columns | references | free)
        return cls(
            term,
            outputs[0] if outputs else None,
            free[loop.free] if loop.free else None,
            tuple(numbers.values()),
            tuple(columns.values()),
            tuple(references.values()),
            loop.looped,
            loop.lanes,
        )


class _Density(Writer):
    def __init__(self, stages: Stages) -> None:
        super().__init__(ir.Module(), "density", DENSITY)
        _, self.position, self.gradient, logp, self.slots = self.function.args
        self.stored = self.read(self.slots, KernelSlot.VALUES, POINTER)
        self.adjoints = self.read(self.slots, KernelSlot.ADJOINTS, POINTER)
        self.total = self.accumulator()
        self._blocks = [call.block for call in stages.calls]
        self._passes: dict[tuple[_Shape, str], ir.Function] = {}

        placed: list[tuple[_Shape | BlockCall, Value]] = []
        first = len(KernelSlot)
        for step in stages.in_order:
            placed.append((_Shape.of(step) if isinstance(step, Loop) else step, self.cell(self.slots, first, LONG)))
            first += step.slot_count if isinstance(step, Loop) else len(CallSlot)

        self.fill(self.adjoints, self.read(self.slots, KernelSlot.BUFFER_SIZE, LONG))
        for stage, slots in placed:
            self._forward(stage, slots)
        self._likelihood(_Shape.of(stages.likelihood), placed[-1][1])
        for stage, slots in reversed(placed[:-1]):
            self._backward(stage, slots)
        self.write(logp, 0, self.read(self.total, 0))
        self.builder.ret(LONG(0))

    def _forward(self, stage: _Shape | BlockCall, slots: Value) -> None:
        if isinstance(stage, BlockCall):
            self.builder.call(self._gather, [slots, self.stored])
            self._call_block(stage, RoutineSlot.FORWARD, RoutineSlot.FORWARD_SLOTS)
        elif stage.output:
            self._call_pass(stage, _Pass.forward, slots)

    def _backward(self, stage: _Shape | BlockCall, slots: Value) -> None:
        if isinstance(stage, BlockCall):
            self._call_block(stage, RoutineSlot.ADJOINT, RoutineSlot.ADJOINT_SLOTS)
            self.builder.call(self._scatter, [slots, self.adjoints])
        else:
            self.add_to(self.total, self._call_pass(stage, _Pass.backward, slots))

    def _likelihood(self, shape: _Shape, slots: Value) -> None:
        chunked = self.read(self.slots, KernelSlot.CHUNKED, LONG)
        with self.builder.if_else(self.builder.icmp_signed("==", chunked, LONG(0))) as (whole, in_chunks):
            with whole:
                self._backward(shape, slots)
            with in_chunks:
                function = self._passes[shape, _Pass.backward.__name__]
                function.attributes.add("noinline")  # or it would be compiled twice
                own = self.read(self.slots, KernelSlot.CHUNKED_SLOTS, POINTER)
                arguments = [own, function, self.position, self.gradient, self.stored, self.adjoints]
                self.add_to(self.total, self.call_at(chunked, CHUNKED, arguments))

    @cached_property
    def _gather(self) -> ir.Function:
        """Copies a block's arguments to where it reads them."""
        with _over_arguments(self.module, "gather") as (out, source, copy):
            out.builder.store(out.read(source, 0), copy)
        return out.function

    @cached_property
    def _scatter(self) -> ir.Function:
        """Adds the adjoints of those copies to those of their sources."""
        with _over_arguments(self.module, "scatter") as (out, source, copy):
            out.add_to(source, out.read(copy, 0))
        return out.function

    def _call_block(self, call: BlockCall, address: RoutineSlot, argument: RoutineSlot) -> None:
        routines = self.read(self.slots, KernelSlot.ROUTINES, POINTER)
        own = self.read(routines, self._blocks.index(call.block), POINTER)
        self.call_at(self.read(own, address, LONG), ROUTINE, [self.read(own, argument, POINTER)])

    def _call_pass(self, shape: _Shape, write: Callable[["_Pass"], None], slots: Value) -> Value:
        key = shape, write.__name__
        if key in self._passes:
            self._passes[key].attributes.add("noinline")  # or it would be compiled again at each use
        else:
            write(out := _Pass(self.module, f"{write.__name__}_{len(self._passes)}", shape))
            self._passes[key] = out.function
        return self.builder.call(self._passes[key], [slots, self.position, self.gradient, self.stored, self.adjoints])


@contextmanager
def _over_arguments(module: ir.Module, name: str) -> Iterator[tuple[Writer, Value, Value]]:
    """Write a function that loops over a block's arguments, given the addresses of each and of the block's copy."""
    out = Writer(module, name, _COPY)
    out.keep_small()
    slots, buffer = out.function.args
    sources, copies = (
        out.read(slots, CallSlot.SOURCES, POINTER),
        out.cell(buffer, out.read(slots, CallSlot.TARGET, LONG)),
    )
    with out.loop(out.read(slots, CallSlot.COUNT, LONG)) as k:
        yield out, out.cell(buffer, out.read_index(sources, k)), out.cell(copies, k)
    out.builder.ret_void()


class _Pass(Writer):
    """A function that runs once through a loop."""

    def __init__(self, module: ir.Module, name: str, shape: _Shape) -> None:
        super().__init__(module, name, PASS)
        self.function.linkage = "internal"
        for argument in self.function.args:
            argument.add_attribute("noalias")
        slots, self.position, self.gradient, self.stored, self.adjoints = self.function.args
        self.shape = shape
        self.kind = simd.DOUBLES if shape.lanes > 1 else DOUBLE
        self.seed = leaf("seed", depends=Depends.ROW | Depends.UNKNOWN if shape.looped else Depends.UNKNOWN)
        self.steps = self.read(slots, LoopSlot.STEPS, LONG)
        self.first_output = self.read(slots, LoopSlot.OUTPUT, LONG)
        self.matrix = self.read(slots, LoopSlot.COLUMNS, POINTER)
        following = count(len(LoopSlot))
        for number in shape.numbers:
            self.values[number] = self.read(slots, next(following))
        self.offset: dict[Node, Value] = {}  # of each reference that is the same in every row
        self.offsets_by_row: dict[Node, Value] = {}
        for node in shape.references:
            if node.varies:
                self.offsets_by_row[node] = self.read(slots, next(following), POINTER)
            else:
                self.offset[node] = self.read(slots, next(following), LONG)
                self.values[node] = self.read(self.stored, self.offset[node])

    def forward(self) -> None:
        """Store the output."""
        assert self.shape.output
        forms = Forms.of([self.shape.output])
        with self._rows(forms.all) as (own, _):
            (output,) = map(self._in_every_lane, forms.compute(self))
            self.builder.store(output, self.cell(self.stored, own), align=8)
        self.builder.ret(DOUBLE(0))

    def backward(self) -> None:
        """Sum the term, and take its derivatives and the output's adjoint to all that they are computed from."""
        shape, objective = self.shape, self.shape.term
        if shape.output:
            product = "*" if shape.free else "scaled"  # unlike a parameter, a block's argument may be infinite
            objective = objective + apply(product, self.seed, shape.output)
        sources = [*shape.references, shape.free] if shape.free else shape.references
        forms = Forms.of([shape.term, objective]).mapped(lambda term, whole: [term, *gradient(whole, sources)])
        total = self.accumulator(self.kind)
        sums = {node: self.accumulator(self.kind) for node in self.offset}
        with self._rows(forms.all) as (own, cells):
            term, *shares = map(self._in_every_lane, forms.compute(self))
            self.add_to(total, term)
            for source, share in zip(sources, shares, strict=True):
                if source in sums:
                    self.add_to(sums[source], share)
                elif source in cells:
                    for cell, lane in zip(cells[source], self.lanes(share), strict=True):
                        self.add_to(self.cell(self.adjoints, cell), lane)
                else:
                    self.write(self.gradient, own, share)
        for source, address in sums.items():
            self.add_to(self.cell(self.adjoints, self.offset[source]), self._sum_of_lanes(address))
        self.builder.ret(self._sum_of_lanes(total))

    def _in_every_lane(self, value: Value) -> Value:
        return value if self.kind == DOUBLE else self.spread(value)

    def _sum_of_lanes(self, address: Value) -> Value:
        return reduce(self.builder.fadd, self.lanes(self.builder.load(address, typ=self.kind)))

    @contextmanager
    def _rows(self, roots: Sequence[Node]) -> Iterator[tuple[Value, dict[Node, list[Value]]]]:
        """Loop over the rows, a few lanes at a time, with all leaves loaded and what does not vary done beforehand."""
        if not self.shape.looped:
            yield self._load(LONG(0))
            return
        self.compute([node for node in in_order(roots) if not node.varies])
        with self.loop(self.steps) as step:
            yield self._load(step)

    def _load(self, step: Value) -> tuple[Value, dict[Node, list[Value]]]:
        """Returns the offset of this step's output, and that of each lane of each reference that varies."""
        builder, shape = self.builder, self.shape
        row = self.cell(self.matrix, builder.mul(step, LONG(len(shape.columns))), self.kind)
        for k, node in enumerate(shape.columns):
            self.values[node] = builder.load(self.cell(row, k, self.kind), align=8, typ=self.kind)
        own = builder.add(self.first_output, builder.mul(step, LONG(shape.lanes)))
        if shape.output:
            self.values[self.seed] = builder.load(self.cell(self.adjoints, own), align=8, typ=self.kind)
        if shape.free:
            self.values[shape.free] = self.read(self.position, own)
        rows = [builder.add(builder.mul(step, LONG(shape.lanes)), LONG(lane)) for lane in range(shape.lanes)]
        cells = {}
        for node, offsets in self.offsets_by_row.items():
            cells[node] = [self.read_index(offsets, row) for row in rows]
            self.values[node] = self.vector([self.read(self.stored, cell) for cell in cells[node]])
        return own, cells
