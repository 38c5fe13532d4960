"""A model that is bound to a table, and its draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.capabilities import Effects, Limit, Slopes
from bayeswf.core.protocols.fit import Encoding, Sampling
from bayeswf.core.results import Health
from bayeswf.core.table import Table


@dataclass(frozen=True)
class ParameterInfo:
    """A sampled parameter, named without its index.

    `top_level` is false where its prior has parameters of its own, or its levels share a scale, as in `sigma * z[g]`.
    """

    name: str
    index: tuple[str, ...]
    top_level: bool


class Draws(Protocol):
    """Draws of a model's parameters, from a prior or a posterior.

    A level that the draws lack is drawn from its conditional prior, the same way in every call.
    """

    @property
    def model(self) -> "Model": ...

    @property
    def rows(self) -> Ints:
        """The training rows."""

    @property
    def encoding(self) -> Encoding: ...

    @property
    def size(self) -> int: ...

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        """Each scalar's draws by its reported name; `defined` adds the defined and derived quantities."""

    def evaluate(self, expression: str) -> Floats:
        """An expression of the parameters, such as `theta[new] > 0.5`, in each draw."""

    def select(self, draws: Ints) -> "Draws": ...

    def log_prior(self) -> dict[str, Floats]:
        """The log prior density in each draw, on the parameter's own scale, by `ParameterInfo.name`."""

    def log_lik(self, rows: Ints) -> Floats:
        """Rows by draws, on the scale of the raw responses, which count jointly; NaN where the model is undefined."""

    def log_cdf(self, rows: Ints) -> dict[str, tuple[Floats, Floats]]:
        """By response, where it has a CDF: log P(Y < y) and log P(Y <= y), apart for counts and censored rows."""

    def expectation(self, rows: Ints) -> dict[str, Floats]:
        """By response, its mean on the raw scale, given the observed values of any lags."""

    def simulate(self, rows: Ints, rng: np.random.Generator, feedback: bool = True) -> dict[str, Floats]:
        """By response, one replicate for each draw. With `feedback`, a lag that falls on one of `rows` is simulated.

        The values are uncensored, and those of a response with labels are their positions in `Model.categories`.
        """

    def own_effects(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        """For those of `rows` that use a level which no other training row uses, the labels of such effects."""

    def level_rows(self) -> list[Ints]:
        """For each level that has effects, the training rows that use it."""

    def effects(self, rows: Ints) -> Effects | None:
        """The effects used by `rows` and by no training row outside them, unseen levels included."""

    def forget(self, rows: Ints) -> "Draws":
        """These draws with `effects(rows)` drawn afresh from their conditional prior."""


class Stored(Draws, Protocol):
    """Posterior draws, with the record of how they were made."""

    @property
    def health(self) -> Health: ...

    def arrays(self) -> Mapping[str, np.ndarray]:
        """What a run folder keeps, for `Model.restore`."""

    @property
    def sample_stats(self) -> Mapping[str, Floats]:
        """The record of each draw, by ArviZ's names: diverging, energy, lp, n_steps, step_size, tree_depth."""


class Posterior(Stored, Protocol):
    """Posterior draws, with the density that they came from."""

    @property
    def position(self) -> Floats:
        """The draws in unconstrained space: coordinates by draws."""

    def log_density(self, position: Floats) -> Floats:
        """Log prior plus log-likelihood plus log Jacobian, with every constant, for each column; -inf if undefined."""

    def at(self, position: Floats) -> Draws: ...

    def limits(self) -> list[Limit]:
        """The bounds that are taken from an extreme response, as in `lower=max(y)`, if the draws come near them."""

    def cut_off(self) -> dict[str, int]:
        """The top-level scalars for which the data want values above (1) or below (-1) the range of the prior."""

    def slopes(self, draw: int) -> Slopes: ...

    def top_level_prior(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Draws of each top-level scalar from its prior. A parameter that such a prior reads keeps its posterior."""


class Model(Protocol):
    """A candidate, tied to a table. Reading its properties never imports PyMC unless the model is Python code."""

    @property
    def name(self) -> str: ...

    @property
    def place(self) -> Place: ...

    @property
    def table(self) -> Table: ...

    @property
    def sampling(self) -> Sampling: ...

    @property
    def fingerprint(self) -> str:
        """A digest of the model, its settings and every cell that it reads."""

    @property
    def responses(self) -> tuple[str, ...]: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the model reads, responses first."""

    @property
    def outcome_columns(self) -> frozenset[str]:
        """The columns that only complete the record of a response: its censoring, or its count of failures."""

    @property
    def discrete(self) -> frozenset[str]:
        """The responses that are scored by a probability and not a density."""

    @property
    def binned(self) -> frozenset[str]:
        """The responses of a continuous model that are scored on unit bins, to meet a count model."""

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        """The labels of each response that is text."""

    @property
    def lags(self) -> int:
        """How many rows back the model looks."""

    @property
    def parameter_info(self) -> Sequence[ParameterInfo]: ...

    @property
    def lacks(self) -> frozenset[str]:
        """The names of this protocol's methods that the model cannot serve, and "new_rows" if it knows no others."""

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """The model as lines of text, with the default priors that these training rows give."""

    def observed(self, rows: Ints) -> dict[str, Floats]:
        """By response, the values on the scale of `Draws.simulate`."""

    def censored(self, rows: Ints) -> dict[str, Ints]:
        """By censored response: each row's kind, which is LEFT, RIGHT or INTERVAL, or 0 if it is exact."""

    def interval_ends(self, rows: Ints) -> dict[str, Floats]:
        """By response that may be interval-censored: the upper end of each row's interval, or its value if none."""

    def default_priors(self, rows: Ints) -> dict[str, str]:
        """The priors that the user did not write, or that are computed from the data: key and text, fit to paste."""

    def on(self, table: Table) -> Self:
        """The same model on this table with further rows appended."""

    def restore(self, arrays: Mapping[str, np.ndarray]) -> "Stored":
        """A fit from its `Stored.arrays`, without sampling."""

    def encode(self, rows: Ints) -> Encoding: ...

    def prior(
        self,
        rows: Ints,
        size: int,
        rng: np.random.Generator,
        fixed: Mapping[str, float] | None = None,
        encoding: Encoding | None = None,
    ) -> Draws:
        """Draws from the prior for the design of `rows`. `fixed` sets parameters by name, with or without an index."""

    def with_bins(self, responses: frozenset[str]) -> Self:
        """The model with these responses, where it is continuous, scored by the unit bin round each value."""

    def with_responses(self, rows: Ints, values: Mapping[str, Floats]) -> Self:
        """The model on fake data. A row that was censored stays so if its new value lies in the range it stood for."""

    def widened(self, factor: float) -> Self:
        """The model with the spread of each top-level prior multiplied by `factor`, where it has one to change."""
