"""Whether two models were given the same neighbours in time of each row that they predict.

A model of lagged responses is given the rows before each. A parameter that holds for a stretch of time, as in a smooth
or a walk, or for one series, is learnt from the rows on both sides. Those are counted from the fit, however written.
"""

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
    variances. This is their sum over the pairs in one stretch, and over those in one series, less what shuffled rows
    give. A fit that lies close to its rows shrinks the covariances more than the variances, so it is scaled up to
    those. A level that the data pin down at every time ties no two rows together, so a row's own parameter counts too.
    """
    centred = np.nan_to_num(log_lik - log_lik.mean(axis=1, keepdims=True), posinf=0, neginf=0)
    uncapped = centred.var(axis=1)
    variances = np.minimum(uncapped, 1)  # an outlier must not decide
    centred *= np.sqrt(np.minimum(1, 1 / uncapped) / centred.shape[1])[:, None]
    stretch, shuffled, rng = np.empty_like(series), np.empty_like(series), np.random.default_rng(0)
    for rows in members(series):
        stretch[rows] = STRETCHES * np.arange(len(rows)) // len(rows)
        shuffled[rows] = rng.permutation(stretch[rows])

    def tied(labels: Ints) -> float:
        return sum(_squared_products(centred[rows]) for rows in members(labels)) - float(variances @ variances)

    local = max(tied(stretch) - tied(shuffled), 0)
    if np.ptp(series):
        local += max(tied(series) - tied(rng.permutation(series)), 0)
    if local:
        local *= max(variances.sum() / tied(np.zeros_like(series)), 1)
    return float(local + (variances.sum() if np.median(variances) > OWN_VARIANCE else 0))


def _squared_products(rows: Floats) -> float:
    """Their sum over all pairs of rows, which is that over all pairs of columns."""
    return float(np.square(rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows).sum())


def sees_more(model: ModelResult, lagged: ModelResult, method: str) -> bool:
    """Whether `lagged` reads lagged responses, where `model` learns the same from the rows around each."""
    if lagged.series != "lagged" or method not in UNEVEN_METHODS:
        return False
    if model.series == "lagged" and method == "holdout":  # both are given the test rows before each
        return False
    has_more = model.local_parameters > LEAST_RATIO * lagged.local_parameters + LEAST_MORE
    return has_more or model.series == "latent"


def cuts_series(results: Results, method: str) -> bool:
    """A run warns of its lags unless the groups that it leaves out are whole series."""
    return method != "lgo" or any(finding.code == "future-leaks" for finding in results.findings)


def with_unlike_untrusted(results: Results, runs: Sequence[Results]) -> Results:
    """A ranking of two such models stands only if the one that was given less is clearly ahead even so.

    `runs` are those that the models come from.
    """
    validations, findings = dict(results.validation), list(results.findings)
    for method, validation in results.validation.items():
        if any(cuts_series(run, method) for run in runs) and (found := next(_unlike(results, method), None)):
            validations[method] = validation.model_copy(update={"trusted": False})
            findings.append(found)
    return results.model_copy(update={"validation": validations, "findings": tuple(findings)})


def _unlike(results: Results, method: str) -> Iterator[Finding]:
    scores = results.validation[method].scores()
    for name, lagged in permutations([name for name in scores if name in results.models], 2):
        if not sees_more(results.models[name], results.models[lagged], method):
            continue
        favoured, other = (lagged, name) if method == "holdout" else (name, lagged)
        if not _clearly_ahead(scores[other], scores[favoured]):
            given = "the data file alone" if method == "holdout" else "the rows on both sides"
            yield Finding(
                code=UNLIKE,
                severity="error",
                model=favoured,
                message=f"Here {method} does not compare like with like: {lagged} predicts a row from the responses "
                f"before it, and {name} has a curve or levels that it learns from {given}. "
                f"That favours {favoured}.",
                advice="Use lfo, which gives every model the same past, as in `validation: [{lfo: {last: 20}}]`.",
            )


def _clearly_ahead(score: Score, rival: Score) -> bool:
    if not score.pointwise or not rival.pointwise:
        return False
    lead = np.subtract(score.pointwise.elpd, rival.pointwise.elpd)
    return bool(lead.sum() >= max(CLEAR_ELPD, CLEAR_ERRORS * total_se(lead)))
