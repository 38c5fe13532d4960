"""A ready-made `Forecaster`, for a model in which no row's prediction reads another row's response."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.prediction import Forecast, Means, PlotHints, ResponseForm, RowNeeds
from bayeswf.core.results import Finding
from bayeswf.core.table import Table


class IndependentRows(ABC):
    """A subclass gives the abstract members. It overrides `check` and `caveats` if some rows are beyond it."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def needs(self) -> RowNeeds: ...

    @property
    @abstractmethod
    def responses(self) -> Mapping[str, ResponseForm]: ...

    @abstractmethod
    def on(self, table: Table, seed: int) -> Self: ...

    @abstractmethod
    def select(self, draws: Ints) -> Self: ...

    @abstractmethod
    def one_step(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, tuple[Floats, Floats]]:
        """By response, on its raw scale: its mean and a draw of it, each rows by draws."""

    @abstractmethod
    def means(self, rows: Ints) -> Mapping[str, Means]: ...

    def typical(self) -> Self | None:
        return None

    @property
    def plot_hints(self) -> PlotHints:
        roles = self.needs.roles
        return PlotHints(sorted(roles.groups), sorted(roles.labels - roles.groups), roles.labels)

    def predictable(self, table: Table, rows: Ints, history: Sequence[str]) -> tuple[Ints, list[Finding]]:
        return rows, []

    def check(self, table: Table, rows: Ints, wanted: Ints) -> None:
        return

    def caveats(self, rows: Ints) -> Iterator[Finding]:
        return iter(())

    def chances(self, response: str, rows: Ints, drawn: Floats) -> Floats:
        """Rows by draws by the response's outcomes. Without a better way, a draw gives all to what it drew."""
        return (drawn[:, :, None] == np.array(self.responses[response].outcomes)).astype(float)

    def forecast(self, blocks: Sequence[Ints], rng: np.random.Generator) -> Iterator[Mapping[str, Forecast]]:
        for block in blocks:
            found = self.one_step(block, rng)
            yield {
                name: Forecast(mean, drawn, self.chances(name, block, drawn)) for name, (mean, drawn) in found.items()
            }
