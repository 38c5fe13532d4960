"""Loops that pay for the general form of a graph only in the steps where a shortcut fails.

Compiled code works out both branches of a `where`, and a derivative mixes the two. So graphs are split beforehand.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Self

from bayeswf.compiler.emit import Writer
from bayeswf.compiler.graph import Node, constant, in_order, replaced
from bayeswf.compiler.simd import DOUBLES, Value
from bayeswf.core.records import record


@record
class Forms:
    """The same roots twice: `general` is always right, and `quick` is right where all the `tests` hold."""

    tests: list[Node]
    quick: list[Node]
    general: list[Node]

    @classmethod
    def of(cls, roots: Sequence[Node]) -> Self:
        tests = [node for node in in_order(roots) if node.op == "shortcut"]
        if not tests:
            return cls([], [], list(roots))
        quick, general = (replaced(roots, dict.fromkeys(tests, constant(outcome))) for outcome in (1, 0))
        return cls(tests, quick, general)

    def mapped(self, change: Callable[..., list[Node]]) -> "Forms":
        return Forms(self.tests, change(*self.quick) if self.tests else [], change(*self.general))

    @property
    def all(self) -> list[Node]:
        return [*self.tests, *self.quick, *self.general]

    def compute(self, out: Writer) -> list[Value]:
        """The roots' values, by the quick form if every lane allows it."""
        if not self.tests:
            return out.compute(self.general)
        builder, tests = out.builder, out.compute(self.tests)
        holds = reduce(builder.and_, [out.true(lane) for test in tests for lane in out.lanes(test)])
        outside, ends = out.values, []
        is_wide = any(value.type == DOUBLES for value in outside.values())
        with builder.if_else(holds, likely=True) as branches:
            for branch, roots in zip(branches, (self.quick, self.general), strict=True):
                with branch:
                    out.values = dict(outside)
                    values = [out.spread(value) if is_wide else value for value in out.compute(roots)]
                    ends.append((values, builder.block))
        out.values = outside
        results = [builder.phi(value.type) for value in ends[0][0]]
        for values, block in ends:
            for result, value in zip(results, values, strict=True):
                result.add_incoming(value, block)
        return results
