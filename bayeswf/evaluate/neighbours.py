"""Whether two models were given the same neighbours in time of each row that they predict.

A model of lagged responses is given the rows before each. A parameter that holds for a stretch of time, as in a smooth
or a walk, or for one series, is learnt from the rows on both sides. Those are counted from the fit, however written.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from bayeswf.core.arrays import RESIDUAL_CELLS, Floats, Ints, blocks, evenly_spaced, members
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.results import Finding, ModelResult, Results, Score
from bayeswf.evaluate.ranking import CLEAR_ELPD, CLEAR_ERRORS
from bayeswf.stats.compare import total_se

UNLIKE = "unlike-neighbours"
UNEVEN_METHODS = ("loo", "waic", "kfold", "holdout", "lgo")
STRETCHES = 4  # of each series. With more, a smooth of a few bends would span them
MOST_DRAWS, LEAST_DRAWS = 400, 40
OWN_VARIANCE = 0.15  # of the usual row's log-likelihood. A parameter that one row alone sets gives it 0.5
# A line in time counts about 0.5 and a parabola 1, and the later rows give those too little to sway a ranking.
LEAST_MORE, LEAST_RATIO = 2, 1.25
LOOSE_TIES = 0.2  # of the squared variances. A parameter that two rows share ties them by more
# On simulated autoregressions, a rival led the true model by up to about 3 elpd for each parameter of a curve, and by
# up to 1 for each series' level.
GAIN_A_PARAMETER, LEVEL_OF_A_SERIES = 3, 1 / 3


def local_parameters(fit: Posterior) -> float:
    """About how many of a fit's effective parameters are learnt from one stretch of time, or from one series."""
    if (pointwise := fit.offers.pointwise) is None:
        return 0.0
    table = fit.model.table
    rows = table.time_order[np.isin(table.time_order, fit.rows)]
    draws = evenly_spaced(fit.size, min(fit.size, MOST_DRAWS, max(RESIDUAL_CELLS // len(rows), LEAST_DRAWS)))
    few = fit.select(draws).offers.pointwise or pointwise
    log_lik = np.concatenate([few.log_lik(rows[block]) for block in blocks(len(rows), few.size)])
    return round(count_local(log_lik, table.series_codes[rows]), 1)


@np.errstate(all="ignore")
def count_local(log_lik: Floats, series: Ints) -> float:
    """From the log-likelihood, rows by draws, with the rows of each series together and in order of time.

    The squared covariances between rows' log-likelihoods add up to the effective number of parameters, as do their
    variances. This is their sum over the pairs in one stretch, and over those in one series, less what as many other
    pairs give. A fit that lies close to its rows shrinks the covariances more than the variances, so it is scaled up to
    those. A level that the data pin down at every time ties no two rows together, so a row's own parameter counts too.
    """
    centred = np.nan_to_num(log_lik - log_lik.mean(axis=1, keepdims=True), posinf=0, neginf=0)
    uncapped = centred.var(axis=1)
    variances = np.minimum(uncapped, 1)  # an outlier must not decide
    half = centred.shape[1] // 2
    centred *= np.sqrt(np.minimum(1, 1 / uncapped) / half)[:, None]
    first, second = centred[:, :half], centred[:, half:]  # one half's covariance times the other's has no bias
    squares = float(np.vecdot(first, first) @ np.vecdot(second, second))
    stretch = np.empty_like(series)
    for rows in members(series):
        stretch[rows] = STRETCHES * series[rows] + STRETCHES * np.arange(len(rows)) // len(rows)

    def tied(labels: Ints) -> tuple[float, int]:
        """The sum over the pairs of rows that share a label, and their number."""
        groups = list(members(labels))
        total = sum(_products(first[rows], second[rows]) for rows in groups) - squares
        return total, max(sum(len(rows) * (len(rows) - 1) for rows in groups), 1)

    def beyond_chance(inner: tuple[float, int], outer: tuple[float, int]) -> float:
        return max(inner[0] - outer[0] * inner[1] / outer[1], 0)

    in_stretch, in_series, in_all = tied(stretch), tied(series), tied(np.zeros_like(series))
    if np.median(variances) > OWN_VARIANCE and in_all[0] < LOOSE_TIES * squares:
        return float(variances.sum())
    local = beyond_chance(in_stretch, in_series) + LEVEL_OF_A_SERIES * beyond_chance(in_series, in_all)
    return float(local and local * max(variances.sum() / max(in_all[0], local), 1))


def _products(first: Floats, second: Floats) -> float:
    """Over all pairs of rows, the sum of their product in `first` times that in `second`."""
    if len(first) < first.shape[1]:
        return float(np.vdot(first @ first.T, second @ second.T))
    return float(np.square(first.T @ second).sum())


def hindsight(model: ModelResult, lagged: ModelResult, method: str) -> float:
    """The most elpd that its rows are worth to whichever of the two the method favours.

    It is 0 unless `lagged` reads lagged responses, where `model` learns the same from the rows around each.
    """
    if lagged.series != "lagged" or method not in UNEVEN_METHODS:
        return 0
    if model.series == "lagged" and method == "holdout":  # both are given the test rows before each
        return 0
    if model.series == "latent":
        return math.inf
    own, rival = lagged.local_parameters, model.local_parameters or 0
    if own is None:  # it was stored before they were counted, so any of its levels may be one
        own = sum("[" in name for name in lagged.parameters)
    if rival <= LEAST_RATIO * own + LEAST_MORE:
        return 0
    return math.inf if method == "holdout" else GAIN_A_PARAMETER * (rival - own)


def cuts_series(results: Results, method: str) -> bool:
    """A run warns of its lags unless the groups that it leaves out are whole series."""
    return method != "lgo" or any(finding.code == "future-leaks" for finding in results.findings)


def with_unlike_untrusted(results: Results, runs: Sequence[Results]) -> Results:
    """There is no verdict if the best model may owe its place to the rows that it was given.

    `runs` are those that the models come from.
    """
    validations, findings = dict(results.validation), list(results.findings)
    for method, validation in results.validation.items():
        if any(cuts_series(run, method) for run in runs) and (found := list(_unlike(results, method))):
            errors = [finding for finding in found if finding.severity == "error"]
            if errors:
                validations[method] = validation.model_copy(update={"trusted": False})
            findings.append((errors or found)[0])
    return results.model_copy(update={"validation": validations, "findings": tuple(findings)})


def _unlike(results: Results, method: str) -> Iterator[Finding]:
    """A finding for each such pair, unless one of the two is clearly ahead in any case."""
    validation = results.validation[method]
    scores = validation.scores()
    for name, lagged in permutations([name for name in scores if name in results.models], 2):
        if not (worth := hindsight(results.models[name], results.models[lagged], method)):
            continue
        favoured, other = (lagged, name) if method == "holdout" else (name, lagged)
        lead, clear = _lead(scores[favoured], scores[other])
        if lead <= -clear or lead - worth >= clear:
            continue
        is_tie_anyway = lead < clear and worth < clear
        given = "the data file alone" if method == "holdout" else "the rows on both sides"
        yield Finding(
            code=UNLIKE,
            severity="error" if favoured == validation.best and not is_tie_anyway else "warning",
            model=favoured,
            message=f"Here {method} does not compare like with like: {lagged} predicts a row from the responses "
            f"before it, and {name} has a curve or levels that it learns from {given}. "
            f"That favours {favoured}.",
            advice="Use lfo, which gives every model the same past, as in `validation: [{lfo: {last: 20}}]`.",
        )


def _lead(score: Score, rival: Score) -> tuple[float, float]:
    """How far the first is ahead, and the least lead that is clear. Both are NaN if there are no pointwise scores."""
    if not score.pointwise or not rival.pointwise:
        return math.nan, math.nan
    lead = np.subtract(score.pointwise.elpd, rival.pointwise.elpd)
    return float(lead.sum()), max(CLEAR_ELPD, CLEAR_ERRORS * total_se(lead))
