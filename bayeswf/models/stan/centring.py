"""A form between centred and non-centred for each effect of a program, whichever way it was written.

An effect that the data hardly inform makes a funnel if it is centred, and one that they pin down makes a ridge if it is
not (Papaspiliopoulos, Roberts and Sköld 2007). The sampler gets it standardised by what its mean and SD would be, given
its scale, if its likelihood were normal. Any such map leaves the posterior as it is, so a poor one costs speed alone.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from typing import Self

import numpy as np
from llvmlite import ir

from bayeswf.compiler import interpret, jit
from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.emit import DENSITY, LONG, POINTER, Writer
from bayeswf.compiler.entry import Entry, Slots, offsets
from bayeswf.compiler.graph import Node, exp, leaf, log, sqrt
from bayeswf.compiler.simd import DOUBLES, LANES
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.store.cache import Arrays

PLACES = ("effect", "parent", "scale")  # the fields of `Centring` that are coordinates
_NOTES = len(PLACES) + 2  # for each effect: its slope in each of those; and its log Jacobian, with the slope of that


@record
class Centring:
    """Each field has an entry for each effect. No `parent` or `scale` is itself an effect.

    The prior has the mean `shift + slope * parent`, and this `precision`. The log-likelihood has the slope
    `pull - information * effect`. All that holds where the log scale is `usual`. As it rises, the prior's SD grows with
    its power `in_prior`, or else the likelihood reads the effect times its power `in_likelihood`.
    """

    effect: Ints
    parent: Ints
    scale: Ints
    usual: Floats
    shift: Floats
    slope: Floats
    precision: Floats
    in_prior: Floats
    pull: Floats
    information: Floats
    in_likelihood: Floats

    @classmethod
    def of(cls, arrays: Arrays) -> Self | None:
        return cls(*(arrays[each.name] for each in fields(cls))) if "effect" in arrays else None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def arrays(self) -> Arrays:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def to_program(self, position: Floats) -> Floats:
        (mean, sd), found = self._conditional(position), position.copy()
        found[self.effect] = mean + sd * position[self.effect]
        return found

    def to_sampler(self, position: Floats) -> Floats:
        (mean, sd), found = self._conditional(position), position.copy()
        found[self.effect] = (position[self.effect] - mean) / sd
        return found

    def _conditional(self, position: Floats) -> list[Floats]:
        def value(node: Node) -> Floats:
            own = getattr(self, node.tag)
            return position[own] if node.tag in PLACES else own[:, None]

        return interpret.run(_mean_and_sd(), value)

    def wrap(self, inner: Entry) -> Entry:
        """The density of the sampler's coordinates, from that of the program's."""
        count = len(self.effect)
        padded = np.minimum(np.arange(count + -count % LANES), count - 1)  # copies of the last fill the lanes
        arrays = [
            offsets(each[padded], inner.size) if name in PLACES else each[padded]
            for name, each in self.arrays().items()
        ]
        work = np.empty(inner.size), np.empty((len(padded), _NOTES))
        slots = Slots([inner.function, inner.data, count, *work, *arrays])
        return Entry(inner.size, _compiled(), slots.address, (slots, inner))


_LEAVES = {each.name: leaf("centring", each.name) for each in fields(Centring)}


@cache
def _mean_and_sd() -> tuple[Node, Node]:
    at = _LEAVES
    rise = at["scale"] - at["usual"]
    precision, multiplier = at["precision"] * exp(-2 * at["in_prior"] * rise), exp(at["in_likelihood"] * rise)
    total = precision + at["information"] * multiplier * multiplier
    return (precision * (at["shift"] + at["slope"] * at["parent"]) + at["pull"] * multiplier) / total, 1 / sqrt(total)


@cache
def _compiled() -> int:
    return jit.load("centring", "", _source).address("centred")


def _source() -> str:
    """The slots are those that `Centring.wrap` lists. Each effect's slopes are noted for the way back."""
    module = ir.Module()
    out = Writer(module, "centred", DENSITY)
    builder, (size, point, slopes, logp, slots) = out.builder, out.function.args
    function, data, count = out.read(slots, 0, LONG), out.read(slots, 1, POINTER), out.read(slots, 2, LONG)
    placed, notes = out.read(slots, 3, POINTER), out.read(slots, 4, POINTER)
    arrays = {name: out.read(slots, slot, POINTER) for slot, name in enumerate(_LEAVES, 5)}
    mean, sd = _mean_and_sd()
    value = mean + sd * _LEAVES["effect"]
    noted = [*gradient(value, [_LEAVES[name] for name in PLACES]), *gradient(log(sd), [_LEAVES["scale"]]), log(sd)]

    out.fill(placed, size, lambda index: out.read(point, index))
    with out.loop(builder.sdiv(builder.add(count, LONG(LANES - 1)), LONG(LANES))) as step:
        own = [builder.add(builder.mul(step, LONG(LANES)), LONG(lane)) for lane in range(LANES)]
        for name, array in arrays.items():
            if name in PLACES:
                out.values[_LEAVES[name]] = out.vector([out.read(point, out.read_index(array, k)) for k in own])
            else:
                out.values[_LEAVES[name]] = builder.load(out.cell(array, own[0]), align=8, typ=DOUBLES)
        effects, *own_notes = (out.lanes(out.spread(each)) for each in out.compute([value, *noted]))
        for lane, k in enumerate(own):
            out.write(placed, out.read_index(arrays["effect"], k), effects[lane])
            for at, note in enumerate(own_notes):
                out.write(out.cell(notes, builder.mul(k, LONG(_NOTES))), at, note[lane])
    status = out.call_at(function, DENSITY, [size, placed, slopes, logp, data])
    log_jacobian = out.accumulator()
    with out.loop(count) as k:
        effect, parent, scale = (out.read_index(arrays[name], k) for name in PLACES)
        note, outer = out.cell(notes, builder.mul(k, LONG(_NOTES))), out.read(slopes, effect)
        out.write(slopes, effect, builder.fmul(outer, out.read(note, 0)))
        out.add_to(out.cell(slopes, parent), builder.fmul(outer, out.read(note, 1)))
        out.add_to(out.cell(slopes, scale), builder.fadd(builder.fmul(outer, out.read(note, 2)), out.read(note, 3)))
        out.add_to(log_jacobian, out.read(note, 4))
    out.add_to(out.cell(logp, 0), out.read(log_jacobian, 0))
    builder.ret(status)
    return str(module)
