"""Count how often the gate's tests of a pattern in new rows fire, on simulated rows whose predictions are known.

python benchmarks/gate_patterns.py [WORD]
"""

import sys
from functools import partial

import numpy as np
from scipy import signal, special

from bayeswf.evaluate.gate import pattern

SHARED, TRIALS = 500, 2000

type Rng = np.random.Generator


def fires(leans: np.ndarray, masses: np.ndarray, censored: np.ndarray | None = None) -> bool:
    errors = pattern.lean_errors(leans[SHARED:], masses[SHARED:], leans[:SHARED])
    if censored is not None and pattern.censored_otherwise(censored[SHARED:], censored[:SHARED], errors):
        return True
    return pattern.one_sided(leans[SHARED:], errors)


def labels(rng: Rng, new: np.ndarray, base: float = 0, slope: float = 1, kept: float = 1, shift: float = 0) -> bool:
    effect = slope * rng.normal(size=len(new))
    chance = special.expit(base + effect)
    y = rng.logistic(size=len(new)) < base + np.where(new, kept * effect + shift, effect)
    leans = (y - chance) / 2
    return fires(leans, np.where(y, chance, 1 - chance)) or pattern.unrelated(leans[SHARED:])


def counts(rng: Rng, new: np.ndarray, mean: float, factor: float = 1) -> bool:
    rate = mean * np.exp(0.5 * rng.normal(size=len(new)))
    y = rng.poisson(rate * np.where(new, factor, 1))
    masses = np.exp(y * np.log(rate) - rate - special.gammaln(y + 1))
    return fires(special.pdtr(y, rate) - masses / 2 - 0.5, masses)


def normal(rng: Rng, new: np.ndarray, shift: float = 0, memory: float = 0) -> bool:
    noise = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=len(new)))
    return fires(special.ndtr(noise + shift * new) - 0.5, np.zeros(len(new)))


def lives(rng: Rng, new: np.ndarray, share: float, young: float = 1, inverted: bool = False) -> bool:
    life = rng.exponential(size=len(new))
    watched = rng.exponential((1 - share) / share, len(new)) * np.where(new, young, 1)
    censored, survival = (life > watched) ^ (new & inverted), np.exp(-np.minimum(life, watched))
    return fires(np.where(censored, (1 - survival) / 2, 0.5 - survival), survival * censored, censored)


CASES = {
    "clean: labels": labels,
    "clean: rare labels": partial(labels, base=-4),
    "clean: labels, strong predictor": partial(labels, slope=3),
    "a little wrong: labels, slope 0.7 and odds up by 65%": partial(labels, kept=0.7, shift=0.5),
    "clean: counts": partial(counts, mean=0.5),
    "a little wrong: counts down by 25%": partial(counts, mean=3, factor=0.75),
    "a little wrong: a drift of 0.5 SDs": partial(normal, shift=0.5),
    "a little wrong: autocorrelation 0.9": partial(normal, memory=0.9),
    "clean: 30% censored": partial(lives, share=0.3),
    "clean: new rows watched a fifth as long": partial(lives, share=0.3, young=0.2),
    "labels inverted": partial(labels, kept=-1),
    "labels all zero": partial(labels, shift=-100),
    "labels of rate 0.2 all zero": partial(labels, base=-1.65, shift=-100),
    "labels unrelated, slope 1": partial(labels, kept=0),
    "labels unrelated, slope 2": partial(labels, slope=2, kept=0),
    "counts of mean 3 all zero": partial(counts, mean=3, factor=0),
    "counts of mean 1 all zero": partial(counts, mean=1, factor=0),
    **{f"{share:.0%} censored, inverted": partial(lives, share=share, inverted=True) for share in (0.15, 0.3, 0.8)},
}

if __name__ == "__main__":
    print("Fired, in percent, with 10, 30, 100 and 1,000 new rows")
    for name, case in CASES.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        rng, marks = np.random.default_rng(0), [np.arange(SHARED + added) >= SHARED for added in (10, 30, 100, 1000)]
        rates = [100 * np.mean([case(rng, new) for _ in range(TRIALS)]) for new in marks]
        print(f"{name:56}", *(f"{rate:6.1f}" for rate in rates), flush=True)
