"""A ready-made candidate and model, for an adapter whose rows are independent and whose responses are numbers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding, ParameterInfo
from bayeswf.core.protocols.model import Model, ModelOffers
from bayeswf.core.results import Finding
from bayeswf.inference.density import ModelDensity
from bayeswf.models.candidate import Candidate, CommonGround, ModelEntry, Reading, yaml_lines
from bayeswf.models.quantities import Quantities
from bayeswf.store.cache import digest
from bayeswf.store.names import families
from bayeswf.workflow.spec import ModelSpec


class TableModel[S: ModelSpec](ABC):
    """A subclass gives `parameter_info` and `offers`. The rest of `Model` follows from its reading."""

    def __init__(self, entry: ModelEntry[S], reading: Reading, ground: CommonGround) -> None:
        self.entry, self.table = entry, ground.table
        self.name, self.place, self.sampling = entry.name, entry.place(), entry.sampling
        self.responses, self.columns, self.discrete = reading.responses, reading.columns, reading.counts
        self.lags = max(reading.lags, default=0)
        self.outcome_columns: frozenset[str] = frozenset()
        self.binned: frozenset[str] = frozenset()
        self.categories: Mapping[str, tuple[str, ...]] = {}

    @property
    @abstractmethod
    def parameter_info(self) -> Sequence[ParameterInfo]: ...

    @property
    @abstractmethod
    def offers(self) -> ModelOffers: ...

    @property
    def lagged_responses(self) -> frozenset[str]:
        return frozenset(self.responses if self.lags else ())

    @property
    def files_key(self) -> str:
        """A digest of the content of any files that the model reads."""
        return ""

    @cached_property
    def fingerprint(self) -> str:
        """Fits and scores are cached under it."""
        spec = self.entry.spec
        own_keys = spec.model_dump_json(include={*spec.own_keys(), "derived"})
        cells = (part for name in self.columns for part in self.table.column(name).content)
        return digest(self.name, self.sampling, own_keys, self.files_key, self.columns, *cells)

    def statements(self, rows: Ints) -> tuple[str, ...]:
        spec = self.entry.spec
        return tuple(yaml_lines(spec, spec.own_keys()))

    def observed(self, rows: Ints) -> dict[str, Floats]:
        return {name: self.table.numbers(name)[rows] for name in self.responses}


class PlainModel[S: ModelSpec](TableModel[S]):
    """A model that can be sampled. A subclass gives `density_on` too."""

    @abstractmethod
    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> ModelDensity:
        """`plain.PlainDensity` needs the least code."""


class PlainCandidate[S: ModelSpec](Candidate[S]):
    def __init__(self, entry: ModelEntry[S], reading: Reading, kind: type[PlainModel[S]]) -> None:
        super().__init__(entry, reading)
        self._kind = kind

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        model = self._kind(self.entry, self.reading, ground)
        self._check_expressions(model.density_on(ground.rows), ground)
        return model, []

    def _check_expressions(self, density: ModelDensity, ground: CommonGround) -> None:
        """Try the hypotheses and derived quantities on the names that the draws will have."""
        labels: dict[str, list[str]] = {}
        for family in families(density.values(np.zeros((density.size, 1)))):
            labels.setdefault(family.name, []).extend(family.members)
        Quantities(labels, ground.table, self.entry.workflow, self.entry.name).check()
