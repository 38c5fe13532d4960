"""What only some models can do, as small protocols. `ModelOffers` and `DrawsOffers` say which of them a model has.

A protocol that gives back draws or a model takes their type as a parameter, `D` or `M`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints, blocks
from bayeswf.core.protocols.fit import Encoding, Fit
from bayeswf.core.records import record
from bayeswf.core.sparse import SparseRows

# What a model may offer.


class Refits(Protocol):
    """The model can be fitted to any part of its table's rows."""

    def encode(self, rows: Ints) -> Encoding:
        """What a fit to these rows learns from them. Raises InputError if they are too few or too alike."""


class LearnsNothing:
    """`Refits` for a model that takes no centre, knot or prior from its training rows."""

    def encode(self, rows: Ints) -> Encoding:
        return Encoding()


class Saving(Protocol):
    """Draws whose model is `Restoring`, and so need not store all that they report."""

    def blocks(self) -> Iterable[tuple[Sequence[str], Floats]]:
        """The sampled parameters in any grouping: some reported names, and those by draws."""

    def notes(self) -> Mapping[str, float]:
        """Whatever else `Restoring.restore` needs, which it finds in `Fit.notes`."""


class Restoring[D](Protocol):
    """A model that makes more of a stored fit than its named values, as by predicting from it."""

    def restore(self, fit: Fit) -> D:
        """Raises KeyError if the fit lacks one of the model's parameters."""


class Censoring(Protocol):
    """The model can tell which of its rows are censored."""

    def censored(self, rows: Ints) -> dict[str, Ints]:
        """By censored response: each row's kind, which is LEFT, RIGHT or INTERVAL, or 0 if it is exact."""

    def interval_ends(self, rows: Ints) -> dict[str, Floats]:
        """By response that may be interval-censored: the upper end of each row's interval, or its value if none."""


class PointMasses(Protocol):
    """The model can tell where it puts a probability on one value of a response, as a hurdle does on 0."""

    def at_point_mass(self, rows: Ints) -> dict[str, Bools] | None:
        """By response that has such values: whether each row is at one. None if this model turns out not to know.

        A response that the others of its row settle, as the last share of a whole, is at one in every row.
        """


class DefaultPriors(Protocol):
    def default_priors(self, rows: Ints) -> dict[str, str]:
        """The priors that the user did not write, or that are computed from the data: key and text, fit to paste."""


class PriorDraws[D](Protocol):
    def prior(
        self,
        rows: Ints,
        size: int,
        rng: np.random.Generator,
        fixed: Mapping[str, float] | None = None,
        encoding: Encoding | None = None,
    ) -> D:
        """Draws from the prior for the design of `rows`. `fixed` sets parameters by name, with or without an index."""


class FakeResponses[M](Protocol):
    def with_responses(self, rows: Ints, values: Mapping[str, Floats]) -> M:
        """The model on fake data. A row that was censored stays so if its new value lies in the range it stood for."""


class Rescaling[M](Protocol):
    def widened(self, factor: float) -> M:
        """The model with the spread of each top-level prior multiplied by `factor`, where it has one to change."""


# What any draws may offer.


class PointwiseScores(Protocol):
    """Scores for one row at a time."""

    @property
    def size(self) -> int:
        """The number of draws."""

    def log_lik(self, rows: Ints) -> Floats:
        """Rows by draws, on the scale of the raw responses, which count jointly; NaN where the model is undefined."""


@runtime_checkable
class JointScores(Protocol):
    """Pointwise scores that do not add up, as where each is given other rows."""

    def joint_log_lik(self, rows: Ints) -> Floats:
        """Of these rows together in each draw, given the other training rows."""


def summed_log_lik(draws: PointwiseScores, rows: Ints) -> Floats:
    """The log-likelihood of these rows together in each draw, without holding a rows-by-draws matrix."""
    if isinstance(draws, JointScores):
        return draws.joint_log_lik(rows)
    start = np.zeros(draws.size)
    return sum((draws.log_lik(rows[block]).sum(axis=0) for block in blocks(len(rows), draws.size)), start)


class Cdfs(Protocol):
    def log_cdf(self, rows: Ints) -> dict[str, tuple[Floats, Floats]]:
        """By response, where it has a CDF: log P(Y < y) and log P(Y <= y), apart for counts and censored rows."""


class Means(Protocol):
    def expectation(self, rows: Ints) -> dict[str, Floats]:
        """By response, its mean on the raw scale, given the observed values of any lags."""


class Simulation(Protocol):
    def simulate(self, rows: Ints, rng: np.random.Generator, feedback: bool = True) -> dict[str, Floats]:
        """By response, one replicate for each draw. With `feedback`, a lag that falls on one of `rows` is simulated.

        The values are uncensored, and those of a response with labels are their positions in `Model.categories`.
        """


