"""The draws of a density with no coordinate, as of a point null. They are all alike."""

import numpy as np

from bayeswf.core.protocols.fit import FitError, Sampling
from bayeswf.core.results import Health
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import Density


def sample(density: Density, sampling: Sampling) -> Chains:
    chains, size = sampling.chains, sampling.chains * sampling.draws
    (log_density,) = density.entry().evaluate(np.empty((0, 1)), gradients=False)[0]
    if not np.isfinite(log_density):
        raise FitError("the model gives the data no probability")
    health = Health(
        method="exact", chains=chains, draws=sampling.draws, max_rhat=1, min_ess_bulk=size, min_ess_tail=size
    )
    return Chains(np.empty((0, size)), {"lp": np.full(size, log_density)}, health, density.tuning)
