"""A compiled density bound to its training rows and its parameterisation: `inference.density.ModelDensity`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.compiler.graph import Node, constant
from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.inference.chains import Chains
from bayeswf.inference.climb import climb_holding
from bayeswf.inference.density import Audit
from bayeswf.inference.geometry import Curvature
from bayeswf.models.statements.blocks import TOLERANCE
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.models.statements.densities.random import draw
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.layout import Item, Layout
from bayeswf.models.statements.posterior import StatementPosterior, Unfolding
from bayeswf.models.statements.regression import is_regression, noise_scales
from bayeswf.models.statements.structure.structure import Index
from bayeswf.models.statements.values import Levels
from bayeswf.store.cache import Arrays, digest

QUIET = 6  # steps below the middle of its prior, at which a scale of noise lets the data overrule any other prior
CLOSE_FIT_STEPS = 10  # a normal regression needs one
RELEASES = np.linspace(-QUIET, 2 * QUIET, 37)  # the steps from there among which the scale then finds its best


def _evenly_mixed(dist: Dist) -> Dist:
    """The data may favour a component to which the prior gives next to no weight."""
    if not dist.parts:
        return dist
    return replace(dist, args=(constant(1),) * len(dist.parts), parts=tuple(map(_evenly_mixed, dist.parts)))


@dataclass(frozen=True, eq=False)
class StatementDensity(Unfolding):
    """`tuned` holds each coordinate's information and pull (see `program.Prior`), and the blocks' tolerance."""

    layout: Layout
    tuned: Arrays

    @classmethod
    def untuned(cls, layout: Layout) -> "StatementDensity":
        zeros = np.zeros(layout.size)
        return cls(layout, {"information": zeros, "pull": zeros, "tolerance": np.array(TOLERANCE)})

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def tuning(self) -> Arrays:
        return self.tuned

    def _given(self, name: str) -> dict[Node, Floats]:
        leaves = zip(self.layout.model.program.priors[name].tuning, ("information", "pull"), strict=True)
        return {node: self.tuning[key][self.layout.spans[name], None] for node, key in leaves}

    @cached_property
    def _items(self) -> list[Item]:
        return self.layout.items(self._given)

    @cached_property
    def key(self) -> str:
        layout = self.layout
        labels = [layout.design.reported_names(name, rows) for name, rows in layout.levels.items()]
        batches = [region.batch.key for region in layout.regions.values()]
        return digest(layout.model.kernel.key, labels, batches, *self._items)

    @cached_property
    def plates(self) -> Sequence[Ints]:
        layout, starts = self.layout, dict[Index, list[int]]()
        for name, span in layout.spans.items():
            if (index := layout.design.structure.index_of(name)) and span.stop > span.start:
                starts.setdefault(index, []).append(span.start)
        return [levels[:, None] + starts[index] for index in starts for levels in layout.plates(index)]

    @cached_property
    def is_regression(self) -> bool:
        return is_regression(self.layout.design.structure)

    def entry(self) -> Entry:
        return self.layout.entry(self._items, float(self.tuning["tolerance"]))

    def unfold(self, position: Floats, seed: int = 0) -> Sample:
        """The parameters' values at these coordinates."""
        layout = self.layout
        known: dict[str, Levels] = {}
        sample = replace(layout.empty, size=position.shape[1], known=known, seed=seed)
        sample = replace(sample, tolerance=float(self.tuning["tolerance"]))
        for name, prior in layout.model.program.priors.items():
            known[name] = sample.levels_at(
                name, layout.levels[name], *self._parts(name, [prior.value], sample, position)
            )
        return sample

    def _parts(self, name: str, nodes: Sequence[Node], sample: Sample, position: Floats) -> list[Floats]:
        free = position[self.layout.spans[name]]
        given = self._given(name) | {self.layout.model.program.priors[name].free: free}
        return [np.broadcast_to(part, free.shape) for part in sample.compute(nodes, self.layout.levels[name], given)]

    @cached_property
    def _home(self) -> tuple[Floats, Floats]:
        """Near the middle of each prior, on the side of 0 on the real line; and a step that is short on both scales."""
        position, step = np.zeros((self.layout.size, 1)), np.zeros(self.layout.size)
        known: dict[str, Levels] = {}
        sample = replace(self.layout.empty, known=known)
        for name, prior in self.layout.model.program.priors.items():
            span = self.layout.spans[name]
            shift, stretch, location, scale = self._parts(name, prior.placement, sample, position)
            with np.errstate(all="ignore"):
                position[span] = np.nan_to_num(
                    (np.clip(0, location - scale / 2, location + scale / 2) - shift) / stretch
                )
                step[span] = np.nan_to_num(np.minimum(scale, 2) / stretch, nan=1)[:, 0]
            known[name] = sample.levels_at(
                name, self.layout.levels[name], *self._parts(name, [prior.value], sample, position)
            )
        return position[:, 0], step

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        home, step = self._home
        return home + spread * step * rng.uniform(-1, 1, len(home))

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        """A coordinate is roughly in units of its prior, except where that is a mixture, which is drawn from.

        Every fourth point is a chain's start, which under a vague prior is nearer to where the data are.
        """
        position = rng.normal(size=(self.layout.size, count)) * rng.choice([0.5, 1, 1, 3], count)
        for column in range(0, count, 4):
            position[:, column] = self.start(rng, 1.5)
        for name, prior in self.layout.model.program.priors.items():
            if prior.dist.parts:
                span = self.layout.spans[name]
                drawn = self._drawn(name, self.unfold(position), position, rng)
                position[span] = np.where(np.isfinite(drawn) & (rng.random(count) < 0.75), drawn, position[span])
        for column, close_fit in zip(range(1, count // 2), self._close_fits, strict=False):
            position[:, column] = close_fit
        return position

    @cached_property
    @np.errstate(all="ignore")
    def _close_fits(self) -> list[Floats]:
        """A regression's best fits with each scale of noise held small.

        Where a prior and the data conflict, wide noise explains the data in one mode, and the other is at such a fit.
        Its basin is far too narrow for a point of the prior to fall in.
        """
        home, step = self._home
        entry, fits = self.entry(), []
        for name in noise_scales(self.layout.design.structure) if self.is_regression else ():
            point, scale = home.copy(), self.layout.spans[name].start
            point[scale] -= QUIET * step[scale]
            with suppress(np.linalg.LinAlgError):  # the curvature overflows
                top = climb_holding(entry, self.plates, point, scale, CLOSE_FIT_STEPS).position
                line = np.repeat(top, len(RELEASES), axis=1)
                line[scale] += RELEASES * step[scale]
                fits.append(line[:, np.argmax(entry.evaluate(line, gradients=False)[0])])
        return [fit for fit in fits if np.isfinite(fit).all()]

    @np.errstate(all="ignore")
    def _drawn(self, name: str, sample: Sample, position: Floats, rng: np.random.Generator) -> Floats:
        """The coordinates of draws from a parameter's prior, given the others, with any mixture's weights equal."""
        prior = self.layout.model.program.priors[name]
        dist, rows = _evenly_mixed(prior.dist), self.layout.levels[name]
        value = draw(dist, sample.compute(list(dist.nodes()), rows), (len(rows), sample.size), rng)
        low, high = (self._parts(name, [edge], sample, position)[0] if edge else None for edge in prior.dist.bounds())
        unbounded = value if low is None and high is None else np.zeros_like(value)
        if low is not None:
            unbounded = unbounded + np.log(value - low)
        if high is not None:
            unbounded = unbounded + np.log(high - value) * (1 if low is None else -1)
        shift, stretch = self._parts(name, [prior.shift, prior.stretch], sample, position)
        return (unbounded - shift) / stretch

    def retuned(self, position: Floats) -> tuple["StatementDensity", Floats]:
        """Match each effect's information and pull to the curvature and slope that the rest of the model gives it.

        Children go first, since how they are centred decides how much their parents hear from the data.
        """
        density, sample, position = self, self.unfold(position), position.copy()
        for name, prior in reversed(self.layout.model.program.priors.items()):
            span = self.layout.spans[name]
            if not prior.adaptive or span.start == span.stop:
                continue
            x, _, stretch, location, scale = density._parts(name, [prior.unbounded, *prior.placement], sample, position)
            curvature = Curvature(density.entry(), position)
            total = np.empty(len(x))
            for levels in self.layout.plates(self.layout.design.structure.index_of(name)):
                total[levels] = curvature.blocks(span.start + levels[:, None])[:, 0, 0]
            with np.errstate(all="ignore"):
                weights = stretch**2 / (stretch**2).sum(axis=1, keepdims=True)
                information = np.maximum(total - ((stretch / scale) ** 2).mean(axis=1), 0) / (stretch**2).mean(axis=1)
                slope = curvature.gradient[span] / stretch + (x - location) / scale**2
                pull = (weights * (information[:, None] * x + slope)).sum(axis=1)
            density = density._with(span, information, pull)
            shift, stretch = density._parts(name, [prior.shift, prior.stretch], sample, position)
            position[span] = (x - shift) / stretch
        return density, position

    def _with(self, span: slice, information: Floats, pull: Floats) -> "StatementDensity":
        usable = np.isfinite(information) & np.isfinite(pull) & (information > 0)
        tuning = {key: values.copy() for key, values in self.tuning.items()}
        tuning["information"][span], tuning["pull"][span] = np.where(usable, information, 0), np.where(usable, pull, 0)
        return StatementDensity(self.layout, tuning)

    def audit(self, position: Floats) -> Audit | None:
        """Run the blocks that approximate far more tightly at some draws: would that reweight the posterior?"""
        names = [block.tolerance_name for block in self.layout.model.program.blocks.values() if block.tolerance_name]
        if not names:
            return None
        tolerance = float(self.tuning["tolerance"])
        points = position[:, evenly_spaced(position.shape[1], 40)]
        tighter = StatementDensity(self.layout, {**self.tuning, "tolerance": np.array(max(tolerance / 1000, 1e-13))})
        change = np.abs(tighter.entry().evaluate(points)[0] - self.entry().evaluate(points)[0]).max()
        if change <= 0.05:
            return None
        fault = f"a tighter {' and '.join(names)} moves the log density by up to {change:.2g}"
        return Audit(fault, tighter if tolerance > 1e-11 else None)

    def values(self, position: Floats) -> dict[str, Floats]:
        return self.unfold(position).parameters(defined=False)

    def posterior(self, chains: Chains) -> StatementPosterior:
        density = StatementDensity(self.layout, chains.tuning)
        sample = density.unfold(chains.position, int(digest(chains.position[:, 0]), 16))
        return StatementPosterior(
            sample.model,
            sample.design,
            sample.rows,
            sample.size,
            sample.known,
            sample.seed,
            sample.tolerance,
            density=density,
            position=chains.position,
            health=chains.health,
            sample_stats=chains.stats,
        )
