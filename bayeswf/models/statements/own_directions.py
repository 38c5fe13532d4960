"""A row's own effect where the model has no level for it, as in a random walk that is written out as scalar steps.

Adding to one step and taking from the next moves one row's mean and no other's. Reweighting flatters such a row as it
does one with a level to itself, so that direction is integrated out in the same way.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.values import Levels, Values
from bayeswf.models.statements.vector import Linear, linear_parts

LEAST_SCALARS = 10  # and one for every few rows. With fewer, too few rows have a direction for their bias to add up
ROWS_A_SCALAR = 4
ROUNDING = 1e-8

type Direction = Mapping[str, float]


def own_directions(sample: Values) -> dict[int, Direction]:
    """By training row, a change in the scalars with normal priors that moves its likelihood and no other row's."""
    program, rows = sample.model.program, sample.rows
    priors = (program.priors[name] for name, each in program.structure.parameters.items() if not each.index)
    names = [prior.name for prior in priors if prior.dist.name == "normal" and not prior.dist.truncated]
    if len(names) < max(LEAST_SCALARS, len(rows) / ROWS_A_SCALAR) or program.blocks or program.structure.discrete:
        return {}
    arguments = [node for each in program.observations.values() for node in each.dist.nodes()]
    sums, ends = linear_parts(arguments, names), sample.select(np.array([0, sample.size - 1]))
    slopes = np.zeros((2, len(sums), len(rows), len(names)))
    for at, linear in enumerate(Linear.of(node, names) for node in sums):
        for leaf, values in zip(linear.leaves, ends.compute(linear.slopes, rows), strict=True):
            slopes[:, at, :, names.index(leaf.tag[0])] = values.T
    first, last = slopes.reshape(2, -1, len(names))
    if not sums or not np.isfinite(slopes).all():
        return {}
    found: dict[int, Direction] = {}
    for at, weights in enumerate(np.linalg.pinv(first).T):
        moved = np.abs([first @ weights, last @ weights])  # in two draws, since a slope may be a scale's multiple
        if (np.delete(moved, at, axis=1).max(axis=1, initial=0) < ROUNDING * moved[:, at]).all():
            used = np.flatnonzero(np.abs(weights) > ROUNDING * np.abs(weights).max())
            direction = {names[each]: float(weights[each]) for each in used}
            if Line(ends, int(rows[at % len(rows)]), direction).is_normal:
                found.setdefault(int(rows[at % len(rows)]), direction)
    return found


@record(eq=False)
class Line:
    """`protocol.Effects` for one row along its direction, on which the priors are a normal density."""

    sample: Values
    row: int
    direction: Direction

    @property
    def names(self) -> list[str]:
        return [list(self.direction)[-1]]

    @property
    def touches(self) -> Ints:
        return np.zeros((2, 1), dtype=np.int64)

    def _shifted(self, sample: Values, distance: Floats | float) -> dict[str, Levels]:
        site = sample.rows[:1]
        moved = {name: sample.value(name, site) + distance * weight for name, weight in self.direction.items()}
        return {name: sample.levels_at(name, site, values) for name, values in moved.items()}

    def _log_prior(self, distance: Floats | float) -> Floats:
        return np.sum(list(self.sample.with_levels(self._shifted(self.sample, distance)).log_prior().values()), axis=0)

    @cached_property
    def _prior(self) -> tuple[Floats, Floats]:
        """The mean and the SD of the distance from each draw."""
        behind, here, ahead = map(self._log_prior, (-1, 0, 1))
        precision = 2 * here - behind - ahead
        return (ahead - behind) / 2 / precision, precision**-0.5

    @property
    @np.errstate(all="ignore")
    def is_normal(self) -> bool:
        mean, sd = self._prior
        falls = [self._log_prior(mean) - self._log_prior(mean + z * sd) - z**2 / 2 for z in (-3, 2)]
        return bool(np.abs(falls).max() < ROUNDING**0.5)

    def levels(self, z: Floats, draws: Ints) -> dict[str, Levels]:
        """The scalars in these draws, at standard normal points of the prior along the line."""
        mean, sd = self._prior
        return self._shifted(self.sample.select(draws), mean[draws] + sd[draws] * z)

    def terms(self, z: Floats, draws: Ints) -> Floats:
        moved, row = self.sample.select(draws).with_levels(self.levels(z, draws)), np.array([self.row])
        log_lik = moved.full(moved.compute([moved.model.program.log_lik], row)[0], row)
        return np.vstack([log_lik, -(z**2 + np.log(2 * np.pi)) / 2])
