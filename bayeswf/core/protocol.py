"""What validation methods, checks and predictions may ask of a model.

`rows` are positions in the model's table, which also holds the rows that are not fitted: history for lags, a test
file, rows to predict. Matrices have a row for each observation or quantity and a column for each draw.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.errors import Place
from bayeswf.core.results import Health
from bayeswf.core.table import Table
from bayeswf.stats.rank import Block

LEFT, RIGHT, INTERVAL = -1, 1, 2  # brms's codes for the kinds of censoring


@dataclass(frozen=True)
class Sampling:
    """Sampler settings; `draws` and `warmup` are for each chain. `remedies` bounds the further attempts."""

    chains: int = 4
    draws: int = 1000
    warmup: int = 400
    target_accept: float = 0.8
    remedies: int = 3


@dataclass(frozen=True)
class Encoding:
    """What a fit learns from its training rows before sampling: centres, knots, default priors, reference levels."""

    learnt: Mapping[str, Sequence[float]] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ParameterInfo:
    """A sampled parameter, named without its index.

    `top_level` is false where its prior has parameters of its own, or its levels share a scale, as in `sigma * z[g]`.
    """

    name: str
    index: tuple[str, ...]
    top_level: bool


@dataclass(frozen=True)
class Slopes:
    """A model's design: how its predictors move with the top-level scalars, whose `labels` name the columns.

    `unreferenced` are the indexed parameters that have no reference level. `absent` are coefficients that the model
    asks for and that no row uses, as in an empty cell.
    """

    labels: Sequence[str]
    blocks: Sequence[Block]
    unreferenced: frozenset[str]
    absent: Sequence[str]


@dataclass(frozen=True)
class Limit:
    """A bound that the equal responses of `rows` set. If it is `relearnt`, a fit without those rows moves it."""

    rows: Ints
    relearnt: bool


class FitError(Exception):
    """No draws could be had, as when the density is nowhere finite. The text says why."""


class Effects(Protocol):
    """The effects that belong to one unit of rows alone, in unconstrained coordinates whose prior is near N(0, 1).

    The integral of `exp(terms(z).sum(0))` over z is the unit's likelihood as a unit never seen. The terms are the
    rows' log-likelihoods, in order, then the effects' conditional log priors; NaN where the model is undefined.
    """

    @property
    def names(self) -> Sequence[str]:
        """A label for each coordinate, such as `theta[9]`."""

    @property
    def touches(self) -> Ints:
        """For each term, the coordinates on which it depends, padded with -1. A coordinate keeps to one column."""

    def terms(self, z: Floats, draws: Ints) -> Floats:
        """Terms by draws, for `z` of coordinates by draws. `draws` may repeat, to try many points for one draw."""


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


def summed_log_lik(draws: Draws, rows: Ints) -> Floats:
    """The log-likelihood of these rows together in each draw, without holding a rows-by-draws matrix."""
    start = np.zeros(draws.size)
    return sum((draws.log_lik(rows[block]).sum(axis=0) for block in blocks(len(rows), draws.size)), start)


def censored_range(model: Model, rows: Ints, response: str) -> tuple[Floats, Floats]:
    """The least and the greatest value that each row of a censored response may stand for."""
    values, kinds = model.observed(rows)[response], model.censored(rows)[response]
    ends = model.interval_ends(rows).get(response, values)
    first_inside = np.floor(values) + 1 if response in model.discrete else values  # an interval is open on the left
    low = np.select([kinds == LEFT, kinds == INTERVAL], [-np.inf, first_inside], values)
    return low, np.select([kinds == RIGHT, kinds == INTERVAL], [np.inf, ends], values)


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


@dataclass(frozen=True)
class Study:
    """A workflow's models on one table. `rows` are fitted and scored; `test_rows` are those of the holdout file."""

    table: Table
    rows: Ints
    test_rows: Ints
    models: Mapping[str, Model]
