"""What the methods that score the whole data at once have in common."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.capabilities import summed_log_lik
from bayeswf.core.protocols.model import Draws, Posterior
from bayeswf.core.protocols.needs import POINTWISE
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Record, Score, Validation


class Criterion(Record):
    """One model's score, unless it has none, and what the reader should know about it."""

    score: Score | None = None
    findings: tuple[Finding, ...] = ()


def total_log_lik(draws: Draws) -> Floats:
    """The log-likelihood of all training rows in each draw; -inf where the model is undefined."""
    total = summed_log_lik(POINTWISE.of(draws), draws.rows)
    return np.where(np.isnan(total), -np.inf, total)


def not_given(fit: Posterior, code: str, message: str, advice: str) -> Criterion:
    """No score, and a note that says why."""
    note = Finding(code=code, severity="note", model=fit.model.name, message=message, advice=advice)
    return Criterion(findings=(note,))


def for_display(
    name: str,
    criterion: Callable[[Posterior], Criterion],
    study: Study,
    fits: Mapping[str, Posterior],
    context: Context,
) -> tuple[Validation, list[Finding]]:
    """All models by one information criterion, lowest deviance first. None is named best: it gives no verdict."""

    def remembered(fit: Posterior) -> Criterion:
        key = [name, fit.model.name, fit.model.fingerprint, fit.rows.tobytes().hex()]
        return context.remember(key, Criterion, lambda: criterion(fit))

    found = dict(zip(fits, context.map(remembered, list(fits.values())), strict=True))
    scores = {model: entry.score for model, entry in found.items() if entry.score}
    top = max((score.elpd for score in scores.values()), default=math.nan)
    ranked = sorted(scores.items(), key=lambda item: -item[1].elpd)
    validation = Validation(
        unit="data",
        n=1,
        best=None,
        trusted=len(scores) == len(study.models) and all(score.reliable for score in scores.values()),
        models={model: score.model_copy(update={"elpd_diff": score.elpd - top}) for model, score in ranked},
    )
    return validation, [finding for entry in found.values() for finding in entry.findings]
