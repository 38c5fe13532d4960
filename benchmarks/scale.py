"""How often `compare` takes two fits for two scales of one response, on simulated scores.

    python benchmarks/scale.py [--seeds 1000]

The first rows are true rivals on one scale, so a rate there is of verdicts withheld. The rest differ in scale.
"""

import argparse
from functools import partial

import numpy as np
from scipy.stats import norm

from bayeswf.stats.scale import looks_rescaled

ROWS = (16, 30, 100, 1000)


def too_wide(factor, rng, rows):
    y = rng.normal(size=rows)
    return norm.logpdf(y), norm.logpdf(y, 0, factor)


def no_predictor(explained, rng, rows):
    noise, signal = rng.normal(size=(2, rows)) * np.sqrt([[1 - explained], [explained]])
    return norm.logpdf(noise, 0, np.sqrt(1 - explained)), norm.logpdf(signal + noise)


def other_unit(factor, rng, rows):
    y = rng.normal(size=rows)
    return norm.logpdf(y), norm.logpdf(y * factor, 0.1 * factor, 1.1 * factor)


def logged(median, spread, rng, rows):
    log_y = rng.normal(np.log(median), spread, rows)
    y = np.exp(log_y)
    return norm.logpdf(log_y, np.log(median), spread), norm.logpdf(y, y.mean(), y.std())


CASES = {
    **{f"one scale: an SD {factor} times too wide": partial(too_wide, factor) for factor in (2, 5, 10, 50)},
    **{f"one scale: a predictor with R2 {r2} left out": partial(no_predictor, r2) for r2 in (0.5, 0.9, 0.99)},
    **{f"two units, a factor of {factor} apart": partial(other_unit, factor) for factor in (2.2, 1000)},
    **{
        f"y and log y, median {median}, log SD {spread}": partial(logged, median, spread)
        for median, spread in ((5000, 0.1), (100, 0.5), (100, 1), (10, 0.5), (3, 1))
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    seeds = parser.parse_args().seeds
    print(f"{'rows':48}", *(f"{rows:6}" for rows in ROWS))
    for name, scores in CASES.items():
        rng = np.random.default_rng(0)
        rates = [np.mean([looks_rescaled(*scores(rng, rows)) for _ in range(seeds)]) for rows in ROWS]
        print(f"{name:48}", *(f"{rate:6.1%}" for rate in rates))


if __name__ == "__main__":
    main()
