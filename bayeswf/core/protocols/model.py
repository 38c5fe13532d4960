"""A model that is bound to a table, and its draws."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Protocol

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.capabilities import (
    Cdfs,
    Censoring,
    DefaultPriors,
    FakeResponses,
    FreshEffects,
    IntegrableEffects,
    LeavingOut,
    Limits,
    LinearDesign,
    Means,
    Neighbourhoods,
    PointMasses,
    PointwiseScores,
    PosteriorDensity,
    PriorDensity,
    PriorDraws,
    PriorRanges,
    Refits,
    Rescaling,
    Restoring,
    Saving,
    Simulation,
    TopLevelPrior,
)
from bayeswf.core.protocols.fit import Encoding, ParameterInfo, Sampling
from bayeswf.core.protocols.prediction import Excuse, Forecaster
from bayeswf.core.protocols.tied_rows import TiedRows
from bayeswf.core.records import record
from bayeswf.core.results import Health
from bayeswf.core.table import Table


@record(kw_only=True)
class ModelOffers:
    """A model's capabilities. It has none but those that it names.

    With `test_rows` it can score the rows of a holdout file. With `normalised_prior` its priors integrate to 1;
    without, `prior_faults` may say why not, by parameter, as `no_new_rows` may say why it cannot predict, and
    `excuses` why it lacks any need, by `Need.gives`. The last block promises the fields of `DrawsOffers` that have the
    same names, so that a method can be refused before there are any draws.
    """

    refits: Refits | None = None
    censoring: Censoring | None = None
    point_masses: PointMasses | None = None
    default_priors: DefaultPriors | None = None
    prior_draws: "PriorDraws[Draws] | None" = None
    fake_responses: "FakeResponses[Model] | None" = None
    rescaling: "Rescaling[Model] | None" = None
    restoring: "Restoring[Stored] | None" = None

    test_rows: bool = False
    normalised_prior: bool = False
    prior_faults: Mapping[str, str] = field(default_factory=dict)
    no_new_rows: Excuse | None = None
    excuses: Mapping[str, Excuse] = field(default_factory=dict)

    pointwise: bool = False
    cdfs: bool = False
    means: bool = False
    simulation: bool = False
    prior_density: bool = False
    effects: bool = False
    fresh_effects: bool = False
    new_rows: bool = False
    density: bool = False


@record(kw_only=True)
class DrawsOffers:
    """The capabilities of some draws. Only the draws of a fit that was made in this run have the last block.

    `sources` are texts for a saved run to keep, which `Restoring.restore` finds in `Fit.sources`.
    """

    pointwise: PointwiseScores | None = None
    cdfs: Cdfs | None = None
    means: Means | None = None
    simulation: Simulation | None = None
    prior_density: PriorDensity | None = None
    effects: IntegrableEffects | None = None
    fresh_effects: "FreshEffects[Draws] | None" = None
    tied_rows: "TiedRows[Draws] | None" = None
    new_rows: Forecaster | None = None

    density: "PosteriorDensity[Draws] | None" = None
    neighbourhoods: Neighbourhoods | None = None
    leaving_out: LeavingOut | None = None
    limits: Limits | None = None
    design: LinearDesign | None = None
    top_level_prior: TopLevelPrior | None = None
    prior_ranges: PriorRanges | None = None
    saving: Saving | None = None
    sources: Mapping[str, str] = field(default_factory=dict)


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

    @property
    def offers(self) -> DrawsOffers: ...

    def parameters(self, defined: bool = True) -> dict[str, Floats]:
        """Each scalar's draws by its reported name; `defined` adds the defined and derived quantities."""

    def evaluate(self, expression: str) -> Floats:
        """An expression of the parameters, such as `theta[new] > 0.5`, in each draw."""

    def select(self, draws: Ints) -> "Draws": ...


class Stored(Draws, Protocol):
    """Posterior draws, with the record of how they were made."""

    @property
    def health(self) -> Health: ...

    @property
    def sample_stats(self) -> Mapping[str, Floats]:
        """The record of each draw, by ArviZ's names. Every method gives `lp`, the log density."""


class Posterior(Stored, Protocol):
    """The draws of a fit that was made in this run, which keep all the capabilities that their model promised."""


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
    def lagged_responses(self) -> frozenset[str]:
        """The responses that it may read from earlier rows."""

    @property
    def parameter_info(self) -> Sequence[ParameterInfo]: ...

    @property
    def offers(self) -> ModelOffers:
        """What the model can do beyond being fitted and summarised."""

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """The model as lines of text, with the default priors that these training rows give."""

    def observed(self, rows: Ints) -> dict[str, Floats]:
        """By response, the values on the scale of `Simulation.simulate`."""
