"""The units that bound a parameter, which no reweighting of the full fit can leave out (see `stats.walls`)."""

import numpy as np

from bayeswf.core.arrays import PANEL_CELLS, Ints, blocks
from bayeswf.core.protocols.capabilities import Limit
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.core.protocols.study import Context
from bayeswf.evaluate.validation.units import Fault, Outcomes, Units
from bayeswf.stats import walls


def wall_units(posterior: Posterior, units: Units, context: Context) -> Ints:
    """Those that set a bound written as in `lower=max(y)`, and those at which the likelihood itself drops to 0."""
    written = [_holding(units, limit.rows) for limit in _limits(posterior) if limit.relearnt]
    return np.unique(np.concatenate([_in_likelihood(posterior, units, context), *written]))


def blame_reweighted(outcomes: Outcomes, bounding: Ints) -> Outcomes:
    """Mark those of the `bounding` units that were scored from the full fit."""
    is_bounding = np.isin(np.arange(len(outcomes.elpd)), bounding)
    return outcomes.blame(Fault.WALL, is_bounding & ~outcomes.refitted)


def blame_fixed_bounds(posterior: Posterior, units: Units, outcomes: Outcomes) -> Outcomes:
    """Mark the units that set a bound which even a refit keeps, as in a model built on the whole table."""
    for limit in _limits(posterior):
        if not limit.relearnt:
            outcomes = outcomes.blame(Fault.FIXED_BOUND, np.isin(units.all, _holding(units, limit.rows)))
    return outcomes


def _limits(posterior: Posterior) -> list[Limit]:
    offered = posterior.offers.limits
    return offered.limits() if offered else []


def _holding(units: Units, rows: Ints) -> Ints:
    """The units that hold all of these rows."""
    held = np.bincount(units.owners[np.isin(units.rows(units.all), rows)], minlength=len(units))
    return np.flatnonzero(held == len(rows))


def _in_likelihood(posterior: Posterior, units: Units, context: Context) -> Ints:
    """The units that are the first to become impossible when a parameter moves a little beyond the draws."""
    density, none = posterior.offers.density, units.all[:0]
    if density is None or posterior.offers.leaving_out:  # no normal row is impossible
        return none
    probes = walls.probes(density.position)
    pieces = [probes[:, block] for block in blocks(probes.shape[1], len(posterior.rows), PANEL_CELLS)]
    if not (beyond := ~np.isfinite(np.concatenate(context.map(density.log_density, pieces)))).any():
        return none
    draws, rows, owners = density.at(probes[:, beyond]), units.rows(units.all), units.owners
    # A density that cannot be simulated from is hand-written, and may be NaN where it means 0.
    hand_written = not posterior.model.offers.simulation
    impossible = np.zeros((len(units), draws.size), dtype=bool)
    for block in blocks(len(rows), draws.size):
        log_lik = POINTWISE.of(draws).log_lik(rows[block])
        np.logical_or.at(impossible, owners[block], ~np.isfinite(log_lik) if hand_written else np.isneginf(log_lik))
    return walls.nearest(impossible)
