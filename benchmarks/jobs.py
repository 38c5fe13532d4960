"""The workflows that the benchmarks time, and the simulated data of the larger ones."""

from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
SLEEPSTUDY = ROOT / "workflows" / "data" / "sleepstudy.csv"
THEOPH = ROOT / "workflows" / "theoph.yaml"

PRIORS = {"Intercept": "normal(250, 100)", "b": "normal(0, 50)", "sigma": "half_normal(50)", "sd": "half_normal(50)"}
LINES = {
    name: {"formula": "Reaction ~ Days", "group": "Subject", "pooling": pooling}
    for name, pooling in {"pooled": "complete", "heterogeneous": "none", "hierarchical": "partial"}.items()
}
SLEEP = {"priors": PRIORS, "models": LINES}
SLOPES = {"priors": PRIORS, "models": {"hierarchical": LINES["hierarchical"]}}

_ANSWERS = "yes ~ Anger + Gender + (1 | id)"
VERBAGG = {
    "models": {
        name: {"formula": _ANSWERS + more, "family": "bernoulli"}
        for name, more in (("person", ""), ("person_and_item", " + (1 | item)"))
    }
}
_TICKS = "ticks ~ factor(year) + height + (1 | brood) + (1 | location) + (1 | chick)"
GROUSETICKS = {"models": {"nested": {"formula": _TICKS, "family": "poisson"}}}
INSTEVAL = {"models": {"crossed": {"formula": "y ~ service + (1 | s) + (1 | d) + (1 | dept)"}}}

_PREDATION = """
alpha ~ normal(1, 0.5, lower=0)
beta ~ normal(0.05, 0.05, lower=0)
gamma ~ normal(1, 0.5, lower=0)
delta ~ normal(0.05, 0.05, lower=0)
prey0, predator0 ~ lognormal(log(10), 1)
sigma_hare, sigma_lynx ~ lognormal(-1, 1)
hare ~ lognormal(log(prey), sigma_hare)
lynx ~ lognormal(log(predator), sigma_lynx)
"""
_STATES = {
    "prey": {"initial": "prey0", "rate": "(alpha - beta * predator) * prey"},
    "predator": {"initial": "predator0", "rate": "(delta * prey - gamma) * predator"},
}
LYNX = {"models": {"predation": {"model": _PREDATION, "ode": {"states": _STATES}}}, "validation": "none"}


def varying_slopes(rows: int, groups: int) -> pd.DataFrame:
    """Simulated data like the sleep study's."""
    rng = np.random.default_rng(0)
    group, days = np.arange(rows) % groups, rng.uniform(0, 9, rows).round(2)
    mean = rng.normal(250, 25, groups)[group] + rng.normal(10, 6, groups)[group] * days
    return pd.DataFrame({"Reaction": rng.normal(mean, 25).round(2), "Days": days, "Subject": group})


def predictors(count: int, rows: int = 5000) -> tuple[pd.DataFrame, dict]:
    """A simulated regression whose predictors are all correlated."""
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(rows, count)) + rng.normal(size=(rows, 1))).round(3).add_prefix("x")
    formula = "y ~ " + " + ".join(wide)
    return wide.assign(y=rng.normal(wide @ rng.normal(0, 0.2, count))), {"models": {"m": {"formula": formula}}}


def counts(rows: int = 5000, groups: int = 50) -> pd.DataFrame:
    """Simulated counts of about 12, in groups."""
    rng = np.random.default_rng(0)
    group, x = np.arange(rows) % groups, rng.normal(size=rows).round(3)
    return pd.DataFrame(
        {"g": group, "x": x, "y": rng.poisson(np.exp(2.5 + 0.2 * x + rng.normal(0, 0.3, groups)[group]))}
    )


def other_shapes() -> dict[str, tuple[pd.DataFrame, dict]]:
    """Simulated data with many small groups, with ordered labels, and in one long series."""
    rng = np.random.default_rng(0)
    small = pd.DataFrame({"g": np.arange(6000) // 3, "x": rng.normal(size=6000)})
    small["y"] = rng.poisson(np.exp(0.5 + 0.3 * small.x + rng.normal(0, 0.6, 2000)[small.g]))
    ratings = pd.DataFrame({"g": np.arange(7000) % 100, "x": rng.normal(size=7000)})
    ratings["y"] = np.digitize(rng.logistic(ratings.x + rng.normal(size=100)[ratings.g]), [-2, -0.5, 0.5, 2])
    ordinal = {"formula": "y ~ x + (1 | g)", "family": "ordered_logistic"}
    series = np.convolve(rng.standard_t(5, 20_000), 0.7 ** np.arange(60))[:20_000]
    lagged = {"formula": "y ~ lag(y, 1) + lag(y, 2)", "family": "student_t"}
    return {
        "an ordinal model, 7,000 rows in 100 groups": (ratings, {"models": {"m": ordinal}}),
        "2,000 Poisson groups of 3": (small, {"models": {"m": {"formula": "y ~ x + (1 | g)", "family": "poisson"}}}),
        "a series of 20,000, 100 forecasts": (
            pd.DataFrame({"t": range(20_000), "y": series}),
            {"data": {"time": "t"}, "models": {"m": lagged}, "validation": {"lfo": {"last": 100}}},
        ),
    }
