"""The capability to predict rows that a fit has not seen, for `predict`, `effects` and the report's curves.

The run reads the file, appends its rows to the fit's table, mixes the models and summarises their draws. An adapter
says what it needs of such rows, and simulates them. One whose rows are independent has nothing to say in
`predictable`, `check` and `caveats`, and can leave every default below as it is.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.roles import ColumnRoles
from bayeswf.core.table import Table


@record
class RowNeeds:
    """What a model asks of new rows."""

    columns: Sequence[str]
    """What a prediction reads, so neither the responses nor what only completes their record."""

    roles: ColumnRoles
    """Which columns serve as numbers, and which only tell levels apart, so that a new level may have any name."""

    events: frozenset[str] = frozenset()
    """Those of `columns` that record a happening, such as a dose. An empty cell means that nothing happened."""

    lagged_responses: frozenset[str] = frozenset()
    """The responses that later rows read, and of which the file may therefore give values."""

    lags: int = 0
    """How many rows back the model looks."""

    has_states: bool = False
    """Whether a row's prediction comes from following its series through time, from the start."""

    noise: frozenset[str] = frozenset()
    """Those of `columns` that no mean reads, such as known standard errors."""

    inexact: frozenset[str] = frozenset()
    """Those of `columns` for which a row has a true value of its own, so that equal rows need not have equal means."""

    imputed: frozenset[str] = frozenset()
    """Those of `inexact` that may have gaps."""


@record
class ResponseForm:
    """The values that a response takes.

    `outcomes` lists them if they are categories, and `ordered` is false if those have no order. `text` spells the
    values 0, 1, ... of a response with labels. A response is `binary` if its mean is a probability.
    """

    outcomes: tuple[float, ...] = ()
    ordered: bool = True
    text: tuple[str, ...] = ()
    binary: bool = False


@record
class PlotHints:
    """The columns that could give a plot its panels, and those along which a curve would mean nothing.

    `offsets` enter with no coefficient, as exposures and numbers of trials do, so nothing is learnt of their effect.
    A model is not `drawable` if it must run the user's code to predict, which no report does.
    """

    groups: Sequence[str] = ()
    factors: Sequence[str] = ()
    not_continuous: frozenset[str] = frozenset()
    offsets: frozenset[str] = frozenset()
    drawable: bool = True


@record(eq=False)
class Means:
    """One response's mean on its raw scale, rows by draws, and its `chances`, rows by draws by its `outcomes`."""

    expected: Floats
    chances: Floats


@record(eq=False)
class Forecast:
    """One response on its raw scale, as rows by draws: its mean, and a draw of it. NaN where the model is undefined.

    `chances` is rows by draws by the response's `outcomes`.
    """

    expected: Floats
    drawn: Floats
    chances: Floats


@record
class Excuse:
    """Why a model has no `Forecaster`, in the words that follow its name, and what the user can do."""

    cause: str = "cannot predict new rows"
    remedy: str = "Choose another with --model."


class Forecaster(Protocol):
    """A fit's draws, able to predict any row of their table."""

    @property
    def size(self) -> int: ...

    @property
    def needs(self) -> RowNeeds: ...

    @property
    def responses(self) -> Mapping[str, ResponseForm]: ...

    @property
    def plot_hints(self) -> PlotHints: ...

    def predictable(self, table: Table, rows: Ints, history: Sequence[str]) -> tuple[Ints, list[Finding]]:
        """Those of `rows`, the last of a longer table, that have enough of a past to be predicted.

        The others must give all the responses named in `history`. Raises InputError for a row out of its place in time.
        """

    def check(self, table: Table, rows: Ints, wanted: Ints) -> None:
        """Raise InputError where the new `rows` hold values that do not let the `wanted` ones be predicted."""

    def on(self, table: Table, seed: int) -> "Forecaster":
        """The same draws and encoding on their table with rows appended. `seed` draws the levels that are new."""

    def select(self, draws: Ints) -> "Forecaster": ...

    def typical(self) -> "Forecaster | None":
        """The same draws with each pooled effect at its population's centre, or None if the model cannot tell them.

        Its `needs` lack the columns that then go unread.
        """

    def means(self, rows: Ints) -> Mapping[str, Means]:
        """By response, given the observed values of any lags, and averaged over the other responses of the row.

        Effects are differences of these, so they must be a repeatable function of the row, free of simulation noise.
        The rows may lack the columns in `needs.noise`. Raises InputError if the model has no such mean.
        """

    def caveats(self, rows: Ints) -> Iterator[Finding]:
        """Where these rows go beyond the fitted data, as with a level never seen."""

    def forecast(self, blocks: Sequence[Ints], rng: np.random.Generator) -> Iterator[Mapping[str, Forecast]]:
        """Each block of rows in turn, by response. A draw is one joint outcome of the rows of all the blocks.

        A mean is given the earlier rows' values, and averages over the other responses of its own row.
        """

    def one_step(self, rows: Ints, rng: np.random.Generator) -> Mapping[str, tuple[Floats, Floats]]:
        """By response, its mean and a draw of it, each rows by draws, given the observed values of any lags."""
