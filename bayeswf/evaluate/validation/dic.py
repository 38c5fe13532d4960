"""The deviance information criterion on the elpd scale (Gelman, Hwang and Vehtari 2014), for display.

elpd is the log-likelihood at the parameters' posterior mean, less p: twice the variance of the log-likelihood.
"""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import DENSITY, POINTWISE
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Score, Validation
from bayeswf.evaluate.parameters import continuous_draws
from bayeswf.evaluate.validation.criterion import Criterion, for_display, not_given, total_log_lik
from bayeswf.stats.diagnostics import ess_mean
from bayeswf.workflow.spec import Method, Workflow

NEEDS = (
    POINTWISE,
    DENSITY,
)

MOST_FOR_DIC = 1000  # parameters; the penalty's Monte Carlo error grows in proportion to their number
STEP = 1e-6  # of a finite difference, in posterior SDs
NEAR_THE_MEAN = 1e-3  # posterior SDs; a point that comes no nearer is not the mean
ROUNDING = 1e-6  # in a log-likelihood that is the same in every draw


class Dic(Method):
    """The deviance information criterion, for display only."""

    name: Literal["dic"] = "dic"


def precheck(method: Dic, workflow: Workflow, study: Study) -> list[Finding]:
    return []


def evaluate(
    method: Dic, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    return for_display("dic", _dic, study, fits, context)


def _dic(fit: Posterior) -> Criterion:
    density = DENSITY.of(fit)
    if len(density.position) > MOST_FOR_DIC:
        return _explained(fit, f"with over {MOST_FOR_DIC:,} parameters its penalty is mostly Monte Carlo noise")
    log_lik, position = total_log_lik(fit), _position_of_mean(fit)
    if position is None:
        return _explained(fit, "the posterior mean is not a point at which the model can be evaluated")
    plug_in = float(total_log_lik(density.at(position[:, None]))[0])
    if not plug_in > log_lik.mean() - log_lik.std() - ROUNDING:
        return _explained(fit, "the posterior mean fits worse than a typical draw, so it does not stand for the fit")
    penalties = 2 * np.square(log_lik - log_lik.mean())
    mcse = np.nan_to_num(penalties.std() / np.sqrt(ess_mean(penalties[None], fit.health.chains)[0]))
    p = float(penalties.mean())
    return Criterion(score=Score(elpd=plug_in - p, se=math.nan, p=p, mcse=mcse, reliable=fit.health.reliable))


def _position_of_mean(fit: Posterior) -> Floats | None:
    """Where the parameters equal their posterior means. The mean position would depend on the parameterisation."""
    from scipy.optimize import least_squares

    density = DENSITY.of(fit)
    draws = continuous_draws(fit)
    mean, sd = draws.mean(1, keepdims=True), draws.std(1, keepdims=True)
    sd[sd <= 1e-12 * np.abs(mean)] = 1  # an element that cannot move

    def misses(points: Floats) -> Floats:
        return (continuous_draws(density.at(points)) - mean) / sd

    def slopes(point: Floats) -> Floats:
        near = misses(point[:, None] + np.column_stack([np.zeros(len(point)), np.diag(steps)]))
        return (near[:, 1:] - near[:, :1]) / steps

    steps, start = STEP * density.position.std(1), density.position.mean(1)
    if not (np.all(steps > 0) and np.isfinite(misses(start[:, None])).all()):
        return None
    if not len(start):
        return start
    found = least_squares(lambda point: misses(point[:, None])[:, 0], start, slopes, x_scale="jac", max_nfev=200)
    return found.x if np.abs(found.fun).max() < NEAR_THE_MEAN else None


def _explained(fit: Posterior, cause: str) -> Criterion:
    advice = "Use loo or waic, which average over the posterior."
    return not_given(fit, "dic-undefined", f"DIC is not given: {cause}.", advice)
