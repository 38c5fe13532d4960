"""The health that the draws of every method have: R-hat and the effective sample size (Vehtari et al. 2021)."""

from collections.abc import Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.results import Health
from bayeswf.stats.diagnostics import convergence
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS

MOST_NAMED = 3  # parameters in one fault, the worst first


def diagnose(values: Mapping[str, Floats], chains: int, max_rhat: float = MAX_RHAT, min_ess: int = MIN_ESS) -> Health:
    """From each scalar's draws, chain after chain. A sampler adds its own faults and figures to this."""
    names, draws = np.array(list(values)), np.array(list(values.values()))
    summary = convergence(draws, chains)
    rhat = np.nan_to_num(summary["rhat"], nan=np.inf, posinf=np.inf)  # NaN: no chain ever moved
    bulk, tail = np.nan_to_num(summary["ess_bulk"]), np.nan_to_num(summary["ess_tail"])
    ess = np.minimum(bulk, tail)
    faults = []
    if unmixed := np.count_nonzero(rhat > max_rhat):
        worst = names[np.argsort(-rhat)[:unmixed]]
        faults.append(f"R-hat is up to {rhat.max():.3f}, for {listing(worst, MOST_NAMED)}")
    if scarce := np.count_nonzero(ess < min_ess):
        worst = names[np.argsort(ess)[:scarce]]
        faults.append(f"ESS is down to {int(ess.min())}, for {listing(worst, MOST_NAMED)}")
    return Health(
        chains=chains,
        draws=draws.shape[1] // chains,
        max_rhat=rhat.max(),
        min_ess_bulk=bulk.min(),
        min_ess_tail=tail.min(),
        faults=tuple(faults),
    )
