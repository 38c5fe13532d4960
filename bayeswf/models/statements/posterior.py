"""A statement model's draws together with the density that they came from: `protocol.Posterior`."""

import json
from abc import abstractmethod
from dataclasses import asdict, dataclass, replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.core.protocols.capabilities import Limit, Slopes
from bayeswf.core.protocols.model import DrawsOffers
from bayeswf.inference.chains import Chains, HasChains
from bayeswf.inference.density import ModelDensity
from bayeswf.models.statements.cut_off import cut_off
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.limits import limits
from bayeswf.models.statements.slopes import slopes
from bayeswf.store.cache import as_array


@dataclass(frozen=True, eq=False, kw_only=True)
class Restored(Sample, HasChains):
    """A fit as a run folder keeps it: the parameters' values, whose meaning no later engine can change."""

    chains: Chains

    def arrays(self) -> dict[str, np.ndarray]:
        """What `StatementModel.restore` needs."""
        about = {
            "encoding": asdict(self.encoding),
            "parameters": list(self.known),
            "seed": self.seed,
            "tolerance": self.tolerance,
        }
        arrays = {key: values for key, values in self.chains.arrays().items() if key.startswith(("health", "stats."))}
        for k, (name, known) in enumerate(self.known.items()):
            arrays |= {f"levels.{k}": self._level_rows(name), f"values.{k}": known.values}
        return arrays | {"rows": self.rows, "about": as_array(json.dumps(about).encode())}

    def _level_rows(self, name: str) -> Ints:
        index = self.design.structure.index_of(name)
        rows = self.design.representatives(index, self.rows)
        return rows[np.argsort(self.known[name].find(self.design.levels(index, rows)))]


class Unfolding(ModelDensity):
    """A density whose coordinates can be turned into the parameters' values."""

    @abstractmethod
    def unfold(self, position: Floats, seed: int = 0) -> Sample: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted(Restored):
    density: Unfolding

    @property
    def offers(self) -> DrawsOffers:
        return replace(super().offers, density=self, limits=self, design=self, top_level_prior=self, prior_ranges=self)

    @property
    def position(self) -> Floats:
        return self.chains.position

    def log_density(self, position: Floats) -> Floats:
        return self.density.entry().evaluate(position, gradients=False)[0]

    def at(self, position: Floats) -> Sample:
        return self.density.unfold(position, self.seed)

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
