"""A program's draws, as methods, checks and reports see them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import DrawsOffers, Model
from bayeswf.core.records import record
from bayeswf.core.results import Health
from bayeswf.models.quantities import Quantities
from bayeswf.models.stan import variants
from bayeswf.models.stan.density import StanDensity
from bayeswf.models.stan.forecaster import StanForecaster
from bayeswf.models.stan.points import Points
from bayeswf.models.stan.scope import Scope
from bayeswf.workflow.spec import Workflow

PROGRAM = "program"  # the key of its text among a saved fit's sources


class Reporting(Model, Protocol):
    """A Stan model, as its draws see it."""

    @property
    def workflow(self) -> Workflow: ...

    @property
    def reported(self) -> list[str]:
        """The variables to summarise, the parameters first."""


class Report:
    """Which of a fit's elements are reported, and under what names."""

    def __init__(self, model: Reporting, scope: Scope) -> None:
        flow = scope.program.flow
        self._scope = scope
        self._full = scope.narrow(variants.generating(flow, set(model.reported) & set(scope.program.generated)))
        self.sampled = scope.bare.names()
        names, labels = self._full.names(transformed=True, generated=True), dict[str, list[str]]()
        variables = [name.replace(":", ".").replace("[", ".").partition(".")[0] for name in names]
        kept = [at for at, variable in enumerate(variables) if variable in model.reported]
        for at in kept:
            labels.setdefault(variables[at], []).append(names[at])
        self._others = np.array(kept[len(self.sampled) :], dtype=np.int64)
        self.quantities = Quantities(labels, model.table, model.workflow, model.name)

    def parameters(self, position: Floats) -> Floats:
        return self._scope.parameters(position)

    def others(self, position: Floats) -> Floats:
        """The transformed parameters and generated quantities."""
        if not len(self._others):
            return np.empty((0, position.shape[1]))
        return self._full.generate(position, self._others, transformed=True)

    def position(self, values: Mapping[str, Floats]) -> Floats:
        return self._scope.bare.unconstrain(np.array([values[name] for name in self.sampled]))


@record(eq=False)
class StanDraws:
    """`chosen` gives the values of draws that were selected from others, whose random quantities they must keep."""

    model: Reporting
    points: Points
    report: Report
    encoding: Encoding
    chosen: Callable[[], Floats] | None = None

    @property
    def rows(self) -> Ints:
        return self.points.scope.fitted

    @property
    def size(self) -> int:
        return self.points.size

    @property
    def offers(self) -> DrawsOffers:
        promised, points = self.model.offers, self.points
        return DrawsOffers(
            pointwise=points if promised.pointwise else None,
            cdfs=points if promised.cdfs else None,
            means=points if promised.means else None,
            simulation=points if promised.simulation else None,
            effects=points if promised.effects else None,
            fresh_effects=self if promised.fresh_effects else None,
            new_rows=StanForecaster(self.model, points) if promised.new_rows else None,
            sources={PROGRAM: points.scope.program.source.text},
        )

    @cached_property
    def _parameters(self) -> Floats:
        return self.report.parameters(self.points.position)

    @cached_property
    def _values(self) -> Floats:
        values = (
            self.chosen() if self.chosen else np.vstack([self._parameters, self.report.others(self.points.position)])
        )
        constant = np.isclose(values, values[:, :1], rtol=1e-15, atol=0).all(axis=1, keepdims=True)
        return np.where(constant, values[:, :1], values)  # a correlation matrix's diagonal is 1 up to rounding

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        if defined:
            return self.report.quantities.named(self._values)
        return dict(zip(self.report.sampled, self._parameters, strict=True))

    def evaluate(self, expression: str) -> Floats:
        return self.report.quantities.evaluate(expression, self._values, self.model.place)

    def select(self, draws: Ints) -> "StanDraws":
        points = self.points.select(draws)
        return StanDraws(self.model, points, self.report, self.encoding, lambda: self._values[:, draws])

    def forget(self, rows: Ints) -> "StanDraws":
        return StanDraws(self.model, self.points.forgetting(rows), self.report, self.encoding)


@record(eq=False, kw_only=True)
class StanPosterior(StanDraws):
    """`log_constant` gives what the program's density lacks, of that of the normalised model of the raw response."""

    health: Health
    sample_stats: Mapping[str, Floats]
    density: StanDensity
    log_constant: Callable[[], float]

    @property
    def position(self) -> Floats:
        return self.points.position

    @property
    def offers(self) -> DrawsOffers:
        return replace(super().offers, density=self)

    @cached_property
    def _log_constant(self) -> float:
        return self.log_constant()

    def log_density(self, position: Floats) -> Floats:
        scope = self.points.scope
        return scope.narrow(scope.program.whole_density).log_density(position) + self._log_constant

    def at(self, position: Floats) -> StanDraws:
        return StanDraws(self.model, Points(self.points.shared, position, self.points.seed), self.report, self.encoding)
