"""Where R-hat and the effective sample size (ESS) are cut, and why. Vehtari et al. (2021) give the first two."""

MAX_RHAT = 1.01
"""Above this a fit is unreliable."""

MIN_ESS = 400
"""Below this a fit is unreliable, since R-hat and the Monte Carlo errors are themselves too noisy."""

NEAR_MISS_RHAT = 1.02
"""Up to this the chains agree but for noise, so they are only made longer."""

ROUGH_RHAT = 1.05
"""Enough for a rank among a hundred draws or a 90% interval, which is all that a fit to fake data must give."""

UNMIXED_RHAT = 1.1
"""Above this the chains describe different distributions (Gelman and Rubin's bound), and nothing is built on them."""

SETTLED_APART_RHAT = 1.2
"""Above this, after the remedies, more draws are not worth advising."""

HOPELESS_RHAT = 1.5
"""One of four chains that never meets the rest gives this. If a remedy leaves it so, no other is tried."""


def stray_divergences(draws: int) -> int:
    """How many divergences among so many draws are no fault, in a fit of ours or in one that another tool stored."""
    return max(1, draws // 2000)


def least_stored_ess(chains: int) -> int:
    """For another tool's fit, which cannot be made longer: 100 a chain (Vehtari et al. 2021), up to `MIN_ESS`."""
    return min(100 * chains, MIN_ESS)
