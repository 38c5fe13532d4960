"""Where a statement model's chains start, and where the search for its modes does."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayeswf.compiler.graph import constant
from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.inference.climb import climb_holding
from bayeswf.inference.density import Density
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.models.statements.densities.random import draw
from bayeswf.models.statements.regression import noise_scales
from bayeswf.models.statements.values import Levels

LONGEST_STEP = 2  # on the real line, however vague the prior: Stan starts within 2 of zero
WIDTHS = (0.5, 1, 1, 3)  # of a scattered point, in units of the prior
FROM_MIXTURE = 0.75  # the share of scattered points at which a mixture is drawn from; the rest may fall between parts
QUIET = 6  # steps below the middle of its prior, at which a scale of noise lets the data overrule any other prior
CLOSE_FIT_STEPS = 10  # a normal regression needs one
RELEASES = np.linspace(-QUIET, 2 * QUIET, 37)  # the steps from there among which the scale then finds its best


@record(eq=False)
class Starts:
    """`home` is near the middle of each prior, on the side of 0 on the real line. `step` is short on both scales."""

    coordinates: Coordinates
    home: Floats
    step: Floats

    @classmethod
    def of(cls, coordinates: Coordinates) -> "Starts":
        layout, known = coordinates.layout, dict[str, Levels]()
        position, step = np.zeros((layout.size, 1)), np.zeros(layout.size)
        sample = replace(layout.empty, known=known)
        for name, prior in layout.priors.items():
            span = layout.spans[name]
            shift, stretch, location, scale = coordinates.parts(name, prior.placement, sample, position)
            with np.errstate(all="ignore"):
                nearest_zero = np.clip(0, location - scale / 2, location + scale / 2)
                position[span] = np.nan_to_num((nearest_zero - shift) / stretch)
                step[span] = np.nan_to_num(np.minimum(scale, LONGEST_STEP) / stretch, nan=1)[:, 0]
            known[name] = coordinates.levels(name, sample, position)
        return cls(coordinates, position[:, 0], step)

    def near_home(self, rng: np.random.Generator, spread: float) -> Floats:
        return self.home + spread * self.step * rng.uniform(-1, 1, len(self.home))

    def scattered(self, rng: np.random.Generator, count: int) -> Floats:
        """A coordinate is roughly in units of its prior, except where that is a mixture, which is drawn from.

        Every fourth point is near home, which under a vague prior is nearer to where the data are.
        """
        layout = self.coordinates.layout
        position = rng.normal(size=(layout.size, count)) * rng.choice(WIDTHS, count)
        for column in range(0, count, 4):
            position[:, column] = self.near_home(rng, 1.5)
        for name, prior in layout.priors.items():
            if prior.dist.parts:
                span, drawn = layout.spans[name], self._drawn(name, position, rng)
                chosen = np.isfinite(drawn) & (rng.random(count) < FROM_MIXTURE)
                position[span] = np.where(chosen, drawn, position[span])
        return position

    @np.errstate(all="ignore")
    def close_fits(self, density: Density) -> list[Floats]:
        """A regression's best fits with each scale of noise held small.

        Where a prior and the data conflict, wide noise explains the data in one mode, and the other is at such a fit.
        Its basin is far too narrow for a point of the prior to fall in.
        """
        layout, entry, fits = self.coordinates.layout, density.entry(), []
        for name in noise_scales(layout.design.structure):
            point, scale = self.home.copy(), layout.spans[name].start
            point[scale] -= QUIET * self.step[scale]
            with suppress(np.linalg.LinAlgError):  # the curvature overflows
                top = climb_holding(entry, density.sparsity, point, scale, CLOSE_FIT_STEPS).position
                line = np.repeat(top, len(RELEASES), axis=1)
                line[scale] += RELEASES * self.step[scale]
                fits.append(line[:, np.argmax(entry.evaluate(line, gradients=False)[0])])
        return [fit for fit in fits if np.isfinite(fit).all()]

    @np.errstate(all="ignore")
    def _drawn(self, name: str, position: Floats, rng: np.random.Generator) -> Floats:
        """The coordinates of draws from a parameter's prior, given the others, with any mixture's weights equal."""
        layout, sample = self.coordinates.layout, self.coordinates.unfold(position)
        prior, rows = layout.priors[name], layout.levels[name]
        dist = _evenly_mixed(prior.dist)
        value = draw(dist, sample.compute(list(dist.nodes()), rows), (len(rows), sample.size), rng)
        edges = prior.dist.bounds()
        low, high = (self.coordinates.parts(name, [edge], sample, position)[0] if edge else None for edge in edges)
        shift, stretch = self.coordinates.parts(name, [prior.shift, prior.stretch], sample, position)
        return (_unbounded(value, low, high) - shift) / stretch


def _unbounded(value: Floats, low: Floats | None, high: Floats | None) -> Floats:
    if low is None:
        return value if high is None else np.log(high - value)
    return np.log(value - low) if high is None else np.log(value - low) - np.log(high - value)


def _evenly_mixed(dist: Dist) -> Dist:
    """The data may favour a component to which the prior gives next to no weight."""
    if not dist.parts:
        return dist
    return replace(dist, args=(constant(1),) * len(dist.parts), parts=tuple(map(_evenly_mixed, dist.parts)))