class PriorDensity(Protocol):
    def log_prior(self) -> dict[str, Floats]:
        """The log prior density in each draw, on the parameter's own scale, by `ParameterInfo.name`."""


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


class IntegrableEffects(Protocol):
    """The draws can tell which effects belong to which rows, and hand them over to be integrated out."""

    def own_effects(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        """For those of `rows` that use a level which no other training row uses, the labels of such effects."""

    def level_rows(self) -> list[Ints]:
        """For each level that has effects, the training rows that use it."""

    def effects(self, rows: Ints) -> Effects | None:
        """The effects used by `rows` and by no training row outside them, unseen levels included."""


class FreshEffects[D](Protocol):
    def forget(self, rows: Ints) -> D:
        """These draws with `IntegrableEffects.effects(rows)` drawn afresh from their conditional prior."""


# What the draws of a fit may offer besides.


class PosteriorDensity[D](Protocol):
    """The density that the draws came from, and their place in its unconstrained space."""

    @property
    def position(self) -> Floats:
        """Coordinates by draws."""

    def log_density(self, position: Floats) -> Floats:
        """Log prior plus log-likelihood plus log Jacobian, with every constant, for each column; -inf if undefined."""

    def at(self, position: Floats) -> D:
        """The draws that stand at other coordinates."""


class Neighbourhood(Protocol):
    """Some coordinates of a `PosteriorDensity` that bear on one unit of rows, and the terms that they move."""

    @property
    def coordinates(self) -> Ints: ...

    def terms(self, position: Floats, draws: Ints) -> tuple[Floats, Floats]:
        """The log density and the unit's log-likelihood, where these draws have `position` in these coordinates.

        The density may lack the terms that the coordinates leave alone, and is -inf where it is undefined.
        """


class Neighbourhoods(Protocol):
    def neighbourhoods(self, rows: Ints) -> Sequence[Neighbourhood]:
        """Those of this unit that cost less than the whole density and its score apart, the cheapest first."""


class Predictive(Protocol):
    """Some rows' one response on its raw scale, given the other rows and each of some draws of the scales."""

    def means(self) -> Floats:
        """Rows by draws."""

    def replicates(self, draws: Ints, deviates: Floats) -> Floats:
        """Rows by these draws, which may repeat. Each is made from its own standard normal deviate."""


class RowsLeftOut(Protocol):
    """Rows with a normal vector of coefficients and effects integrated out, in some draws of the rest: the scales."""

    @property
    def size(self) -> int:
        """The number of those draws."""

    @property
    def integrates_all(self) -> bool:
        """Whether every parameter that has levels is in the vector."""

    def log_densities(self, rows: Ints) -> tuple[Floats, Floats]:
        """Training rows by draws, given the scales and the other rows; and each row's lpd, which is given all rows."""

    def predictive(self, rows: Ints) -> Predictive: ...

    def reweighed(self, row: int, rng: np.random.Generator) -> tuple[Floats, Floats, Predictive] | None:
        """The row's log density, the log ratios to a fit without it, and its predictive, in new draws of the scales."""


class UnitsLeftOut(Protocol):
    def log_density(self, rows: Ints) -> Floats:
        """Of these training rows together, given the other rows and each of some draws of the scales."""


class LeavingOut(Protocol):
    def units_left_out(self, count: int, rng: np.random.Generator) -> UnitsLeftOut | None:
        """None where so many units would be slow or inexact."""

    def rows_left_out(self, rng: np.random.Generator, spread: Callable[..., Any]) -> RowsLeftOut | None:
        """None where that would be slow or inexact. `spread` is a `map` that may use several threads."""


@record
class Limit:
    """A bound that the equal responses of `rows` set. If it is `relearnt`, a fit without those rows moves it."""

    rows: Ints
    relearnt: bool


class Limits(Protocol):
    def limits(self) -> list[Limit]:
        """The bounds that are taken from an extreme response, as in `lower=max(y)`, if the draws come near them."""


@record
class Slopes:
    """A model's design: how its predictors move with the top-level scalars, whose `labels` name the columns.

    `unreferenced` are the indexed parameters that have no reference level. `absent` are coefficients that the model
    asks for and that no row uses, as in an empty cell.
    """

    labels: Sequence[str]
    blocks: Sequence[SparseRows]
    unreferenced: frozenset[str]
    absent: Sequence[str]


class LinearDesign(Protocol):
    def slopes(self, draw: int) -> Slopes:
        """The design at one draw, since a curved predictor has other slopes at each."""


class TopLevelPrior(Protocol):
    def top_level_prior(self, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Draws of each top-level scalar from its prior. A parameter that such a prior reads keeps its posterior."""


class PriorRanges(Protocol):
    def cut_off(self) -> dict[str, int]:
        """The top-level scalars for which the data want values above (1) or below (-1) the range of the prior."""
