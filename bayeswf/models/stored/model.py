"""A stored fit as a model on the table, and as its own posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.fit import Fit, ParameterInfo
from bayeswf.core.protocols.model import DrawsOffers, ModelOffers
from bayeswf.core.protocols.prediction import Excuse
from bayeswf.core.records import record
from bayeswf.core.results import Health
from bayeswf.models.candidate import CommonGround, ModelEntry, Reading
from bayeswf.models.plain import NamedDraws
from bayeswf.models.plain_model import TableModel
from bayeswf.models.quantities import Quantities
from bayeswf.models.stored.health import TOTAL, diagnose
from bayeswf.models.stored.matrix import Spool
from bayeswf.models.stored.rows import RowMatch
from bayeswf.models.stored.source import LogLikelihood
from bayeswf.store.cache import digest
from bayeswf.store.names import families
from bayeswf.workflow.spec import ModelSpec

ROUNDING = 1e-6  # by which the log of a probability of 1 may pass 0
NO_NEW_ROWS = Excuse(
    "is a stored fit, which holds scores of its own rows and not the model",
    "Choose another with --model, or predict in the tool that fitted it.",
)


@record(eq=False)
class Contents:
    """All that is used of a fit's files, and in `key` a digest of it.

    `spool` has a row of draws for each of the fit's observations. For each row of the table, `positions` holds its
    observation, or -1, and `log_jacobian` what turns its score into one of the raw response.
    """

    spool: Spool
    positions: Ints
    log_jacobian: Floats
    values: Mapping[str, Floats]
    stats: Mapping[str, Floats]
    health: Health
    key: str


def read_contents(fit: LogLikelihood, match: RowMatch, ground: CommonGround, is_discrete: bool) -> Contents:
    table, rows = ground.table, ground.rows
    positions, log_jacobian = np.full(len(table), -1), np.zeros(len(table))
    positions[rows] = match.positions
    if match.scale and not is_discrete:
        log_jacobian[rows] = match.scale.log_jacobian(table, rows)

    is_scored = np.isin(np.arange(fit.size), match.positions)
    spool, totals, keys = Spool(fit.draws), np.zeros(fit.draws), []
    for panel in fit.panels():
        block = np.ascontiguousarray(panel.T, dtype=np.float64)
        used = np.flatnonzero(is_scored[spool.rows : spool.rows + len(block)])
        _check_values(block[used], spool.rows + used, fit.file, is_discrete)
        totals += block[used].sum(axis=0)
        keys.append(digest(block))
        spool.append(block)

    values, stats = fit.parameters()
    values = {name: draws for name, draws in values.items() if np.isfinite(draws).all()} or {TOTAL: totals}
    stats = {
        name: each.astype(bool if name == "diverging" else float) for name, each in ({"lp": totals} | stats).items()
    }
    health = diagnose(fit, values, totals, stats)
    key = digest(*keys, positions, log_jacobian, list(values), *values.values(), *stats.values(), health)
    return Contents(spool, positions, log_jacobian, values, stats, health, key)


def _check_values(block: Floats, observations: Ints, file: str, is_discrete: bool) -> None:
    faulty = ~np.isfinite(block)
    remedy = "Values that are not finite cannot be scored, and leaving them out would flatter the model."
    if is_discrete and not faulty.any():
        faulty = block > ROUNDING
        remedy = "The workflow scores this response by probabilities, and a density cannot be held against those."
    if faulty.any():
        at, draw = np.argwhere(faulty)[0]
        cause = f"the log-likelihood of observation {observations[at] + 1} is {block[at, draw]:g} in draw {draw + 1}."
        raise InputError(cause, Place(file), remedy)


class StoredModel[S: ModelSpec](TableModel[S]):
    """Until it is filled, as in a saved run, it only describes the model."""

    def __init__(self, entry: ModelEntry[S], reading: Reading, ground: CommonGround) -> None:
        super().__init__(entry, reading, ground)
        self._rows = ground.rows
        self._contents: Contents | None = None
        self._parameter_info: Sequence[ParameterInfo] = ()

    def fill(self, contents: Contents) -> None:
        """A file does not tell a group's effect from any other parameter, so the gate's `max_shift` holds them all."""
        found = families(contents.values)
        labels = {family.name: family.members for family in found}
        Quantities(labels, self.table, self.entry.workflow, self.name).check()
        self._contents = contents
        self._parameter_info = [
            ParameterInfo(family.name, (f"{family.name}_dim",) if family.labels else (), top_level=True)
            for family in found
        ]

    @property
    def parameter_info(self) -> Sequence[ParameterInfo]:
        return self._parameter_info

    @property
    def offers(self) -> ModelOffers:
        return ModelOffers(pointwise=self._contents is not None, restoring=self, no_new_rows=NO_NEW_ROWS)

    @property
    def files_key(self) -> str:
        return self._contents.key if self._contents else ""

    def given_posterior(self, rows: Ints) -> "StoredPosterior":
        contents = self._contents
        if contents is None or not np.array_equal(rows, self._rows):
            raise TypeError(f"The model '{self.name}' was asked for a refit, which it does not offer.")
        return StoredPosterior(
            model=self,
            workflow=self.entry.workflow,
            rows=rows,
            values=contents.values,
            health=contents.health,
            sample_stats=contents.stats,
            contents=contents,
            draws=np.arange(contents.spool.width),
        )

    def restore(self, fit: Fit) -> NamedDraws:
        """What only the files could tell is taken from the saved fit."""
        self.responses, self.discrete, self._parameter_info = fit.responses, fit.discrete, fit.parameter_info
        return NamedDraws.saved(self, self.entry.workflow, fit)


@record(eq=False, kw_only=True)
class StoredPosterior(NamedDraws):
    """`draws` are the positions of its draws among the fit's."""

    contents: Contents
    draws: Ints

    @property
    def offers(self) -> DrawsOffers:
        return DrawsOffers(pointwise=self)

    def log_lik(self, rows: Ints) -> Floats:
        positions = self.contents.positions[rows]
        scores: Floats = np.asarray(self.contents.spool.mapped()[positions]).take(self.draws, axis=1)
        scores[positions < 0] = np.nan
        return scores + self.contents.log_jacobian[rows, None]

    def select(self, draws: Ints) -> Self:
        return replace(super().select(draws), draws=self.draws[draws])
