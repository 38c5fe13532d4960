"""A workflow's entry for a model: it says what it reads, and is then bound once to the table that all models share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import field
from typing import Protocol, runtime_checkable

import numpy as np
import yaml

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.protocols.model import Model
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.roles import ColumnRoles
from bayeswf.core.table import Table
from bayeswf.workflow.spec import ModelSpec, Workflow


@record
class ModelEntry[S: ModelSpec]:
    """One model as the workflow has it."""

    name: str
    spec: S
    workflow: Workflow

    def place(self, *keys: str | int) -> Place:
        """Where one of the model's keys stands, or else the model itself."""
        return self.workflow.place("models", self.name, *keys)

    @property
    def sampling(self) -> Sampling:
        """The model's own settings, over the workflow's, over the defaults."""
        shared = self.workflow.sampling.model_dump(exclude_none=True)
        own = self.spec.sampling.model_dump(exclude_none=True)
        return Sampling(**(shared | own))


@record
class FirstLook:
    """The data as read, with no row dropped and no test file appended. A saved run's table lacks the unused columns.

    `responses` are those that the adapters earlier in the registry have named.
    """

    table: Table
    may_run_code: bool
    is_saved: bool = False
    responses: tuple[str, ...] = ()


@record
class Reading:
    """Which columns a model reads, and how. It is empty if only the user's code, which may not be run, could tell."""

    responses: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # all that are read, responses first
    counts: frozenset[str] = frozenset()  # the responses that get a probability and not a density
    with_gaps: frozenset[str] = frozenset()  # the columns in which a missing value costs no row
    imputed: frozenset[str] = frozenset()  # those of them that a test file must have, though it too may have gaps
    doses: tuple[str, ...] = ()  # a row with an amount in one of these needs no response
    roles: ColumnRoles = field(default_factory=ColumnRoles)
    lags: frozenset[int] = frozenset()  # every number of rows by which the model looks back
    history: int = 0  # how many earlier rows of its series a row needs, to be scored
    weights: str | None = None  # the column that says how many equal rows each stands for


@record
class CommonGround:
    """What the readings of all the models settle. `rows` are fitted and scored, and `test_rows` only scored.

    On the responses in `bins`, a count model meets a continuous one, which must score the unit bin round each value.
    """

    table: Table
    responses: tuple[str, ...]
    rows: Ints
    test_rows: Ints
    bins: frozenset[str]

    @property
    def scored(self) -> Ints:
        return np.concatenate([self.rows, self.test_rows])


class Candidate[S: ModelSpec](ABC):
    def __init__(self, entry: ModelEntry[S], reading: Reading) -> None:
        self.entry, self.reading = entry, reading

    @abstractmethod
    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        """The model, and what a reader should know of it. Raises InputError for all that shows without sampling."""

    def explain(self, ground: CommonGround) -> list[str]:
        """Lines of YAML that can stand for the model in a workflow, with whatever was left to defaults filled in."""
        spec = self.entry.spec
        return yaml_lines(spec, spec.own_keys())


class Adapter(Protocol):
    """A module that is listed in `ADAPTERS`."""

    def candidates[S: ModelSpec](self, entries: Sequence[ModelEntry[S]], look: FirstLook) -> Sequence[Candidate[S]]:
        """One for each entry that has the adapter's key. They come together, so that what they share can be checked."""


@runtime_checkable
class BringsData(Protocol):
    """An adapter whose models can hold their own data, so that a workflow of them needs no `data`."""

    def own_table[S: ModelSpec](self, entries: Sequence[ModelEntry[S]], may_run_code: bool) -> Table:
        """The responses that the models hold, or else rows with no column."""


def yaml_lines(spec: ModelSpec, keys: Sequence[str]) -> list[str]:
    """Those of the keys that the user gave."""
    given = spec.model_dump(mode="json", include=set(keys), exclude_defaults=True)
    return yaml.safe_dump(given, allow_unicode=True, sort_keys=False).splitlines() if given else []
