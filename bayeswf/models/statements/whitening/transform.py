"""Coordinates in which the vector is near N(0, I) whatever its scales are, so that they make no funnel.

The priors give a precision P and a pull c that depend on the scales, and the `Evidence` adds H and b. With
L L' = P + H, the vector is L'^-1 (L^-1 (c + b) + z), and the density of z has 1 / det L as its Jacobian. For a chain
that is the Kalman smoother, in linear time. Without evidence it is the non-centred form, and with much, the centred.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from bayeswf.compiler.tape import Tape
from bayeswf.core.arrays import PANEL_CELLS, Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.models.statements.fields.field import Field, Precision, log_constant
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.values import Levels, Values
from bayeswf.models.statements.whitening.evidence import Evidence
from bayeswf.stats.ordering import Ordering

NEWTON_STEPS = 30  # for a first guess; a count regression needs about five
HALVINGS = 40  # of a step that overshoots, as the first does where counts are large
SETTLED = 0.5  # a gain in log density after which the next step would change the coordinates little


@record(eq=False)
class Whitening:
    """The `tape` turns z into the vector where it lies in the buffer, and leaves L and the rotated vector in cells."""

    layout: Layout
    evidence: Evidence
    tape: Tape
    ordering: Ordering
    lower: Ints
    rotated: Ints

    @classmethod
    def of(cls, layout: Layout, evidence: Evidence) -> "Whitening":
        """The tape also adds the Jacobian and the fields' log priors to the layout's `total` cell."""
        tape, places, total = Tape(layout.buffer_size), layout.placement.places, layout.placement.total
        tape.clear(np.array([total]))
        priors = [_of_field(layout, tape, field, evidence) for field in layout.fields.values()]
        precisions, pulls = _of_coefficients(layout)
        information, data_pull = _of_evidence(layout, evidence)
        whole, pull = Precision.join([*precisions, *priors, information]), Precision.join([*pulls, data_pull])

        ordering = Ordering.of(len(places), whole.one, whole.other)
        lower, solved = tape.cells(len(ordering.rows)), tape.cells(len(places))
        tape.add(lower[ordering.places(whole.one, whole.other)], whole.weight, whole.first, whole.second)
        tape.factor(ordering, lower, total)
        tape.add(solved[pull.one], pull.weight, pull.first, pull.second)
        tape.solve(ordering, lower, solved)
        rotated = tape.copy(solved)
        tape.add(rotated, 1.0, places)
        tape.colour(ordering, lower, rotated)
        _write_values(layout, tape, rotated, evidence.rotations)
        for prior in priors:
            _write_squares(tape, prior, rotated, total)
        return cls(layout, evidence, tape, ordering, lower, rotated)

    @classmethod
    def guessed(cls, layout: Layout, sample: Values) -> "Whitening":
        """At the vector's mode given the other parameters in one draw, by Newton's method from that draw."""
        height, zero = _height(sample), np.zeros((len(layout.placement.places), 1))
        for _ in range(NEWTON_STEPS):
            found = cls.of(layout, Evidence.at(layout, sample))
            here = _stacked(layout, sample)
            step = found.values(sample, zero) - here
            tried = (with_vector(layout, sample, here + step / 2**halvings) for halvings in range(HALVINGS))
            better = next((each for each in tried if not _height(each) <= height and np.isfinite(_height(each))), None)
            if better is None or _height(better) < height + SETTLED:
                break
            sample, height = better, _height(better)
        return found

    def values(self, sample: Values, z: Floats) -> Floats:
        """The vector by draws. `sample` has the scales."""
        found, places = np.empty(z.shape[::-1]), self.layout.placement.places
        for draw, buffer in enumerate(self._runs(sample, z)):
            found[draw] = buffer[places]
        return found.T

    def white(self, sample: Values) -> Floats:
        """The z at which the vector has the values that it has in these draws."""
        rotated, ordering = _stacked(self.layout, sample), self.ordering
        for name, rotation in self.evidence.rotations.items():
            span = self.layout.placement.spans[name]
            rotated[span] = np.linalg.solve(rotation, rotated[span])
        z = np.zeros(rotated.shape)
        for draw, buffer in enumerate(self._runs(sample, np.broadcast_to(0.0, z.shape))):
            distance = rotated[:, draw] - buffer[self.rotated]
            z[:, draw] = np.bincount(ordering.columns, buffer[self.lower] * distance[ordering.rows], len(z))
        return z

    def _runs(self, sample: Values, z: Floats) -> Iterator[Floats]:
        """The buffer after the tape has run for each draw."""
        placement, buffer = self.layout.placement, np.zeros(self.tape.size)
        run, cells = self.tape.runner(buffer), np.concatenate([placement.places, *placement.cells.values()])
        for part in blocks(sample.size, len(cells), PANEL_CELLS):
            some = sample.select(np.arange(sample.size)[part])
            for column in np.vstack([z[:, part], *placement.arguments(some)]).T.copy():
                buffer[cells] = column
                run()
                yield buffer


def with_vector[V: Values](layout: Layout, sample: V, values: Floats) -> V:
    known = dict[str, Levels](sample.known)
    for name, span in layout.placement.spans.items():
        known[name] = sample.levels_at(name, layout.levels[name], values[span])
    return replace(sample, known=known)


def _stacked(layout: Layout, sample: Values) -> Floats:
    return np.vstack([sample.known[name].values for name in layout.placement.spans], dtype=np.float64)


@np.errstate(all="ignore")
def _height(sample: Values) -> float:
    """The log density of one draw, on the parameters' own scales."""
    (log_lik,) = sample.compute([sample.model.program.log_lik], sample.rows)
    return float(sample.full(log_lik, sample.rows).sum() + np.sum(list(sample.log_prior().values())))


