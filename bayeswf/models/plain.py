"""Ready-made parts for an adapter: a density in NumPy, its posterior, and the draws that any saved fit reopens as."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding, Fit
from bayeswf.core.protocols.model import DrawsOffers, Model
from bayeswf.core.records import record
from bayeswf.core.results import Health
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import ModelDensity
from bayeswf.inference.numpy_density import NumpyDensity
from bayeswf.models.quantities import Quantities
from bayeswf.store.cache import digest
from bayeswf.store.names import families
from bayeswf.workflow.spec import Workflow


@record(eq=False, kw_only=True)
class NamedDraws:
    """A fit that is known by its `values` alone: each scalar's draws by reported name.

    They can be summarised, plotted and put into the workflow's hypotheses and derived quantities.
    """

    model: Model
    workflow: Workflow
    rows: Ints
    values: Mapping[str, Floats]
    health: Health
    sample_stats: Mapping[str, Floats]
    encoding: Encoding = field(default_factory=Encoding)

    @staticmethod
    def saved(model: Model, workflow: Workflow, fit: Fit) -> "NamedDraws":
        derived = workflow.models[model.name].derived
        return NamedDraws(
            model=model,
            workflow=workflow,
            rows=fit.rows,
            values={name: draws for name, draws in fit.by_name.items() if name not in derived},
            health=fit.health,
            sample_stats=fit.sample_stats,
            encoding=fit.encoding,
        )

    @property
    def size(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def offers(self) -> DrawsOffers:
        return DrawsOffers()

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        labels: dict[str, list[str]] = {}
        for family in families(self.values):
            labels.setdefault(family.name, []).extend(family.members)
        return labels

    @cached_property
    def _stacked(self) -> Floats:
        return np.array([self.values[name] for members in self._labels.values() for name in members])

    @cached_property
    def _quantities(self) -> Quantities:
        return Quantities(self._labels, self.model.table, self.workflow, self.model.name)

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        if defined:
            return self._quantities.named(self._stacked)
        sampled = {info.name for info in self.model.parameter_info}
        return {name: x for name, x in self.values.items() if name in sampled or name.partition("[")[0] in sampled}

    def evaluate(self, expression: str) -> Floats:
        return self._quantities.evaluate(expression, self._stacked, self.model.place)

    def select(self, draws: Ints) -> Self:
        return replace(self, values={name: values[draws] for name, values in self.values.items()})


@record(eq=False)
class PlainDensity(NumpyDensity, ModelDensity):
    """What `density_on` can return. A subclass gives `size`, `values`, `log_prior` and `log_lik`.

    The log density is made of those, so what is fitted and what is scored cannot differ.
    """

    model: Model
    workflow: Workflow
    rows: Ints

    @property
    def key(self) -> str:
        return digest(self.model.fingerprint, self.rows)

    @abstractmethod
    def log_prior(self, point: Floats) -> float:
        """Of one point's coordinates, so with the log Jacobian, and with every constant."""

    @abstractmethod
    def log_lik(self, values: Mapping[str, Floats], rows: Ints) -> Floats:
        """Rows by draws, for any rows of the table and for `values` as the method of that name gives them."""

    def log_density(self, point: Floats) -> float:
        by_row = self.log_lik(self.values(point[:, None]), self.rows)
        if by_row.shape != (len(self.rows), 1):
            raise ValueError(f"log_lik() gave the shape {by_row.shape} for {len(self.rows)} rows and one draw.")
        return self.log_prior(point) + float(by_row.sum())

    def posterior(self, chains: Chains) -> "PlainPosterior":
        return PlainPosterior(
            model=self.model,
            workflow=self.workflow,
            rows=self.rows,
            values=self.values(chains.position),
            health=chains.health,
            sample_stats=chains.stats,
            density=self,
            position=chains.position,
        )


@record(eq=False, kw_only=True)
class PlainPosterior(NamedDraws):
    density: PlainDensity
    position: Floats

    @property
    def offers(self) -> DrawsOffers:
        promised = self.model.offers
        return DrawsOffers(pointwise=self if promised.pointwise else None, density=self if promised.density else None)

    def log_lik(self, rows: Ints) -> Floats:
        return self.density.log_lik(self.values, rows)

    def log_density(self, position: Floats) -> Floats:
        with np.errstate(all="ignore"):
            found = np.array([self.density.log_density(point) for point in position.T])
        return np.where(np.isfinite(found), found, -np.inf)

    def at(self, position: Floats) -> Self:
        return replace(self, values=self.density.values(position), position=position)

    def select(self, draws: Ints) -> Self:
        return self.at(self.position[:, draws])
