"""Where R-hat and the effective sample size (ESS) are cut, and why. Vehtari et al. (2021) give the first two."""

import math
from statistics import NormalDist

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

STRAY_SHARE = 0.05
"""Of one parameter's levels, so many may miss the cuts of R-hat and ESS by chance. So with under 20, none may."""

STRAY_ESS = 0.5
"""No level is excused below this share of the least ESS. A true ESS of 100 is never estimated so high as 200."""


def rhat_limit(quantities: int, chains: int, draws: int) -> float:
    """`MAX_RHAT`, unless chains of so few `draws` would pass that in one fit of a hundred though independent.

    The variance between half-chains is then a chi-square, whose quantile is Wilson and Hilferty's (1931). Each
    quantity has two R-hats. Four chains of 1,000 draws keep `MAX_RHAT` for any number of quantities.
    """
    freedom, length = 2 * chains - 1, max(draws // 2, 1)
    variance, z = 2 / (9 * freedom), -NormalDist().inv_cdf(0.01 / (2 * quantities))
    between = (1 - variance + z * math.sqrt(variance)) ** 3
    return min(max(math.sqrt(1 + (between - 1) / length), MAX_RHAT), ROUGH_RHAT)


def leeway(levels: int) -> float:
    """By what factor the worst of so many levels may miss those cuts, in R-hat's excess over 1 and in ESS.

    For four chains that excess is near a multiple of a chi-square with 7 degrees of freedom, and the inverse of the
    ESS moves with it. This follows the ratio of that law's upper quantiles at 0.05 / levels and at 0.05, so that many
    levels raise no more false alarms than one scalar does.
    """
    return 1 + 0.17 * math.log(levels)


def stray_divergences(draws: int) -> int:
    """How many divergences among so many draws are no fault, in a fit of ours or in one that another tool stored."""
    return max(1, draws // 2000)


def least_stored_ess(chains: int) -> int:
    """For another tool's fit, which cannot be made longer: 100 a chain (Vehtari et al. 2021), up to `MIN_ESS`."""
    return min(100 * chains, MIN_ESS)
