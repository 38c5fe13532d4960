"""What a run hands to validation methods and checks: the models on their table, and its services."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Protocol

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.protocols.fit import Encoding, Sampling
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.records import record
from bayeswf.core.table import Table


class Context(Protocol):
    """The services of a run: cached fits, parallel work with progress, and seeds."""

    def fit(
        self, model: Model, rows: Ints, label: str, encoding: Encoding | None = None, sampling: Sampling | None = None
    ) -> Posterior:
        """Fit to `rows` alone, with remedies, or raise FitError. The seed derives from the model's name and `label`."""

    def map[T, R](self, work: Callable[[T], R], items: Sequence[T], label: str = "") -> list[R]:
        """Do the work in parallel threads, showing progress if there is a label. A nested call runs in series."""

    def rng(self, *names: Hashable) -> np.random.Generator:
        """A generator that depends on the workflow's seed and these names only."""

    def remember[R](self, key: Sequence[str], kind: type[R], compute: Callable[[], R]) -> R:
        """Reuse a record of a type that pydantic can store. The seed and all versions are added to `key`."""


@record
class Study:
    """A workflow's models on one table. `rows` are fitted and scored; `test_rows` are those of the holdout file."""

    table: Table
    rows: Ints
    test_rows: Ints
    models: Mapping[str, Model]
    columns: frozenset[str] = frozenset()  # those that any model of the workflow reads, even one that is left out

    @property
    def responses(self) -> tuple[str, ...]:
        """All the models have the same. None is known if they are all code that was not run, as under `validate`."""
        return next(iter(self.models.values())).responses
