"""A statement model's compiled density, on its training rows and in some coordinates, which it can choose anew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains, spaced_draws
from bayeswf.inference.density import Audit
from bayeswf.inference.sparsity import Sparsity
from bayeswf.models.statements.centring import recentred
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.fields.process import Process
from bayeswf.models.statements.handover import handovers
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.normal.collapsed import CollapsedModel
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.normal.terms import Terms, find_terms
from bayeswf.models.statements.posterior import StatementPosterior, Unfolding
from bayeswf.models.statements.refinement import refinement
from bayeswf.models.statements.regression import is_regression
from bayeswf.models.statements.starts import Starts
from bayeswf.models.statements.structure.fields import learnt_key
from bayeswf.store.cache import Arrays, digest

AUDITED_DRAWS = 40  # each is worked out twice, once at a far higher cost
TUNING_DRAWS = 32  # at which the curvature is measured, for draws that came without coordinates
REFINING_DRAWS = 400  # enough for the ends of a length scale's range
TIGHTENING = 1000  # of the tolerance, so that the tighter density may stand for the exact one
LEAST_TOLERANCE = 1e-13  # below this, rounding outweighs a solver's own error
LAST_TIGHTENED = 1e-11  # a tolerance that fails at this or less is not tightened again
HARMLESS_CHANGE = 0.05  # in log density: it would reweight no draw by more than 5%


@record(eq=False)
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
    def key(self) -> str:
        layout = self.layout
        labels = [layout.design.reported_names(name, rows) for name, rows in layout.levels.items()]
        batches = [region.batch.key for region in layout.regions.values()]
        fields = [part for field in layout.fields.values() for part in field.content]
        return digest(layout.kernel.key, labels, batches, *fields, *self.coordinates.items)

    @cached_property
    def sparsity(self) -> Sparsity:
        return self.layout.sparsity

    @cached_property
    def is_regression(self) -> bool:
        return is_regression(self.layout.design.structure)

    def entry(self) -> Entry:
        return self.coordinates.entry()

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

    def rivals(self, draw: Floats) -> list[Floats]:
        """Where the noise has taken up a gap, no parameter holds it in the draw, but one does in a close fit."""
        found = handovers(self.coordinates, draw)
        return found or [point for fit in self._close_fits for point in handovers(self.coordinates, fit)]

    def retuned(self, position: Floats) -> tuple["StatementDensity", Floats]:
        coordinates, position = recentred(*self.coordinates.whitened(position))
        return self if coordinates is self.coordinates else StatementDensity(coordinates), position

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

    def refined(self, chains: Chains) -> Audit | None:
        """With more knots for each Gaussian process that had too few."""
        layout = self.layout
        if not (processes := [field for field in layout.fields.values() if isinstance(field, Process)]):
            return None
        sample = Coordinates.tuned(layout, chains.tuning).unfold(spaced_draws(chains.position, REFINING_DRAWS))
        found = {
            each.name: advice for each in processes if (advice := refinement(each, layout.placement.vector, sample))
        }
        if not found:
            return None
        grids = {name: advice.learnt for name, advice in found.items() if advice.learnt}
        fault = "; ".join(advice.fault for advice in found.values() if advice.fault)
        return Audit(fault, self._on_grids(grids) if grids else None)

    @property
    def resolution(self) -> Arrays:
        learnt, names = self.layout.design.encoding.learnt, enumerate(self.layout.fields)
        return {f"grid {at}": np.array(learnt.get(learnt_key(name), ())) for at, name in names}

    def _on_grids(self, grids: Mapping[str, Sequence[float]]) -> "StatementDensity":
        """The density with these numbers learnt for its fields."""
        layout, encoding = self.layout, self.layout.design.encoding
        learnt = {**encoding.learnt, **{learnt_key(name): list(each) for name, each in grids.items() if len(each)}}
        if learnt == encoding.learnt:
            return self
        return StatementDensity.untuned(
            Layout.of(layout.model, layout.design.encoded(replace(encoding, learnt=learnt)), layout.rows)
        )

    def values(self, position: Floats) -> dict[str, Floats]:
        return self.coordinates.continuous(position).parameters(defined=False)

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
        grids = {
            name: chains.tuning.get(f"grid {at}", np.empty(0)).tolist() for at, name in enumerate(self.layout.fields)
        }
        if (refined := self._on_grids(grids)) is not self:
            return refined.posterior(chains)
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
