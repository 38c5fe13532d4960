"""The health of another tool's draws."""

from collections.abc import Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.results import Health, Marks
from bayeswf.inference import convergence
from bayeswf.models.stored.source import LogLikelihood
from bayeswf.stats.thresholds import least_stored_ess, stray_divergences

METHOD = "stored"
TOTAL = "total_log_lik"  # stands in for the parameters of a file that has none
# A quantity with an atom, such as an indicator or a fixed cell of a Cholesky factor, has no tail ESS. Should a chain
# stick so badly that a parameter has one, the total log-likelihood shows it.
LEAST_DISTINCT = 0.05  # the share of a quantity's draws that must differ


def diagnose(fit: LogLikelihood, values: Mapping[str, Floats], totals: Floats, stats: Mapping[str, Floats]) -> Health:
    """Of the parameters and of each draw's total log-likelihood. Chains that the file does not tell apart are one."""
    varied = {name: draws for name, draws in values.items() if len(np.unique(draws)) > LEAST_DISTINCT * len(draws)}
    chains = fit.chains or 1
    health = convergence.diagnose(varied | {TOTAL: totals}, chains, least_stored_ess(chains))
    own: dict[str, object] = {"method": METHOD}
    if fit.divergences > stray_divergences(fit.draws):
        own["faults"] = (*health.faults, f"{fit.divergences} of {fit.draws} draws diverged")
    if "diverging" in stats:
        own["figures"] = {"divergent": str(fit.divergences)}
        own["marks"] = Marks(
            stat="diverging",
            count=fit.divergences,
            noun="divergence",
            meaning="where they gather, the sampler could not explore",
            all_clear="No draw diverged.",
        )
    return health.model_copy(update=own)
