"""A Python model and its stored draws, as far as they are known without running any code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.capabilities import LearnsNothing
from bayeswf.core.protocols.fit import Encoding, Sampling
from bayeswf.core.protocols.model import DrawsOffers, ModelOffers, ParameterInfo
from bayeswf.core.table import Column, Table
from bayeswf.inference.chains import Chains, HasChains
from bayeswf.models.pymc.expressions import Labels, Quantities
from bayeswf.store.cache import Arrays, as_array
from bayeswf.workflow.spec import Workflow

AT_MOST = ModelOffers(
    refits=LearnsNothing(),
    normalised_prior=True,
    pointwise=True,
    simulation=True,
    prior_density=True,
    effects=True,
    density=True,
)
"""All that a Python model can offer. Until its code has run, it is refused only for what lies beyond this."""


@dataclass(frozen=True, eq=False)
class Outline:
    """The part of `protocol.Model` that is mere description. `labels` names the elements of each variable."""

    name: str
    workflow: Workflow
    table: Table
    sampling: Sampling
    responses: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    discrete: frozenset[str] = frozenset()
    parameter_info: Sequence[ParameterInfo] = ()
    labels: Labels = field(default_factory=dict)
    offers: ModelOffers = AT_MOST
    outcome_columns: frozenset[str] = frozenset()
    binned: frozenset[str] = frozenset()
    lags: int = 0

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

    def observed(self, rows: Ints) -> dict[str, Floats]:
        return {name: as_observed(self.table.column(name))[rows] for name in self.responses}

    def restore(self, arrays: Arrays) -> "Kept":
        about = json.loads(arrays["about"].tobytes())
        model = replace(
            self,
            responses=tuple(about["responses"]),
            discrete=frozenset(about["discrete"]),
            parameter_info=[ParameterInfo(**info | {"index": tuple(info["index"])}) for info in about["parameters"]],
            labels=about["labels"],
            offers=ModelOffers(),
        )
        return Kept(model, arrays["rows"], arrays["values"], Chains.of(arrays))


@dataclass(frozen=True, eq=False)
class Kept(HasChains):
    """A fit as a run folder keeps it. `values` holds the elements of `model.labels`, in order, by draws."""

    model: Outline
    rows: Ints
    values: Floats
    chains: Chains
    encoding: Encoding = field(default_factory=Encoding)

    @property
    def size(self) -> int:
        return self.values.shape[1]

    @property
    def offers(self) -> DrawsOffers:
        return DrawsOffers()

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        sampled = None if defined else [info.name for info in self.model.parameter_info]
        return self.model.quantities.named(self.values, sampled)

    def evaluate(self, expression: str) -> Floats:
        return self.model.quantities.evaluate(expression, self.values, self.model.place)

    def arrays(self) -> dict[str, np.ndarray]:
        """What `Outline.restore` needs."""
        model = self.model
        about = {
            "responses": model.responses,
            "discrete": sorted(model.discrete),
            "parameters": [asdict(info) for info in model.parameter_info],
            "labels": model.labels,
        }
        stored = {"rows": self.rows, "values": self.values, "about": as_array(json.dumps(about).encode())}
        return replace(self.chains, position=np.empty(0)).arrays() | stored


def as_observed(column: Column) -> Floats:
    """A response's numbers, or the positions of its labels in their order."""
    return column.factor[1].astype(float) if column.numbers is None else column.numbers
