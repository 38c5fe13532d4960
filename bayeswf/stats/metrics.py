"""Metrics of held-out predictions, on the scale of the response, with the errors of each and of their differences."""

import math

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.records import record

KINDS = ("counts", "observed", "mean", "noise", "rmse_draws", "mae_draws", "coverage", "crps")
BINARY = ("brier", "accuracy", "auc")  # these take a response of two values
HIGHER_IS_BETTER = ("r2", "accuracy", "auc")
TAIL = 0.05  # on each side of the 90% interval whose coverage is reported
STEADY = 0.02  # Monte Carlo noise may make this share of the squared error, and so 1% of the RMSE


@record
class Measured:
    """A metric, and what each unit adds to its error, to first order.

    `compare.total_se(influence)` is its standard error. That of the difference between two models' metrics on the same
    units is `total_se` of the difference between their influences.
    """

    value: float
    influence: Floats


@np.errstate(all="ignore")
def row_errors(observed: Floats, means: Floats, replicates: Floats, weights: Floats, crps: bool = True) -> Floats:
    """Rows by `KINDS`: all that the metrics need of each row. The other inputs are rows by draws; weights sum to 1.

    A row is covered where it lies between the 5% and 95% quantiles of its replicates, both included. The
    noise is the Monte Carlo variance of its predictive mean. `crps` takes a sort, and is NaN if not asked for.
    """
    means, replicates = (np.where(weights > 0, values, 0) for values in (means, replicates))  # they may overflow there
    mean, misses = np.vecdot(weights, means), replicates - observed[:, None]
    columns = {
        "counts": np.ones(len(observed)),
        "observed": observed,
        "mean": mean,
        "noise": np.vecdot(weights**2, (means - mean[:, None]) ** 2),
        "rmse_draws": np.vecdot(weights, misses**2),
        "mae_draws": np.vecdot(weights, np.abs(misses)),
        "coverage": np.minimum(np.vecdot(weights, misses <= 0), np.vecdot(weights, misses >= 0)) >= TAIL,
        "crps": _crps(misses, weights) if crps else np.full(len(observed), np.nan),
    }
    return np.column_stack([columns[kind] for kind in KINDS])


def _crps(misses: Floats, weights: Floats) -> Floats:
    """The continuous ranked probability score of each row's weighted draws; lower is better.

    It is twice the quantile loss, averaged over the levels (Gneiting and Ranjan 2011), in which no term is negative.
    """
    order = np.argsort(misses, axis=1)
    misses = np.take_along_axis(misses, order, axis=1)
    weights = np.take_along_axis(np.broadcast_to(weights, misses.shape), order, axis=1)
    levels = np.cumsum(weights, axis=1) - weights / 2
    return 2 * np.vecdot(weights, ((misses > 0) - levels) * misses)


def _columns(errors: Floats) -> dict[str, Floats]:
    return dict(zip(KINDS, errors.T, strict=True))


@np.errstate(all="ignore")
def is_steady(errors: Floats) -> bool:
    """Whether the predictive means are known well enough to have errors. Under very heavy tails there is no mean."""
    rows = _columns(errors)
    return bool(rows["noise"].sum() <= STEADY * np.square(rows["mean"] - rows["observed"]).sum() < math.inf)


@np.errstate(all="ignore")
def measure(
    metric: str, errors: Floats, owners: Ints, outcomes: tuple[float, float] = (0, 1), twins: Ints | None = None
) -> Measured:
    """A metric over all the rows that count, from rows by `KINDS` and each row's unit.

    Units, not rows, count as independent. `outcomes` are the failure and the success of a binary response.
    Rows with the same label in `twins` tie in `auc`.
    """
    counted = errors[:, KINDS.index("counts")] != 0
    if not counted.any() or np.isnan(errors[counted, KINDS.index("observed")]).any():
        return Measured(math.nan, np.full(owners[-1] + 1, np.nan))
    twins = np.arange(len(errors)) if twins is None else twins
    by_row = _over_rows(metric, _columns(errors[counted]), outcomes, twins[counted])
    return Measured(by_row.value, np.bincount(owners[counted], by_row.influence, minlength=owners[-1] + 1))


def _over_rows(metric: str, rows: dict[str, Floats], outcomes: tuple[float, float], twins: Ints) -> Measured:
    observed, error = rows["observed"], rows["mean"] - rows["observed"]
    failure, success = outcomes
    chance, succeeded = (rows["mean"] - failure) / (success - failure), observed == success
    match metric:
        case "rmse":
            return _root(_mean(error**2))
        case "rmse_draws":
            return _root(_mean(rows[metric]))
        case "mae":
            return _mean(np.abs(error))
        case "r2":
            return _r2(_mean(error**2), _mean((observed - observed.mean()) ** 2))
        case "brier":
            return _mean((chance - succeeded) ** 2)
        case "accuracy":
            return _mean(np.where(np.isnan(chance), np.nan, (chance > 0.5) == succeeded))
        case "auc":
            return _auc(chance, succeeded, twins)
        case _:
            return _mean(rows[metric])


def _mean(values: Floats) -> Measured:
    return Measured(float(values.mean()), (values - values.mean()) / len(values))


def _root(square: Measured) -> Measured:
    root = math.sqrt(square.value)
    return Measured(root, square.influence / (2 * root) if root else square.influence)


def _r2(squared_error: Measured, variance: Measured) -> Measured:
    """The variance is that of the scored rows, and is as uncertain as they make it."""
    unexplained = squared_error.value / variance.value if variance.value else math.nan
    return Measured(1 - unexplained, (unexplained * variance.influence - squared_error.influence) / variance.value)


def _auc(chance: Floats, succeeded: Bools, twins: Ints) -> Measured:
    """How often a success is given a higher chance than a failure; a tie counts half, as does a pair of twins.

    The influences are those of DeLong, DeLong and Clarke-Pearson (1988).
    """
    if succeeded.all() or not succeeded.any() or np.isnan(chance).any():
        return Measured(math.nan, np.full(len(chance), np.nan))
    of_successes = _mean(_share_below(chance, twins, succeeded))
    of_failures = _mean(1 - _share_below(chance, twins, ~succeeded))
    influence = np.empty(len(chance))
    influence[succeeded], influence[~succeeded] = of_successes.influence, of_failures.influence
    return Measured(of_successes.value, influence)


@np.errstate(all="ignore")
def lead_without_both(means: Floats, weights: Floats, succeeded: Bools) -> Floats:
    """Successes by failures: 1 or -1 as the success is predicted higher or lower by a fit that saw neither.

    The other inputs are rows by draws. A row's `weights` leave it out, so their product leaves out a pair, whose
    share of wins is an all but unbiased AUC (Airola et al. 2011).
    """
    weighted = weights * means
    return np.sign(weighted[succeeded] @ weights[~succeeded].T - weights[succeeded] @ weighted[~succeeded].T)


def _share_below(chance: Floats, twins: Ints, chosen: Bools) -> Floats:
    """For each chosen row, the share of the other rows that have a lower chance."""

    def lead(keys: Floats | Ints) -> Ints:
        """How many more of the other rows lie below each chosen one than above it."""
        others = np.sort(keys[~chosen])
        return (
            np.searchsorted(others, keys[chosen], "left") + np.searchsorted(others, keys[chosen], "right") - len(others)
        )

    ranks = np.unique(chance, return_inverse=True)[1]
    among_twins = lead(twins * len(chance) + ranks) - lead(twins)
    return 0.5 + (lead(chance) - among_twins) / (2 * np.count_nonzero(~chosen))
