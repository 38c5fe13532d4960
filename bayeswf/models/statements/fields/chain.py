"""Random walks and autoregressions: each level is normal about a multiple of the one before it.

A time with no training row has no coordinate, since the step across it is normal too. So the precision is tridiagonal,
and a level depends on the rest through its two neighbours alone.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node, apply, constant, log, sqrt, square
from bayeswf.compiler.tape import Tape
from bayeswf.core.arrays import Bools, Floats, Ints, members
from bayeswf.core.records import record
from bayeswf.models.statements.fields.field import DISTANCE, Field, Precision, Sample
from bayeswf.models.statements.structure.fields import learnt_key, positions
from bayeswf.models.statements.structure.laws import Law
from bayeswf.stats.ordering import runs

FOREVER = 1e18  # the gap to a neighbour that does not exist. It is finite, so that a power of rho has a slope
_NONE = -1


@record(eq=False)
class Steps:
    """Each level is `shift + lean * the level before + sd * z`, where it `follows` that one. All are by draws."""

    shift: Floats
    lean: Floats
    sd: Floats
    follows: Bools

    @cached_property
    def _starts(self) -> Ints:
        """For each level, the first of its run."""
        return np.maximum.accumulate(np.where(self.follows, 0, np.arange(len(self.follows))))

    @property
    def depends(self) -> Bools:
        return np.tril(self._starts[:, None] == self._starts)

    def values(self, z: Floats, draws: Ints) -> Floats:
        def picked(array: Floats) -> Floats:
            return array if array.shape[1] == 1 else array[:, draws]

        x, lean = picked(self.shift) + picked(self.sd) * z, picked(self.lean)
        for wave in members(np.arange(len(x)) - self._starts)[1:]:
            x[wave] += lean[wave] * x[wave - 1]
        return x


def _transition(law: Law, arguments: Sequence[Node]) -> tuple[Node, Node]:
    """The multiple of a level that is expected `DISTANCE` later, and the SD about it."""
    if law.name == "random_walk":
        return constant(1), arguments[0] * sqrt(DISTANCE)
    rho, tau = arguments
    kept = apply("^", rho, DISTANCE)
    return kept, tau * sqrt((1 - square(kept)) / (1 - square(rho)))


class Chain(Field):
    """It runs along the last item of its index. The factors are 1 over the SD for each case, then the leans over it."""

    @property
    def _is_walk(self) -> bool:
        return self.parameter.law.name == "random_walk"

    @cached_property
    def _times(self) -> Floats:
        """By level, from the first time. An autoregression counts steps."""
        origin, step = self.design.encoding.learnt[learnt_key(self.name)]
        times = positions(self.design, self.parameter.index[-1], self.everywhere) - origin
        return times if self._is_walk else np.rint(times / step)

    @cached_property
    def _series(self) -> Ints:
        return self.design.cells(self.parameter.index[:-1], self.everywhere)

    @cached_property
    def is_free(self) -> Bools:
        return self._times != 0 if self._is_walk else np.ones(len(self._times), dtype=bool)

    @cached_property
    def sites(self) -> Ints:
        return self.trained[self.is_free[self.levels_of(self.trained)]]

    @property
    def content(self) -> tuple[object, ...]:
        return self._times[self.levels], self._series[self.levels]

    def _gaps(self, levels: Ints, neighbours: Ints, side: int) -> tuple[Floats, Bools]:
        """How far each level is from its neighbour on one side, and whether that is not a walk's 0 or nothing."""
        linked = (neighbours != _NONE) & (self._series[neighbours] == self._series[levels])
        gaps = np.where(linked, side * (self._times[neighbours] - self._times[levels]), FOREVER)
        if not self._is_walk:
            return gaps, linked
        to_origin = -side * self._times[levels]
        is_nearer = (to_origin > 0) & (to_origin < gaps)
        return np.where(is_nearer, to_origin, gaps), linked & ~is_nearer

    @cached_property
    def _links(self) -> tuple[Floats, Bools]:
        return self._gaps(self.levels, np.append(_NONE, self.levels)[:-1], side=-1)

    @cached_property
    def _spreads(self) -> Floats:
        """The part of each step's SD that needs no case of its own."""
        return np.sqrt(self._links[0]) if self._is_walk else np.ones(len(self.levels))

    @cached_property
    def _classes(self) -> tuple[Ints, Floats, Ints]:
        """The cases, and the case of each coordinate."""
        gaps = np.ones(len(self.levels)) if self._is_walk else self._links[0]
        series = self._series[self.levels] if any(each.varies for each in self.arguments) else 0
        _, firsts, classes = np.unique(series + 1j * gaps, return_index=True, return_inverse=True)
        return self.sites[firsts], gaps[firsts], classes

    @property
    def cases(self) -> tuple[Ints, Floats]:
        return self._classes[:2]

    @staticmethod
    def graphs(law: Law, arguments: Sequence[Node]) -> list[Node]:
        kept, sd = _transition(law, arguments)
        return [1 / sd, kept / sd, -log(sd)]

    def write(self, tape: Tape, cells: Sequence[Ints], total: int) -> Ints:
        tape.add(total, np.bincount(self._classes[2]).astype(np.float64), cells[2])
        return np.concatenate(cells[:2])

    def factors(self, sample: Sample) -> Floats:
        sites, gaps = self.cases
        parts = sample.compute(self.graphs(self.parameter.law, self.arguments)[:2], sites, {DISTANCE: gaps[:, None]})
        return np.vstack([np.broadcast_to(part, (len(sites), sample.size)) for part in parts])

    @property
    def factor_count(self) -> int:
        return 2 * len(self.cases[0])

    @cached_property
    def precision(self) -> Precision:
        own, weights, root = np.arange(len(self.levels)), self._spreads**-2, self._classes[2]
        lean = root if self._is_walk else root + len(self.cases[0])
        later = own[self._links[1]]
        return Precision.join(
            [
                Precision.of(own, own, weights, root, root),
                Precision.of(later - 1, later - 1, weights[later], lean[later], lean[later]),
                Precision.of(later, later - 1, -weights[later], root[later], lean[later]),
            ]
        )

    @property
    def roots(self) -> tuple[Ints, Floats]:
        return self._classes[2], 1 / self._spreads

    def _step(self, sample: Sample, sites: Ints, gaps: Floats) -> list[Floats]:
        parts = sample.compute(_transition(self.parameter.law, self.arguments), sites, {DISTANCE: gaps[:, None]})
        return [np.broadcast_to(part, (len(sites), np.atleast_2d(part).shape[1])) for part in parts]

    def coloured(self, sample: Sample, z: Floats) -> Floats:
        gaps, linked = self._links
        kept, sd = self._step(sample, self.sites, gaps)
        return Steps(np.zeros((1, 1)), kept, sd, linked).values(z, np.arange(sample.size))

    def _neighbours(self, sample: Sample, levels: Ints) -> tuple[Ints, Ints]:
        """The nearest levels before and after each of these that the sample knows, these themselves apart."""
        dropped = sample.known[self.name].dropped
        hidden = levels if dropped is None else np.union1d(levels, dropped)
        near = (np.searchsorted(self.levels, hidden)[:, None] + np.arange(-1, 2)).ravel()
        near = np.setdiff1d(self.levels[near[(near >= 0) & (near < len(self.levels))]], hidden)
        ends, after = np.append(near, _NONE), np.searchsorted(near, levels)
        return ends[after - 1], ends[after]

    @np.errstate(all="ignore")
    def conditional(self, sample: Sample, sites: Ints) -> Steps:
        levels, known = self.levels_of(sites), sample.known[self.name]
        before, after = self._neighbours(sample, levels)
        earlier = np.append(_NONE, levels[:-1])
        back, has_before = self._gaps(levels, np.maximum(before, earlier), side=-1)
        ahead, has_after = self._gaps(levels, after, side=1)
        follows = has_before & (earlier > before)

        def values(neighbours: Ints, exists: Bools) -> Floats:
            found = np.zeros((len(levels), sample.size))
            found[exists] = known.take(known.find(neighbours[exists]))
            return found

        (kept, sd), (passed_on, next_sd) = self._step(sample, sites, back), self._step(sample, sites, ahead)
        surprise = (passed_on * sd) ** 2 + next_sd**2  # the variance of the next level, given the one before this
        own_share = np.where(surprise > 0, next_sd**2 / surprise, 1)
        gain = np.where(surprise > 0, passed_on * sd**2 / surprise, 0)
        shift = own_share * kept * values(before, has_before & ~follows) + gain * values(after, has_after)
        return Steps(shift, own_share * kept, sd * np.sqrt(own_share), follows)

    def unseen(self, sample: Sample, levels: Ints) -> Floats:
        """A level is drawn after all that lie between it and the known level before it."""
        found, free = np.zeros((len(levels), sample.size)), self.is_free[levels]
        if not free.any():
            return found
        wanted = levels[free]
        starts = np.maximum(
            self._neighbours(sample, wanted)[0] + 1, np.searchsorted(self._series, self._series[wanted])
        )
        is_last = np.append(starts[1:] != starts[:-1], True)
        drawn = runs(starts[is_last], wanted[is_last] + 1 - starts[is_last])
        drawn = drawn[self.is_free[drawn]]
        steps = self.conditional(sample, self.everywhere[drawn])
        values = steps.values(sample.noise(self.name, drawn), np.arange(sample.size))
        found[free] = values[np.searchsorted(drawn, wanted)]
        return found
