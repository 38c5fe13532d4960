"""The fit of a predictor's own model to its recorded values.

Models are compared on the responses given their predictors. So this fit is part of the prior: simulations start from
its draws, and its marginal likelihood is divided out of the model's.
"""

import threading
from functools import cached_property

import numpy as np

from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.records import record
from bayeswf.inference.samplers import sample
from bayeswf.inference.threads import Cores, Pool
from bayeswf.models.statements.density import StatementDensity
from bayeswf.models.statements.posterior import StatementPosterior
from bayeswf.stats.bridge import log_normaliser

SEED = 0  # like the rest of a prior, it is the same in every run


@record(eq=False)
class RecordedFit:
    density: StatementDensity

    @cached_property
    def draws(self) -> StatementPosterior:
        with Pool(1) as pool:
            return self.density.posterior(sample(self.density, Sampling(), SEED, Cores(pool, threading.Event())))

    @cached_property
    def log_evidence(self) -> float:
        draws = self.draws
        return log_normaliser(draws.position, draws.log_density, draws.health.chains, np.random.default_rng(SEED)).value
