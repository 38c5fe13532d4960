"""Write scalar graphs and loops as LLVM IR. Only our own names and numbers reach it, never text from a workflow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from llvmlite import ir

from bayeswf.compiler import lanes, simd
from bayeswf.compiler.graph import Node, in_order
from bayeswf.compiler.instructions import DOUBLE, INT, Instructions, like
from bayeswf.compiler.operations import OPERATIONS
from bayeswf.compiler.simd import Value

LONG, POINTER = ir.IntType(64), ir.PointerType()
FIRST = LONG(0)
DENSITY = ir.FunctionType(LONG, [LONG, POINTER, POINTER, POINTER, POINTER])  # size, position, gradient, logp, slots


class Writer(Instructions):
    """One function under construction. `values` holds what has been computed for each node in the current scope."""

    def __init__(self, module: ir.Module, name: str, signature: ir.FunctionType) -> None:
        self.module, self.function = module, ir.Function(module, signature, name)
        self.function.attributes.add("nounwind")
        super().__init__(ir.IRBuilder(self.function.append_basic_block()))
        self.values: dict[Node, Value] = {}

    def keep_small(self) -> None:
        """For a function whose loops are short: unrolling them would take longer than it ever saves."""
        self.function.attributes.add("optsize")
        self.function.attributes.add("noinline")

    def cell(self, base: Value, index: Value | int, kind: simd.Kind = DOUBLE) -> Value:
        """The address of `base[index]`."""
        index = LONG(index) if isinstance(index, int) else index
        return self.builder.gep(base, [index], inbounds=True, source_etype=kind)

    def read(self, base: Value, index: Value | int, kind: simd.Kind = DOUBLE) -> Value:
        return self.builder.load(self.cell(base, index, kind), typ=kind)

    def read_index(self, base: Value, index: Value) -> Value:
        return self.builder.sext(self.read(base, index, INT), LONG)

    def write(self, base: Value, index: Value | int, value: Value) -> None:
        self.builder.store(value, self.cell(base, index, value.type))

    def add_to(self, address: Value, value: Value) -> None:
        flags = (*simd.FUSED, "reassoc", "nsz")  # so that a sum over a loop may be taken in any order
        self.builder.store(self.builder.fadd(self.builder.load(address, typ=value.type), value, flags=flags), address)

    def accumulator(self, kind: simd.Kind = DOUBLE) -> Value:
        """A sum that lives in a register."""
        with self.builder.goto_block(self.function.entry_basic_block):
            self.builder.position_at_start(self.function.entry_basic_block)
            address = self.builder.alloca(kind)
        self.builder.store(kind(None), address)
        return address

    @contextmanager
    def loop(self, stop: Value, start: Value = FIRST) -> Iterator[Value]:
        """Over `range(start, stop)`. What is computed inside is forgotten afterwards."""
        builder, before = self.builder, self.builder.block
        body, after = self.function.append_basic_block(), self.function.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", start, stop), body, after)
        builder.position_at_end(body)
        index, outside = builder.phi(LONG), dict(self.values)
        yield index
        following = builder.add(index, LONG(1), flags=("nsw",))
        index.add_incoming(start, before)
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
        builder.position_at_end(after)
        self.values = outside

    def any_lane(self, truths: Value) -> Value:
        bits = ir.IntType(simd.LANES)
        return self.builder.icmp_unsigned("!=", self.builder.bitcast(truths, bits), bits(0))

    def replaced_if(self, truth: Value, others: Callable[[], list[Value]], usual: Sequence[Value]) -> list[Value]:
        """The `usual` vectors, or where `truth` holds the `others`, which are only then worked out."""
        before = self.builder.block
        with self.builder.if_then(truth):
            found, end = others(), self.builder.block
        results = [self.builder.phi(simd.DOUBLES) for _ in usual]
        for result, one, other in zip(results, usual, found, strict=True):
            result.add_incoming(one, before)
            result.add_incoming(other, end)
        return results

    def call_at(self, address: Value, signature: ir.FunctionType, arguments: Sequence[Value]) -> Value:
        return self.builder.call(self.builder.inttoptr(address, signature.as_pointer()), arguments)

    def scatter(self, slots: Value, first: int, source: Value, target: Value) -> None:
        """target[to[k]] += weight[k] * source[from[k]], with the count and those three arrays in four slots."""
        to, start, weight = (self.read(slots, slot, POINTER) for slot in range(first + 1, first + 4))
        with self.loop(self.read(slots, first, LONG)) as k:
            term = self.builder.fmul(
                self.read(weight, k), self.read(source, self.read_index(start, k)), flags=simd.FUSED
            )
            self.add_to(self.cell(target, self.read_index(to, k)), term)

    def fill(self, target: Value, count: Value, value: Callable[[Value], Value] = lambda _: DOUBLE(0)) -> None:
        with self.loop(count) as index:
            self.write(target, index, value(index))

    def compute(self, roots: Sequence[Node]) -> list[Value]:
        """Emit what is missing of these nodes. Their leaves must be in `values`."""
        for node in in_order(roots, self.values.__contains__):
            if node not in self.values:
                self.values[node] = DOUBLE(node.tag) if node.op == "constant" else self._operation(node)
        return [self.values[root] for root in roots]

    def _operation(self, node: Node) -> Value:
        args = [self.values[arg] for arg in node.args]
        if any(arg.type == simd.DOUBLES for arg in args):
            args = [self.spread(arg) for arg in args]
        if node.op == "/" and node.varies and not node.args[1].varies:  # the reciprocal leaves the loop
            return self.multiply(args[0], self.divide(like(args[0], 1), args[1]))
        return OPERATIONS[node.op].llvm(self, *args)

    def _call(self, name: str, symbol: str, args: Sequence[Value]) -> Value:
        """By a vector form where there is one, unless a lane is outside its range."""
        by_lane, form = super()._call, lanes.FORMS.get(name)
        if form is None or args[0].type != simd.DOUBLES:
            return by_lane(name, symbol, args)
        within = self.builder.and_(self.holds(args[0], ">", form.low), self.holds(args[0], "<", form.high))
        outside = self.any_lane(self.builder.not_(within))
        return self.replaced_if(outside, lambda: [by_lane(name, symbol, args)], [form.apply(self, *args)])[0]
