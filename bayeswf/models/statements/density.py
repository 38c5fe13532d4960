"""A statement model's compiled density, on its training rows and in some coordinates, which it can choose anew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.inference.chains import Chains, spaced_draws
from bayeswf.inference.density import Audit
from bayeswf.inference.geometry import Curvature
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.layout import Item, Layout
from bayeswf.models.statements.normal.collapsed import CollapsedModel
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.normal.terms import Terms, find_terms
from bayeswf.models.statements.posterior import StatementPosterior, Unfolding
from bayeswf.models.statements.regression import is_regression
from bayeswf.models.statements.starts import Starts
from bayeswf.models.statements.structure.structure import Index
from bayeswf.store.cache import Arrays, digest

AUDITED_DRAWS = 40  # each is worked out twice, once at a far higher cost
TUNING_DRAWS = 32  # at which the curvature is measured, for draws that came without coordinates
TIGHTENING = 1000  # of the tolerance, so that the tighter density may stand for the exact one
LEAST_TOLERANCE = 1e-13  # below this, rounding outweighs a solver's own error
LAST_TIGHTENED = 1e-11  # a tolerance that fails at this or less is not tightened again
HARMLESS_CHANGE = 0.05  # in log density: it would reweight no draw by more than 5%


@dataclass(frozen=True, eq=False)
class StatementDensity(Unfolding):
    coordinates: Coordinates

    @classmethod
    def untuned(cls, layout: Layout) -> "StatementDensity":
        return cls(Coordinates.untuned(layout))

    @property
    def layout(self) -> Layout:
        return self.coordinates.layout

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def tuning(self) -> Arrays:
        return self.coordinates.tuning

    @cached_property
    def _items(self) -> list[Item]:
        return self.layout.items(self.coordinates.given)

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
        return self.layout.entry(self._items, self.coordinates.tolerance)

    def unfold(self, position: Floats, seed: int = 0) -> StatementDraws:
        return self.coordinates.unfold(position, seed)

    @cached_property
    def _starts(self) -> Starts:
        return Starts.of(self.coordinates)

    @cached_property
    def _close_fits(self) -> list[Floats]:
        return self._starts.close_fits(self) if self.is_regression else []

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        return self._starts.near_home(rng, spread)

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        position = self._starts.scattered(rng, count)
        for column, close_fit in zip(range(1, count // 2), self._close_fits, strict=False):
            position[:, column] = close_fit
        return position

    def retuned(self, position: Floats) -> tuple["StatementDensity", Floats]:
        """Match each effect's information and pull to the curvature and slope that the rest of the model gives it.

        Children go first, since how they are centred decides how much their parents hear from the data.
        """
        density, sample, position = self, self.unfold(position), position.copy()
        for name, prior in reversed(self.layout.model.program.priors.items()):
            span = self.layout.spans[name]
            if not prior.adaptive or span.start == span.stop:
                continue
            nodes = [prior.unbounded, *prior.placement]
            x, _, stretch, location, scale = density.coordinates.parts(name, nodes, sample, position)
            curvature = Curvature(density.entry(), position)
            total = np.empty(len(x))
            for levels in self.layout.plates(self.layout.design.structure.index_of(name)):
                total[levels] = curvature.blocks(span.start + levels[:, None])[:, 0, 0]
            with np.errstate(all="ignore"):
                weights = stretch**2 / (stretch**2).sum(axis=1, keepdims=True)
                information = np.maximum(total - ((stretch / scale) ** 2).mean(axis=1), 0) / (stretch**2).mean(axis=1)
                slope = curvature.gradient[span] / stretch + (x - location) / scale**2
                pull = (weights * (information[:, None] * x + slope)).sum(axis=1)
            density = StatementDensity(density.coordinates.centred(span, information, pull))
            shift, stretch = density.coordinates.parts(name, [prior.shift, prior.stretch], sample, position)
            position[span] = (x - shift) / stretch
        return density, position

    def audit(self, position: Floats) -> Audit | None:
        """Run the blocks that approximate far more tightly at some draws: would that reweight the posterior?"""
        names = [block.tolerance_name for block in self.layout.model.program.blocks.values() if block.tolerance_name]
        if not names:
            return None
        tolerance = self.coordinates.tolerance
        points = position[:, evenly_spaced(position.shape[1], AUDITED_DRAWS)]
        tighter = StatementDensity(replace(self.coordinates, tolerance=max(tolerance / TIGHTENING, LEAST_TOLERANCE)))
        change = np.abs(tighter.entry().evaluate(points)[0] - self.entry().evaluate(points)[0]).max()
        if change <= HARMLESS_CHANGE:
            return None
        fault = f"a tighter {' and '.join(names)} moves the log density by up to {change:.2g}"
        return Audit(fault, tighter if tolerance > LAST_TIGHTENED else None)

    def values(self, position: Floats) -> dict[str, Floats]:
        return self.unfold(position).parameters(defined=False)

    @cached_property
    def _terms(self) -> Terms | None:
        return find_terms(self.layout.model.program)

    @cached_property
    def _system(self) -> System | None:
        return System.of(self.layout, self._terms) if self._terms else None

    @property
    def collapsed(self) -> CollapsedModel | None:
        return CollapsedModel(self._system) if self._system else None

    def _placed(self, coordinates: Coordinates, position: Floats) -> tuple["StatementDensity", Floats]:
        """Plain values are put into coordinates in which the posterior is nearly normal, as bridge sampling needs."""
        if not coordinates.plain:
            return StatementDensity(coordinates), position
        untuned = StatementDensity.untuned(self.layout)
        tuned, _ = untuned.retuned(coordinates.into(untuned.coordinates, spaced_draws(position, TUNING_DRAWS)))
        return tuned, coordinates.into(tuned.coordinates, position)

    def posterior(self, chains: Chains) -> StatementPosterior:
        coordinates = Coordinates.tuned(self.layout, chains.tuning)
        sample = coordinates.unfold(chains.position, int(digest(chains.position[:, 0]), 16))
        return StatementPosterior(
            sample.model,
            sample.design,
            sample.rows,
            sample.size,
            sample.known,
            sample.seed,
            sample.tolerance,
            place=partial(self._placed, coordinates, chains.position),
            find_system=(lambda: self._system) if self._terms else None,
            health=chains.health,
            sample_stats=chains.stats,
        )
