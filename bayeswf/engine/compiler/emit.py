"""Write scalar graphs and loops as LLVM IR. Only our own names and numbers reach it, never text from a workflow."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from bayeswf.engine.compiler import simd
from bayeswf.engine.compiler.graph import Node, in_order
from bayeswf.engine.compiler.jit import SCIPY

type Value = Any

DOUBLE, LONG, INT = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
POINTER = ir.PointerType()
DENSITY = ir.FunctionType(LONG, [LONG, POINTER, POINTER, POINTER, POINTER])  # size, position, gradient, logp, slots

_INTRINSICS = {"sqrt": "sqrt", "abs": "fabs", "floor": "floor", "exp": "exp", "log": "log", "sin": "sin", "cos": "cos"}
_LIBM = {"^": "pow", **{name: name for name in ("log1p", "expm1", "tanh", "atan", "lgamma", "erf", "erfc")}}
_SPECIAL = {"digamma": "psi", "Phi": "ndtr", "log_Phi": "log_ndtr"}
_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul"}


def _like(x: Value, number: float) -> Value:
    return ir.Constant(x.type, [float(number)] * simd.LANES if x.type == simd.DOUBLES else number)


class Writer:
    """One function under construction. `values` holds what has been computed for each node in the current scope."""

    def __init__(self, module: ir.Module, name: str, signature: ir.FunctionType) -> None:
        self.module, self.function = module, ir.Function(module, signature, name)
        self.function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.values: dict[Node, Value] = {}

    def cell(self, base: Value, index: Value | int, kind: Any = DOUBLE) -> Value:
        return self.builder.gep(base, [LONG(index) if isinstance(index, int) else index], True, source_etype=kind)

    def read(self, base: Value, index: Value | int, kind: Any = DOUBLE) -> Value:
        return self.builder.load(self.cell(base, index, kind), typ=kind)

    def read_index(self, base: Value, index: Value) -> Value:
        return self.builder.sext(self.read(base, index, INT), LONG)

    def write(self, base: Value, index: Value | int, value: Value) -> None:
        self.builder.store(value, self.cell(base, index, value.type))

    def add_to(self, address: Value, value: Value) -> None:
        flags = (*simd.FUSED, "reassoc", "nsz")
        self.builder.store(self.builder.fadd(self.builder.load(address, typ=value.type), value, flags=flags), address)

    def accumulator(self, kind: Any = DOUBLE) -> Value:
        """A sum that lives in a register."""
        with self.builder.goto_block(self.function.entry_basic_block):
            self.builder.position_at_start(self.function.entry_basic_block)
            address = self.builder.alloca(kind)
        self.builder.store(kind(None), address)
        return address

    def vector(self, lanes: Sequence[Value]) -> Value:
        """One value from each lane's; a single lane is a scalar."""
        vector = simd.DOUBLES(None) if len(lanes) > 1 else lanes[0]
        for lane, value in enumerate(lanes if len(lanes) > 1 else ()):
            vector = self.builder.insert_element(vector, value, INT(lane))
        return vector

    def spread(self, x: Value) -> Value:
        return self.vector([x] * simd.LANES) if x.type == DOUBLE else x

    def lanes(self, x: Value) -> list[Value]:
        return [x] if x.type == DOUBLE else [self.builder.extract_element(x, INT(k)) for k in range(simd.LANES)]

    @contextmanager
    def loop(self, count: Value) -> Iterator[Value]:
        builder, before = self.builder, self.builder.block
        body, after = self.function.append_basic_block(), self.function.append_basic_block()
        builder.cbranch(builder.icmp_signed(">", count, LONG(0)), body, after)
        builder.position_at_end(body)
        index, outside = builder.phi(LONG), dict(self.values)
        yield index
        following = builder.add(index, LONG(1), flags=("nsw",))
        index.add_incoming(LONG(0), before)
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, count), body, after)
        builder.position_at_end(after)
        self.values = outside

    def call_at(self, address: Value, signature: ir.FunctionType, arguments: Sequence[Value]) -> Value:
        return self.builder.call(self.builder.inttoptr(address, signature.as_pointer()), arguments)

    def scatter(self, slots: Value, first: int, source: Value, target: Value) -> None:
        """target[to[k]] += weight[k] * source[from[k]], with the count and those three arrays in four slots."""
        to, start, weight = (self.read(slots, first + k, POINTER) for k in (1, 2, 3))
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
        builder, given = self.builder, [self.values[arg] for arg in node.args]
        args = list(map(self.spread, given)) if any(arg.type == simd.DOUBLES for arg in given) else given
        x = args[0]
        match node.op:
            case "+" | "-" | "*":
                return getattr(builder, _ARITHMETIC[node.op])(*args, flags=simd.FUSED)
            case "/" if node.varies and not node.args[1].varies:  # the reciprocal leaves the loop
                return builder.fmul(x, builder.fdiv(_like(x, 1), args[1]), flags=simd.FUSED)
            case "/":
                return builder.fdiv(*args)
            case "neg":
                return builder.fneg(x)
            case "square":
                return builder.fmul(x, x, flags=simd.FUSED)
            case "dot":
                return self._dot(args)
            case "<" | "<=" | ">" | ">=" | "==":
                return self._number(builder.fcmp_ordered(node.op, *args))
            case "!=":
                return self._number(builder.fcmp_unordered("!=", *args))
            case "&" | "|":
                return self._number((builder.and_ if node.op == "&" else builder.or_)(*map(self._true, args)))
            case "not":
                return self._number(builder.not_(self._true(x)))
            case "where":
                return builder.select(self._true(x), *args[1:])
            case "check":
                return builder.select(self._true(args[1]), x, _like(x, math.nan))
            case "scaled":
                return builder.select(self._true(x), builder.fmul(*args), _like(x, 0))
            case "sign":
                return builder.fsub(*(self._number(builder.fcmp_ordered(test, x, _like(x, 0))) for test in "><"))
            case "softplus" | "inv_logit":
                return self._logistic(node.op, x)
            case "log1mexp":
                near = self._call("log", builder.fneg(self._call("expm1", x)))
                far = self._call("log1p", builder.fneg(self._call("exp", x)))
                return builder.select(builder.fcmp_ordered("<", x, _like(x, -math.log(2))), far, near)
        return self._call(node.op, *args)

    def _true(self, x: Value) -> Value:
        return self.builder.fcmp_unordered("!=", x, _like(x, 0))

    def _number(self, truth: Value) -> Value:
        return self.builder.uitofp(truth, simd.DOUBLES if isinstance(truth.type, ir.VectorType) else DOUBLE)

    def _dot(self, args: list[Value]) -> Value:
        terms = [self.builder.fmul(*pair, flags=simd.FUSED) for pair in zip(args[::2], args[1::2], strict=True)]
        while len(terms) > 1:
            terms = [*terms[2:], self.builder.fadd(*terms[:2], flags=simd.FUSED)]
        return terms[0]

    def _logistic(self, op: str, x: Value) -> Value:
        """Both functions, at x and at -x, share one exponential that cannot overflow."""
        builder = self.builder
        small = self._call("exp", builder.fneg(self._call("abs", x)))
        positive = builder.fcmp_ordered(">", x, _like(x, 0))
        if op == "softplus":
            return builder.fadd(builder.select(positive, x, _like(x, 0)), self._call("log1p", small))
        return builder.fdiv(builder.select(positive, _like(x, 1), small), builder.fadd(_like(x, 1), small))

    def _call(self, op: str, *args: Value) -> Value:
        if args[0].type == simd.DOUBLES:
            if op in simd.FUNCTIONS:
                return simd.FUNCTIONS[op](self.builder, *args)
            return self.vector([self._call(op, *lane) for lane in zip(*map(self.lanes, args), strict=True)])
        if op in _INTRINSICS:
            return self.builder.call(self.module.declare_intrinsic(f"llvm.{_INTRINSICS[op]}", [DOUBLE]), args)
        name = _LIBM.get(op) or SCIPY + _SPECIAL.get(op, op)
        arguments = [*args] if op in _LIBM else [*args, INT(0)]  # Cython's flag for skipping dispatch
        if name not in self.module.globals:
            declared = ir.Function(self.module, ir.FunctionType(DOUBLE, [each.type for each in arguments]), name)
            declared.attributes.add("readnone")
            declared.attributes.add("nounwind")
        return self.builder.call(self.module.globals[name], arguments)