def _of_field(layout: Layout, tape: Tape, field: Field, evidence: Evidence) -> Precision:
    """Its precision, along the vector and with cells for factors."""
    factors = field.write(tape, layout.placement.cells_of(field.name), layout.placement.total)
    start, count = layout.placement.spans[field.name].start, len(field.sites)
    if field.name in evidence.rotations:
        own, weights = Precision.of(np.arange(count), np.arange(count), 1.0, 0, 0), np.ones(count)
    else:
        own, weights = field.precision, field.roots[1]
    tape.add(layout.placement.total, log_constant(weights), tape.one)
    return Precision(start + own.one, start + own.other, own.weight, factors[own.first], factors[own.second])


def _of_evidence(layout: Layout, evidence: Evidence) -> tuple[Precision, Precision]:
    """The items of its precision and of its pull."""
    weights, size = layout.placement.weights, len(layout.placement.places)
    (gain, one), (other_gain, other) = np.divmod(evidence.one, size), np.divmod(evidence.other, size)
    pulled_gain, pulled = np.divmod(np.arange(len(evidence.pull)), size)
    return (
        Precision.of(one, other, evidence.information, weights[gain], weights[other_gain]),
        Precision.of(pulled, pulled, evidence.pull, weights[pulled_gain], weights[0]),
    )


def _of_coefficients(layout: Layout) -> tuple[list[Precision], list[Precision]]:
    """The items of their priors' precision, and those of their pull, in which `other` means nothing."""
    precisions, pulls = [], []
    for name, residual in layout.placement.vector.residuals.items():
        sites, (rest, *slopes) = layout.levels[name], layout.placement.cells_of(name)
        places = [
            np.broadcast_to(layout.placement.in_vector[np.asarray(layout.reference(leaf, sites))], len(sites))
            for leaf in residual.leaves
        ]
        terms = list(zip(places, slopes, strict=True))
        for one, slope in terms:
            pulls.append(Precision.of(one[one >= 0], one[one >= 0], -1.0, slope[one >= 0], rest[one >= 0]))
        for (one, slope), (other, other_slope) in product(terms, terms):
            used = (one >= other) & (other >= 0)
            precisions.append(Precision.of(one[used], other[used], 1.0, slope[used], other_slope[used]))
    return precisions, pulls


def _write_values(layout: Layout, tape: Tape, rotated: Ints, rotations: Mapping[str, Floats]) -> None:
    tape.clear(np.concatenate([layout.placement.places, *layout.placement.interpolated.values()]))
    for name, span in layout.placement.spans.items():
        if name in rotations:
            tape.add_product(layout.placement.places[span], rotations[name], rotated[span])
        else:
            tape.add(layout.placement.places[span], 1.0, rotated[span])
    for name, cells in layout.placement.interpolated.items():
        tape.add_product(cells, layout.fields[name].interpolation, rotated[layout.placement.spans[name]])


def _write_squares(tape: Tape, precision: Precision, x: Ints, total: int) -> None:
    """Takes x'Px / 2 from the total. Px comes first, since its items cancel where a walk has strayed far from 0."""
    one, other, size = precision.one, precision.other, len(x)
    keys, entry_of = np.unique(one * size + other, return_inverse=True)
    entries, pulled, (one, other) = tape.cells(len(keys)), tape.cells(size), np.divmod(keys, size)
    tape.add(entries[entry_of], precision.weight, precision.first, precision.second)
    tape.add(pulled[one], 1.0, entries, x[other])
    mirrored, own = one != other, np.unique(one)
    tape.add(pulled[other[mirrored]], 1.0, entries[mirrored], x[one[mirrored]])
    tape.add(total, -0.5, pulled[own], x[own])
