"""Akaike's information criterion on the elpd scale, for display: the greatest log-likelihood less the parameters."""

import math
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import DENSITY, POINTWISE
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Score, Validation
from bayeswf.evaluate.parameters import pooled_names
from bayeswf.evaluate.validation.criterion import Criterion, for_display, not_given, total_log_lik
from bayeswf.workflow.spec import Method, Workflow

NEEDS = (
    POINTWISE,
    DENSITY,
)

type Surface = Callable[[Floats], Floats]

MOST_FOR_AIC = 200  # parameters; the curvature by finite differences costs the square of their number
SLOPE_STEP, CURVE_STEP = 1e-4, 1e-2  # in posterior SDs; a second difference loses more digits, so it steps further
PROBE = 0.1  # standard errors: near enough to a true peak for its surface to be a parabola
PROBE_TOLERANCE = 0.5  # the share by which the fall there may differ from the parabola's


class Aic(Method):
    """Akaike's information criterion, for display only."""

    name: Literal["aic"] = "aic"


def precheck(method: Aic, workflow: Workflow, study: Study) -> list[Finding]:
    return []


def evaluate(
    method: Aic, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    return for_display("aic", _aic, study, fits, context)


def _aic(fit: Posterior) -> Criterion:
    count = len(DENSITY.of(fit).position)
    if pooled := pooled_names(fit.model):
        return _explained(
            fit,
            "aic-hierarchical",
            f"the priors of {listing(pooled)} have parameters of their own, so these values are neither free nor "
            "fixed, and there is no number of parameters to charge for",
        )
    if count > MOST_FOR_AIC:
        return _explained(fit, "aic-no-maximum", f"no maximum is sought for over {MOST_FOR_AIC} parameters")
    if (peak := _greatest_log_lik(fit)) is None:
        return _explained(
            fit,
            "aic-no-maximum",
            "the likelihood has no smooth, single maximum inside the parameters' ranges. An estimate runs to a bound "
            "or to infinity, or only the priors tell some parameters apart",
        )
    return Criterion(score=Score(elpd=peak - count, se=math.nan, p=count, mcse=0, reliable=True))


def _greatest_log_lik(fit: Posterior) -> float | None:
    """Climb from the draw that fits best, in coordinates where the posterior is round."""
    from scipy.optimize import minimize

    density = DENSITY.of(fit)
    start = density.position[:, [np.argmax(total_log_lik(fit))]]
    if not len(start):
        return float(total_log_lik(density.at(start))[0])
    sd = density.position.std(1, keepdims=True)
    if not np.all(sd > 0):
        return None
    variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(density.position)))
    frame = sd * axes * np.sqrt(np.abs(variances))

    def surface(points: Floats) -> Floats:
        return total_log_lik(density.at(start + frame @ points))

    def downhill(point: Floats) -> tuple[float, Floats]:
        return -surface(point[:, None])[0], -_slope(surface, point, SLOPE_STEP)

    with np.errstate(all="ignore"):
        found = minimize(downhill, np.zeros(len(start)), jac=True, method="BFGS", options={"gtol": 1e-6})
        return -float(found.fun) if _is_peak(surface, found.x) else None


def _either_side(surface: Surface, point: Floats, steps: Floats) -> Floats:
    """The height one step forward (row 0) and one back (row 1), for each column of `steps`."""
    return surface(point[:, None] + np.hstack([steps, -steps])).reshape(2, -1)


def _slope(surface: Surface, point: Floats, step: float) -> Floats:
    forward, back = _either_side(surface, point, step * np.eye(len(point)))
    return (forward - back) / (2 * step)


def _is_peak(surface: Surface, point: Floats) -> bool:
    """Whether the surface falls as its curvature predicts, a tenth of a standard error along each axis both ways.

    A small gradient proves nothing: it also vanishes along a ridge and on the way to a bound.
    """
    shifts = CURVE_STEP * np.eye(len(point))
    bends = [_slope(surface, point - by, CURVE_STEP) - _slope(surface, point + by, CURVE_STEP) for by in shifts]
    if not np.isfinite(bends).all():
        return False
    curvatures, axes = np.linalg.eigh(np.array(bends) / (2 * CURVE_STEP))
    if curvatures[0] <= 0:
        return False
    falls = surface(point[:, None]) - _either_side(surface, point, PROBE * axes / np.sqrt(curvatures))
    return bool(np.all(np.abs(falls / (PROBE**2 / 2) - 1) < PROBE_TOLERANCE))


def _explained(fit: Posterior, code: str, cause: str) -> Criterion:
    advice = "Use loo or waic, which estimate the effective number of parameters."
    return not_given(fit, code, f"AIC is not given: {cause}.", advice)
