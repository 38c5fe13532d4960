"""Correlated effects that follow their correlation.

In `u = L * z`, a new correlation moves every u unless each z moves with it, by a multiple of the level's earlier z.
Where the data pin u down, that holds the correlation back. The sampler gets z without that movement, to first order.
The map is triangular with a unit diagonal, so it has no Jacobian.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from typing import Self

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DENSITY, LONG, POINTER, Writer
from bayeswf.compiler.entry import Entry, Slots, offsets
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.store.cache import Arrays

PREFIX = "twist_"  # of its arrays, among a density's tuning


@record
class Twist:
    """Each entry adds `weight * (correlation - usual) * source` to `target`, all read at the sampler's coordinates.

    No correlation is a target, and the entries that move a coordinate come before those that have it as their source.
    """

    target: Ints
    source: Ints
    correlation: Ints
    usual: Floats
    weight: Floats

    @classmethod
    def of(cls, arrays: Arrays) -> Self | None:
        own = {name.removeprefix(PREFIX): values for name, values in arrays.items() if name.startswith(PREFIX)}
        return cls(**own) if own else None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def arrays(self) -> Arrays:
        return {PREFIX + each.name: getattr(self, each.name) for each in fields(self)}

    def _factors(self, position: Floats) -> Floats:
        return self.weight[:, None] * (position[self.correlation] - self.usual[:, None])

    def to_program(self, position: Floats) -> Floats:
        found = position.copy()
        np.add.at(found, self.target, self._factors(position) * position[self.source])
        return found

    def to_sampler(self, position: Floats) -> Floats:
        found = position.copy()
        for target, source, factor in zip(self.target, self.source, self._factors(position), strict=True):
            found[target] -= factor * found[source]
        return found

    def wrap(self, inner: Entry) -> Entry:
        places = [offsets(each, inner.size) for each in (self.target, self.source, self.correlation)]
        numbers = [np.ascontiguousarray(each) for each in (self.usual, self.weight)]
        slots = Slots([inner.function, inner.data, len(self.target), np.empty(inner.size), *places, *numbers])
        return Entry(inner.size, _compiled(), slots.address, (slots, inner))


@cache
def _compiled() -> int:
    return jit.load("twist", "", _source).address("twisted")


def _source() -> str:
    """The slots are those that `Twist.wrap` lists."""
    module = ir.Module()
    out = Writer(module, "twisted", DENSITY)
    builder, (size, point, slopes, logp, slots) = out.builder, out.function.args
    function, data, count = out.read(slots, 0, LONG), out.read(slots, 1, POINTER), out.read(slots, 2, LONG)
    placed, targets, sources, correlations, usuals, weights = (out.read(slots, slot, POINTER) for slot in range(3, 9))

    def entry(k: ir.Value) -> tuple[ir.Value, ...]:
        """The three places, and the target's slopes in the source and in the correlation."""
        target, source, correlation = (out.read_index(each, k) for each in (targets, sources, correlations))
        rise, weight = builder.fsub(out.read(point, correlation), out.read(usuals, k)), out.read(weights, k)
        return target, source, correlation, builder.fmul(weight, rise), builder.fmul(weight, out.read(point, source))

    out.fill(placed, size, lambda index: out.read(point, index))
    with out.loop(count) as k:
        target, source, _, by_source, _ = entry(k)
        out.add_to(out.cell(placed, target), builder.fmul(by_source, out.read(point, source)))
    status = out.call_at(function, DENSITY, [size, placed, slopes, logp, data])
    with out.loop(count) as k:
        target, source, correlation, by_source, by_correlation = entry(k)
        outer = out.read(slopes, target)
        out.add_to(out.cell(slopes, source), builder.fmul(outer, by_source))
        out.add_to(out.cell(slopes, correlation), builder.fmul(outer, by_correlation))
    builder.ret(status)
    return str(module)
