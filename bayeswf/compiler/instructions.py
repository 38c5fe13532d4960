"""The LLVM instructions that operations are made of. Each works on a double, or on a vector of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir

from bayeswf.compiler import simd
from bayeswf.compiler.jit import SCIPY
from bayeswf.compiler.simd import Value

DOUBLE, INT = ir.DoubleType(), ir.IntType(32)


def like(x: Value, number: float) -> Value:
    return ir.Constant(x.type, [float(number)] * simd.LANES if x.type == simd.DOUBLES else number)


@dataclass
class Instructions:
    builder: ir.IRBuilder

    def vector(self, lanes: Sequence[Value]) -> Value:
        """One value from each lane's; a single lane is a scalar."""
        if len(lanes) == 1:
            return lanes[0]
        vector = simd.DOUBLES(None)
        for lane, value in enumerate(lanes):
            vector = self.builder.insert_element(vector, value, INT(lane))
        return vector

    def spread(self, x: Value) -> Value:
        if x.type != DOUBLE:
            return x
        return simd.DOUBLES([x] * simd.LANES) if isinstance(x, ir.Constant) else self.vector([x] * simd.LANES)

    def lanes(self, x: Value) -> list[Value]:
        return [x] if x.type == DOUBLE else [self.builder.extract_element(x, INT(k)) for k in range(simd.LANES)]

    def add(self, a: Value, b: Value) -> Value:
        return self.builder.fadd(a, b, flags=simd.FUSED)

    def subtract(self, a: Value, b: Value) -> Value:
        return self.builder.fsub(a, b, flags=simd.FUSED)

    def multiply(self, a: Value, b: Value) -> Value:
        return self.builder.fmul(a, b, flags=simd.FUSED)

    def divide(self, a: Value, b: Value) -> Value:
        return self.builder.fdiv(a, b)

    def negate(self, x: Value) -> Value:
        return self.builder.fneg(x)

    def dot(self, *pairs: Value) -> Value:
        """The products are added in pairs, so that few sums wait for each other."""
        terms = [self.multiply(*pair) for pair in zip(pairs[::2], pairs[1::2], strict=True)]
        while len(terms) > 1:
            terms = [*terms[2:], self.add(*terms[:2])]
        return terms[0]

    def holds(self, a: Value, relation: str, b: Value | float) -> Value:
        """A truth value. As in NumPy, only `!=` holds of NaN."""
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        return compare(relation, a, like(a, b) if isinstance(b, int | float) else b)

    def true(self, x: Value) -> Value:
        return self.holds(x, "!=", 0)

    def number(self, truth: Value) -> Value:
        return self.builder.uitofp(truth, simd.DOUBLES if isinstance(truth.type, ir.VectorType) else DOUBLE)

    def where(self, condition: Value, first: Value, second: Value) -> Value:
        return self.builder.select(self.true(condition), first, second)

    def extreme(self, a: Value, relation: str, b: Value) -> Value:
        """`a` if it stands in this relation to `b`, or else `b`; and NaN if either is."""
        return self.builder.select(self.builder.or_(self.holds(a, relation, b), self.holds(a, "!=", a)), a, b)

    def sign(self, x: Value) -> Value:
        negative_or_itself = self.builder.select(self.holds(x, "<", 0), like(x, -1), x)
        return self.builder.select(self.holds(x, ">", 0), like(x, 1), negative_or_itself)

    def _small_odds(self, x: Value) -> Value:
        """exp(-|x|), which cannot overflow. softplus and inv_logit share it, at x and at -x."""
        return self.intrinsic("exp", self.negate(self.intrinsic("fabs", x)))

    def softplus(self, x: Value) -> Value:
        positive_part = self.builder.select(self.holds(x, ">", 0), x, like(x, 0))
        small = self._small_odds(x)
        rest = simd.log1p_within_one(self.builder, small) if x.type == simd.DOUBLES else self.libm("log1p", small)
        return self.builder.fadd(positive_part, rest)

    def inv_logit(self, x: Value) -> Value:
        small, one = self._small_odds(x), like(x, 1)
        return self.divide(self.builder.select(self.holds(x, ">", 0), one, small), self.builder.fadd(one, small))

    def log1mexp(self, x: Value) -> Value:
        """One logarithm serves all x. Where its argument is near 1, what rounding took from that is put back."""
        builder, rest = self.builder, self.negate(self.libm("expm1", x))
        lost = builder.fsub(builder.fsub(like(x, 1), rest), self.intrinsic("exp", x))
        lost = builder.select(self.holds(x, "<", -math.log(2)), lost, like(x, 0))
        return builder.fadd(self.intrinsic("log", rest), lost)

    def by_vector_form(self, name: str, x: Value) -> Value:
        """A function of `simd`, for a scalar too, where SciPy's would cost its import."""
        result = simd.FUNCTIONS[name](self.builder, self.spread(x))
        return result if x.type == simd.DOUBLES else self.lanes(result)[0]

    def intrinsic(self, name: str, x: Value) -> Value:
        return self._call(name, f"llvm.{name}.f64", [x])

    def libm(self, name: str, *args: Value) -> Value:
        return self._call(name, name, args)

    def scipy(self, name: str, *args: Value) -> Value:
        return self._call(name, SCIPY + name, args)

    def scipy_either(
        self, truth: Value, first: tuple[str, *tuple[Value, ...]], second: tuple[str, *tuple[Value, ...]]
    ) -> Value:
        """One of two calls, each a name and as many arguments. Unlike `where`, this pays for that one alone."""
        select, count = self.builder.select, len(first) - 1
        functions = [self._declared(SCIPY + call[0], count) for call in (first, second)]
        args = [select(truth, *pair) for pair in zip(first[1:], second[1:], strict=True)]
        results = []
        for choice, lane in zip(self.lanes(self.number(truth)), self._by_lane(args), strict=True):
            results.append(self.builder.call(select(self.true(choice), *functions), [*lane, INT(0)]))
        return self.vector(results)

    def _call(self, name: str, symbol: str, args: Sequence[Value]) -> Value:
        if args[0].type == simd.DOUBLES and name in simd.FUNCTIONS:
            return simd.FUNCTIONS[name](self.builder, *args)
        function = self._declared(symbol, len(args))
        flag = [INT(0)] if symbol.startswith(SCIPY) else []
        return self.vector([self.builder.call(function, [*lane, *flag]) for lane in self._by_lane(args)])

    def _by_lane(self, args: Sequence[Value]) -> list[tuple[Value, ...]]:
        """The arguments of each lane's own call."""
        return list(zip(*map(self.lanes, args), strict=True))

    def _declared(self, symbol: str, count: int) -> ir.Function:
        module = self.builder.module
        if symbol not in module.globals:
            flag = [INT] if symbol.startswith(SCIPY) else []  # Cython's, for skipping dispatch
            function = ir.Function(module, ir.FunctionType(DOUBLE, [DOUBLE] * count + flag), symbol)
            function.attributes.add("readnone")
            function.attributes.add("nounwind")
        return module.globals[symbol]
