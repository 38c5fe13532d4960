"""A Python model, as far as it is known without running any code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.capabilities import LearnsNothing
from bayeswf.core.protocols.fit import Fit, ParameterInfo, Sampling
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.protocols.prediction import Excuse
from bayeswf.core.table import Column, Table
from bayeswf.models.plain import NamedDraws
from bayeswf.models.quantities import Labels, Quantities
from bayeswf.store.cache import digest
from bayeswf.workflow.spec import Workflow

AT_MOST = ModelOffers(
    refits=LearnsNothing(),
    normalised_prior=True,
    pointwise=True,
    simulation=True,
    prior_density=True,
    effects=True,
    density=True,
    no_new_rows=Excuse(
        "is a python: model, whose data are part of its code, so it knows no new rows",
        "Choose another with --model, or use pymc.sample_posterior_predictive.",
    ),
)
"""All that a Python model can offer. Until its code has run, it is refused only for what lies beyond this."""


@dataclass(frozen=True, eq=False)
class Outline:
    """A `Model` that cannot be fitted. `labels` names the elements of each variable."""

    name: str
    workflow: Workflow
    table: Table
    sampling: Sampling
    responses: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    discrete: frozenset[str] = frozenset()
    parameter_info: Sequence[ParameterInfo] = ()
    labels: Labels = field(default_factory=dict)
    promised: ModelOffers = AT_MOST
    outcome_columns: frozenset[str] = frozenset()
    binned: frozenset[str] = frozenset()
    lags: int = 0

    @cached_property
    def offers(self) -> ModelOffers:
        return replace(self.promised, restoring=self)

    @property
    def place(self) -> Place:
        return self.workflow.place("models", self.name, "python")

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        columns = {name: self.table.column(name) for name in self.responses}
        return {name: tuple(each.factor[0].tolist()) for name, each in columns.items() if each.numbers is None}

    @cached_property
    def quantities(self) -> Quantities:
        return Quantities(self.labels, self.table, self.workflow, self.name)

    @property
    def fingerprint(self) -> str:
        return digest(self.name, self.workflow.models[self.name].model_dump_json())

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """None are known until the code has run."""
        return ()

    def observed(self, rows: Ints) -> dict[str, Floats]:
        return {name: as_observed(self.table.column(name))[rows] for name in self.responses}

    def restore(self, fit: Fit) -> NamedDraws:
        """What only the code could tell is taken from the fit."""
        model = replace(self, responses=fit.responses, discrete=fit.discrete, parameter_info=fit.parameter_info)
        return NamedDraws.saved(model, self.workflow, fit)


def as_observed(column: Column) -> Floats:
    """A response's numbers, or the positions of its labels in their order."""
    return column.factor[1].astype(float) if column.numbers is None else column.numbers
