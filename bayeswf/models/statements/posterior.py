"""A statement model's draws together with the density that they came from: `protocol.Posterior`."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.core.protocols.capabilities import Limit, Slopes
from bayeswf.core.protocols.model import DrawsOffers
from bayeswf.core.records import record
from bayeswf.core.results import Health
from bayeswf.inference.density import ModelDensity
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.cut_off import cut_off
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.limits import limits
from bayeswf.models.statements.neighbourhood import Near, Surroundings
from bayeswf.models.statements.normal.left_out import NormalRows
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.normal.units_left_out import NormalUnits
from bayeswf.models.statements.slopes import slopes


@record(eq=False, kw_only=True)
class FittedSample(StatementDraws):
    """The draws of a fit, made in this run or restored from a run folder."""

    health: Health
    sample_stats: Mapping[str, Floats]

    @property
    def offers(self) -> DrawsOffers:
        sources = {path: each.text for path, each in self.design.structure.covariances.items()}
        return replace(super().offers, saving=self, sources=sources)

    def blocks(self) -> Iterator[tuple[list[str], Floats]]:
        sites = self.sites()
        for name, known in self.known.items():
            order = np.argsort(known.find(self.design.levels(self.design.structure.index_of(name), sites[name])))
            yield self.design.reported_names(name, sites[name][order]), known.values

    def notes(self) -> dict[str, float]:
        return {"seed": self.seed, "tolerance": self.tolerance}


class Unfolding(ModelDensity):
    """A density whose coordinates can be turned into the parameters' values."""

    coordinates: Coordinates

    @abstractmethod
    def unfold(self, position: Floats, seed: int = 0) -> StatementDraws: ...


@record(eq=False, kw_only=True)
class StatementPosterior(FittedSample):
    """Two things are worked out only if they are wanted: `place` gives a density and the draws in its coordinates, and
    `find_system` the normal vector, for a model that has one."""

    place: Callable[[], tuple[Unfolding, Floats]]
    find_system: Callable[[], System | None] | None

    @property
    def offers(self) -> DrawsOffers:
        offers = replace(
            super().offers,
            density=self,
            neighbourhoods=self,
            limits=self,
            design=self,
            top_level_prior=self,
            prior_ranges=self,
        )
        if self.design.structure.discrete:  # the design would differ from draw to draw
            return replace(offers, design=None)
        return replace(offers, leaving_out=self) if self.find_system else offers

    @cached_property
    def _placed(self) -> tuple[Unfolding, Floats]:
        return self.place()

    @property
    def density(self) -> Unfolding:
        return self._placed[0]

    @property
    def position(self) -> Floats:
        return self._placed[1]

    def units_left_out(self, count: int, rng: np.random.Generator) -> NormalUnits | None:
        system = self.find_system() if self.find_system else None
        return NormalUnits.of(system, self, count, rng) if system else None

    def rows_left_out(self, rng: np.random.Generator, spread: Callable[..., Any]) -> NormalRows | None:
        system = self.find_system() if self.find_system else None
        return NormalRows.of(system, self, rng, spread) if system else None

    def log_density(self, position: Floats) -> Floats:
        joint = self.density.entry().evaluate(position, gradients=False)[0]
        return joint - self.model.log_recorded(self.rows, self.encoding)

    def at(self, position: Floats) -> StatementDraws:
        return self.density.unfold(position, self.seed)

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self, self.density.coordinates, self.position, self._usage)

    def neighbourhoods(self, rows: Ints) -> list[Near]:
        return self._surroundings.neighbourhoods(rows)

    def limits(self) -> list[Limit]:
        return limits(self)

    def cut_off(self) -> dict[str, int]:
        return cut_off(self)

    def slopes(self, draw: int) -> Slopes:
        return slopes(self.select(np.array([draw])))

    def top_level_prior(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        design, given, found = self.design, self.select(evenly_spaced(self.size, size)), dict[str, Floats]()
        for name, parameter in design.structure.parameters.items():
            if parameter.top_level and len(rows := design.representatives(parameter.index, self.rows)):
                found |= zip(design.reported_names(name, rows), given.draw_prior(name, rows, rng), strict=True)
        return found
