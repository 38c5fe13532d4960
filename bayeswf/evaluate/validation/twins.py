"""Twins are rows that a model cannot tell apart, such as any two rows of a model with no predictor.

Their held-out predictions differ only because their fits do, and a fit that lacks a success has a lower rate. So a
metric that ranks rows would put the success below its twin, whatever the model is worth.
"""

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks, members
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import MEANS
from bayeswf.evaluate.validation.units import Outcomes, Units

PROBES = 4  # draws in which twins must agree
NEW_EFFECT = 0.5  # in prior SDs. Not 0, at which a varying slope would have no say


def twin_labels(posterior: Posterior, units: Units, outcomes: Outcomes, response: str) -> Ints | None:
    """For each of the units' rows, a label that it shares with its twins. None if no rows are to count as twins.

    Test rows share one fit, and a later forecast has rightly learnt more. A discrete parameter may have the same
    value in rows whose held-out predictions rightly differ.
    """
    rows = units.rows(units.all)
    if units.kind == "origin" or posterior.offers.tied_rows or not np.isin(rows, posterior.rows).all():
        return None
    probes, means = np.linspace(0, posterior.size - 1, PROBES).astype(int), MEANS.of(posterior)
    parts = blocks(len(rows), posterior.size)
    marks = np.concatenate([means.expectation(rows[part])[response][:, probes] for part in parts])
    if len(posterior.model.responses) == 1:
        _as_new_levels(marks, posterior, units, outcomes, probes)
    return np.unique(marks.astype(np.float32), axis=0, return_inverse=True)[1]  # rounding must not part twins


def _as_new_levels(marks: Floats, posterior: Posterior, units: Units, outcomes: Outcomes, probes: Ints) -> None:
    """A unit's own effects were integrated out, so mark its rows by their chances at one value of those."""
    if (integrable := posterior.offers.effects) is None:
        return
    (observed,) = posterior.model.observed(units.rows(units.all)).values()
    succeeded = observed == observed.max()
    for rows, own, note in zip(units.members, members(units.owners), outcomes.notes, strict=True):
        if note.levels and (effects := integrable.effects(rows)) is not None:
            log_lik = effects.terms(np.full((len(effects.names), PROBES), NEW_EFFECT), probes)[: len(rows)]
            marks[own] = np.where(succeeded[own, None], np.exp(log_lik), -np.expm1(log_lik))
