"""How often a fit with a thousand levels is called unreliable: `python benchmarks/many_levels.py [REPEATS]`.

The draws are simulated, as four AR(1) chains of 1,000 for each level, so that the truth is known. Each ESS is that of
a level's mean, and is 2,000 where a case does not say.
"""

import sys
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from bayeswf.inference.convergence import judge
from bayeswf.stats.diagnostics import convergence
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS

CHAINS, DRAWS, WARMUP = 4, 1000, 200
LEVELS, GOOD_ESS = 1000, 2000


def chains(rng: np.random.Generator, levels: int, ess: float) -> np.ndarray:
    """Levels by chains by draws, with an SD of 1."""
    lag = (CHAINS * DRAWS - ess) / (CHAINS * DRAWS + ess)
    noise = rng.standard_normal((levels, CHAINS, WARMUP + DRAWS))
    return lfilter([np.sqrt(1 - lag**2)], [1, -lag], noise)[..., WARMUP:]


def astray(rng: np.random.Generator, shift: float, scale: float = 1) -> np.ndarray:
    draws = chains(rng, 1, GOOD_ESS)
    draws[0, 0] = shift + scale * draws[0, 0]
    return draws


def measured(draws: np.ndarray) -> dict[str, np.ndarray]:
    return convergence(draws.reshape(len(draws), -1), CHAINS)


CASES: dict[str, Callable[[np.random.Generator], np.ndarray]] = {  # the levels that replace the first of a good fit's
    "sound: every level has an ESS of 2,000": lambda rng: chains(rng, 1, GOOD_ESS),
    "sound: every level has an ESS of 1,000": lambda rng: chains(rng, LEVELS, 1000),
    "sound: a tenth have an ESS of 700": lambda rng: chains(rng, LEVELS // 10, 700),
    "a tenth have an ESS of 300": lambda rng: chains(rng, LEVELS // 10, 300),
    "one has an ESS of 250": lambda rng: chains(rng, 1, 250),
    "one has an ESS of 100": lambda rng: chains(rng, 1, 100),
    "one has a chain 0.5 SD off": lambda rng: astray(rng, 0.5),
    "one has a chain 1 SD off": lambda rng: astray(rng, 1),
    "one has a chain half as wide": lambda rng: astray(rng, 0, 0.5),
}


def main(repeats: int) -> None:
    rng, names = np.random.default_rng(0), np.array([f"u[{level}]" for level in range(LEVELS)])
    by_worst, by_rule = Counter[str](), Counter[str]()
    for _ in range(repeats):
        good = measured(chains(rng, LEVELS, GOOD_ESS))
        for case, replacing in CASES.items():
            own = measured(replacing(rng))
            summary = {key: np.concatenate([own[key], good[key][len(own[key]) :]]) for key in own}
            health = judge(names, summary, CHAINS, DRAWS, MIN_ESS)
            by_worst[case] += health.max_rhat > MAX_RHAT or health.min_ess < MIN_ESS
            by_rule[case] += not health.reliable
    print(f"Flagged of {repeats} fits with {LEVELS:,} levels: by the worst level alone, and by bayeswf")
    for case in CASES:
        print(f"{case:40} {by_worst[case]:4} {by_rule[case]:4}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
